"""What coordination costs and buys, from runs of the real patterns with simulated agents.

Every error rate is an assumption, stated below. Put in the rates of your own agents and run it again:

    python examples/coordination_costs.py [TRIALS]
"""

import sys
from collections.abc import Callable, Iterator
from math import comb, sqrt
from zlib import crc32

from attrs import frozen

from callboard.actors import Agent, Outcome, Pattern, Usage, View, spend
from callboard.patterns import BlackboardController, CritiqueRevise, Debate, Pipeline, Supervisor
from callboard.runtime import rng, simulate

TURN_TOKENS, NOTE_TOKENS = 300, 100  # a turn costs the first, and the second for each note of others that it reads

PARTS, GENERALIST, SPECIALIST = 3, 0.90, 0.97  # a task's parts, and the chance of getting one right
FINDS, MISLEADS = 0.30, 0.03  # that a searcher finds the key fact, and that one entry misleads the board's reader
STEP = 0.90  # that one step of a chain is right
CATCHES, FALSE_ALARM, ROUNDS = 0.80, 0.10, 3  # that a critic rejects a wrong draft, and a right one
ANSWER, TRAPS = 0.70, 0.20  # that one agent answers right, and the share of questions that fool all under a bias
PERSUADED, MISLED = 0.40, 0.10  # that hearing the other side turns a wrong debater, and a right one

RIGHT, WRONG = "right", "wrong"


@frozen
class Figure:
    """One team at one setting `x`, over many trials. `turns` and `tokens` are means."""

    team: str
    x: float
    trials: int
    accuracy: float
    closed_form: float
    turns: float
    tokens: float

    @property
    def error(self) -> float:
        """The standard error that `accuracy` has if the closed form is true."""
        return sqrt(self.closed_form * (1 - self.closed_form) / self.trials)


def measure(name: str, x: float, team: Agent | Pattern, closed_form: float, trials: int, traps: float = 0) -> Figure:
    async def trial() -> Outcome:
        return await team("trap" if chance(traps) else "task")

    first = crc32(f"{name} {x} {traps}".encode()) * 1_000_000  # no two figures share their luck
    outcomes = [simulate(trial, seed=first + number).result for number in range(trials)]
    if failures := [outcome.reason for outcome in outcomes if outcome.stop not in ("done", "limit")]:
        raise RuntimeError(f"{name} did not run to its end: {failures[0]}")
    right = sum(WRONG not in outcome.text for outcome in outcomes)
    usage = sum((outcome.usage for outcome in outcomes), Usage())
    return Figure(name, x, trials, right / trials, closed_form, usage.turns / trials, usage.tokens / trials)


def chance(probability: float) -> bool:
    return rng().random() < probability


def attempt(probability: float) -> str:
    return RIGHT if chance(probability) else WRONG


def simulated(name: str, reply: Callable[[View], str]) -> Agent:
    def policy(view: View) -> str:
        spend(Usage(model_calls=1, input_tokens=TURN_TOKENS + NOTE_TOKENS * len(view.inputs)))
        return reply(view)

    return Agent(name, policy)


def supervisor_or_one_agent(trials: int) -> Iterator[Figure]:
    """A supervisor's team against one agent, by the chance that a handoff note is faithful."""

    def team(faithful: float) -> Supervisor:
        def hand_out(view: View) -> str:
            results = [note.text for note in view.all("result")]
            if len(results) == PARTS:
                return "done"
            return f"worker{len(results)}: the brief is {WRONG if WRONG in results else attempt(faithful)}"

        def work(view: View) -> str:
            return attempt(SPECIALIST) if view.inputs[0].text.endswith(RIGHT) else WRONG

        return Supervisor(simulated("supervisor", hand_out), [simulated(f"worker{n}", work) for n in range(PARTS)])

    alone = simulated("generalist", lambda view: " ".join(attempt(GENERALIST) for _ in range(PARTS)))
    yield measure("one agent", 1, alone, GENERALIST**PARTS, trials)
    for faithful in (0.85, 0.90, 0.95, 1):
        yield measure("supervisor", faithful, team(faithful), (faithful * SPECIALIST) ** PARTS, trials)


def team_size(trials: int) -> Iterator[Figure]:
    """Searchers who all re-read the board, and a writer who answers from it, by the number of searchers."""

    def choose(view: View) -> str:
        return view.options[len(view.inputs)]  # each searcher once, the writer, and then "done"

    def write(view: View) -> str:
        found, misled = any(note.text == "fact" for note in view.inputs), any(chance(MISLEADS) for _ in view.inputs)
        return RIGHT if found and not misled else WRONG

    for size in (1, 2, 4, 7, 12):
        crew = [simulated(f"searcher{n}", lambda view: "fact" if chance(FINDS) else "nothing") for n in range(size)]
        team = BlackboardController(simulated("chair", choose), [*crew, simulated("writer", write)], max_calls=size + 1)
        yield measure("blackboard", size, team, (1 - (1 - FINDS) ** size) * (1 - MISLEADS) ** size, trials)


def board_tokens(size: float) -> float:
    """The closed form: 2n + 3 turns, which read (n + 1)² entries between them."""
    return TURN_TOKENS * (2 * size + 3) + NOTE_TOKENS * (size + 1) ** 2


def review(view: View) -> str:
    rejects = chance(CATCHES if view.inputs[0].text.endswith(WRONG) else FALSE_ALARM)
    return "revise: look again" if rejects else "approve"


def reviewed(right: float, rounds: int = ROUNDS) -> float:
    """The chance that a critique loop ends on a right draft. The last one stands, approved or not."""
    rejected = right * FALSE_ALARM + (1 - right) * CATCHES
    return right if rounds == 1 else right * (1 - FALSE_ALARM) + rejected * reviewed(right, rounds - 1)


def chain_of_steps(trials: int) -> Iterator[Figure]:
    """Steps that must all be right, with and without a critic on each, by the number of steps."""
    step = simulated("writer", lambda view: f"{view.task} {attempt(STEP)}")
    checked = CritiqueRevise(step, simulated("critic", review), max_rounds=ROUNDS)
    for name, member, right in (("no critic", step, STEP), ("critic", checked, reviewed(STEP))):
        for steps in (1, 3, 5, 10):
            yield measure(name, steps, Pipeline([member] * steps), right**steps, trials)


def binomial(count: int, chance_of_each: float) -> list[float]:
    return [comb(count, k) * chance_of_each**k * (1 - chance_of_each) ** (count - k) for k in range(count + 1)]


def majority(size: int, right: float, persuaded: float = 0, misled: float = 0) -> float:
    """The chance of a right majority, after each side has heard the other. A side that is alone hears nothing."""
    return right**size + sum(
        at_first * stay * join
        for count, at_first in list(enumerate(binomial(size, right)))[1:-1]
        for stayed, stay in enumerate(binomial(count, 1 - misled))
        for joined, join in enumerate(binomial(size - count, persuaded))
        if 2 * (stayed + joined) > size
    )


def many_or_a_critic(trials: int, traps: float) -> Iterator[Figure]:
    fair = 1 - traps
    right = ANSWER / fair  # on a fair question, so that one agent is as good with the bias as without

    def answer(view: View) -> str:
        return WRONG if view.task == "trap" and not view.last("feedback") else attempt(right)

    def argue(view: View) -> str:
        heard = {note.sender: note.text.removeprefix("Vote: ") for note in view.all("statement")}
        vote = heard[view.agent] if heard else answer(view)
        if len(set(heard.values())) == 2:
            vote = attempt(1 - MISLED if vote == RIGHT else PERSUADED)
        return f"Vote: {vote}"

    def loop(critic: Callable[[View], str]) -> CritiqueRevise:
        return CritiqueRevise(simulated("writer", answer), simulated("critic", critic), max_rounds=ROUNDS)

    insider = loop(lambda view: "approve" if view.task == "trap" else review(view))
    yield measure("critic", 1, insider, fair * reviewed(right), trials, traps)
    if traps:
        rescued = traps * CATCHES * reviewed(right, ROUNDS - 1)
        yield measure("outside critic", 1, loop(review), fair * reviewed(right) + rescued, trials, traps)
    for name, rounds, sway in (("vote", 1, (0.0, 0.0)), ("debate", 2, (PERSUADED, MISLED))):
        for size in (3, 5, 9):
            team = Debate([simulated(f"voter{n}", argue) for n in range(size)], rounds=rounds, options=[RIGHT, WRONG])
            yield measure(name, size, team, fair * majority(size, right, *sway), trials, traps)


def independent_errors(trials: int) -> Iterator[Figure]:
    """A vote or a debate against one critic, with independent errors, by the number of agents."""
    return many_or_a_critic(trials, 0)


def shared_bias(trials: int) -> Iterator[Figure]:
    """The same with a shared bias: some questions fool every agent but the outside critic."""
    return many_or_a_critic(trials, TRAPS)


STUDIES = (supervisor_or_one_agent, team_size, chain_of_steps, independent_errors, shared_bias)


def main(trials: int = 100) -> None:
    print(f"{trials} seeded trials for each row. ± is one standard error.")
    for study in STUDIES:
        print(f"\n{study.__doc__}\n{'':21}{'accuracy':>8}{'closed form':>17}{'turns':>8}{'tokens':>8}")
        for it in study(trials):
            expected = f"{it.closed_form:.3f} ± {it.error:.3f}"
            print(f"  {it.team:14}{it.x:5g}{it.accuracy:8.3f}{expected:>17}{it.turns:8.1f}{it.tokens:8.0f}")


if __name__ == "__main__":
    main(*(int(argument) for argument in sys.argv[1:2] if argument.isdigit()))
