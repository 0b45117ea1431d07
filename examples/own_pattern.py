"""A pattern of your own: ask a cheap agent first, and a dear one only if a checker rejects the answer."""

from attrs import evolve, frozen

from callboard.actors import Agent, Budget, Context, Member, Outcome, Pattern, Review, Scripted, Stop, View
from callboard.patterns import Pipeline
from callboard.runtime import simulate


@frozen
class Escalation(Pattern):
    tiers: tuple[Member, ...]
    checker: Member

    async def run(self, task: str, context: Context) -> Outcome:
        best = None
        for tier in self.tiers:
            attempt = await context.ask(tier, task)
            if attempt.done:
                best = attempt.answer
                review = await context.ask(self.checker, task, inputs=[attempt.note("answer")], expects=Review)
                if review.done and review.answer.approved:
                    return Outcome(best, detail=attempt.member)
        return Outcome(best, Stop.LIMIT, "No tier's answer was approved.")


def check(view: View) -> str:
    return "approve" if "391" in view.inputs[0].text else "revise: that is not the product"


small = Agent("small", Scripted(["It is 381."], latency=0.5, usd=0.001))
large = Agent("large", Scripted(["It is 391."], latency=4.0, usd=0.02))
escalation = Escalation((small, large), Agent("checker", check))


def main() -> None:
    # Budgets, time limits, work so far and nesting come from the base class.
    teams = {
        "as it is": escalation,
        "with one cent": evolve(escalation, budget=Budget(usd=0.01)),
        "with two seconds": evolve(escalation, budget=Budget(seconds=2)),
        "in a pipeline": Pipeline([escalation, Agent("crier", lambda view: view.task.upper())]),
    }
    for label, team in teams.items():
        outcome = simulate(team, "What is 17 times 23?").result
        print(f"{label:<16}  {outcome.stop:<7}  {outcome.text}  ${outcome.usage.usd}, {outcome.ended:g} s")


if __name__ == "__main__":
    main()
