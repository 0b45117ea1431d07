// The conversation, or every event, with a search and filters.

const SPOKEN = new Set(["turn", "tool", "route", "vote", "board", "incomplete"]);
const MAX_OPTIONS = 500;

function options(names) {
  const all = [...names].sort(), rest = all.length - MAX_OPTIONS;
  return [
    all.slice(0, MAX_OPTIONS).map((name) => h("option", { value: `=${name}` }, clip(name, 60))),
    rest > 0 && h("option", { disabled: "" }, `and ${number(rest)} more: search for them`),
  ];
}

class Conversation {
  /** With `difference`, it opens at that event. */
  constructor(run, difference) {
    Object.assign(this, { run, difference });
    const refresh = () => this.refresh(), talks = run.all("turn").length > 0;
    this.search = h("input", { type: "search", placeholder: "Search ( / )", "aria-label": "Search", dir: "auto", oninput: refresh });
    this.agent = h("select", { "aria-label": "Agent", onchange: refresh }, h("option", { value: "" }, talks ? "All agents" : "All actors"), options(this.names()));
    this.kind = h("select", { "aria-label": "Kind", onchange: refresh },
      talks && h("option", { value: "spoken" }, "Conversation"), h("option", { value: "" }, "All events"),
      h("optgroup", { label: "One kind of event" }, options(run.byKind.keys())));
    if (difference) this.kind.value = "";
    this.status = h("p.hint", { role: "status" });
    this.rows = new Rows("Events", (event) => this.row(event), (event) => run.select(event));
    this.element = section(talks ? "Conversation" : "Events", h("div.controls", this.search, this.agent, this.kind), this.status, this.rows.element);
    run.listeners.push((event) => this.rows.reveal(event));
    this.refresh();
  }

  names() {
    const paths = this.run.members.size ? this.run.members.keys() : new Set(this.run.events.map((event) => event.actor));
    const hosted = this.run.all("turn").filter((turn) => turn.hosted).map(speaker);
    return new Set([...paths, ...hosted].map(agentName));
  }

  refresh() {
    const { run } = this, words = this.search.value.trim().toLowerCase(), agent = this.agent.value.slice(1), kind = this.kind.value;
    const found = words && rowsContaining(words);
    const ofKind = (event) => (kind === "spoken" ? this.isSpoken(event) : !kind || event.kind === kind.slice(1));
    const ofAgent = (event) => !agent || agentName(speaker(event)) === agent || ancestors(event.actor).some((path) => agentName(path) === agent);
    // A turn holds all that its agent had heard, so the conversation is searched by what was said.
    const content = (event) => (kind === "spoken" && event.kind === "turn" ? [event.data.get("reply"), event.data.get("error")] : [event.data]);
    const matches = (event) => !words || content(event).some(({ row }) => found[row]) || lastName(event.actor).toLowerCase().includes(words);
    const events = run.events.filter((event) => ofKind(event) && ofAgent(event) && matches(event));
    const wider = kind ? " Choose “All events” to search prompts and messages too." : "";
    fill(this.status, events.length ? `${number(events.length)} of ${count(run.events.length, "event")}. Choose one to see what is behind it.` : `Nothing matches.${wider}`);
    const roomy = kind === "spoken" && events.slice(0, 200).some((event) => wording(event).text.length > 100);
    this.rows.element.classList.toggle("roomy", roomy);
    this.rows.show(events, roomy ? 74 : 54);
  }

  isSpoken(event) {
    if (event.kind === "guardrail") return event.data.get("decision").text !== "pass";
    return SPOKEN.has(event.kind) || event.hosted?.spoken || this.run.isFlagged.has(event.seq) || isQuestion(event.opener ?? event) || isSleep(event.opener ?? event);
  }

  row(event) {
    const { did, text } = wording(event), cost = event.kind === "turn" && costOf(event.data.get("usage"));
    return h(this.run.isFlagged.has(event.seq) ? "div.event.flagged" : "div.event",
      h("span.head", nameTag(speaker(event)), h("bdi.did", did),
        event.seq === this.difference && h("span.pill.warn", "first difference"),
        h("bdi.inside", placeOf(event)),
        h("span.when", [cost, seconds(event.time), `#${event.seq}`].filter(Boolean).join(" · "))),
      h("span.text", { dir: "auto" }, clip(text, 400)));
  }
}
