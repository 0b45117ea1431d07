// What a reader of a batch wants first: the score, how the rows stopped, and the cost. Every figure comes from _batches.py.

const BATCH_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 12 });

/** Three decimals, but more where those would pass for a round number. */
function batchNumber(value) {
  let places = 3;
  while (places < 12 && !Number.isInteger(value) && Number.isInteger(+value.toFixed(places))) places++;
  return BATCH_DIGITS.format(+value.toFixed(places)).replace("-", "−");
}

const batchSigned = (value) => (value > 0 ? "+" : "") + batchNumber(value);
const batchInterval = (interval, write = batchNumber) => (interval ? interval.map((end) => write(end)).join(" to ") : "none");
const batchStopPill = (stop) => stop !== "done" && pill({ tone: stopTone(stop), words: stopWords(stop) });
const batchScoreTone = (score) => (score == null || !DATA.outOfOne ? "plain" : score === 1 ? "good" : score > 0 ? "warn" : "bad");
const batchScoreWords = (score) => (score == null ? "Not scored" : `Score ${batchNumber(score)}`);
const batchScorePill = (score) => DATA.scored && pill({ tone: batchScoreTone(score), words: batchScoreWords(score) });
const batchNoun = () => (DATA.batches.some((batch) => batch.trials > 1) ? "run" : "row");

function batchSummary() {
  const { batches, comparison } = DATA;
  return section("Summary",
    comparison ? batchVerdict(comparison) : batchScore(batches[0]),
    h("div.verdict", batches.map(batchTroubles)),
    h("div.tables", batchScores(batches), batchStops(batches), batchCosts(batches)));
}

function batchScore(batch) {
  const allDone = batch.rowsToCome === 0 && batch.stops.length === 1 && batch.stops[0][0] === "done";
  const how = batch.interval ? `95% interval ${batchInterval(batch.interval)}` : "too few rows for an interval";
  const over = batch.score != null && `${how}, over ${batch.scoredRows < batch.rows ? `${number(batch.scoredRows)} of ` : ""}`;
  return h("div.verdict",
    h("b.headline", batch.score == null ? "No scores" : `Score ${batchNumber(batch.score)}`),
    h("span", over, count(batch.rows, "row"), batch.trials > 1 && `, with ${batch.trials} trials each`),
    allDone && pill({ tone: "good", words: `All ${batchNoun()}s done` }));
}

function batchVerdict({ verdict, difference, interval, rows, paired, worse, better, changed, caution }) {
  if (difference == null) return h("div.verdict", h("b.headline", DATA.scored ? "No row has a score in both" : "No scores"), `${number(changed)} of ${count(rows, "row")} changed.`);
  const [tone, words] = { worse: ["bad", "Worse"], better: ["good", "Better"], noise: ["warn", "Within noise"] }[verdict ?? "noise"];
  const moved = difference ? `The score ${difference < 0 ? "fell" : "rose"} by ${batchNumber(Math.abs(difference))}` : "The score is the same";
  const noise = tone !== "warn" ? ", which is more than noise" : difference ? ", which may be chance" : "";
  return h("div.stack",
    h("div.verdict", pill({ tone, words }), h("b.headline", `${moved}${noise}.`)),
    h("p", interval ? `The 95% interval of the difference is ${batchInterval(interval, batchSigned)}. ` : "There are too few rows for an interval. ",
      `Of ${count(paired, "row")} scored in both, ${number(worse)} got worse and ${number(better)} got better.`),
    caution && h("p.why.warn", caution));
}

/** All that the score alone would hide. */
function batchTroubles(batch) {
  const noun = batch.trials > 1 ? "run" : "row", trouble = (tone, words) => pill({ tone, words });
  const found = [
    batch.rowsToCome > 0 && trouble("warn", `Unfinished: ${number(batch.rowsToCome)} of ${count(batch.rows + batch.rowsToCome, "row")} without a result`),
    batch.rowsToCome == null && trouble("warn", "May be unfinished: its batch.db is missing or unreadable"),
    batch.stops.map(([stop, total]) => stop !== "done" && trouble(stopTone(stop), `${stopWords(stop)}: ${count(total, noun)}`)),
    batch.scoreErrors > 0 && trouble("bad", `The scorer failed: ${count(batch.scoreErrors, noun)}`),
    batch.otherMissing > 0 && trouble("warn", `Stopped without a score: ${count(batch.otherMissing, noun)}`),
  ].flat().filter(Boolean);
  return found.length > 0 && h("div.troubles", DATA.comparison && h("bdi.of", batch.label), found);
}

/** A column for each batch. A line is [name, what to show of a batch], and is left out if no batch has it. */
function batchTable(title, batches, lines) {
  const filled = lines.map(([name, of]) => [name, batches.map(of)]).filter(([, cells]) => cells.some(Boolean));
  return filled.length > 0 && h("table", { "aria-label": title },
    h("thead", h("tr", h("th", { scope: "col" }, h("h4", title)), batches.map((batch) => h("th", { scope: "col" }, batches.length > 1 && h("bdi", batch.label))))),
    h("tbody", filled.map(([name, cells]) => h("tr", h("th", { scope: "row" }, name), cells.map((cell) => h("td", cell || "–"))))));
}

function batchScores(batches) {
  const most = Math.max(...batches.map((batch) => batch.passK.length));
  const passes = Array.from({ length: most }, (_, k) => [`pass^${k + 1}`, ({ passK }) => k < passK.length && batchNumber(passK[k]).replace(/\.\d+/, (places) => places.padEnd(4, "0"))]);
  const scores = batchTable("Score", batches, [
    ["Mean", ({ score }) => score != null && h("b", batchNumber(score))],
    ["95% interval", ({ score, interval }) => score != null && batchInterval(interval)],
    ...passes.filter((_, k) => most > 1 && (k < 10 || batches.some(({ passK }) => k === passK.length - 1))),
    ["Rows scored", (batch) => DATA.scored && `${number(batch.scoredRows)} of ${number(batch.rows)}`],
  ]);
  return scores && h("div.stack", scores, most > 1 && h("p.hint", "pass^k is the chance that k trials of a row all pass."));
}

function batchStops(batches) {
  const stops = [...new Set(batches.flatMap((batch) => batch.stops.map(([stop]) => stop)))];
  const total = (value) => value > 0 && number(value);
  const stopped = (batch, stop) => new Map(batch.stops).get(stop) ?? 0;
  const capped = [
    ["Out of budget, once begun", (batch) => total(stopped(batch, "budget") - batch.notReached)],
    ["Out of budget, never begun", (batch) => total(batch.notReached)],
  ];
  const linesOf = (stop) => (stop === "budget" && batches.some((batch) => batch.notReached) ? capped : [[stopWords(stop), (batch) => number(stopped(batch, stop))]]);
  return batchTable(`How ${batchNoun()}s stopped`, batches, [
    ...stops.flatMap(linesOf),
    ["Rows without a result", (batch) => total(batch.rowsToCome)],
    ["Median time", ({ seconds: time }) => time.median != null && seconds(time.median)],
    ["Longest time", ({ seconds: time }) => time.max != null && seconds(time.max)],
  ]);
}

function batchCosts(batches) {
  // Rows that have no result yet may have spent something too.
  const price = (usage, { rowsToCome }) => (rowsToCome > 0 && usage.usd === 0 ? "not yet known" : dollars(usage.usd ?? 0, usage.usd == null || rowsToCome > 0));
  return batchTable("Cost", batches, [
    ["The team", (batch) => h("b", price(batch.usage, batch))],
    ["The judge", (batch) => batch.judge && price(batch.judge, batch)],
    ["Lost attempts", ({ lost }) => (lost == null ? "unknown" : lost > 0 && `up to ${dollars(lost)}`)],
    ["Team’s model calls", ({ usage }) => number(usage.model_calls ?? 0)],
    ["Team’s tokens", ({ usage }) => number(usage.tokens ?? 0)],
  ]);
}
