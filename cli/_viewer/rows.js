// A list of any length that holds only the rows in view. It is one tab stop, and the arrow keys move in it.

const MAX_LIST_HEIGHT = 560;
let listsMade = 0;

class Rows {
  constructor(label, render, onChoose) {
    Object.assign(this, { render, onChoose, items: [], height: 1, id: `list-${++listsMade}`, drawn: new Map() });
    this.sheet = h("div.sheet");
    this.element = h("div.rows", { role: "listbox", tabindex: 0, "aria-label": label, onscroll: () => this.draw(), onkeydown: (key) => this.onKey(key) }, this.sheet);
    this.element.style.maxHeight = `${MAX_LIST_HEIGHT}px`;
  }

  show(items, height) {
    Object.assign(this, { items, height });
    this.drawn.clear();
    fill(this.sheet).style.height = `${items.length * height}px`;
    this.element.hidden = !items.length;
    this.element.scrollTop = 0;
    this.reveal(this.chosen);
  }

  /** Marks an item, and scrolls to it if it is out of view. */
  reveal(item) {
    this.chosen = item;
    const index = this.items.indexOf(item), top = index * this.height, { scrollTop } = this.element;
    if (index >= 0 && (top < scrollTop || top + this.height > scrollTop + MAX_LIST_HEIGHT)) {
      this.element.scrollTop = top - (MAX_LIST_HEIGHT - this.height) / 2;
    }
    if (index >= 0) this.element.setAttribute("aria-activedescendant", `${this.id}-${index}`);
    else this.element.removeAttribute("aria-activedescendant");
    this.draw();
  }

  draw() {
    const { items, height, drawn } = this, { scrollTop } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / height) - 5);
    const end = Math.min(items.length, Math.ceil((scrollTop + MAX_LIST_HEIGHT) / height) + 5);
    for (const [index, row] of drawn) {
      if (index >= first && index < end) continue;
      row.remove();
      drawn.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      if (!drawn.has(index)) drawn.set(index, this.sheet.insertBefore(this.row(index), drawn.get(index + 1) ?? null));
      drawn.get(index).setAttribute("aria-selected", items[index] === this.chosen);
    }
  }

  row(index) {
    const item = this.items[index];
    return h("div.row", {
      role: "option", id: `${this.id}-${index}`, "aria-posinset": index + 1, "aria-setsize": this.items.length,
      css: { top: `${index * this.height}px`, height: `${this.height}px` }, onclick: () => this.onChoose(item),
    }, this.render(item));
  }

  onKey(key) {
    const at = this.items.indexOf(this.chosen), page = Math.floor(MAX_LIST_HEIGHT / this.height);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity, Enter: at }[key.key];
    if (to === undefined) return;
    key.preventDefault();
    this.onChoose(this.items[Math.min(Math.max(to, 0), this.items.length - 1)]);
  }
}
