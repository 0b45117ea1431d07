// Lays out the page for one run or two, and handles the keys that work everywhere.

function sectionsOf(run, runs, conversation) {
  const timeline = !run.waves.length || run.members.size > 0 ? new Timeline(run, runs) : null;
  return [
    summarySection(run), gridSection(run), timeline?.roots.length > 0 && timeline.element, conversation.element,
    votesSection(run), boardSection(run), costSection(run),
  ];
}

function sideBySide(runs, [left, right]) {
  const side = (run, part) => {
    part?.firstChild?.append(h("bdi.of", run.label));
    return part || h("div");
  };
  return left.map((_, index) => (left[index] || right[index]) && h("div.pair", side(runs[0], left[index]), side(runs[1], right[index])));
}

function topBar(runs, main) {
  const sections = new Map([...main.querySelectorAll("section")].map((part) => [part.ariaLabel, part.closest(".pair") ?? part]));
  const jump = ([title, part]) => {
    const go = () => {
      part.scrollIntoView();
      (part.querySelector("section") ?? part).focus({ preventScroll: true });
    };
    return h("button", { onclick: go }, title);
  };
  return h("header.top", h("h1", "Callboard", runs.map((run) => h("bdi", run.label))),
    h("nav", { "aria-label": "Sections" }, [...sections].map(jump)),
    themeButton());
}

function start() {
  const runs = DATA.runs.map((data) => new Run(data)), detail = new Detail(), two = runs.length === 2;
  const partings = partingEvents(runs), lists = runs.map((run, index) => new Conversation(run, partings[index]));
  const parts = runs.map((run, index) => sectionsOf(run, runs, lists[index]));
  const origins = runs.map((run) => h("p.hint", h("bdi", run.label), `: seed ${run.header.get("seed").text}, transcript ${run.digest.slice(0, 12)}`));
  const main = h("main", findingSection(), two ? [differenceSections(runs), sideBySide(runs, parts)] : parts[0], h("footer", origins));
  document.title = safe(`${runs.map((run) => run.label).join(" and ")} · Callboard`);
  document.body.append(topBar(runs, main), h(two ? "div.page.two" : "div.page", main, detail.element));
  runs.forEach((run, index) => {
    run.listeners.push((event) => detail.show(run, event));
    lists[index].rows.reveal(partings[index]);
  });
  // Where the pane has a column of its own, it starts on something worth reading.
  const [run] = runs, telling = run.bySeq.get(run.ending.origin ?? run.flags[0]) ?? run.all("turn").at(-1) ?? run.all("path")[0] ?? run.end;
  if (telling && getComputedStyle(detail.element).position === "sticky") {
    run.select(telling);
    lists[0].rows.element.scrollTop = 0;
    detail.element.classList.remove("open");
  }
  document.addEventListener("keydown", (key) => {
    if (key.key === "Escape") detail.close();
    if (key.key === "/" && !key.target.matches("input[type=search], select")) {
      key.preventDefault();
      lists[0].box.focus();
    }
  });
}

if (DATA.runs) start(); // a batch's page has none of its own
