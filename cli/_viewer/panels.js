// The votes, the board over time, and the cost by agent. Each is left out of a run that has none.

const NO_VOTE = "no vote";

function votesSection(run) {
  const votes = run.all("vote");
  return votes.length > 0 && section("Votes", some(votes, (vote) => voteCard(run, vote), 6));
}

function voteCard(run, vote) {
  const { data } = vote, verdict = data.get("verdict"), ballots = data.get("ballots").items, voters = new Map();
  const reading = data.get("reading").text;
  for (const ballot of ballots) {
    const [voter, value] = ballot.items;
    pushTo(voters, value?.text || NO_VOTE, voter?.text ?? "");
  }
  const directions = run.directions[vote.seq], cast = ballots.length - (voters.get(NO_VOTE)?.length ?? 0);
  const line = (look, value, votes, names) => h(`div.${look}`, h("bdi", clip(value, 200)),
    look === "tally" && [meter(votes / cast), h("b", number(votes))], some(names, nameTag, 12, h("span.voters")));
  const byValue = [...voters].sort((a, b) => (a[0] === NO_VOTE) - (b[0] === NO_VOTE) || b[1].length - a[1].length);
  return h("div.card.vote",
    h("div", h("h5", h("button.link", { onclick: () => run.select(vote) }, h("bdi", clip(vote.actor.replace(/^main\//, ""), 200)), ` at ${seconds(vote.time)}`)),
      directions && [h("p.hint", "Counted by the scale’s directions"), some(directions, ([direction, votes]) => line("tally", direction, votes, [])), h("p.hint", "The ballots")],
      some(byValue, ([value, names]) => line(directions || value === NO_VOTE ? "ballot" : "tally", value, names.length, names))),
    h("div", h("h5", "Verdict"), h("div.answer", prose(verdict.text || "None", 300)),
      h(reading.includes("unexplained") ? "div.why.warn" : "div", prose(reading, 300)), prose(data.get("reason").text, 300)));
}

function meter(share) {
  return h("span.meter", h("span", { css: { width: percent(share || 0) } }));
}

function boardSection(run) {
  const writes = run.all("board");
  if (!writes.length) return false;
  const slider = h("input", { type: "range", min: 1, max: writes.length, value: writes.length, "aria-label": "Write", oninput: () => draw() });
  const caption = h("output"), state = h("div"), several = writes.some((write) => write.actor !== writes[0].actor);
  const draw = () => {
    const latest = writes[slider.value - 1], entries = new Map();
    for (const write of writes.slice(0, slider.value)) {
      if (write.actor !== latest.actor) continue;
      const key = write.data.get("key").row;
      if (write.data.get("appended").raw) pushTo(entries, key, write);
      else entries.set(key, [write]);
    }
    fill(caption, `After write ${number(+slider.value)} of ${number(writes.length)}, at ${seconds(latest.time)}`, several && [", on ", h("bdi", clip(latest.actor, 100))]);
    fill(state, table(["Key", "Value", "Written by"], [...entries.values()], (parts) => boardRow(run, parts, latest)));
  };
  draw();
  return section("Board", h("div.controls", slider, caption), state);
}

/** `writes` are the key's last whole write, if there is one, and what was appended since. */
function boardRow(run, writes, latest) {
  const last = writes.at(-1), authors = [...new Set(writes.map(speaker))];
  const value = ({ data }) => (data.get("appended").raw ? h("div.field", "+", answerOf(data.get("value"), true)) : answerOf(data.get("value"), true));
  return [
    h(last === latest ? "button.link.latest" : "button.link", { onclick: () => run.select(last) }, h("bdi", clip(last.data.get("key").text, 200))),
    some(writes, value, 10), some(authors, nameTag, 6, h("span.voters")),
  ];
}

function costSection(run) {
  const tokens = (row) => row.input_tokens + row.output_tokens;
  const rows = [...run.costs].sort((a, b) => b.usd - a.usd || tokens(b) - tokens(a) || b.turns - a.turns);
  if (!rows.length) return false;
  const [title, measure] = [["dollars", (row) => row.usd], ["tokens", tokens], ["turns", (row) => row.turns]]
    .find(([name, of]) => name === "turns" || (rows.some(of) && (name === "tokens" || !rows.some((row) => row.unpriced))));
  const whole = rows.reduce((total, row) => total + measure(row), 0);
  const heads = ["Agent", "Turns", "Model calls", "Tokens in", "Tokens out", "Dollars", `Share of ${title}`];
  return section("Cost", h("div.costs", table(heads, rows, (row) => [
    nameTag(row.agent), ...[row.turns, row.model_calls, row.input_tokens, row.output_tokens].map(number),
    dollars(row.usd, row.unpriced), meter(measure(row) / whole),
  ])), reservedHint(run), run.plainActors.size > 0 && h("p.hint", "What your own actors spend outside any agent or pattern is not recorded, and so not counted."));
}
