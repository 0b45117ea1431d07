// Shows a row's run over a batch's page, in a frame of this same page that has the run's data in place of the batch's.

class BatchRunView {
  /** Must be made before anything is drawn, so that a frame gets no markup but the page's own. */
  constructor() {
    this.head = document.head.outerHTML;
    this.script = document.currentScript.outerHTML;
    this.policy = window.trustedTypes?.createPolicy("run", { createHTML: (json) => this.markup(json) });
    this.element = h("dialog.opened", { onclose: () => this.element.open || fill(this.element), onkeydown: (key) => this.onKey(key) });
    this.hasHistory = window === top; // a notebook's Back button is not ours
    addEventListener("popstate", () => this.follow());
    addEventListener("message", ({ source, data }) => data === "back" && source === this.frame?.contentWindow && this.back());
  }

  markup(json) {
    const data = `<script type="application/json" id="data">${json.replaceAll("<", "\\u003c")}<\/script>`;
    return `<!doctype html><html lang="en" class="framed">${this.head}<body>${data}${this.script}`;
  }

  /** `rows` are those that Previous and Next go through. */
  open(row, trial = row.telling, rows = this.rows) {
    this.rows = rows;
    if (this.hasHistory) {
      const address = `#row-${row.row}-${trial + 1}`;
      if (this.element.open) history.replaceState(history.state, "", address);
      else history.pushState("opened", "", address);
    }
    this.show(row, trial);
  }

  back() {
    if (history.state === "opened") return history.back();
    if (this.hasHistory) history.replaceState(null, "", "#");
    this.close();
  }

  /** Shows what the address names. */
  follow() {
    const [, wanted, trial] = /^#row-(\d+)-(\d+)$/.exec(location.hash) ?? [];
    const row = DATA.rows.find((it) => String(it.row) === wanted);
    if (row && trial >= 1 && trial <= batchTrials(row)) this.show(row, trial - 1);
    else this.close();
  }

  close() {
    if (!this.element.open) return;
    this.element.close();
    this.onClose(this.row);
  }

  onKey(key) {
    if (key.key !== "Escape") return;
    key.preventDefault();
    this.back();
  }

  show(row, trial) {
    const pressed = this.element.open && this.element.contains(document.activeElement) && document.activeElement.textContent;
    const data = DATA.embedded[`${row.row}-${trial + 1}`];
    this.row = row;
    this.frame = data && h("iframe", { title: `The run of row ${row.row}` });
    const json = JSON.stringify({ ...data, where: DATA.where, theme: document.documentElement.style.colorScheme });
    if (data) this.frame.srcdoc = this.policy?.createHTML(json) ?? this.markup(json);
    fill(this.element, this.bar(row, trial), batchResults(row, trial, Boolean(data)), this.frame);
    this.element.ariaLabel = `Row ${row.row}`;
    if (!this.element.open) this.element.showModal();
    const buttons = [...this.element.querySelectorAll("header button:enabled")];
    (buttons.find((button) => button.textContent === pressed) ?? buttons[0]).focus();
  }

  bar(row, trial) {
    const rows = this.rows?.includes(row) ? this.rows : DATA.rows, at = rows.indexOf(row);
    const step = (words, to) => h("button", { disabled: to ? null : "", onclick: () => this.open(to, to.telling, rows) }, words);
    const trials = Array.from({ length: batchTrials(row) }, (_, index) => String(index + 1));
    return h("header.controls",
      h("button", { onclick: () => this.back() }, "← All rows"),
      h("h2", `Row ${row.row}`),
      trials.length > 1 && h("div.controls", h("span.hint", "Trial"), choice("Trial", trials, trials[trial], (chosen) => this.open(row, chosen - 1, rows))),
      h("div.controls.steps", step("Previous", rows[at - 1]), step("Next", rows[at + 1])));
  }
}

const batchAnswerName = (line) => (line.stop === "done" ? "Answer" : "So far");
const batchAnswer = (line) => (line.answer?.trim() ? line.answer : line.stop === "done" && EMPTY);
const batchReason = (line) => line.reason && errorWords(line.reason);
const batchTrials = (row) => Math.max(...row.sides.map((lines) => lines.length));

/** What the batch knows of a trial and its run does not: the score and why. Without the run, also what was said. */
function batchResults(row, trial, embedded) {
  const lines = row.sides.map((side) => side[trial % side.length]);
  const field = (name, text) => text && h("div.field", h("span.key", name), prose(text));
  const side = (line, index) => {
    const label = lines.length > 1 && h("bdi.of", DATA.batches[index].label);
    return h("div.stack",
      h("div.verdict", label, batchScorePill(line.score), batchStopPill(line.stop)),
      line.trouble && h("p.why.warn", line.trouble),
      field("Judge", line.why),
      line.error && h("div.why.bad", prose(`The scorer failed: ${line.error}`)),
      (!embedded || !line.file) && [field("Reason", batchReason(line)), field(batchAnswerName(line), batchAnswer(line))],
      !line.file && !line.trouble && h("p.notice", "This row has no run."),
      line.judged && folded(h("span.hint", "The judge’s run"), () => batchCommands("To see it:", line.judged)));
  };
  const files = lines.flatMap((line) => line.file ?? []);
  const results = h("div.results", { tabindex: 0, role: "region", "aria-label": "Result" },
    !embedded && field("Request", row.request),
    field("Expected", row.expected),
    h(lines.length > 1 ? "div.pair" : "div", lines.map(side)),
    !embedded && files.length > 0 && batchCommands("This run is left out, to keep the page small. To see it:", [files.join(" ")]));
  return results.textContent && results;
}

function batchCommands(words, files) {
  return h("div.notice", words, files.map((file) => h("code.typed", `callboard view ${file}`)), DATA.where);
}

/** In the frame. Esc closes the details first. */
function batchFramed() {
  document.documentElement.style.colorScheme = DATA.theme;
  addEventListener("keydown", (key) => {
    if (key.key === "Escape" && !document.querySelector("aside.open")) parent.postMessage("back", "*");
  }, { capture: true });
}
