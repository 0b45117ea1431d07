// Reads the table that _values.py writes. A value may be vast when written out, so every walk is bounded.

const DATA = JSON.parse(document.getElementById("data").textContent);
const LIST = -1;

/** One row of the table. Asking for what it does not have gives an empty answer, never an error. */
class Value {
  constructor(row) {
    this.row = row;
    this.raw = DATA.values[row] ?? null;
  }

  get isNothing() { return this.raw === null; }
  get isList() { return Array.isArray(this.raw) && this.raw[0] === LIST; }
  get isRecord() { return Array.isArray(this.raw) && this.raw[0] !== LIST; }
  get type() { return this.isRecord ? DATA.shapes[this.raw[0]][0] : ""; }
  get isAttachment() { return this.type === "Attachment" && this.get("data").row in DATA.blobs; }
  get number() { return Array.isArray(this.raw) ? 0 : Number(this.raw) || 0; }

  /** A text as it is, and anything else in brief. */
  get text() { return typeof this.raw === "string" ? this.raw : this.isNothing ? "" : this.brief(); }

  get(name) {
    const index = this.isRecord ? DATA.shapes[this.raw[0]].indexOf(name, 1) : -1;
    return new Value(index > 0 ? this.raw[index] : -1);
  }

  get names() { return this.isRecord ? DATA.shapes[this.raw[0]].slice(1) : []; }
  get fields() { return this.names.map((name, index) => [name, new Value(this.raw[index + 1])]); }

  get items() {
    const chunks = [];
    for (let chunk = this.isList && this.raw; chunk; chunk = DATA.values[chunk[1]]) chunks.push(chunk.slice(2));
    return chunks.reverse().flat().map((row) => new Value(row));
  }

  /** On one line, much as Python would write it, but for the parts that `phrase` has words for. */
  brief(room = 300, phrase = () => undefined) {
    if (typeof this.raw === "string") return `“${clip(this.raw, Math.max(room, 20))}”`;
    if (!Array.isArray(this.raw)) return { null: "None", true: "True", false: "False" }[this.raw] ?? String(this.raw);
    if (this.isAttachment) return labelOf(this);
    if (phrase(this) !== undefined) return `“${clip(phrase(this), Math.max(room, 20))}”`;
    const [open, close] = this.isList ? "[]" : this.type ? [`${clip(this.type, 60)}(`, ")"] : "{}";
    let text = "";
    for (const [name, value] of this.isList ? this.items.map((item) => ["", item]) : this.fields) {
      if (text.length >= room) return `${open}${text}…${close}`;
      text += `${text && ", "}${name && `${clip(name, 60)}=`}`;
      text += value.brief(room - text.length - open.length - 1, phrase);
    }
    return open + text + close;
  }
}

/** JSON that a recorded text holds, read as a row is. */
class Json extends Value {
  /** Null unless the text is an object or an array. Numbers stay as they were written, since they may be money. */
  static parse(text, type = "") {
    try {
      const asWritten = (_, part, context) => (typeof part === "number" ? (context?.source ?? part) : part);
      return /^[[{]/.test(text) && text.length < 200_000 ? new Json(JSON.parse(text, asWritten), type) : null;
    } catch {
      return null;
    }
  }

  constructor(json, type = "") {
    super(-1);
    Object.assign(this, { json, name: type, raw: json && typeof json === "object" ? [Array.isArray(json) ? LIST : 0] : (json ?? null) });
  }

  get type() { return this.isRecord ? this.name : ""; }
  get names() { return this.isRecord ? Object.keys(this.json) : []; }
  get fields() { return this.names.map((name) => [name, this.get(name)]); }
  get items() { return this.isList ? this.json.map((item) => new Json(item)) : []; }
  get(name) { return new Json(this.isRecord && Object.hasOwn(this.json, name) ? this.json[name] : null); }
}

/** A value to unfold, level by level. */
function tree(value) {
  if (typeof value.raw === "string") return prose(value.raw || "“”");
  if (value.isAttachment) return attachment(value);
  const brief = value.brief(70);
  return brief.includes("…") ? folded(h("code", brief), () => branches(value)) : h("code", brief);
}

function branches(value, first = 50) {
  const parts = value.isList ? value.items.map((item, index) => [String(index), item]) : value.fields;
  return some(parts, ([name, part]) => h("div.field", h("bdi.key", clip(name, 200)), tree(part)), first);
}
