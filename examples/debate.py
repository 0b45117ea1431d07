"""One debate, decided three ways: by a verdict, by a typed winner and by a vote."""

from attrs import evolve

from callboard.actors import Agent, Choice, Scripted
from callboard.patterns import Debate
from callboard.runtime import simulate

buyer = Agent("buyer", Scripted(["Our own servers cost 40% less.", "Not with a hire.\nVote: managed"], latency=3.0))
operator = Agent("operator", Scripted(["We would need a night shift.", "So it stands.\nVote: managed"], latency=2.0))
auditor = Agent(
    "auditor", Scripted(["Data must stay in our building.", "That has not changed.\nVote: own"], latency=1.0)
)
chair = Agent("chair", Scripted(["Go managed, and keep the audit data on one server of our own."], latency=1.0))

by_verdict = Debate([buyer, operator, auditor], moderator=chair, rounds=2, stances={"buyer": "the lowest cost"})
by_winner = evolve(
    by_verdict, moderator=Agent("chair", Scripted([Choice("operator", "It changed a mind.")])), decide="winner"
)
by_vote = evolve(by_verdict, moderator=None, options=["managed", "own"])


def main() -> None:
    task = "A managed database, or our own servers?"
    run = simulate(by_verdict, task)
    print(task)
    for said in run.result.detail.statements:
        print(f"  round {said.round}  {said.speaker:<9}{said.text.splitlines()[0]}")
    print(f"\nVerdict ({run.result.usage.turns} turns, {run.time:g} s): {run.result.answer}")
    winner = simulate(by_winner, task).result.answer
    print(f"Winner: {winner.name}. {winner.reasoning}")
    vote = simulate(by_vote, task).result
    print(f"Vote: {vote.answer} ({', '.join(f'{voter}: {ballot}' for voter, ballot in vote.detail.ballots)})")


if __name__ == "__main__":
    main()
