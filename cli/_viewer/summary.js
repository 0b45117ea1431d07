// What a reader wants first: the answer, why the run stopped, what it cost, and what needs a look.

/** How the run ended, in words. `stop_and_reason` has decided it. */
function ending(run) {
  const { stop, reason, origin } = run.ending, answer = answerIn(run);
  const isTold = stop === "done" ? !answer.isNothing || run.calls.length === 1 : !answer.isNothing && answer.raw !== "";
  const end = { stop, tone: stopTone(stop), words: stopWords(stop), why: errorWords(new Value(reason).text), origin: run.bySeq.get(origin), answer: isTold && answer };
  if (stop === "done" && run.flagCount > 0) return { ...end, tone: "warn", words: "Done, but needs a look" };
  if (stop !== "waiting" && stop !== "interrupted") return end;
  if (run.truncated) return { ...end, why: "The file is cut off in mid-line. This is the run up to the cut." };
  if (stop === "interrupted") return { ...end, why: "The recording stops before the run’s end: it was still going, or its process died." };
  if (run.waiting.length) return { ...end, why: "The run goes on when a person answers." };
  if (run.awaited.includes("receive") || !run.sleeping.length) return { ...end, why: "The run goes on when it is sent a message." };
  return { ...end, words: "Sleeping", why: `The run sleeps ${sleepWords(run.sleeping[0])}.` };
}

/** The reason, to stand below its origin's name. Each pattern that it passed has put "member failed: " before it. */
function reasonBelow({ why, origin }) {
  const own = origin ? wording(origin).text : "";
  return own && why.endsWith(own) && /^([^:.]+ failed: )+$/.test(why.slice(0, -own.length)) ? own : why;
}

/** An outcome, and the result of `callboard run`, hold the answer among other things. */
function answerIn(run) {
  const result = run.end?.data.get("result") ?? new Value(-1);
  return isOutcome(result) || (isOfTheCommand(run) && result.names.includes("answer")) ? result.get("answer") : result;
}

const isOutcome = (value) => value.type === "Outcome" && phraseOf(value) !== undefined;
const isOfTheCommand = (run) => run.header.get("args").items[0]?.type === "RunSettings";

function pill({ tone, words }) {
  return h(`span.pill.${tone}`, words);
}

function summarySection(run) {
  const end = ending(run), calls = run.calls, args = run.header.get("args");
  const task = (calls.length === 1 && taskOf(calls[0])) || (isOfTheCommand(run) ? args.items[0].get("value").get("request").text : "");
  const request = calls.length === 1 && calls[0].cause?.data.get("message"), given = request && attachmentsOf(request);
  const finishes = calls.map((start) => start.closer?.data).filter(Boolean), flags = run.flags.some((seq) => seq !== end.origin?.seq) && flagList(run);
  const title = end.stop !== "done" ? "Best answer so far" : calls.length === 1 || isOfTheCommand(run) ? "Answer" : "Result";
  return section("Summary",
    h("div.verdict", pill(end), figures(run)),
    reservedHint(run),
    end.why && h(`div.why.${end.tone}`, end.origin && eventLink(run, end.origin, false), prose(reasonBelow(end))),
    pretenceList(run),
    end.stop === "done" && flags,
    end.stop === "waiting" && some(run.waiting, questionCard, 4),
    task || given ? labelled("Task", prose(task, 400), given) : args.items.length > 0 && !isOfTheCommand(run) && labelled("Arguments", answerOf(args.items.length > 1 ? args : args.items[0])),
    end.answer && labelled(title, h("div.answer", answerOf(end.answer))),
    calls.length === 1 && !end.answer.isAttachment && finishes.map(attachmentsOf),
    sources(finishes.flatMap((data) => data.get("citations").items)),
    run.waves.length > 0 && some(run.waves, (wave) => h("div.answer", prose(gridWords(wave, run.duration))), 3),
    end.stop !== "done" && flags,
    calls.length > 1 && labelled(`The ${number(calls.length)} tasks and their answers`, some(calls, (start) => callLink(run, start), 4)),
    run.leftOut.length > 0 && summarisedNotice(run));
}

/** A value to be read: a part on each line, with the larger ones folded. */
function answerOf(value, isPart = false) {
  if (value.isAttachment) return attachment(value);
  if (isOutcome(value)) {
    const reason = value.get("reason").text, stop = trueStop(value.get("stop").text, reason), answer = value.get("answer");
    return h("div", pill({ tone: stopTone(stop), words: stopWords(stop) }), prose(reason), !answer.isNothing && answerOf(answer, true));
  }
  const words = inWords(value), parts = value.isList ? value.items.map((item, index) => [String(index + 1), item]) : value.fields;
  const isSimple = (value.isList || isPart) && words.length <= SHORT && parts.every(([, part]) => !Array.isArray(part.raw));
  if (!parts.length || isSimple || phraseOf(value) !== undefined) return prose(words.trim() ? words : value.isNothing ? "(none)" : EMPTY);
  const lines = () => some(parts, ([name, part]) => h("div.field", h("bdi.key", clip(name, 200)), answerOf(part, true)), 8);
  return isPart ? folded(clip(words, SHORT), lines) : lines();
}

/** An approval has a line for each argument, short ones first, so that none is lost behind a long one. */
function questionCard(question) {
  const approval = approvalOf(question), given = approval && Json.parse(approval.json);
  if (!given) return h("div.card.question", prose(question.data.get("arguments").get("text").text, MORE_CHARACTERS));
  return h("div.card.question", h("h5", h("bdi", approval.asks), " with these arguments?"), argumentLines(given));
}

function argumentLines(given, depth = 0) {
  const isLong = ([, part]) => part.brief(SHORT).includes("…");
  const lines = given.isList ? given.items.map((item, index) => [String(index + 1), item]) : given.fields.sort((a, b) => isLong(a) - isLong(b));
  return some(lines, ([name, part]) => h("div.field", h("bdi.key", clip(name, 200)), argument(part, depth + 1)), depth ? 20 : 100);
}

/** Unlike an answer's, its empty parts are shown too, since they will be sent. */
function argument(value, depth = 0) {
  if (value.isAttachment) return attachment(value);
  if (!value.names.length && !value.items.length) return prose(value.isNothing ? "(none)" : inWords(value) || EMPTY, 600);
  return depth < 3 ? argumentLines(value, depth) : folded(clip(inWords(value), SHORT) || "…", () => argumentLines(value, depth));
}

function figures(run) {
  const sum = (name) => run.spent(name);
  const figure = (value, noun) => h("li", h("b", value), noun && ` ${noun}`);
  const counted = (value, noun) => value > 0 && figure(number(value), value === 1 ? noun : `${noun}s`);
  return h("ul.figures",
    figure(seconds(run.duration)),
    counted(sum("turns"), "turn"),
    counted(sum("model_calls"), "model call"),
    counted(sum("input_tokens") + sum("output_tokens"), "token"),
    sum("usd") + sum("unpriced") > 0 && figure(dollars(sum("usd"), sum("unpriced"))), // not all spending is recorded, so never "$0.00"
    counted(run.total, "event"));
}

function reservedHint({ reserved }) {
  return reserved.size > 0 && h("p.hint", `The totals include ${count(reserved.size, "turn")} with a call that is ${RESERVED}.`);
}

function pretenceList(run) {
  const { pretences } = run;
  return pretences.length > 0 && h("div.flags", labelled(`Not really done (${number(pretences.length)})`,
    h("p.hint", "This run is a fork. A stand-in or a hand answered these calls, or the fork stopped at them."),
    some(pretences, (effect) => eventLink(run, effect), 4)));
}

function callLink(run, start) {
  const finish = start.closer, stop = finish?.data.get("stop").text;
  const answer = !finish ? "No answer yet." : stop === "done" ? jsonWords(finish.data.get("answer").text) : whyStopped(stop, finish.data.get("reason").text);
  return h("button.event", { onclick: () => run.select(finish ?? start) },
    h("span.head", nameTag(speaker(start)), h("bdi.did", clip(taskOf(start), 200))),
    h("span.text", { dir: "auto" }, clip(answer, 300)));
}

function flagList(run) {
  const unlisted = run.flagCount - run.flags.length;
  return h("div.flags", labelled(`Needs a look (${number(run.flagCount)})`,
    some(run.flags, (seq) => eventLink(run, run.bySeq.get(seq)), 4),
    unlisted > 0 && h("p.hint", `The last ${number(unlisted)} are not listed.`)));
}

function summarisedNotice(run) {
  const kinds = run.leftOut.slice(0, 12).map(([kind, total]) => `${clip(kind, 40)} (${number(total)})`).join(", ");
  return h("p.notice", { role: "note" },
    `This run is summarised. It has ${count(run.total, "event")}, and a page shows up to ${number(run.limit)} in full. `,
    `Left out of the timeline, the list and the search: ${kinds}. `,
    `The totals${run.waves.length ? ", the grid" : ""} and the flags still count every event.`);
}
