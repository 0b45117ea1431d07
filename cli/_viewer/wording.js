// Says in words what an event is.

const STOPS = new Map([
  ["done", "Done"], ["limit", "Hit its limit"], ["budget", "Out of budget"], ["timeout", "Timed out"],
  ["stalled", "Stalled"], ["blocked", "Blocked"], ["failed", "Failed"], ["cancelled", "Cancelled"],
  ["waiting", "Waiting"], ["interrupted", "Unfinished"],
]);
const stopWords = (stop) => STOPS.get(stop) ?? clip(stop, 40);
const stopTone = (stop) => (stop === "done" ? "good" : stop === "failed" ? "bad" : "warn");

// A member whose caller no longer wanted it is recorded as failed, with this reason.
const CANCELLED = "It was cancelled.";
const trueStop = (stop, reason) => (stop === "failed" && reason === CANCELLED ? "cancelled" : stop);
const whyStopped = (stop, reason) => (trueStop(stop, reason) === stop ? withText(stopWords(stop), errorWords(reason)) : "Cancelled");
const stoppedWords = (stop, reason) => (trueStop(stop, reason) === stop ? [stopWords(stop).toLowerCase(), errorWords(reason)] : ["was cancelled", "Its caller no longer waited for it."]);

/** An error is recorded as its class and its text, and some texts begin with the class too. */
const errorWords = (text) => text.replace(/^(\w+: )\1/, "$1");

const PRETENDED = "not really done";
const RESERVED = "counted at its reservation, since it was cancelled or timed out and the provider never said what it used";

const GUARDED = new Map([["task", "its task"], ["call", "a tool call"], ["result", "a tool’s result"], ["answer", "its answer"]]);
const DECISIONS = new Map([["pass", "had % passed"], ["rewrite", "had % rewritten"], ["send_back", "had % sent back"], ["stop", "was stopped at %"]]);

// Each gives [what the actor did, the text that goes with it]. `field` gives the text of one of the event's fields.
const WORDING = new Map(Object.entries({
  turn: (field, event) => (field("error") ? ["could not answer", field("error")] : [`turn ${field("turn")}${event.effects?.some(isByHand) ? ", an answer put in by hand" : ""}`, spoken(event)]),
  tool: (field, { data }) => [`${data.get("ok").raw ? "used" : field("result") === CANCELLED ? "gave up on" : "got an error from"} ${field("name")}`, field("error") || field("result")],
  guardrail: (field, event) => {
    if (!DECISIONS.has(field("decision")) || !GUARDED.has(field("on"))) return [event.kind, inWords(event.data)]; // a user's own event
    const did = `${DECISIONS.get(field("decision")).replace("%", GUARDED.get(field("on")))} by the guardrail ${field("name")}`;
    return [did, [field("reason"), field("text") && `It is now: ${field("text")}`].filter(Boolean).join(" · ")];
  },
  start: (field, event) => ["was asked", taskOf(event)],
  finish: (field) => (field("stop") === "done" ? ["finished", jsonWords(field("answer"))] : stoppedWords(field("stop"), field("reason"))),
  message: (field, { run, data }) => {
    const message = data.get("message"), isRequest = message.type === "Request" && phraseOf(message) !== undefined;
    return [`${isRequest ? "was asked by" : "got a message from"} ${run.nameOf(field("sender"))}`, messageWords(message)];
  },
  reply: (field, event) => (isResponse(event) ? responseWords(event)
    : [`got a reply from ${event.run.nameOf(field("sender"))}`, field("error") || messageWords(event.data.get("value"))]),
  spawn: (field) => ["was started", field("type") === "Worker" ? "" : field("type")],
  stop: () => ["stopped", ""],
  restart: () => ["was restarted", ""],
  failure: (field) => ["crashed", errorWords(field("error"))],
  dead_letter: (field, { run, data }) => [`never got a message from ${run.nameOf(field("sender"))}`, `Dead letter (${field("reason")}): ${messageWords(data.get("message"))}`],
  effect: (field, event) => {
    if (isQuestion(event)) return [event.closer ? "asked a person" : "waits for a person’s answer", questionWords(event)];
    if (isByHand(event)) return ["took an answer put in by hand", ""];
    if (field("name") === "receive") return ["listened for a message from outside", ""];
    if (isSleep(event)) return [`${event.closer ? "went to sleep" : "sleeps"} ${sleepWords(event)}`, ""];
    if (field("name") === "previous_result") return ["asked for the result of the session’s last run", ""];
    if (field("name") === "model_price") return ["looked up its model’s price", ""];
    return [`called ${effectName(event)}${field("attempt") === "1" ? "" : `, attempt ${field("attempt")}`}`, argumentWords(event)];
  },
  chunk: (field, { data }) => ["got part of a result", inWords(data.get("value"))],
  result: (field, event) => {
    const error = event.data.get("error");
    if (!error.isNothing) return [`got an error from ${effectName(event)}`, `${error.get("type").text}: ${error.get("text").text}`];
    if (event.opener && isSleep(event.opener)) return ["woke", ""];
    if (isByHand(event.opener)) return ["got an answer put in by hand", inWords(event.data.get("value"))];
    if (event.opener?.data.get("name").text === "previous_result") {
      const value = event.data.get("value");
      return value.isNothing ? ["found no earlier result", ""] : ["read the result of the session’s last run", inWords(value)];
    }
    return event.opener && isQuestion(event.opener) ? personsAnswer(event) : [`${event.data.get("lent").raw ? "was lent an earlier" : "got a"} result from ${effectName(event)}`, inWords(event.data.get("value"))];
  },
  retry: (field, { data }) => [`tries ${field("model")} again after ${seconds(data.get("wait").number)}`, field("reason")],
  incomplete: (field) => ["was cut off in mid-reply", field("text")],
  abandon: (field, event) => [`gave up on ${effectName(event)}`, ""],
  cancel: (field, { data }) => [data.get("failed").raw ? "was stopped" : "was cancelled from outside", field("reason")],
  end: (field, { run }) => (field("status") === "done" ? ["ended the run", inWords(answerIn(run))] : [field("status"), errorWords(field("error"))]),
  board: (field, { data }) => [`${data.get("appended").raw ? "added to" : "wrote"} ${field("key")} on the board`, inWords(data.get("value"))],
  vote: (field) => ["counted the votes", [field("reading"), field("verdict") && `Verdict: ${field("verdict")}`].filter(Boolean).join(" · ")],
  route: (field, { data }) => [`${data.get("fallback").raw ? "fell back to" : "chose"} ${field("choice")}`, field("reasoning")],
  flag: (field) => ["raised a flag", field("text")],
  grid: (field) => ["laid out the grid", `${field("width")} × ${field("height")}`],
  cell: (field) => ["changed", `(${field("x")}, ${field("y")}) is now ${field("value") || "∞"}`],
  path: (field, { data }) => [`traced the path of ${field("name")}`, moves(data.get("cells"))],
}));

function wording(event) {
  const { kind, data, hosted } = event, words = WORDING.get(kind);
  const [did, text] = hosted?.did ? [hosted.did, hosted.text] : words ? words((name) => data.get(name).text, event) : [kind, inWords(data)];
  return { did: clip(event.run.pretended.has(event.seq) ? `${PRETENDED}: ${did}` : did, 120), text };
}

/** Of a question only the text is recorded, so that must tell an approval from a user’s own question. */
function approvalOf(question) {
  const [, asks, json] = question.data.get("arguments").get("text").text.match(/^(May .{1,200}? call \S+) with (\{.*\})\?$/s) ?? [];
  return asks && { asks, json };
}

function questionWords(question) {
  const approval = approvalOf(question);
  return approval ? `${approval.asks}? ${jsonWords(approval.json)}` : question.data.get("arguments").get("text").text;
}

function argumentWords({ data }) {
  const given = data.get("arguments");
  return phraseOf(given.get("prompt")) ?? inWords(given);
}

/** A member's reply to the pattern that asked it. */
function responseWords({ data, cause }) {
  const answer = data.get("value").get("answer"), stop = data.get("value").get("stop").text, field = (name) => inWords(answer.get(name));
  if (stop !== "done") return stoppedWords(stop, (cause?.kind === "finish" && cause.data.get("reason").text) || inWords(answer));
  switch (phraseOf(answer) === undefined ? "" : answer.type) {
    case "Choice": return [`chose ${field("name")}`, field("reasoning")];
    case "Verdict": return [`ruled ${field("value")}`, joined(field("summary"), field("reason"))];
    case "Review": return [answer.get("approved").raw ? "approved" : "asked for a revision", field("feedback")];
    case "Plan": return [`planned ${count(answer.get("steps").items.length, "step")}`, field("steps")];
    case "Handoff": return [`handed off to ${field("target")}`, field("note")];
    default: return ["answered", inWords(answer)];
  }
}

function personsAnswer({ data, opener }) {
  const value = data.get("value"), [name, part] = value.fields[0] ?? [];
  if (approvalOf(opener)) {
    if (name === "arguments") return ["got a person’s approval, with these arguments", jsonWords(inWords(part))];
    if (name === "reason") return ["got a person’s refusal", part.text];
  }
  return ["got a person’s answer", inWords(value)];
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

const isResponse = ({ kind, data }) => kind === "reply" && data.get("value").type === "Response" && data.get("value").names.join() === "answer,stop";
const taskOf = (start) => start.cause?.data.get("message").get("task").text ?? "";
const moves = (cells) => (cells.isList ? count(cells.items.length - 1, "move") : "cut off");
const tokensOf = (usage) => usage.get("input_tokens").number + usage.get("output_tokens").number;

function speaker(event) {
  const { run, hosted, data, actor } = event, own = hosted && (hosted.who ?? data.get("agent").text);
  if (hosted && own !== roleOf(lastName(actor))) return own;
  return (event.kind === "board" && data.get("author").text) || run.nameOf(isResponse(event) ? data.get("sender").text : actor);
}

function placeOf(event) {
  const above = ancestors(isResponse(event) ? event.data.get("sender").text : event.actor).slice(1).map((path) => lastName(event.run.nameOf(path))).join(" › ");
  return above && `in ${clip(above, 200)}`;
}

/** A typed reply is JSON, and so are a call's arguments. In a line their values say more. */
function spoken({ data }) {
  const reply = data.get("reply").text, expects = data.get("expects").text;
  if (expects !== "str" && reply.startsWith("{")) return jsonWords(reply, expects);
  return reply.replace(/^(call \S+) (\{.{80,}\})$/gm, (_, call, json) => `${call}: ${jsonWords(json)}`);
}

function costOf(usage) {
  const usd = usage.get("usd");
  if (!tokensOf(usage) && !usd.number) return "";
  return [count(tokensOf(usage), "token"), (usd.isNothing || usd.number) && dollars(usd.number, usd.isNothing)].filter(Boolean).join(" · ");
}

const HUES = new Map();

/** Names get hues far apart, in the order in which they are first shown. Red is kept for trouble. */
function hueOf(name) {
  name = roleOf(name);
  if (!HUES.has(name)) HUES.set(name, 70 + ((0.69 + HUES.size * 0.618) % 1) * 265);
  return HUES.get(name);
}

function nameTag(name) {
  return h("bdi.name", { css: { "--hue": hueOf(name) } }, clip(name, 80));
}

/** An event on a line or two, as a button that chooses it. */
function eventLink(run, event, inFull = true) {
  const { did, text } = wording(event);
  return h("button.event", { onclick: () => run.select(event) },
    h("span.head", nameTag(speaker(event)), h("bdi.did", did), h("span.when", seconds(event.time))),
    inFull && text && h("span.text", { dir: "auto" }, clip(text, 300)));
}
