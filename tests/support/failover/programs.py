"""What the workers serve. Each effect's body notes its attempt in the ledger, and returns a receipt that names it."""

import asyncio
import os
import signal
import time

from callboard.runtime import current_effect, effect, previous_result, question, receive, wall_sleep

LAST_MESSAGE = "that is all"


def receipt(run, step, attempt):
    return f"{run}/{step}#{attempt}"


def act(run, step):
    call = current_effect()
    call.deps.note("act", run=run, step=step, key=call.key, attempt=call.attempt)
    return receipt(run, step, call.attempt)


@effect
async def work(run: str, step: str, seconds: float = 0) -> str:
    done = act(run, step)
    await asyncio.sleep(seconds)
    return done


@effect(model_call=True)
async def think(run: str, step: str, seconds: float) -> str:
    done = act(run, step)
    for word in ("let", "me", "see"):
        current_effect().emit(word)
        await asyncio.sleep(seconds / 3)
    return done


@effect(repeatable=False)
async def pay(run: str, step: str, seconds: float) -> str:
    await asyncio.sleep(seconds / 2)  # so that a fault can come before the payment, or after it
    done = act(run, step)
    await asyncio.sleep(seconds / 2)
    return done


async def order(run: str, steps: list[tuple[str, float]]) -> dict:
    """The soak's program."""
    before = await previous_result()
    receipts, mail, answers = [await work(run, "first")], [], []
    for number, (kind, seconds) in enumerate(steps):
        step = f"{kind}{number}"
        match kind:
            case "work":
                receipts.append(await work(run, step, seconds))
            case "pair":
                receipts += await asyncio.gather(work(run, f"{step}a", seconds), work(run, f"{step}b", seconds / 2))
            case "think":
                receipts.append(await think.stream(lambda word: None, run, step, seconds))
            case "pay":
                receipts.append(await pay(run, step, seconds))
            case "sleep":
                receipts.append(await work(run, f"{step}a"))
                await wall_sleep(seconds)
                receipts.append(await work(run, f"{step}b"))
            case "ask":
                answers.append(await question(f"{run}/{step}", str))
            case "expire":
                try:
                    answers.append(await question("Anybody?", str, expires=seconds))
                except TimeoutError:
                    answers.append("nobody")
            case "mail":
                while (message := await receive(str)) != LAST_MESSAGE:
                    mail.append(message)
                    receipts.append(await work(run, f"{step}-{len(mail)}", seconds / 3))
    receipts.append(await work(run, "last"))
    return {"run": run, "after": before and before["run"], "receipts": receipts, "mail": mail, "answers": answers}


@effect
async def hold(run: str, blocks: bool = False) -> str:
    """Stays in flight until a file is named after its receipt. If it `blocks`, so does its worker's event loop."""
    done = act(run, "hold")
    while not (current_effect().deps.folder / done.replace("/", "-")).exists():
        time.sleep(0.005) if blocks else await asyncio.sleep(0.005)
    return done


def let_go(ledger, run, attempt):
    (ledger.folder / receipt(run, "hold", attempt).replace("/", "-")).touch()


async def held(run: str) -> list[str]:
    return [await work(run, "first"), await hold(run), await work(run, "last")]


async def blocked(run: str) -> list[str]:
    """Both starts are one commit, so the second body is due to begin the moment that the first lets it."""
    return [*await asyncio.gather(hold(run, blocks=True), work(run, "beside")), await work(run, "last")]


@effect
async def crash(run: str) -> str:
    done = act(run, "crash")
    if not (current_effect().deps.folder / "mended").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return done


async def killer(run: str) -> list[str]:
    return [await work(run, "first"), await crash(run)]


PROGRAMS = {"order": order, "held": held, "blocked": blocked, "killer": killer}
