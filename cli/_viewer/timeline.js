// Draws the timeline: a lane for each agent, nested by pattern.

const FIRST_LANES = 80;
const LANES_IN_VIEW = 26;
const MAX_BARS = 3000;

class Timeline {
  /** `runs` are all that the page shows, so that their timelines have one scale. */
  constructor(run, runs) {
    this.extent = { time: Math.max(...runs.map((it) => it.duration)), order: Math.max(...runs.map((it) => it.total)) };
    Object.assign(this, { run, roots: buildLanes(run), axis: run.duration ? "time" : "order", zoom: 1, closed: new Set() });
    [this.ruler, this.laneCount] = [h("div.track"), h("span.hint")];
    this.lanes = h("div.lanes", { onkeydown: (key) => this.onKey(key) });
    this.pan = h("input", { type: "range", min: 0, max: 1, step: "any", value: 0, "aria-label": "Move along the timeline", oninput: () => this.draw() });
    const axes = choice("Axis", ["Time", "Order"], "Time", (axis) => {
      this.axis = axis.toLowerCase();
      this.draw();
    });
    this.element = section("Timeline",
      h("div.controls", this.legend(), run.duration > 0 && axes,
        h("div.choice",
          h("button", { "aria-label": "Zoom out", onclick: () => this.zoomBy(0.5) }, "−"),
          h("button", { "aria-label": "Zoom in", onclick: () => this.zoomBy(2) }, "+"))),
      !run.duration && h("p.hint", "No time passed in this run, so the axis counts events."),
      h("div.chart", h("div.lane.ruler", this.laneCount, this.ruler), this.lanes), this.pan);
    run.listeners.push(() => this.markSelected());
    this.draw();
  }

  legend() {
    const { run } = this, key = (shape, words) => h("li", h(`span.bar.${shape}`), words), team = run.members.size > 0;
    return h("ul.legend",
      team && [key("turn", "turn"), key("turn.slowest", "on the slowest path"), key("span", "from request to answer")],
      (!team || run.plainActors.size > 0) && key("mark", "message"),
      !team && run.all("turn").some((turn) => turn.hosted) && key("turn", "turn"),
      run.all("tool").length > 0 && key("tool", "tool"),
      run.all("effect").length > 0 && key("call", "outside call"),
      run.flagCount > 0 && key("mark.flagged", "needs a look"));
  }

  zoomBy(factor) {
    const [from, to] = this.window(), { selected } = this.run, whole = this.whole();
    const chosen = this.axis === "time" ? selected?.time : selected?.seq;
    const centre = chosen >= from && chosen <= to ? chosen : (from + to) / 2;
    this.zoom = Math.min(Math.max(this.zoom * factor, 1), 2 ** 20);
    const width = whole / this.zoom;
    this.pan.value = this.zoom > 1 ? (centre - width / 2) / (whole - width) : 0;
    this.draw();
  }

  whole() { return this.extent[this.axis]; }

  window() {
    const width = this.whole() / this.zoom, from = (this.whole() - width) * this.pan.value;
    return [from, from + width];
  }

  visible(lanes) {
    return lanes.flatMap((lane) => [lane, ...(this.closed.has(lane) ? [] : this.visible(lane.children))]);
  }

  draw() {
    const [from, to] = this.window(), lanes = this.visible(this.roots);
    const place = (value) => Math.min(Math.max((value - from) / (to - from), 0), 1);
    const grain = (to - from) / Math.min(400, MAX_BARS / Math.min(lanes.length, FIRST_LANES));
    const label = (step) => (this.axis === "order" ? `#${number(step)}` : to < 0.01 ? seconds(step) : `${number(step)} s`);
    fill(this.laneCount, lanes.length > LANES_IN_VIEW && `${number(lanes.length)} lanes: scroll for more`);
    this.pan.hidden = this.zoom === 1;
    fill(this.ruler, roundSteps(from, to, this.axis === "order" ? 1 : 0).map((step) => h("span.step", { css: { left: percent(place(step)) } }, label(step))));
    const drawLane = (lane) => {
      const bars = barsInView(lane.bars, this.axis, from, to, grain).map((bar) => this.bar(bar, place));
      return h("div.lane", this.laneName(lane), h("div.track", bars));
    };
    fill(this.lanes, some(lanes, drawLane, FIRST_LANES, h("div")));
    this.lanes.querySelector(".bar")?.setAttribute("tabindex", 0);
    this.markSelected();
  }

  laneName(lane) {
    const open = !this.closed.has(lane), name = this.run.nameOf(lane.path);
    const toggle = () => {
      this.closed[open ? "add" : "delete"](lane);
      this.draw();
      lane.toggle.focus();
    };
    const obvious = ["agent", roleOf(lastName(name)).replaceAll("_", "")].includes(lane.type.toLowerCase());
    const words = [h("bdi", clip(name, 80)), !obvious && h("small", clip(lane.type, 40))];
    lane.toggle = lane.children.length > 0 && h("button", { "aria-expanded": open, onclick: toggle }, words);
    return h("span.who", { title: lane.path, css: { "--depth": Math.min(lane.depth - this.roots[0].depth, 8) } }, lane.toggle || words);
  }

  bar({ shape, event, start, end, merged, slowest, flagged }, place) {
    const { did, text } = wording(event), length = this.axis === "time" && end > start ? `, ${seconds(end - start)}` : "";
    const title = `${this.run.nameOf(event.actor)}: ${did}${length}${merged > 1 ? `, and ${number(merged - 1)} more` : ""}`;
    const css = { left: percent(place(start)), width: percent(place(end) - place(start)) };
    const bar = h(`button.bar.${shape}`, { css, title, "aria-label": title, tabindex: -1, "data-seq": event.seq, onclick: () => this.run.select(event) });
    if (shape === "turn" && place(end) - place(start) > 0.06) bar.append(h("bdi", clip(text, 150)));
    bar.classList.toggle("slowest", slowest);
    bar.classList.toggle("flagged", flagged);
    return bar;
  }

  markSelected() {
    this.lanes.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.lanes.querySelector(`[data-seq="${this.run.selected?.seq}"]`)?.setAttribute("aria-current", true);
  }

  /** The bars are one tab stop, and the arrow keys move among them. */
  onKey(key) {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[key.key];
    if (!step || !key.target.matches(".bar")) return;
    key.preventDefault();
    const sideways = key.key === "ArrowLeft" || key.key === "ArrowRight";
    const all = [...this.lanes.querySelectorAll(sideways ? ".bar" : ".bar:first-child")];
    const next = all[all.indexOf(sideways ? key.target : key.target.parentNode.firstChild) + step];
    if (!next) return;
    this.lanes.querySelector('.bar[tabindex="0"]').tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}
