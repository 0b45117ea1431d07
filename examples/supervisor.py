"""A supervisor hands out work, is stopped when it goes in circles, and picks the best of three answers."""

from callboard.actors import Agent, Scripted, with_policies
from callboard.patterns import Supervisor
from callboard.runtime import simulate

TASK = "Tell the customer when order A17 will arrive."

lead = Agent("lead", Scripted(["tracker: Look up order A17.", "writer: It left Leeds and is due on Friday.", "done"]))
tracker = Agent("tracker", lambda view: "A17 left Leeds today; due Friday.", description="Looks up orders.")
writer = Agent("writer", lambda view: f"Good news! {view.all('handoff')[0].text}", description="Writes to customers.")
desk = Supervisor(lead, [tracker, writer], max_turns=6)

subject_lines = Supervisor(
    Agent("lead", Scripted(["revise: vague\nScore: 0.3", "approve\nScore: 0.9", "approve\nScore: 0.6"])),
    [
        Agent("terse", Scripted(["Update"])),
        Agent("plain", Scripted(["Order A17 arrives on Friday"])),
        Agent("warm", Scripted(["Something is on its way to you"])),
    ],
)


def main() -> None:
    outcome = simulate(desk, TASK).result
    print("The bus:")
    for post in outcome.detail.posts:
        print(f"  {post.seq}. {post.sender} -> {post.recipient}: {post.content or post.kind}")
    print(f"Answer: {outcome.answer}")

    forgetful = with_policies(desk, {"lead": lambda view: "tracker: Look up order A17."})
    stuck = simulate(forgetful, TASK).result
    print(f"\nA lead that repeats itself is {stuck.stop} after {stuck.detail.turns} turns, and keeps: {stuck.answer}")

    best = simulate(subject_lines.map, "Write the subject line.").result
    print("\nOne subtask, three workers:")
    for candidate, score in zip(best.detail.outcomes, best.detail.scores, strict=True):
        print(f"  {score}  {candidate.answer}")
    print(f"Best: {best.answer}")


if __name__ == "__main__":
    main()
