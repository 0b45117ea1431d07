// Says in words what a value is. Nobody who reads a run wants the constructors of the library's own classes.

const MAX_PARTS = 12;
const SHORT = 80;
const EMPTY = "(empty)";

const joined = (...parts) => parts.filter(Boolean).join(" · ");
const withText = (head, text) => (text ? `${head}: ${text}` : head);

// By a class's name and the fields that tell it from a user's class of that name. `field` gives one of them in words.
const PHRASES = new Map(Object.entries({
  "Request task handoffs": (field) => field("instruction") || field("task"),
  "Response answer stop": (field) => field("answer"),
  "Outcome answer stop": (field) => (field("stop") === "done" ? field("answer") : joined(whyStopped(field("stop"), field("reason")), field("answer"))),
  "Note sender text": (field) => `${field("kind")} from ${field("sender")}: ${field("text")}`,
  "View agent persona": (field) => field("instruction") || field("task"),
  "Conversation notes usage": (field) => field("notes"),
  "Usage turns model_calls": (field, value) => joined(count(value.get("turns").number, "turn"), costOf(value)),
  "Stopped actor error": (field) => withText(`${lastName(field("actor"))} has stopped`, field("error")),

  "Choice name": (field) => joined(field("name"), field("reasoning")),
  "Verdict value": (field) => joined(field("value"), field("summary"), field("reason")),
  "Review approved": (field) => joined(field("approved") === "yes" ? "Approved" : "To be revised", field("feedback"), field("score") && `score ${field("score")}`),
  "Plan steps": (field) => field("steps"),
  "Subtask task": (field) => (field("assignee") ? `${field("task")} (for ${field("assignee")})` : field("task")),
  "Handoff target note": (field) => withText(`hand off to ${field("target")}`, field("note")),
  "Call name arguments": (field) => withText(`call ${field("name")}`, field("arguments")),
  "Reply text calls": (field) => joined(field("text"), field("calls")),
  "Citation url title": (field) => field("title") || field("url"),

  "Prompt system asked": (field, value) => phraseOf(messagesOf(value).at(-1) ?? value.get("system")) ?? field("system"),
  "Message role call_id": (field) => joined(field("text"), field("calls")),
  "ToolCall name arguments": (field) => withText(`call ${field("name")}`, jsonWords(field("arguments"))),
  "Completion text finish": (field) => joined(jsonWords(field("text")), field("calls")),

  "Blackboard ref": (field) => `the board ${field("ref")}`,
  "MessageBus ref": (field) => `the bus ${field("ref")}`,
  "Write key author": (field) => `write ${field("key")}: ${field("value")}`,
  "Append key item author": (field) => `add to ${field("key")}: ${field("item")}`,
  "Complete key author": (field) => `complete ${field("key")}: ${field("value")}`,
  "Claim key author": (field) => `claim ${field("key")}`,
  "Release key author": (field) => `release ${field("key")}`,
  "Read key": (field) => `read ${field("key")}`,
  "ReadAll": () => "read the whole board",
  "ReadLog key since": (field) => `read the writes to ${field("key") || "the board"}`,
  "Subscribe subscriber key": (field) => `tell ${lastName(field("subscriber"))} of writes to ${field("key") || "the board"}`,
  "Unsubscribe subscriber": (field) => `stop telling ${lastName(field("subscriber"))} of writes`,
  "Entry key appended": (field) => `${field("author")} wrote ${field("key")}: ${field("value")}`,
  "Send recipient model_calls": postWords,
  "Post recipient model_calls": postWords,
  "ReadPosts kind recipient": () => "read the posts",
  "CountCalls": () => "count the model calls",
  "Listen subscriber recipient": (field) => `pass posts on to ${lastName(field("subscriber"))}`,
  "StopListening subscriber": (field) => `stop passing posts on to ${lastName(field("subscriber"))}`,
  "Hire wanted": (field) => `hire ${field("wanted")}`,

  "Begin value": (field) => `begin with ${field("value")}`,
  "Changed side value": (field) => `a neighbour is now ${field("value")}`,
  "Cleared side": () => "a neighbour is now blank",
  "SetWall wall": (field) => (field("wall") === "yes" ? "become a wall" : "become floor"),
  "Tick": () => "tick",
  "WhichWay": () => "which way?",
  "GridState ticks settled": (field, value) => `${value.get("settled").raw ? "Settled" : "Not settled"} after ${count(value.get("ticks").number, "tick")}`,
  "GridPath name cells": (field, value) => `${field("name")}: ${moves(value.get("cells"))}`,
}).map(([key, phrase]) => [key.split(" ")[0], { needs: key.split(" ").slice(1), phrase }]));

// The command records an answer as JSON, which has lost its class.
const ANSWERS_BY_FIELDS = new Map([["name,reasoning", "Choice"], ["value,summary,reason", "Verdict"], ["approved,feedback,score", "Review"], ["task,assignee", "Subtask"]]);

function postWords(field) {
  return `${field("kind")} from ${field("sender")} to ${field("recipient") || "all"}: ${field("content")}`;
}

const messagesOf = (prompt) => ["earlier", "asked", "since"].flatMap((part) => prompt.get(part).items);

/** Undefined unless the value is one of the library's. */
function phraseOf(value, depth = 3) {
  if (!value.isRecord) return undefined;
  const { names } = value, known = PHRASES.get(value.type || ANSWERS_BY_FIELDS.get(names.slice(0, 4).join()));
  if (!known || !(known.needs.length ? known.needs.every((name) => names.includes(name)) : !names.length)) return undefined;
  return depth < 0 ? "…" : known.phrase((name) => inWords(value.get(name), depth - 1), value);
}

/** Any value, with no class names or quotes. Short fields come first, so that a long one cannot push them out of a line. */
function inWords(value, depth = 3) {
  if (typeof value.raw === "boolean") return value.raw ? "yes" : "no";
  if (!Array.isArray(value.raw) || value.isAttachment) return value.text;
  const phrase = phraseOf(value, depth);
  if (phrase !== undefined) return phrase;
  const all = value.isList ? value.items.map((item) => ["", item]) : value.fields;
  if (!all.length) return value.type;
  if (depth < 0) return "…";
  const parts = all.slice(0, MAX_PARTS).map(([name, part]) => [name, nestedWords(part, depth - 1)]).filter(([, text]) => text);
  if (value.isRecord) parts.sort(([, a], [, b]) => (a.length > SHORT) - (b.length > SHORT));
  const texts = parts.map(([name, text]) => `${name && `${clip(name, 60)}: `}${clip(text, 300)}`);
  if (all.length > MAX_PARTS) texts.push("…");
  return value.isRecord ? texts.join(" · ") : listWords(texts);
}

/** A sentence's own end parts it from the next. */
function listWords(texts) {
  const mark = texts.some((text) => text.includes(" ")) ? ";" : ",";
  return texts.map((text, index) => (index === texts.length - 1 || /[.!?。؟][”"’)]?$/.test(text) ? text : text + mark)).join(" ");
}

function nestedWords(value, depth) {
  const words = inWords(value, depth);
  return words && value.names.length > 1 && phraseOf(value, -1) === undefined ? `(${words})` : words;
}

/** A message or a reply. One of the user's own classes reads as their code wrote it. */
function messageWords(value) {
  return phraseOf(value) ?? (value.type ? value.brief(300, phraseOf) : inWords(value));
}

/** A text in words if it is JSON, as a typed reply is, and otherwise as it is. */
function jsonWords(text, type = "") {
  const value = Json.parse(text, type);
  return (value && inWords(value)) || text;
}
