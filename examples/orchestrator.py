"""A planner splits release notes into parts, two writers claim them, and an editor reviews each."""

from callboard.actors import Agent, Scripted, View
from callboard.patterns import Orchestrator
from callboard.runtime import simulate

DRAFTS = {
    "New features": "Exports can now be scheduled.",
    "Fixes": "Various bugs were fixed.",
    "How to upgrade": "Run `migrate` once, then restart.",
}


def write(view: View) -> str:
    return "Totals no longer skip the last row." if view.last("feedback") else DRAFTS[view.task]


def review(view: View) -> str:
    return "revise: say which bugs" if "Various" in view.all("draft")[0].text else "approve"


release_notes = Orchestrator(
    Agent("planner", Scripted(["1. New features\n2. Fixes\n3. How to upgrade"], latency=1)),
    [
        Agent("careful", Scripted([write], latency=10, cycle=True)),
        Agent("quick", Scripted([write], latency=2, cycle=True)),
    ],
    Agent("editor", Scripted([review], latency=1, cycle=True)),
    max_revisions=2,
)


def main() -> None:
    run = simulate(release_notes, "Write the release notes for 2.4.")
    print("Who did what, and when:")
    for event in run.transcript.filter("turn"):
        turn = event.data
        print(f"  {event.time:2.0f} s  {turn['agent']:8} {' '.join(turn['reply'].splitlines())}")

    outcome = run.result
    print("\nThe notes, in the order of the plan:")
    for subtask in outcome.detail.subtasks:
        print(f"  {subtask.task} ({subtask.member}, revisions: {subtask.revisions}): {subtask.answer}")
    print(f"\n{outcome.stop} after {outcome.usage.turns} turns and {run.time:g} s")


if __name__ == "__main__":
    main()
