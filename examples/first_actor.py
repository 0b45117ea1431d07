"""A first actor: a counter that takes an hour to answer, in no time at all."""

import anyio
from attrs import frozen

from callboard.actors import Actor, Ask, on, settle, spawn
from callboard.runtime import now, simulate


@frozen
class Add:
    n: int


@frozen
class Total(Ask[int]):
    pass


class Counter(Actor):
    def __init__(self, start: int) -> None:
        self.total = start

    @on
    def add(self, message: Add) -> None:
        self.total += message.n

    @on
    async def report(self, message: Total) -> int:
        await anyio.sleep(3600)
        return self.total


async def count(n: int) -> tuple[int, float]:
    counter = spawn(Counter, 0, name="counter")
    counter.tell(Add(n))
    await settle()
    return await counter.ask(Total(), timeout=7200), now()


def main() -> None:
    run = simulate(count, 2)
    total, seconds = run.result
    print(f"The total is {total}, after {seconds:g} virtual seconds.\n\n{run.transcript}")
    print(f"\nA second run gives the same bytes: {simulate(count, 2).transcript == run.transcript}")


if __name__ == "__main__":
    main()
