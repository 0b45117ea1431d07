// Lays out the page of a batch, or of two, and lists the rows. _batches.py has put them in order.

const BATCH_FILTERS = new Map([
  ["worse", "Worse"], ["better", "Better"], ["changed", "Changed"], ["imperfect", "Scored under 1"], ["stopped", "Not done"], ["unscored", "Not scored"],
]);
const BATCH_OF_ONE = ["imperfect", "stopped", "unscored"]; // filters that do not compare
const BATCH_TRIALS_SHOWN = 24;

class BatchList {
  constructor(view) {
    this.view = view;
    this.filter = "all";
    this.buttons = new Map();
    this.box = searchBox("Search the rows", () => this.draw());
    this.status = h("p.hint", { role: "status" });
    this.list = h("div", { onkeydown: (key) => this.onKey(key) });
    const filters = [["all", "All"], ...BATCH_FILTERS].filter(([name]) => DATA.counts[name] > 0);
    const names = new Map(filters.map(([name, words]) => [`${words} (${number(DATA.counts[name])})`, name]));
    const choose = (words) => {
      this.filter = names.get(words);
      this.draw();
    };
    this.element = section("Rows",
      h("div.controls", names.size > 1 && choice("Which rows", [...names.keys()], [...names.keys()][0], choose), this.box),
      batchLeftOut(), this.status, this.list);
    view.onClose = (row) => this.buttons.get(row)?.focus();
    this.draw();
  }

  draw() {
    const pattern = patternOf(this.box.value), search = pattern && new Search(pattern), total = DATA.counts[this.filter] ?? 0;
    const listed = DATA.rows.filter((row) => this.filter === "all" || row.tags.includes(this.filter));
    this.rows = search ? listed.filter((row) => batchTexts(row).some((text) => search.matches(text))) : listed;
    const among = listed.length < total ? `${number(listed.length)} of ${count(total, "row")}` : count(total, "row");
    const order = !DATA.comparison ? "failures and low scores first" : DATA.counts.worse ? "those that got worse first" : "those that changed first";
    const whose = DATA.comparison && BATCH_OF_ONE.includes(this.filter) && [" This filter goes by ", h("bdi", DATA.batches[1].label), "."];
    fill(this.status, !total ? "No row has a result yet." : search ? `${number(this.rows.length)} found in ${among}.` : `Showing ${among}, ${order}. Choose one to see its run.`, whose);
    this.buttons.clear();
    fill(this.list, some(this.rows, (row) => this.button(row, search), 50, h("div.entries")));
  }

  button(row, search) {
    const open = ({ target }) => this.view.open(row, Number(target.closest("[data-trial]")?.dataset.trial ?? row.telling), this.rows);
    const change = batchChange(row);
    const button = h("button.entry", { onclick: open },
      h("span.asked",
        h("span.troubles", h("b.link", batchText(`Row ${row.row}`, search)), change && pill(change)),
        batchText(row.request, search), batchSaid("Expected", row.expected, search)),
      DATA.batches.map((_, index) => batchSide(row, index, search)));
    if (search) button.querySelectorAll(".text, .pill, .trial").forEach((part) => search.mark(part));
    this.buttons.set(row, button);
    return button;
  }

  onKey(key) {
    const buttons = [...this.list.querySelectorAll("button")], at = buttons.indexOf(key.target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 10, PageUp: at - 10, Home: 0, End: Infinity }[key.key];
    if (to === undefined) return;
    key.preventDefault();
    buttons[Math.min(Math.max(to, 0), buttons.length - 1)].focus();
  }
}

const batchChange = ({ tags }) => (tags.includes("worse") ? { tone: "bad", words: "Worse" } : tags.includes("better") && { tone: "good", words: "Better" });
const batchTextsOf = (line) => [batchAnswer(line), batchReason(line), line.why, line.error, line.stop !== "done" && stopWords(line.stop)].filter(Boolean);

/** All that a row may show, badges too. */
function batchTexts(row) {
  return (row.texts ??= [
    `Row ${row.row}`, row.request, row.expected, batchChange(row).words, ...(DATA.scored ? row.scores.map(batchScoreWords) : []),
    ...row.sides.flat().flatMap(batchTextsOf), ...row.sides.filter((lines) => lines.length > 1).flat().map(batchTrialWords),
  ].filter(Boolean));
}

function batchTrialWords({ stop, score, error }) {
  const scored = error ? "Scorer failed" : (stop === "done" ? score != null : score) && batchNumber(score);
  return [stop !== "done" && stopWords(stop), scored].filter(Boolean).join(", ") || "Done";
}

/** One batch's result for a row: its score, each trial, and what the telling trial said, or one that has the words. */
function batchSide(row, index, search) {
  const lines = row.sides[index], score = row.scores[index];
  const has = (line) => batchTextsOf(line).some((text) => search.matches(text));
  const line = (search && lines.find(has)) || lines[row.telling % lines.length];
  const trial = ({ stop, score, error }, at) => {
    const tone = error ? "bad" : stop !== "done" ? stopTone(stop) : batchScoreTone(score);
    return h(`span.trial.${tone}`, { "data-trial": at, title: `Trial ${at + 1}`, "aria-current": lines[at] === line || null }, batchTrialWords(lines[at]));
  };
  return h("span.result",
    h("span.troubles",
      DATA.comparison && h("bdi.of", DATA.batches[index].label),
      batchScorePill(score),
      lines.length > 1 ? [h("span.hint", "Trials"), lines.slice(0, BATCH_TRIALS_SHOWN).map(trial)] : batchStopPill(line.stop),
      lines.length > BATCH_TRIALS_SHOWN && h("span.hint", `and ${number(lines.length - BATCH_TRIALS_SHOWN)} more`)),
    batchSaid("Reason", batchReason(line), search), batchSaid(batchAnswerName(line), batchAnswer(line), search),
    batchSaid("Judge", line.why, search), batchSaid("Scorer", line.error, search));
}

function batchSaid(name, text, search) {
  return text && h("span.field", h("span.key", name), batchText(text, search));
}

function batchText(text, search) {
  return h("span.text", { dir: "auto" }, search?.excerpt(text) ?? text);
}

function batchLeftOut() {
  const rows = DATA.counts.all - DATA.rows.length, runs = DATA.runsLeftOut;
  return (rows > 0 || runs > 0) && h("p.notice", { role: "note" },
    "To stay small, this page keeps what matters most. ",
    rows > 0 && `It lists ${number(DATA.rows.length)} of the ${count(DATA.counts.all, "row")}. The figures count them all, and results.csv names each one’s recording. `,
    runs > 0 && `It leaves out ${count(runs, "run")} of the listed rows, and gives the command that opens each.`);
}

function batchStart() {
  const view = new BatchRunView(), list = new BatchList(view), labels = DATA.batches.map((batch) => batch.label);
  document.title = safe(`${labels.join(" and ")} · Callboard`);
  document.body.append(
    h("header.top.batch", h("h1", "Callboard", h("span.labels", labels.map((label, index) => [index > 0 && " → ", h("bdi", label)]))), themeButton()),
    h("div.page.two.batch", h("main", batchSummary(), list.element)),
    view.element);
  document.addEventListener("keydown", (key) => {
    if (key.key !== "/" || key.target === list.box || view.element.open) return;
    key.preventDefault();
    list.box.focus();
  });
  view.follow();
}

if (DATA.batches) batchStart();
else batchFramed();
