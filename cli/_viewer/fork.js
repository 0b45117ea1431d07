// The command that goes on from a turn or a call.

function forkOf(run, event) {
  const { file, runId, turns } = run.fork, call = event.kind === "result" ? event.opener : event;
  const where = turns[event.seq] ?? (call?.kind === "effect" && !isLocal(call) && call.seq);
  if (!where) return false;
  const parts = ["callboard fork", file ?? "FILE", "TEAM", `--at ${where}`, ...(runId ? [`--run-id ${runId}`] : [])];
  const code = h("code", parts.map((part, index) => [index > 0 && " ", h("span", part)]));
  const copy = ({ target }) => {
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected"; // a notebook's frame may not use navigator.clipboard
  };
  return labelled("Fork here", h("div.command", code, h("button.link", { onclick: copy }, "Copy")),
    h("p.hint", `It goes on from just before this ${event.kind === "turn" ? "turn" : "call"}. `, file ? "TEAM is" : "FILE is the recording, and TEAM", " your team’s file, or module:name. ",
      file && (DATA.where ?? ["Run it in the folder that holds ", h("bdi", file), "."])));
}
