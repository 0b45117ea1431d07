from typing import Any

from attrs import frozen

from ..actors import Context, Member, Note, Outcome, Pattern, Review, Stop, member_names
from ..runtime._core import check_count
from ._parts._building import RangeOf, TurnRange, all_of, repeated
from ._parts._stops import flag_if_stopped, stopped_by, usable
from ._stored import stored

_REVIEW = "Review the draft against the task. Approve it, or say what must be revised."
_REVISE = "Revise your draft to meet the feedback. Give the whole new draft, and nothing else."


@stored
@frozen
class CritiqueDetail:
    """Every draft, and its review."""

    drafts: tuple[str, ...]
    reviews: tuple[Review, ...]

    @property
    def rounds(self) -> int:
        return len(self.reviews)

    @property
    def approved(self) -> bool:
        return bool(self.reviews) and self.reviews[-1].approved


@stored
@frozen
class CritiqueRevise(Pattern[Any, CritiqueDetail]):
    """The writer drafts, and the critic says `approve` or `revise: <feedback>`. A round is one draft and its review.

    The answer is the last draft. If the critic has not approved it after `max_rounds`, the stop is `limit`.

    The critic may also reply with a `Review`. A function as its policy finds the draft in `view.last("draft")`.
    `detail` has `drafts`, `reviews`, `rounds` and `approved`.
    """

    writer: Member
    critic: Member
    max_rounds: int = 3

    def __attrs_post_init__(self) -> None:
        member_names([self.writer, self.critic])
        check_count("max_rounds", self.max_rounds)

    async def run(self, task: str, context: Context) -> Outcome:
        names = member_names([self.writer, self.critic])
        writer, critic = context.spawn(self.writer, name=names[0]), context.spawn(self.critic, name=names[1])
        drafts: list[str] = []
        reviews: list[Review] = []
        context.keep(None, lambda: CritiqueDetail(tuple(drafts), tuple(reviews)))
        notes: list[Note] = []
        for _ in range(self.max_rounds):
            draft = await context.ask(writer, task, instruction=_REVISE if notes else "", inputs=notes)
            if not usable(draft):
                return stopped_by(draft)
            flag_if_stopped(draft)
            drafts.append(draft.text)
            context.keep(draft.answer)

            review = await context.ask(critic, task, instruction=_REVIEW, inputs=[draft.note("draft")], expects=Review)
            if not review.done:
                return stopped_by(review)
            reviews.append(review.answer)
            if review.answer.approved:
                return Outcome(draft.answer)
            notes = [draft.note("draft"), Note(review.member, "feedback", review.answer.feedback, review.answer)]
        return Outcome(None, Stop.LIMIT, f"{critic.name} had not approved after max_rounds={self.max_rounds}.")

    def turn_range(self, of: RangeOf) -> TurnRange:
        return repeated(all_of(of(self.writer), of(self.critic)), 1, self.max_rounds)
