// One run's events, and what follows from them.

// The actors that only serve a pattern or a grid.
const SERVANTS = new Set(["Board", "Bus", "Quota", "Cell", "DistanceCell"]);

class Run {
  constructor(data) {
    Object.assign(this, data);
    const { seq, time, actor, kind, cause, data: rows } = data.events;
    this.header = new Value(data.header);
    this.labels = new Map(data.labels);
    this.variants = new Map(data.variants);
    this.reserved = new Set(data.reserved);
    this.pretended = new Set(data.pretended);
    this.bySeq = new Map();
    this.byKind = new Map();
    this.events = seq.map((_, i) => {
      const event = {
        run: this, seq: seq[i], time: time[i], actor: clip(DATA.values[actor[i]], 2000), kind: DATA.values[kind[i]],
        cause: this.bySeq.get(cause[i]), data: new Value(rows[i]), hosted: data.hosted[seq[i]],
      };
      this.bySeq.set(event.seq, event);
      pushTo(this.byKind, event.kind, event);
      return event;
    });
    this.end = this.all("end").at(-1);
    this.duration = this.events.at(-1)?.time ?? 0;
    this.isFlagged = new Set(this.flags);
    this.listeners = [];
    this.link();
  }

  all(kind) { return this.byKind.get(kind) ?? []; }

  /** An actor's name, with what tells it from its namesakes. _labels.py has worked that out. */
  labelOf(path) { return this.variants.get(path) ?? ((this.labels.size && this.labels.get(roleOf(path))) || roleOf(lastName(path))); }

  /** The same, with a plain actor's number. A member's number only says that it was asked again. */
  nameOf(path) { return this.labelOf(path) + ((!this.members.has(path) && path.match(/#\d+$/)?.[0]) || ""); }

  /** One of the amounts in `costs`, over all agents. */
  spent(name) { return this.costs.reduce((total, row) => total + row[name], 0); }

  /** Tells every part of the page which event was chosen. */
  select(event) {
    this.selected = event;
    for (const listener of this.listeners) listener(event);
  }

  /** Joins each `start` to its `finish`, each effect to its result, and each turn to its calls. */
  link() {
    const starts = new Map(), effects = new Map(), desks = new Map();
    for (const event of this.events) {
      const { kind, actor, data } = event, desk = desks.get(actor);
      const attempt = () => `${data.get("id").row} ${data.get("attempt").row}`;
      if (kind === "start") {
        starts.set(actor, event);
        desks.set(actor, { since: event, effects: [], retries: [] });
      } else if (kind === "finish" && starts.has(actor)) {
        pair(starts.get(actor), event);
      } else if (kind === "effect") {
        effects.set(attempt(), Object.assign(event, { chunks: [] }));
        desk?.effects.push(event);
        if (data.get("attempt").number > 1) desk?.retries.push(event);
      } else if (kind === "retry") {
        desk?.retries.push(event);
      } else if (kind === "chunk") {
        effects.get(attempt())?.chunks.push(event);
      } else if ((kind === "result" || kind === "abandon") && effects.has(attempt())) {
        pair(effects.get(attempt()), event);
      } else if (kind === "turn" && event.hosted) {
        const effect = this.bySeq.get(event.hosted.effect); // its calls may overlap, so each turn is told its own
        Object.assign(event, { after: effect, effects: effect ? [effect] : [] });
      } else if (kind === "turn" && desk) {
        Object.assign(event, { after: desk.since, effects: desk.effects, retries: desk.retries, tools: [] });
        desks.set(actor, { since: event, turn: event, effects: [], retries: [] });
      } else if (kind === "tool" && desk?.turn) {
        // Tools run at the same time, so a call belongs to the first of them to end after it.
        Object.assign(event, { after: desk.turn, effects: desk.effects.filter((effect) => effect.closer) });
        Object.assign(desk, { since: event, effects: desk.effects.filter((effect) => !effect.closer), retries: [] });
        desk.turn.tools.push(event);
      }
    }
    this.members = starts;
    const serves = ({ actor, data }) => SERVANTS.has(data.get("type").text) && (this.waves.length > 0 || ancestors(actor).some((path) => starts.has(path)));
    const own = this.all("spawn").filter((spawn) => spawn.data.get("type").text !== "Worker" && !serves(spawn));
    this.plainActors = new Map(own.map((spawn) => [spawn.actor, spawn]));
  }

  /** The `start` of each member that no other member called. */
  get calls() {
    return this.all("start").filter((start) => !ancestors(start.actor).some((path) => this.members.has(path)));
  }

  get waiting() {
    return this.all("effect").filter((event) => !event.closer && isQuestion(event));
  }

  get pretences() {
    return this.all("effect").filter((event) => this.pretended.has(event.seq));
  }

  get sleeping() {
    return this.all("effect").filter((event) => !event.closer && isSleep(event));
  }
}

function pair(opener, closer) {
  opener.closer = closer;
  closer.opener = opener;
}

/** The events that led to this one, nearest first. */
function causesOf(event) {
  const chain = [];
  while ((event = event.cause)) chain.push(event);
  return chain;
}

function pushTo(map, key, item) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(item);
}

/** The paths above an actor, outermost first. */
function ancestors(path) {
  const names = path.split("/", 40).slice(0, -1);
  return names.map((_, index) => names.slice(0, index + 1).join("/"));
}

const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);
const roleOf = (path) => path.replace(/#\d+(?=\/|$)/g, "");
const isLocal = (event) => event.hosted?.local || (event.opener ?? event).data.get("name").text === "model_price"; // it reaches nothing outside
const isByHand = (event) => event?.kind === "effect" && event.data.get("name").text === "by_hand";
const isSleep = (event) => event.kind === "effect" && event.data.get("name").text === "wall_sleep";
const isQuestion = (event) => event.kind === "effect" && ["question", "interrupted"].includes(event.data.get("name").text);
