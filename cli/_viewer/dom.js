// Builds elements. Strings only ever become text nodes, so nothing in a transcript can become markup.

const FIRST_CHARACTERS = 1500;
const MORE_CHARACTERS = 50000;
// As in _text.py: control characters other than a tab or a line's end, marks that reorder text, and lone surrogates.
const UNSAFE = /(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;
const READ_ATTRIBUTES = new Set(["title", "aria-label", "alt", "download"]);

/** The text with those characters spelled out, so that it cannot read as other than it is. */
function safe(text) {
  return text.replace(UNSAFE, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0");
    return character === "\r" ? "\\r" : `\\${code.length > 2 ? "u" : "x"}${code}`;
  });
}

/** A slice that splits no emoji, whose halves would be spelled out. */
function cut(text, from, to = text.length) {
  const whole = (at) => (text.codePointAt(at - 1) > 0xffff ? at - 1 : at);
  return text.slice(whole(from), whole(to));
}

/** h("button.plain", {onclick, title}, "text", child, [children]). Null and false are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "css") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
      else if (value != null) element.setAttribute(name, READ_ATTRIBUTES.has(name) ? safe(value) : value);
    }
  }
  return fill(element, children);
}

function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...shown.map((child) => (typeof child === "string" ? safe(child) : child)));
  return element;
}

function section(title, ...children) {
  return h("section", { "aria-label": title, tabindex: -1 }, h("h2", title), children);
}

function labelled(label, ...children) {
  return h("div.labelled", h("h4", label), children);
}

/** A text in its own direction. A long one comes in pieces, since laying it all out would freeze the page. */
function prose(text, first = FIRST_CHARACTERS) {
  const box = h("div.prose", { dir: "auto" });
  const show = (length) => {
    const rest = text.length - length;
    const more = () => {
      show(length + MORE_CHARACTERS);
      keepFocusIn(box);
    };
    fill(box, cut(text, 0, length), rest > 0 && h("button.more", { onclick: more }, `Show more (${count(rest, "character")} left)`));
  };
  show(first);
  return box;
}

/** The first items, and a button that brings more. */
function some(items, render, first = 20, box = h("div.stack")) {
  const show = (from, to) => {
    box.append(...items.slice(from, to).map((item, index) => render(item, from + index)));
    if (to >= items.length) return;
    const more = () => {
      button.remove();
      show(to, to + 100);
      keepFocusIn(box);
    };
    const button = h("button.more", { onclick: more }, `Show more (${number(items.length - to)} left)`);
    box.append(button);
  };
  show(0, first);
  return box;
}

function keepFocusIn(box) {
  box.tabIndex = -1;
  (box.querySelector(":scope > .more") ?? box).focus({ preventScroll: true });
}

/** A closed section, whose content is built when it is first opened. */
function folded(summary, build) {
  const box = h("details", h("summary", summary));
  box.addEventListener("toggle", () => box.append(build()), { once: true });
  return box;
}

/** Buttons of which one is pressed. */
function choice(label, options, chosen, onChoose) {
  const buttons = options.map((option) => {
    const press = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      onChoose(option);
    };
    const button = h("button", { "aria-pressed": option === chosen, onclick: press }, option);
    return button;
  });
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

function table(heads, rows, cells) {
  const body = h("tbody");
  const row = (item) => h("tr", cells(item).map((cell) => h("td", cell)));
  return h("div.wide", h("table", h("thead", h("tr", heads.map((head) => h("th", { scope: "col" }, head)))), some(rows, row, 30, body)));
}

const THEME = "callboard-theme";

/** Switches between light and dark, and remembers a choice that is not the system's. */
function themeButton() {
  const { style } = document.documentElement, systems = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const stored = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // a sandboxed frame has no storage
    }
  };
  const flip = () => {
    const scheme = (style.colorScheme = (style.colorScheme || systems()) === "dark" ? "light" : "dark");
    stored((storage) => (scheme === systems() ? storage.removeItem(THEME) : storage.setItem(THEME, scheme)));
  };
  style.colorScheme = stored((storage) => storage.getItem(THEME)) ?? style.colorScheme;
  return h("button.theme", { onclick: flip, "aria-label": "Switch between light and dark", title: "Light or dark" }, "◐");
}

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const number = (value) => NUMBER.format(value);
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => `${(share * 100).toFixed(3)}%`;
const clip = (text, length) => (text.length > length ? `${cut(text, 0, length)}…` : text);

function seconds(value) {
  if (value >= 7200) return `${number(+(value / 3600).toFixed(2))} h`;
  return value > 0 && value < 0.01 ? `${number(value * 1000)} ms` : `${number(+value.toFixed(2))} s`;
}

function dollars(known, unpriced) {
  const amount = `$${known.toFixed(known >= 1 ? 2 : known >= 0.001 ? 4 : 6).replace(/(\.\d\d\d*?)0+$/, "$1")}`;
  return !unpriced ? amount : known ? `over ${amount}` : "price unknown";
}
