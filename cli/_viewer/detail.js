// The pane that explains the chosen event: for a turn, all that the agent saw, said, called and spent.

class Detail {
  constructor() {
    this.element = h("aside", { "aria-label": "Details", tabindex: 0 });
    this.close();
  }

  close() {
    this.element.classList.remove("open");
    fill(this.element, h("p.hint", "Choose a turn or an event, in the timeline or the list, to see what is behind it."));
    this.opener?.focus({ preventScroll: true });
  }

  show(run, event) {
    const inside = this.element.contains(document.activeElement), { did } = wording(event);
    if (!inside) this.opener = document.activeElement;
    fill(this.element,
      h("header", h("h3", nameTag(speaker(event)), " ", h("bdi", did)), h("button.close", { "aria-label": "Close the details", onclick: () => this.close() }, "×")),
      h("p.hint", DATA.runs.length > 1 && [h("bdi", run.label), " · "], `At ${seconds(event.time)}, event ${event.seq}`, placeOf(event) && [", ", h("bdi", placeOf(event))]),
      run.search?.isIn(event.data) && labelled("Where the search matches", prose(run.search.whereIn(event.data))),
      event.kind === "turn" ? turnDetail(run, event) : eventDetail(run, event),
      chainOf(run, event),
      event.data.names.length > 0 && folded("All recorded fields", () => branches(event.data)));
    run.search?.mark(this.element);
    this.element.classList.add("open");
    this.element.scrollTop = 0;
    if (inside) this.element.focus({ preventScroll: true });
    else (this.opener.querySelector(":scope[role=listbox] [aria-selected=true]") ?? this.opener.closest("button"))?.scrollIntoView({ block: "nearest" }); // clear of the pane
  }
}

function turnDetail(run, turn) {
  const { data, tools = [], effects = [], retries = [] } = turn, failed = !data.get("error").isNothing;
  const attempts = [...new Set([...effects, ...retries])].sort((a, b) => a.seq - b.seq);
  return [
    labelled(failed ? "What went wrong" : "What it answered", h(failed ? "div.why.bad" : "div.answer", prose(wording(turn).text || EMPTY)),
      !failed && spoken(turn) !== data.get("reply").text && folded("As it came", () => prose(data.get("reply").text))),
    sources(data.get("citations").items),
    forkOf(run, turn),
    labelled("Cost", h("p", turnCost(turn)), run.reserved.has(turn.seq) && h("p.why.warn", `A call of this turn is ${RESERVED}.`)),
    tools.length > 0 && labelled("Tool calls", some(tools, (tool) => toolCard(run, tool))),
    effects.length > 0 && labelled(attemptsTitle(retries.length), some(attempts, (event) => (event.kind === "retry" ? eventLink : attemptLink)(run, event))),
    labelled("What it saw", h("div.stack", whatItSaw(data))),
  ];
}

function turnCost({ data, time }) {
  const usage = data.get("usage"), amount = (name) => usage.get(name).number, usd = usage.get("usd");
  const part = (name, words) => (amount(name) ? ` (${number(amount(name))} ${words})` : "");
  return [
    seconds(time - data.get("started").number), count(amount("model_calls"), "model call"),
    `${count(amount("input_tokens"), "token")} in${part("cached_tokens", "cached")}, ${number(amount("output_tokens"))} out${part("reasoning_tokens", "reasoning")}`,
    dollars(usd.number, usd.isNothing),
  ].join(" · ");
}

function whatItSaw(data) {
  const card = (title, text, more) => (text || more) && h("div.card", h("h5", title), prose(text), more);
  const note = (value) => h("div.card", h("h5", h("bdi", clip(value.get("kind").text, 60)), " from ", nameTag(value.get("sender").text)), prose(value.get("text").text), attachmentsOf(value));
  const notes = (name, title) => {
    const { items } = data.get(name);
    return items.length > 0 && [h("h5", `${title} (${number(items.length)})`), some(items, note, 8)];
  };
  const names = (name) => data.get(name).items.slice(0, 1000).map((item) => clip(item.text, 200)).join(", ");
  const expects = data.get("expects").text;
  return [
    card("Its role and instructions", data.get("persona").text),
    notes("conversation", "Earlier in the conversation"),
    card("The task", data.get("task").text, attachmentsOf(data)),
    card("What was wanted of this turn", data.get("instruction").text),
    notes("inputs", "From others"),
    notes("history", "Its own earlier replies and results"),
    card("The type of reply wanted", expects !== "str" && expects),
    card("Its options", names("options")),
    card("Its tools", names("tools")),
  ];
}

function toolCard(run, tool) {
  const { data, effects = [] } = tool, ok = data.get("ok").raw, hidden = data.get("error").text;
  return h("div.card", h("h5", h("bdi", clip(data.get("name").text, 200)), ` · ${joined(seconds(tool.time - data.get("started").number), costOf(data.get("usage")))}`),
    run.pretended.has(tool.seq) && h("p.why.warn", `Its outside call was ${PRETENDED}.`),
    h("div.field", h("span.key", "with"), argumentsOf(data.get("arguments"))),
    h(ok ? "div.field" : "div.field.bad", h("span.key", ok ? "gave" : "failed"), prose(hidden || data.get("result").text)),
    hidden && h("div.field", h("span.key", "it was told"), prose(data.get("result").text)),
    attachmentsOf(data),
    some(effects, (effect) => attemptLink(run, effect)));
}

/** A model's are recorded as JSON. */
function argumentsOf(recorded) {
  return argument((typeof recorded.raw === "string" && Json.parse(recorded.raw)) || recorded);
}

function attemptsTitle(retries) {
  return retries ? `Outside calls (${retries} ${retries === 1 ? "retry" : "retries"})` : "Outside calls";
}

function attemptLink(run, effect) {
  const { closer, chunks } = effect, { did, text } = closer ? wording(closer) : { did: "No result yet.", text: "" };
  const facts = [chunks.length > 0 && count(chunks.length, "chunk"), closer && `took ${seconds(closer.time - effect.time)}`];
  return h(run.isFlagged.has(closer?.seq) ? "button.event.flagged" : "button.event", { onclick: () => run.select(effect) },
    h("span.head", h("bdi.did", wording(effect).did), h("span.when", facts.filter(Boolean).join(" · "))),
    h("span.text", { dir: "auto" }, clip(text || did, 300)));
}

function eventDetail(run, event) {
  const { data, opener, closer, chunks = [] } = event;
  const streamed = (chunk) => chunk.hosted?.text ?? clip(chunk.data.get("value").text, 2000);
  return [
    contentOf(run, event),
    event.kind !== "tool" && attachmentsOf(data),
    sources(data.get("citations").items),
    chunks.length > 0 && labelled(`Streamed in ${count(chunks.length, "chunk")}`, prose(chunks.map(streamed).join(""))),
    opener && labelled("How it began", eventLink(run, opener)),
    closer && labelled("How it ended", eventLink(run, closer)),
    event.kind === "tool" && event.after && labelled("The turn that called it", eventLink(run, event.after)),
  ];
}

/** What an event holds, in full. */
function contentOf(run, event) {
  const { kind, data, hosted } = event, given = data.get("arguments"), fork = forkOf(run, event), { text } = wording(event);
  if (isQuestion(event)) return [questionCard(event), fork];
  if (kind === "effect" && !hosted && phraseOf(given.get("prompt")) !== undefined) {
    const title = event.closer?.data.get("lent").raw ? "The prompt, which was not sent" : "The prompt as it was sent";
    return [fork, labelled(title, promptCards(given.get("prompt")))];
  }
  if (kind === "effect" && !hosted && given.names.length) return [labelled("Its arguments", answerOf(given)), fork];
  if (kind === "result" && event.opener && approvalOf(event.opener) && data.get("value").names[0] === "arguments") return [argumentsOf(data.get("value").get("arguments")), fork];
  if (kind === "tool") return toolCard(run, event);
  if (kind === "end" && !answerIn(run).isNothing) return h("div.answer", answerOf(answerIn(run)));
  return [text && h(run.isFlagged.has(event.seq) ? "div.why.warn" : "div", prose(text)), fork];
}

function promptCards(prompt) {
  const card = (title, text, more) => h("div.card", h("h5", h("bdi", clip(title, 60))), prose(text), more);
  const message = (it) => card(it.get("role").text, it.get("text").text, [it.get("calls").items.slice(0, 50).map((call) => prose(inWords(call))), attachmentsOf(it)]);
  const tools = prompt.get("tools").items.slice(0, 1000).map((it) => withText(it.get("name").text, it.get("description").text));
  return h("div.stack", prompt.get("system").text && card("system", prompt.get("system").text), some(messagesOf(prompt), message, 12), tools.length > 0 && card("tools", tools.join("\n")));
}

function chainOf(run, event, first = 8) {
  // A `finish` says the same as the reply that follows it.
  const chain = causesOf(event).filter((cause) => (cause.kind !== "finish" && !isLocal(cause)) || run.isFlagged.has(cause.seq));
  return chain.length > 0 && labelled("What led to it, nearest first", some(chain, (cause) => eventLink(run, cause), first, h("div.chain")));
}
