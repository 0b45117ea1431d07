// Where two runs part. _difference.py has found it.

/** What `explore` said about its failure. */
function findingSection() {
  return DATA.note && section("What explore found", h("div.why.bad", prose(DATA.note)));
}

/** The event at which each run parts from the other, if it does. */
function partingEvents(runs) {
  return runs.map((run, side) => run.bySeq.get(DATA.findings?.parting[side]?.seq));
}

function differenceSections(runs) {
  if (!DATA.findings) return section("First difference", h("p", "There is none: the two runs are the same, byte for byte."));
  const { parting, order, changes: given } = DATA.findings, settings = changes(runs[0].header, runs[1].header);
  const isChanged = given.length + settings.length > 0, parts = parting.some(Boolean), amounts = differingAmounts(runs);
  const none = isChanged ? `Everything said and done is the same, though the runs’ ${given.length ? "agents were given different things" : "settings differ"}.`
    : order[0] ? "Everything said and done is the same, but not in the same order."
    : `Everything said and done is the same.${amounts.length ? "" : " The runs differ only in timing."}`;
  return [
    isChanged && section("What was changed",
      settings.length > 0 && h("div.pair", runs.map((run, side) => h("div.card.change", h("h5", "The settings of ", h("bdi", run.label)), changeList(settings, side)))),
      some(given, (finding) => findingPair(runs, finding, "change"), 3)),
    section("First difference",
      h("p", parts ? "The first thing that was said or done otherwise. Timing is left aside." : none),
      !parts && amounts.length > 0 && h("p.why.warn", `They differ in ${new Intl.ListFormat("en").format(amounts)}.`),
      parts && h("div.pair", runs.map((run, side) => partingSide(runs, side))),
      order[0] && labelled(`${parts ? "Before that, messages" : "Messages"} were taken in another order`, findingPair(runs, order, "change"))),
  ];
}

const AMOUNTS = Object.entries({
  "calls not really done": (run) => number(run.pretences.length),
  cost: (run) => dollars(run.spent("usd"), run.spent("unpriced")),
  "tokens in": (run) => number(run.spent("input_tokens")),
  "tokens out": (run) => number(run.spent("output_tokens")),
  "model calls": (run) => number(run.spent("model_calls")),
  retries: (run) => number(run.all("retry").length + run.all("effect").filter(({ data }) => data.get("attempt").number > 1).length),
});

/** What may differ though the same was said, as in "cost ($0.01 against $5.00)". */
function differingAmounts([left, right]) {
  const found = AMOUNTS.filter(([, of]) => of(left) !== of(right)).map(([name, of]) => `${name} (${of(left)} against ${of(right)})`);
  const shares = (run) => run.costs.map((row) => Object.values({ ...row, usd: row.usd.toFixed(9) }).join()).sort().join();
  return found.length || shares(left) === shares(right) ? found : ["what each agent spent"];
}

function findingPair(runs, finding, look) {
  return h("div.pair", runs.map((run, side) => h("div.stack", h("bdi.hint.stacked", run.label), findingCard(runs, finding, side, look))));
}

function findingCard(runs, finding, side, look) {
  const [left, right] = finding.map((half, index) => half && { event: runs[index].bySeq.get(half.seq), fields: new Value(half.row) });
  const own = [left, right][side], isPair = left && right && left.event.kind === right.event.kind && roleOf(left.event.actor) === roleOf(right.event.actor);
  if (!own) return h("p.hint", "This run has nothing like it.");
  const found = isPair ? changes(left.fields, right.fields) : [];
  return h(`div.card.${look}`, eventLink(runs[side], own.event, !found.length), changeList(found, side));
}

function partingSide(runs, side) {
  const run = runs[side], event = partingEvents(runs)[side], end = ending(run), last = end.why || (end.answer && inWords(end.answer));
  const after = event ? run.events.filter((it) => it.seq > event.seq && (isSpoken(it) || !run.members.size)).slice(0, 3) : [];
  return h("div.side", h("h3", h("bdi", run.label), " ", pill(end)),
    findingCard(runs, DATA.findings.parting, side, "parting"),
    after.length > 0 && labelled("Then", h("div.stack", after.map((next) => eventLink(run, next)))),
    last && labelled("In the end", prose(last, 300)),
    event && chainOf(run, event, 2));
}

/** Each is [where, the left text, the right text]. Equal values share a row, so only what differs is walked. */
function changes(left, right, where = "", found = []) {
  if (left.row === right.row || (left.isNothing && right.isNothing) || found.length >= 6) return found;
  if (where.length < 200 && left.isRecord && right.isRecord && left.type === right.type) {
    for (const name of new Set([...left.names, ...right.names])) changes(left.get(name), right.get(name), where ? `${where} › ${name}` : name, found);
  } else if (where.length < 200 && left.isList && right.isList && left.items.length === right.items.length) {
    const theirs = right.items;
    left.items.forEach((item, index) => changes(item, theirs[index], theirs.length > 1 ? `${where} ${index + 1}` : where, found));
  } else {
    // Words leave things out, and may leave out the difference.
    const ways = [(value) => jsonWords(messageWords(value)), (value) => value.text, (value) => value.brief()];
    const way = ways.find((it) => it(left) !== it(right)) ?? ways[0];
    found.push([where, way(left) || "(none)", way(right) || "(none)"]);
  }
  return found;
}

function changeList(found, side) {
  return found.map(([where, ...texts]) => h("div.field", h("bdi.key", clip(where, 200)), marked(texts[side], texts[1 - side])));
}

/** A text, with the stretch marked in which it differs from another. */
function marked(text, other) {
  const shorter = Math.min(text.length, other.length);
  let start = 0, tail = 0;
  while (start < shorter && text[start] === other[start]) start++;
  while (tail < shorter - start && text.at(-1 - tail) === other.at(-1 - tail)) tail++;
  // Whole words are easier to compare than their differing letters.
  const inWord = (index) => /[\p{L}\p{N}\ud800-\udfff]/u.test(text[index] ?? "");
  for (let steps = 0; steps < 20 && inWord(start - 1); steps++) start--;
  for (let steps = 0; steps < 20 && inWord(text.length - tail); steps++) tail--;
  const end = text.length - tail, from = Math.max(0, start - 80);
  return h("div.prose", { dir: "auto" }, from > 0 && "…", cut(text, from, start), h("mark", clip(cut(text, start, end), 400)), clip(cut(text, end), 80));
}
