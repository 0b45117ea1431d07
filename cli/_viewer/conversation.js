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

function isSpoken(event) {
  if (event.kind === "guardrail") return event.data.get("decision").text !== "pass";
  return SPOKEN.has(event.kind) || event.hosted?.spoken || event.run.isFlagged.has(event.seq) || isQuestion(event.opener ?? event) || isSleep(event.opener ?? event);
}

const lookOf = ({ run, seq }) => (run.isFlagged.has(seq) ? ".flagged" : run.pretended.has(seq) ? ".pretended" : "");

/** What a row says of an event, in the order in which it does. */
function rowWords(event) {
  const { did, text } = wording(event), cost = ["turn", "tool"].includes(event.kind) && costOf(event.data.get("usage"));
  return { who: speaker(event), did, place: placeOf(event), when: joined(cost && event.run.reserved.has(event.seq) ? `reserved: ${cost}` : cost, seconds(event.time), `#${event.seq}`), text };
}

class Conversation {
  /** `parting` is the event at which the run parts from another. */
  constructor(run, parting) {
    Object.assign(this, { run, parting });
    const refresh = () => this.refresh(), talks = run.all("turn").length > 0;
    this.box = searchBox("Search", refresh);
    this.agent = h("select", { "aria-label": "Agent", onchange: refresh }, h("option", { value: "" }, talks ? "All agents" : "All actors"), options(this.names()));
    this.kind = h("select", { "aria-label": "Kind", onchange: refresh },
      talks && h("option", { value: "spoken" }, "Conversation"), h("option", { value: "" }, "All events"),
      h("optgroup", { label: "One kind of event" }, options(run.byKind.keys())));
    if (parting && !isSpoken(parting)) this.kind.value = "";
    this.status = h("p.hint", { role: "status" });
    this.rows = new Rows("Events", (event) => this.row(event), (event) => run.select(event));
    this.element = section(talks ? "Conversation" : "Events", h("div.controls", this.box, this.agent, this.kind), this.status, this.rows.element);
    run.listeners.push((event) => this.rows.reveal(event));
    this.refresh();
  }

  names() {
    const { run } = this, paths = run.members.size ? [...run.members.keys(), ...run.plainActors.keys()] : new Set(run.events.map((event) => event.actor));
    const hosted = run.all("turn").filter((turn) => turn.hosted).map(speaker);
    return new Set([...[...paths].map((path) => run.labelOf(path)), ...hosted.map(roleOf)]);
  }

  refresh() {
    const { run } = this, pattern = patternOf(this.box.value), agent = this.agent.value.slice(1), kind = this.kind.value;
    const search = (run.search = pattern && new Search(pattern));
    const ofAgent = (event) => roleOf(speaker(event)) === agent || ancestors(event.actor).some((path) => run.labelOf(path) === agent);
    const isShown = (event) => search.matches((event.line ??= Object.values(rowWords(event)).filter(Boolean).join(" ")));
    const among = agent ? run.events.filter(ofAgent) : run.events;
    const all = search ? among.filter((event) => search.isIn(event.data) || isShown(event)) : among;
    // A turn holds all that its agent had heard, so the conversation is searched by what was said.
    const isSaid = (event) => !search || event.kind !== "turn" || search.isIn(event.data.get("reply")) || isShown(event);
    const isHeard = (event) => agent && event.kind === "message" && run.plainActors.has(event.actor);
    const chosen = all.filter((event) => (kind === "spoken" ? (isSpoken(event) || isHeard(event)) && isSaid(event) : !kind || event.kind === kind.slice(1)));
    const widens = search && kind === "spoken" && !chosen.length, events = widens ? all : chosen;
    const others = search && all.length > events.length ? ` “All events” has ${number(all.length - events.length)} more.` : "";
    fill(this.status, !events.length ? `Nothing matches.${others}`
      : widens ? `Nobody said it, but it is in ${count(events.length, "event")}.`
      : `${number(events.length)} of ${count(run.events.length, "event")}.${others || " Choose one to see what is behind it."}`);
    const first = events.slice(0, 200), roomy = first.some((event) => (search ? !isShown(event) : kind === "spoken" && wording(event).text.length > 100));
    this.hasRoom = roomy;
    this.rows.element.classList.toggle("roomy", roomy && !search);
    this.rows.show(events, roomy ? 74 : 54);
  }

  row(event) {
    const { search } = this.run, { who, did, place, when, text } = rowWords(event);
    const hidden = search && !search.matches(event.line ?? `${who} ${did} ${text}`) && search.whereIn(event.data);
    const row = h(`div.event${lookOf(event)}`,
      h("span.head", nameTag(who), h("bdi.did", did),
        event === this.parting && h("span.pill.warn", "first difference"),
        h("bdi.inside", place), h("span.when", when)),
      (!hidden || this.hasRoom) && h("span.text", { dir: "auto" }, search ? search.excerpt(text) : clip(text, 400)),
      hidden && h("span.found", { dir: "auto" }, hidden));
    return search ? search.mark(row) : row;
  }
}
