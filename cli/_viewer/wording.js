// Says in words what an event is.

const STOPS = new Map([
  ["done", "Done"], ["limit", "Hit its limit"], ["budget", "Out of budget"], ["timeout", "Timed out"],
  ["stalled", "Stalled"], ["blocked", "Blocked"], ["failed", "Failed"],
]);
const stopWords = (stop) => STOPS.get(stop) ?? clip(stop, 40);

const GUARDED = new Map([["task", "its task"], ["call", "a tool call"], ["result", "a tool’s result"], ["answer", "its answer"]]);
const DECISIONS = new Map([["pass", "had % passed"], ["rewrite", "had % rewritten"], ["send_back", "had % sent back"], ["stop", "was stopped at %"]]);

// Each gives [what the actor did, the text that goes with it]. `field` gives the text of one of the event's fields.
const WORDING = new Map(Object.entries({
  turn: (field, event) => (field("error") ? ["could not answer", field("error")] : [`turn ${field("turn")}`, spoken(event)]),
  tool: (field, { data }) => [`${data.get("ok").raw ? "used" : "got an error from"} ${field("name")}`, field("error") || field("result")],
  guardrail: (field, event) => {
    if (!DECISIONS.has(field("decision")) || !GUARDED.has(field("on"))) return [event.kind, event.data.brief()]; // a user's own event
    const did = `${DECISIONS.get(field("decision")).replace("%", GUARDED.get(field("on")))} by the guardrail ${field("name")}`;
    return [did, [field("reason"), field("text") && `It is now: ${field("text")}`].filter(Boolean).join(" · ")];
  },
  start: (field, event) => ["was asked", taskOf(event)],
  finish: (field) => (field("stop") === "done" ? ["finished", field("answer")] : [stopWords(field("stop")).toLowerCase(), field("reason")]),
  message: (field, { data }) => [`got a message from ${lastName(field("sender"))}`, gist(data.get("message"))],
  reply: (field, { data }) => [`got a reply from ${lastName(field("sender"))}`, field("error") || gist(data.get("value"))],
  spawn: (field) => ["was started", field("type") === "Worker" ? "" : field("type")],
  stop: () => ["stopped", ""],
  restart: () => ["was restarted", ""],
  failure: (field) => ["crashed", field("error")],
  dead_letter: (field, { data }) => [`never got a message from ${lastName(field("sender"))}`, `Dead letter (${field("reason")}): ${gist(data.get("message"))}`],
  effect: (field, event) => {
    if (isQuestion(event)) return [event.closer ? "asked a person" : "waits for a person’s answer", event.data.get("arguments").get("text").text];
    if (field("name") === "receive") return ["listened for a message from outside", ""];
    if (isSleep(event)) return [`${event.closer ? "went to sleep" : "sleeps"} ${sleepWords(event)}`, ""];
    if (field("name") === "previous_result") return ["asked for the result of the session’s last run", ""];
    if (field("name") === "model_price") return ["looked up its model’s price", ""];
    return [`called ${effectName(event)}${field("attempt") === "1" ? "" : `, attempt ${field("attempt")}`}`, field("arguments")];
  },
  chunk: (field) => ["got part of a result", field("value")],
  result: (field, event) => {
    const error = event.data.get("error");
    if (!error.isNothing) return [`got an error from ${effectName(event)}`, `${error.get("type").text}: ${error.get("text").text}`];
    if (event.opener && isSleep(event.opener)) return ["woke", ""];
    if (event.opener?.data.get("name").text === "previous_result") {
      const value = event.data.get("value");
      return value.isNothing ? ["found no earlier result", ""] : ["read the result of the session’s last run", gist(value)];
    }
    return event.opener && isQuestion(event.opener) ? personsAnswer(event) : [`got a result from ${effectName(event)}`, gist(event.data.get("value"))];
  },
  retry: (field, { data }) => [`tries ${field("model")} again after ${seconds(data.get("wait").number)}`, field("reason")],
  incomplete: (field) => ["was cut off in mid-reply", field("text")],
  abandon: (field, event) => [`gave up on ${effectName(event)}`, ""],
  cancel: (field) => ["was cancelled from outside", field("reason")],
  end: (field, { data }) => (field("status") === "done" ? ["ended the run", gist(data.get("result"))] : [field("status"), field("error")]),
  board: (field, { data }) => [`${data.get("appended").raw ? "added to" : "wrote"} ${field("key")} on the board`, field("value")],
  vote: (field) => ["counted the votes", [field("reading"), field("verdict") && `Verdict: ${field("verdict")}`].filter(Boolean).join(" · ")],
  route: (field, { data }) => [`${data.get("fallback").raw ? "fell back to" : "chose"} ${field("choice")}`, field("reasoning")],
  flag: (field) => ["raised a flag", field("text")],
  grid: (field) => ["laid out the grid", `${field("width")} × ${field("height")}`],
  cell: (field) => ["changed", `(${field("x")}, ${field("y")}) is now ${field("value") || "∞"}`],
  path: (field, { data }) => [`traced the path of ${field("name")}`, moves(data.get("cells"))],
}));

function wording(event) {
  if (event.hosted?.did) return { did: clip(event.hosted.did, 120), text: event.hosted.text };
  const words = WORDING.get(event.kind);
  const [did, text] = words ? words((name) => event.data.get(name).text, event) : [event.kind, event.data.brief()];
  return { did: clip(did, 120), text };
}

/** Of a question only the text is recorded, so that must tell an approval from a user’s own question. */
function personsAnswer({ data, opener }) {
  const value = data.get("value"), [name, part] = value.fields[0] ?? [];
  if (/^May .{1,200} call \S+ with \{/.test(opener.data.get("arguments").get("text").text)) {
    if (name === "arguments") return ["got a person’s approval, with these arguments", part.text];
    if (name === "reason") return ["got a person’s refusal", part.text];
  }
  return ["got a person’s answer", gist(value)];
}

function sleepWords(event) {
  const given = event.data.get("arguments"), length = given.get("seconds").number;
  if (!given.get("until").isNothing) return `until ${clip(given.get("until").text, 60)}`;
  return `for ${length >= 172800 ? `${number(+(length / 86400).toFixed(2))} days` : seconds(length)}`;
}

function effectName(event) {
  const { data } = event.opener ?? event, name = data.get("name").text;
  if (name === "model_price") return "the price list";
  return (name === "model_call" && data.get("arguments").get("model").text) || name || "a call";
}

const taskOf = (start) => start.cause?.data.get("message").get("task").text ?? "";
const moves = (cells) => (cells.isList ? count(cells.items.length - 1, "move") : "cut off");
const tokensOf = (usage) => usage.get("input_tokens").number + usage.get("output_tokens").number;

function speaker(event) {
  if (event.hosted) return event.hosted.who ?? event.data.get("agent").text;
  return (event.kind === "board" && event.data.get("author").text) || lastName(event.actor);
}

function placeOf(event) {
  const above = ancestors(event.actor).slice(1).map(lastName).join(" › ");
  return above && `in ${clip(above, 200)}`;
}

/** A typed reply is JSON. In a line or a bar its values say more; the details pane shows it as it came. */
function spoken(turn) {
  const reply = turn.data.get("reply").text;
  if (turn.data.get("expects").text === "str" || !reply.startsWith("{") || reply.length > 5000) return reply;
  try {
    const parts = Object.entries(JSON.parse(reply)).filter(([, part]) => part !== "" && part !== null);
    return parts.map(([name, part]) => (typeof part === "string" ? part : `${name}: ${JSON.stringify(part)}`)).join(" · ") || reply;
  } catch {
    return reply;
  }
}

/** The part of the library's own messages that a person wants. */
function gist(value) {
  if (value.type === "Request") return value.get("instruction").text || value.get("task").text;
  if (value.type === "Completion") return value.get("text").text || value.get("calls").text;
  if (value.type === "Outcome") return plainly(value.get("answer")) || value.get("reason").text;
  return value.text;
}

/** The library's own types of answer read as words. */
function plainly(value) {
  const worded = value.type === "Verdict" || value.type === "Choice";
  return worded ? value.fields.map(([, part]) => part.text).filter(Boolean).join(" · ") : value.text;
}

function costOf(usage) {
  const usd = usage.get("usd");
  if (!tokensOf(usage) && !usd.number) return "";
  return [count(tokensOf(usage), "token"), (usd.isNothing || usd.number) && dollars(usd.number, usd.isNothing)].filter(Boolean).join(" · ");
}

const HUES = new Map();

/** Names get hues far apart, in the order in which they are first shown. Red is kept for trouble. */
function hueOf(name) {
  name = agentName(name);
  if (!HUES.has(name)) HUES.set(name, 70 + ((0.69 + HUES.size * 0.618) % 1) * 265);
  return HUES.get(name);
}

function nameTag(name) {
  return h("bdi.name", { css: { "--hue": hueOf(name) } }, clip(name, 80));
}

/** An event on a line or two, as a button that chooses it. */
function eventLink(run, event) {
  const { did, text } = wording(event);
  return h("button.event", { onclick: () => run.select(event) },
    h("span.head", nameTag(speaker(event)), h("bdi.did", did), h("span.when", seconds(event.time))),
    text && h("span.text", { dir: "auto" }, clip(text, 300)));
}
