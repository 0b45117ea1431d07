"""A writer and a critic: a draft that is mended, and a critic that nothing will please."""

from callboard.actors import Agent, Review, Scripted, View, with_policies
from callboard.patterns import CritiqueRevise
from callboard.runtime import simulate

DRAFTS = [
    "There will be some maintenance soon.",
    "Storage will be read-only on 3 March, 02:00 to 02:30 UTC.",
    "On 3 March, from 02:00 to 02:30 UTC, storage is read-only.",
]


def wants_a_time(view: View) -> Review:
    """A critic can be a check in code, which costs nothing and is never talked round."""
    draft = view.last("draft")
    return Review(True) if draft and "UTC" in draft.text else Review(False, "Say when, in UTC.")


notice = CritiqueRevise(Agent("writer", Scripted(DRAFTS)), Agent("critic", wants_a_time), max_rounds=3)
hopeless = with_policies(notice, {"critic": Scripted(["revise: Make it pop."], cycle=True)})


def main() -> None:
    for title, team in ("A critic with a rule", notice), ("A critic that never approves", hopeless):
        outcome = simulate(team, "Write the maintenance notice.").result
        print(title)
        for draft, review in zip(outcome.detail.drafts, outcome.detail.reviews, strict=True):
            print(f"  {draft:<60}{'approved' if review.approved else review.feedback}")
        print(f"  {outcome.stop} after {outcome.detail.rounds} rounds, with: {outcome.answer}\n")


if __name__ == "__main__":
    main()
