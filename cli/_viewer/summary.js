// What a reader wants first: the answer, why the run stopped, what it cost, and what needs a look.

/** How the run ended: `tone` is good, warn or bad. */
function ending(run) {
  if (!run.end) {
    if (run.waiting.length) return { tone: "warn", words: "Waiting", why: "The run goes on when a person answers." };
    if (run.sleeping.length && !run.truncated) return { tone: "warn", words: "Sleeping", why: `The run sleeps ${sleepWords(run.sleeping[0])}.` };
    const why = run.truncated ? "The file is cut off in mid-line. This is the run up to the cut." : "The recording stops before the run’s end: it was still going, or its process died.";
    return { tone: "warn", words: "Unfinished", why };
  }
  const status = run.end.data.get("status").text, why = run.end.data.get("error").text;
  if (status !== "done") return status === "cancelled" ? { tone: "warn", words: "Cancelled", why } : { tone: "bad", words: "Failed", why };
  const result = run.end.data.get("result");
  const ofTheCommand = run.header.get("args").items[0]?.type === "RunSettings" && !result.get("stop").isNothing;
  if (result.type !== "Outcome" && !(ofTheCommand && result.get("stop").text !== "done")) return { tone: "good", words: "Done", why: "", answer: result };
  const stop = result.get("stop").text;
  const tone = stop === "done" ? "good" : stop === "failed" ? "bad" : "warn";
  return { tone, words: stopWords(stop), why: result.get("reason").text, answer: result.get("answer") };
}

function pill({ tone, words }) {
  return h(`span.pill.${tone}`, words);
}

function summarySection(run) {
  const end = ending(run), calls = run.calls, task = calls.length === 1 ? taskOf(calls[0]) : "";
  const args = run.header.get("args"), answered = end.answer && !end.answer.isNothing;
  const request = calls.length === 1 && calls[0].cause?.data.get("message"), given = request && attachmentsOf(request);
  const finishes = calls.map((start) => start.closer?.data).filter(Boolean);
  return section("Summary",
    h("div.verdict", pill(end), figures(run)),
    end.why && h(`div.why.${end.tone}`, prose(end.why)),
    task || given ? labelled("Task", prose(task, 400), given) : args.items.length > 0 && labelled("Arguments", tree(args)),
    answered && labelled(end.tone !== "good" ? "Best answer so far" : calls.length === 1 ? "Answer" : "Result", h("div.answer", answerOf(end.answer, args.items[0]?.type === "RunSettings" ? SHOWN_APART : []))),
    calls.length === 1 && !end.answer?.isAttachment && finishes.map(attachmentsOf),
    sources(finishes.flatMap((data) => data.get("citations").items)),
    run.waves.length > 0 && some(run.waves, (wave) => h("div.answer", prose(gridWords(wave))), 3),
    run.flagCount > 0 && flagList(run),
    calls.length > 1 && labelled(`The ${number(calls.length)} tasks and their answers`, some(calls, (start) => callLink(run, start), 4)),
    run.leftOut.length > 0 && summarisedNotice(run));
}

const SHOWN_APART = ["citations", "answer_attachments"]; // of the command's result

function answerOf(value, without = []) {
  const fields = value.fields.filter(([name]) => !without.includes(name));
  if (fields.length < value.fields.length) return branches({ fields }, 8);
  if (plainly(value) !== value.text) return prose(plainly(value));
  return value.brief(70).includes("…") && Array.isArray(value.raw) ? branches(value, 8) : tree(value);
}

function figures(run) {
  const sum = (name) => run.costs.reduce((total, row) => total + row[name], 0);
  const figure = (value, noun) => h("li", h("b", value), noun && ` ${noun}`);
  const counted = (value, noun) => value > 0 && figure(number(value), value === 1 ? noun : `${noun}s`);
  return h("ul.figures",
    figure(seconds(run.duration)),
    counted(sum("turns"), "turn"),
    counted(sum("model_calls"), "model call"),
    counted(sum("input_tokens") + sum("output_tokens"), "token"),
    run.costs.length > 0 && figure(dollars(sum("usd"), sum("unpriced"))),
    counted(run.total, "event"));
}

function callLink(run, start) {
  const finish = start.closer, stop = finish?.data.get("stop").text;
  const answer = !finish ? "No answer yet." : stop === "done" ? finish.data.get("answer").text : `${stopWords(stop)}: ${finish.data.get("reason").text}`;
  return h("button.event", { onclick: () => run.select(finish ?? start) },
    h("span.head", nameTag(lastName(start.actor)), h("bdi.did", clip(taskOf(start), 200))),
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
