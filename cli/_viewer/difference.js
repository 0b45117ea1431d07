// Where two runs part.

/** What `explore` said about its failure. */
function findingSection() {
  return DATA.note && section("What explore found", h("div.why.bad", prose(DATA.note)));
}

function differenceSection(runs) {
  const seq = DATA.difference;
  if (seq === null) return section("First difference", h("p", "There is none: the two runs are the same, byte for byte."));
  if (seq === 0) {
    return section("First difference", h("p", "Every event is the same. Only the runs’ settings differ."),
      h("div.pair", runs.map((run, side) => h("div.side", sideTitle(run), changeList(changes(runs[0].header, runs[1].header), side)))));
  }
  const events = runs.map((run) => run.bySeq.get(seq)), found = events.every(Boolean) ? eventChanges(...events) : [];
  return section("First difference",
    h("p", seq === 1 ? "The runs differ from their first event." : `The runs are the same up to event ${number(seq - 1)}, and part at the next.`),
    h("div.pair", runs.map((run, side) => differenceSide(run, events[side], changeList(found, side)))));
}

function sideTitle(run) {
  return h("h3", h("bdi", run.label), " ", pill(ending(run)));
}

function differenceSide(run, event, changed) {
  if (!event) return h("div.side", sideTitle(run), h("p.hint", "This run has no more events."));
  const after = [1, 2, 3].map((step) => run.bySeq.get(event.seq + step)).filter(Boolean), { why, answer } = ending(run);
  return h("div.side", sideTitle(run),
    h("div.card.parting", eventLink(run, event), changed),
    after.length > 0 && labelled("Then", h("div.stack", after.map((next) => eventLink(run, next)))),
    (why || answer?.text) && labelled("In the end", prose(why || plainly(answer), 300)),
    chainOf(run, event, 2));
}

/** Each is [where, the left text, the right text]. */
function eventChanges(left, right) {
  const facts = (event) => [["kind", event.kind], ["actor", event.actor], ["time", `${event.time} s`], ["cause", `event ${event.cause?.seq ?? "none"}`]];
  const outer = facts(left).map(([name, text], index) => [name, text, facts(right)[index][1]]).filter(([, ours, theirs]) => ours !== theirs);
  return left.kind === right.kind ? [...outer, ...changes(left.data, right.data)] : outer;
}

/** Equal values share a row, so only what differs is walked. */
function changes(left, right, where = "", found = []) {
  if (left.row === right.row || found.length >= 6) return found;
  if (where.length < 200 && left.isRecord && right.isRecord && left.raw[0] === right.raw[0]) {
    for (const [name, value] of left.fields) changes(value, right.get(name), where ? `${where}.${name}` : name, found);
  } else if (where.length < 200 && left.isList && right.isList && left.items.length === right.items.length) {
    const theirs = right.items;
    left.items.forEach((item, index) => changes(item, theirs[index], `${where}[${index}]`, found));
  } else {
    found.push([where, left.text || left.brief(), right.text || right.brief()]);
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
  return h("div.prose", { dir: "auto" }, from > 0 && "…", text.slice(from, start), h("mark", clip(text.slice(start, end), 400)), clip(text.slice(end), 80));
}
