// Finds words in a run, and shows where they are.

const LEAD = 24; // characters shown before a match

/** It ignores case, the kind of space and the kind of quote. Null for no words. */
function patternOf(words) {
  const source = safe(words.trim()).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+").replace(/['’]/g, "['’]").replace(/["“”]/g, '["“”]');
  return source ? new RegExp(source, "i") : null;
}

const ROOM_FOR_RESULTS = 250; // pixels

/** Typing in it brings the results below it into view. */
function searchBox(label, onChange) {
  const oninput = () => {
    onChange();
    if (box.getBoundingClientRect().bottom > innerHeight - ROOM_FOR_RESULTS) box.scrollIntoView();
  };
  const box = h("input", { type: "search", placeholder: "Search ( / )", "aria-label": label, dir: "auto", oninput });
  return box;
}

class Search {
  constructor(pattern) {
    this.pattern = pattern;
    // For each row, whether the words are anywhere inside it. One pass does it, as rows refer only to earlier rows.
    const types = DATA.shapes.map(([type]) => this.matches(type)), found = (this.found = new Uint8Array(DATA.values.length));
    DATA.values.forEach((raw, row) => {
      found[row] = Array.isArray(raw) ? types[raw[0]] || raw.some((part, index) => index && found[part]) : raw !== null && this.matches(String(raw));
    });
  }

  /** As the page shows the text. */
  matches(text) { return this.pattern.test(safe(text)); }

  isIn(value) { return this.found[value.row] === 1; }

  /** The text, from just before its match if that lies far in. */
  excerpt(text, length = 400) {
    const shown = safe(text), at = shown.search(this.pattern), from = at > 2 * LEAD ? at - LEAD : 0;
    return `${from ? "…" : ""}${clip(cut(shown, from), length)}`;
  }

  /** The innermost field of a value that holds the words, as "inputs › text: …". */
  whereIn(value) {
    const path = [];
    while (Array.isArray(value.raw)) {
      const [name, part] = (value.isList ? value.items.map((item) => ["", item]) : value.fields).find(([, it]) => this.isIn(it)) ?? [];
      if (!part) break;
      if (name) path.push(clip(name, 30));
      value = part;
    }
    return `${path.slice(-2).join(" › ")}: ${this.excerpt(value.type || String(value.raw), 200)}`;
  }

  /** Marks each match among an element's texts. */
  mark(element) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    for (const node of nodes) {
      const pieces = node.data.split(new RegExp(`(${this.pattern.source})`, "i"));
      if (pieces.length > 1) node.replaceWith(fill(new DocumentFragment(), pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece))));
    }
    return element;
  }
}
