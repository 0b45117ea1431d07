// Works out the timeline's lanes, and the bars in each.

/** A tree of lanes. Where a run has agents, the actors that only serve them get none. */
function buildLanes(run) {
  const root = { children: [], depth: -1 }, lanes = new Map();
  const newLane = (path, parent) => {
    const lane = { path, depth: parent.depth + 1, children: [], bars: [], type: (run.members.get(path) ?? run.plainActors.get(path))?.data.get("type").text ?? "", isMember: run.members.has(path) };
    parent.children.push(lane);
    lanes.set(path, lane);
    return lane;
  };
  const laneOf = (path) => lanes.get(path) ?? [...ancestors(path), path].reduce((parent, step) => lanes.get(step) ?? newLane(step, parent), root);
  const slowest = new Set(run.events.length ? [run.events.at(-1), ...causesOf(run.events.at(-1))] : []);
  for (const event of run.events) {
    const bar = barOf(run, event);
    if (run.members.size && run.plainActors.get(event.actor) === event) laneOf(event.actor);
    if (!bar) continue;
    bar.slowest = bar.shape !== "span" && bar.shape !== "mark" && slowest.has(event.closer ?? event);
    bar.flagged = run.isFlagged.has(bar.event.seq) || run.isFlagged.has(event.closer?.seq) || (event.kind === "turn" && !event.data.get("error").isNothing);
    laneOf(event.actor).bars.push(bar);
  }
  joinNamesakes(run, root);
  // "main" holds everything, so it says nothing unless it acted itself.
  const [first] = root.children;
  return root.children.length === 1 && !first.bars.length ? first.children : root.children;
}

/** Each call of a team has new actors. Those of one name that follow one another share a lane. */
function joinNamesakes(run, parent) {
  const byName = new Map();
  parent.children = parent.children.filter((lane) => {
    if (!lane.isMember || !lane.bars.length) return true;
    const name = run.labelOf(lane.path), free = byName.get(name)?.find((other) => other.type === lane.type && other.until < lane.bars[0].order[0]);
    (free ?? lane).until = lane.bars.reduce((latest, bar) => Math.max(latest, bar.order[1]), 0);
    if (free) for (const part of ["bars", "children"]) lane[part].forEach((item) => free[part].push(item));
    else pushTo(byName, name, lane);
    return !free;
  });
  for (const lane of parent.children) joinNamesakes(run, lane);
}

/** `time` and `order` are its two ends on each axis. */
function barOf(run, event) {
  const { kind, data } = event, last = event.closer ?? run.events.at(-1);
  const until = { time: [event.time, last.time], order: [event.seq, last.seq] };
  if (kind === "start") return { shape: "span", event: event.closer ?? event, ...until };
  if (kind === "effect" && !isLocal(event)) return { shape: "call", event, ...until };
  if ((kind === "turn" || kind === "tool") && event.after) {
    return { shape: kind, event, time: [data.get("started").number, event.time], order: [event.after.seq, event.seq] };
  }
  const marked = kind !== "finish" && kind !== "result" && run.isFlagged.has(event.seq);
  if (marked || (kind === "message" && (!run.members.size || run.plainActors.has(event.actor)))) {
    return { shape: "mark", event, time: [event.time, event.time], order: [event.seq, event.seq] };
  }
}

/** The bars in view. Those too close to tell apart become one, which bounds the page's elements. */
function barsInView(bars, axis, from, to, grain) {
  const shown = [], latest = new Map();
  for (const bar of bars) {
    const [start, end] = bar[axis], key = `${bar.shape} ${bar.flagged} ${bar.slowest}`, before = latest.get(key);
    if (end < from || start > to) continue;
    if (before && end - before.start < grain) {
      before.end = Math.max(before.end, end);
      before.merged += 1;
    } else {
      shown.push({ ...bar, start, end, merged: 1 });
      latest.set(key, shown.at(-1));
    }
  }
  return shown;
}

/** About five round numbers between two ends, at least so far apart. */
function roundSteps(from, to, least) {
  const rough = Math.max((to - from) / 5, least), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const steps = Array.from({ length: 6 }, (_, index) => (Math.ceil(from / step) + index) * step);
  return steps.filter((value) => value <= to);
}
