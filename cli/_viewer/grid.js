// A grid's wave, tick by tick, with the carriers' paths.

const MAX_GRID_CELLS = 4_200_000;
const MAX_PATHS = 60;
const GRID_COLOURS = { wall: [52, 58, 70], unreached: [238, 240, 243], front: [255, 196, 61], near: [205, 236, 226], far: [72, 142, 205] };
const PATH_COLOURS = ["#c2185b", "#6a1b9a", "#bf4b00", "#1b5e20", "#0d2c8c", "#5d4037"];

function gridSection(run) {
  return run.waves.length > 0 && section("Grid", some(run.waves, (wave) => new Grid(wave, run.duration).element, 3));
}

/** The paths that were traced while a layout's walls stood. */
function pathsOn(wave, layout) {
  const next = wave.layouts[wave.layouts.indexOf(layout) + 1];
  return wave.paths.filter(({ seq }) => seq > layout.seq && !(seq > next?.seq)).map(({ row, lastAsked }, index) => {
    const data = new Value(row), colour = PATH_COLOURS[index % PATH_COLOURS.length];
    return { name: data.get("name").text, route: data.get("cells"), strandedAt: !data.get("cells").isList && lastAsked, colour };
  });
}

/** A grid's result, for the summary. */
function gridWords(wave, duration) {
  const layout = wave.layouts.at(-1), data = new Value(layout.row), paths = pathsOn(wave, layout), lastChange = wave.cells.tick.at(-1) ?? 0;
  const walks = paths.slice(0, 12).map(({ name, route }) => `${clip(name, 40)} ${route.isList ? "takes" : "is"} ${moves(route)}.`);
  const size = `A grid of ${data.get("width").number} × ${data.get("height").number}`;
  const verb = lastChange + 1 > duration ? "had not settled when the run ended," : "last changed";
  const change = lastChange > layout.tick && wave.changes === wave.cells.tick.length ? `, which ${verb} at tick ${number(lastChange)}` : "";
  return [`${size}${change}.`, ...walks, paths.length > 12 ? `And ${count(paths.length - 12, "more path")}.` : ""].join(" ").trim();
}

class Grid {
  constructor(wave, duration) {
    this.wave = wave;
    const { tick, value } = wave.cells, first = wave.layouts[0].tick;
    // The last tick is the one that changed nothing, if the run went on that long.
    const last = Math.min(Math.max(tick.at(-1) ?? 0, wave.layouts.at(-1).tick) + 1, Math.floor(duration));
    this.highest = value.reduce((most, row) => Math.max(most, Number(DATA.values[row]) || 0), 1);
    this.slider = h("input", { type: "range", min: first, max: last, value: last, "aria-label": "Tick", oninput: () => this.draw() });
    this.playButton = h("button", { onclick: () => this.play(!this.timer) }, "Play");
    this.canvas = h("canvas", { role: "img", onpointermove: (pointer) => this.point(pointer) });
    [this.caption, this.key, this.pointed] = [h("output"), h("ul.legend"), h("p.hint", "Point at a cell to read its value.")];
    this.element = h("div.side", h("div.controls", this.playButton, this.slider, this.caption), this.key, this.canvas, this.pointed,
      wave.changes > tick.length && h("p.notice", `The wave is summarised: it stops after ${number(tick.length)} of ${number(wave.changes)} changes.`));
    this.draw();
  }

  play(on) {
    const { slider } = this, ticks = slider.max - slider.min;
    const step = () => {
      slider.value = +slider.value + Math.ceil(ticks / 200);
      this.draw();
      if (slider.value === slider.max) this.play(false);
    };
    clearInterval(this.timer);
    this.timer = on && setInterval(step, Math.max(40, Math.min(400, 6000 / ticks)));
    this.playButton.textContent = on ? "Pause" : "Play";
    if (on && slider.value === slider.max) slider.value = slider.min;
    this.draw();
  }

  /** The walls, each cell's value, the cells that have just changed, and the paths that can be walked. */
  stateAt(now) {
    const { layouts, cells: { tick, x, y, value } } = this.wave;
    const layout = layouts.findLast((it) => it.tick <= now) ?? layouts[0], data = new Value(layout.row);
    const rows = data.get("rows").items.map((row) => row.text), width = rows[0]?.length ?? 0;
    const fits = width * rows.length <= MAX_GRID_CELLS, values = new Array(fits ? width * rows.length : 0).fill(null), changed = new Set();
    for (let i = 0; i < tick.length && tick[i] <= now; i++) {
      const cell = DATA.values[y[i]] * width + DATA.values[x[i]];
      if (values[cell] === undefined) continue;
      values[cell] = DATA.values[value[i]];
      if (tick[i] === now) changed.add(cell);
    }
    const paths = pathsOn(this.wave, layout), wallsMoved = layout === layouts[0] ? null : layout.tick;
    return { rows, width, height: rows.length, values, changed, paths, wallsMoved, station: data.get("station") };
  }

  draw() {
    const now = +this.slider.value, state = (this.state = this.stateAt(now)), { canvas } = this;
    const { width, height, values, changed, paths, wallsMoved, station } = state;
    const caption = `Tick ${number(now)} of ${number(+this.slider.max)}: ${count(changed.size, "cell")} changed${wallsMoved === null ? "" : `. Walls moved at tick ${number(wallsMoved)}`}`;
    fill(this.caption, values.length ? caption : "This grid is empty, or too large to draw.");
    if (!values.length) return;
    const size = Math.min(56, 900 / width, 620 / height), scale = Math.ceil(size * 2);
    Object.assign(canvas, { width: width * scale, height: height * scale, ariaLabel: `A grid of ${width} by ${height} cells. ${caption}` });
    canvas.style.width = `${width * size}px`;
    const pen = canvas.getContext("2d");
    Object.assign(pen, { imageSmoothingEnabled: false, textAlign: "center", textBaseline: "middle", lineJoin: "round", lineCap: "round" });
    pen.scale(scale, scale);
    pen.drawImage(this.cellImage(state), 0, 0);
    const reached = paths.slice(0, MAX_PATHS).map((path) => ({ ...path, cells: path.route.items.map(pointOf) }))
      .filter(({ cells }) => cells.length && values[cells[0][1] * width + cells[0][0]] != null);
    // Paths merge on their way to the station, so each is drawn a little aside.
    reached.forEach((path, index) => drawPath(pen, path, size, 0.5 + ((index % 4) - 1.5) * 0.075));
    if (size >= 22 && !station.isNothing) drawValues(pen, state);
    for (const { cells, name, colour } of reached) drawMarker(pen, cells[0], name.length <= 2 ? name : "", colour, size);
    for (const { strandedAt, name, colour } of paths.slice(0, MAX_PATHS)) if (strandedAt) drawStranded(pen, strandedAt, name.length <= 2 ? name : "", colour, size);
    if (!station.isNothing) drawMarker(pen, pointOf(station), "★", "#111", size);
    this.drawKey(state);
  }

  cellImage({ rows, width, height, values, changed, station }) {
    const image = new ImageData(width, height), { wall, unreached, front, near, far } = GRID_COLOURS, distances = !station.isNothing;
    const shades = Array.from({ length: 65 }, (_, step) => near.map((part, index) => part + ((far[index] - part) * step) / 64));
    image.data.fill(255);
    values.forEach((value, cell) => {
      const shade = value === null || (!distances && !value) ? unreached : (shades[Math.round((value / this.highest) * 64)] ?? far);
      image.data.set(rows[Math.floor(cell / width)][cell % width] === "#" ? wall : distances && changed.has(cell) ? front : shade, cell * 4);
    });
    const canvas = h("canvas", { width, height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  drawKey({ paths, station }) {
    const key = (background, ...words) => h("li", h("span.swatch", { css: { background } }), words), rgb = (name) => `rgb(${GRID_COLOURS[name]})`;
    const ramp = `linear-gradient(90deg, ${rgb("near")}, ${rgb("far")})`;
    fill(this.key, key(rgb("wall"), "wall"),
      station.isNothing ? key(ramp, "value, low to high") : [h("li", "★ station"), key(ramp, "moves to the station, few to many"), key(rgb("front"), "just changed"), key(rgb("unreached"), "not reached")],
      paths.some((path) => path.strandedAt) && h("li", "◌ cut off"),
      paths.length > 0 && h("li.break"),
      paths.slice(0, MAX_PATHS).map(({ name, route, colour }) => key(colour, h("bdi", clip(name, 40)), `: ${moves(route)}`)),
      paths.length > MAX_PATHS && h("li", `and ${count(paths.length - MAX_PATHS, "more path")}, not drawn`));
  }

  point({ offsetX, offsetY }) {
    const { rows, width, height, values } = this.state, { clientWidth, clientHeight } = this.canvas;
    const x = Math.floor((offsetX / clientWidth) * width), y = Math.floor((offsetY / clientHeight) * height);
    fill(this.pointed, `(${x}, ${y}): ${rows[y]?.[x] === "#" ? "wall" : clip(String(values[y * width + x] ?? "not reached"), 80)}`);
  }
}

const pointOf = (value) => [0, 1].map((index) => value.items[index]?.number ?? 0);

// The pen's unit is one cell, and `size` is a cell's width in pixels.
function drawPath(pen, { cells, colour }, size, offset) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: Math.max(0.06, 2.5 / size) }).beginPath();
  for (const [x, y] of cells) pen.lineTo(x + offset, y + offset);
  pen.stroke();
}

function drawValues(pen, { width, values }) {
  pen.fillStyle = "#111";
  values.forEach((value, cell) => typeof value === "number" && drawText(pen, number(value), (cell % width) + 0.22, Math.floor(cell / width) + 0.17, 0.23));
}

function drawMarker(pen, [x, y], text, colour, size) {
  const radius = Math.max(0.24, 9 / size);
  Object.assign(pen, { fillStyle: colour }).beginPath();
  pen.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  pen.fill();
  pen.fillStyle = "#fff";
  drawText(pen, text, x + 0.5, y + 0.5 + radius / 12, radius * 1.25);
}

/** A carrier that has no path stands in a broken ring. */
function drawStranded(pen, [x, y], text, colour, size) {
  const radius = Math.max(0.38, 14 / size);
  pen.save();
  Object.assign(pen, { strokeStyle: colour, lineWidth: radius / 7, lineCap: "butt" }).setLineDash([(radius * Math.PI) / 8]);
  pen.beginPath();
  pen.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  pen.stroke();
  pen.restore();
  drawMarker(pen, [x, y], text, colour, size);
}

/** Browsers round a tiny font up, so the text is set large and scaled down. */
function drawText(pen, text, x, y, height) {
  pen.save();
  pen.transform(height / 20, 0, 0, height / 20, x, y);
  pen.font = "600 20px system-ui, sans-serif";
  pen.fillText(text, 0, 0);
  pen.restore();
}
