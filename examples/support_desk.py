"""A cloud host's support desk: classify once, answer by the strategy that fits, and grade the reply before it ships.

It runs offline, on scripts. With `--model openai:NAME` the same team runs live, and a model plays every part.
"""

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

import anyio
from attrs import frozen

from callboard.actors import (
    Agent,
    Call,
    Choice,
    Context,
    Member,
    Model,
    Outcome,
    Pattern,
    Plan,
    Scripted,
    Stop,
    Verdict,
    View,
    members_of,
    with_policies,
)
from callboard.patterns import (
    Ensemble,
    EnsembleDetail,
    MetaController,
    RouteDetail,
    RouteReport,
    RouteResult,
    check_routes,
    debate,
    direct_answer,
    multi_step_planning,
    search_agent,
)
from callboard.runtime import live, simulate

FACTS = """You work for a cloud host. Be brief, and promise nothing beyond these facts.
A vCPU is one hardware thread. Unused time is refunded on cancellation, within 10 working days.
Data can be exported for 30 days after that. Promotional credits lapse, and are never paid out.
The annual plan costs 20% less than monthly, and is paid in advance. Staff may not promise credits."""

ROUTES = {
    "What is a vCPU?": "direct_answer",
    "Is there an incident right now?": "search_agent",
    "If I cancel, do I get a refund, how soon, can I export my data, and what about my credits?": "multi_step_planning",
    "Should we move to an annual plan?": "debate",
}


def status_page() -> str:
    """The incidents that are open now."""
    return "Storage in eu-west has been slow since 09:40 UTC, and a fix is rolling out."


# The scripts. A policy only decides, so a model can take the place of any of them.

PARTS = {
    "Is there a refund?": "Unused time is refunded,",
    "How soon?": "within 10 working days.",
    "Can data be exported?": "You can export your data for 30 days.",
    "What happens to credits?": "Promotional credits lapse.",
}


def classify(view: View) -> Choice:
    if "now" in view.task:
        return Choice("search_agent", "It depends on live status.")
    if view.task.count(",") >= 3:
        return Choice("multi_step_planning", "It is four questions in one.")
    if view.task.startswith("Should"):
        return Choice("debate", "It is a trade-off.")
    return Choice("direct_answer", "It asks for a definition.")


def relay_status(view: View) -> str | Call:
    status = view.last("result")
    return f"Yes. {status.text} I promise you a free month." if status else Call("status_page")


def grader(name: str, question: str, fault: str, complaint: str) -> Agent:
    """Its script holds a reply that has the word `fault` in it."""

    def grade(view: View) -> str:
        return f"{complaint}\nVote: hold" if fault in view.task else "Nothing to object to.\nVote: ship"

    return staff(name, grade, seconds=1.0, instructions=f"Grade the reply, do not answer it. {question}")


def release(view: View) -> Verdict:
    """Ships whatever comes, as a careless model might. The check that catches it is code, not another model."""
    return Verdict("ship", "Reads well.")


def staff(name: str, *script: object, seconds: float, instructions: str = "") -> Agent:
    policy = Scripted(script, latency=seconds, tokens="length", cycle=True)
    return Agent(name, policy, instructions=f"{FACTS}\n{instructions}".strip())


# The team.

strategies = MetaController(
    staff("classifier", classify, seconds=0.5),
    {
        "direct_answer": direct_answer(staff("generalist", "A vCPU is one hardware thread of a core.", seconds=1.0)),
        "search_agent": search_agent(staff("on_call", relay_status, seconds=1.0), [status_page]),
        "multi_step_planning": multi_step_planning(
            staff("planner", Plan(list(PARTS)), seconds=1.0),
            staff("accounts", lambda view: PARTS[view.task], seconds=2.0),
            staff("writer", lambda view: " ".join(note.text for note in view.all("answer")), seconds=1.0),
        ),
        "debate": debate(
            staff("sales", "It costs 20% less.", seconds=2.0),
            staff("sceptic", "It ties up a year's cash.", seconds=2.0),
            staff("adviser", "If your load is steady, yes: it costs 20% less, but is paid in advance.", seconds=1.0),
        ),
    },
)

review = Ensemble(
    [
        grader("faithfulness", "Do the facts support it?", "free month", "No source offers a free month."),
        grader("tone", "Is it courteous and plain?", "obviously", "It talks down to the customer."),
        grader("policy", "Does it promise what staff may not?", "promise", "Staff may not promise credits."),
    ],
    aggregator=staff("release", release, seconds=0.5, instructions="Decide whether the reply ships."),
    scale=["ship", "hold"],
)


@frozen
class Ticket:
    reply: Outcome[Any, RouteDetail]
    review: Outcome[Any, EnsembleDetail] | None = None

    @property
    def ships(self) -> bool:
        """A verdict is not trusted if no grader voted, or if it overrides them with no reason."""
        if self.review is None or not self.review.done or not any(self.review.detail.votes.values()):
            return False
        return self.review.answer.value == "ship" and not self.review.detail.flagged


@frozen
class SupportDesk(Pattern[Any, Ticket]):
    strategies: MetaController
    review: Ensemble

    async def run(self, task: str, context: Context) -> Outcome[Any, Ticket]:
        reply = await context.ask(self.strategies, task)
        context.keep(reply.answer, Ticket(reply))
        if not reply.done:
            return Outcome(reply.answer, reply.stop, reply.reason)
        graded = await context.ask(self.review, f"Request: {task}\nReply: {reply.text}")
        ticket = Ticket(reply, graded)
        if ticket.ships:
            return Outcome(reply.answer, detail=ticket)
        # A held reply is not the answer, or whoever reads only that would send it.
        held = f"Held for a person, and not sent. {graded.reason or 'The graders did not pass it.'}"
        return Outcome(
            None, Stop.BLOCKED if graded.done else graded.stop, f"{held} The reply was: {reply.text}", ticket
        )


desk = SupportDesk(strategies, review)


def show(request: str, outcome: Outcome[Any, Ticket]) -> None:
    def line(label: str, text: str) -> None:
        plain = "".join(char if char.isprintable() else " " for char in text)  # a model may write escape codes
        print(textwrap.fill(plain or "-", 80, initial_indent=f"  {label:<9}", subsequent_indent=" " * 11))

    ticket = outcome.detail
    print(textwrap.fill(request, 80))
    line("route", f"{ticket.reply.detail.choice or 'none'}. {ticket.reply.detail.reasoning}")
    line("reply", ticket.reply.text)
    if ticket.review is not None:
        graded = ticket.review.detail
        line("graders", ", ".join(f"{name}: {vote or 'abstained'}" for name, vote in graded.votes.items()))
        if graded.verdict is not None:
            line("verdict", f"{graded.verdict.value} ({graded.reading})")
        if graded.flagged:
            line("FLAGGED", f"The graders' majority was {graded.majority}, and no reason was given.")
    if not (last := ticket.review or ticket.reply).done:
        line(last.stop, last.reason)
    cost = f"{outcome.usage.turns} turns, {outcome.usage.tokens:,} tokens, {outcome.ended - outcome.started:.1f} s"
    line("result", f"{'SHIPPED' if ticket.ships else 'HELD for a person'} ({cost})")
    print()


def agent_names(team: Member) -> Iterator[str]:
    for member in members_of(team):
        yield from [member.name] if isinstance(member, Agent) else agent_names(member)


async def run_live(model: Model) -> None:
    team = with_policies(desk, dict.fromkeys(agent_names(desk), model))
    for request in ROUTES:
        show(request, (await live(team, request)).result)
    choices = [(await live(team.strategies.choose, request)).result for request in ROUTES]
    print("Route check:", RouteReport(map(RouteResult.of, ROUTES, ROUTES.values(), choices)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="NAME", help="run live on this model, such as openai:NAME")
    parser.add_argument("--base-url", metavar="URL", help="the model's server, if it is not the provider's own")
    options = parser.parse_args()
    if options.model:
        try:
            model = Model(options.model, base_url=options.base_url, max_output_tokens=400)
        except ValueError as error:
            parser.error(str(error))
        return anyio.run(run_live, model)
    if options.base_url:
        parser.error("--base-url needs --model.")
    for request in ROUTES:
        show(request, simulate(desk, request).result)
    print("Route check:", check_routes(desk.strategies, ROUTES))


if __name__ == "__main__":
    main()
