"""Random programs as data, random edits of them, and what each would do, worked out without the library."""

import zlib
from collections import Counter
from itertools import count

from attrs import evolve, frozen

ORDERS = ("A1", "B2", "C3")


@frozen
class Step:
    """`label` names it through every edit, and `name` is what the library is told."""

    kind: str
    label: str
    name: str
    wording: int = 0
    body: tuple = ()  # of steps; a parallel step's are its branches
    orders: tuple = ()
    # An act is unsafe to repeat, an agent needs approval, a stream acts on each chunk, a flaky act is tried again.
    flag: bool = False
    threshold: int = 0  # a guard asks a person about the orders above it


LEAVES = ("act", "act", "act", "ask", "agent", "external", "stream", "sleep", "flaky")
NESTED = ("loop", "parallel", "guard", "guard")


def new_step(random, labels, depth=0, looping=False):
    kinds = LEAVES + tuple(kind for kind in NESTED * (depth < 2) if not (looping and kind == "loop"))
    kind, label = random.choice(kinds), f"s{next(labels)}"
    size = 0 if kind in LEAVES else random.randint(1 + (kind == "parallel"), 3)
    body = tuple(new_step(random, labels, depth + 1, looping or kind == "loop") for _ in range(size))
    if kind == "parallel":
        body = tuple(Step("block", f"s{next(labels)}", "", body=(it,)) for it in body)
    orders = tuple(random.sample(ORDERS, random.randint(2, 3))) if kind == "loop" else ()
    return Step(kind, label, label, 0, body, orders, random.random() < 0.5, random.choice([0, 0, 1, 2]))


def new_program(random):
    labels = count()
    return Step("block", "top", "", body=tuple(new_step(random, labels) for _ in range(random.randint(2, 4))))


def walk(step, looping=False):
    yield step, looping
    for inner in step.body:
        yield from walk(inner, looping or step.kind == "loop")


def replaced(step, new):
    return new if step.label == new.label else evolve(step, body=tuple(replaced(it, new) for it in step.body))


def edited(random, program, labels):
    """The edit's kind, and the program after it."""
    while True:
        edit = random.choice(["reorder", "insert", "drop", "rename", "reword", "guard", "check", "retries"])
        step, looping = random.choice(list(walk(program)))
        body, orders = list(step.body), list(step.orders)
        if edit == "reorder" and (orders or len(body) > 1):
            random.shuffle(orders if orders and random.random() < 0.7 else body)
            new = evolve(step, body=tuple(body), orders=tuple(orders))
        elif edit == "insert" and step.kind not in LEAVES:
            added = new_step(random, labels, random.choice([1, 2, 2]), looping or step.kind == "loop")
            body.insert(random.randint(0, len(body)), added)
            new = evolve(step, body=tuple(body))
        elif edit == "drop" and body:
            parts = orders if len(orders) > 1 and random.random() < 0.3 else body
            parts.pop(random.randrange(len(parts)))
            new = evolve(step, body=tuple(body), orders=tuple(orders))
        elif edit == "rename" and step.kind in ("act", "ask", "agent", "external", "stream"):
            new = evolve(step, name=f"{step.name}x")
        elif edit == "reword" and step.kind in ("ask", "agent", "external"):
            new = evolve(step, wording=step.wording + 1)
        elif edit == "guard" and step.kind in ("guard", "agent"):
            new = evolve(step, threshold=random.randint(0, 3), flag=not step.flag)
        elif edit == "retries" and step.kind == "flaky":
            new = evolve(step, flag=not step.flag)
        elif edit == "check" and body and step.kind != "parallel":
            label, at = f"s{next(labels)}", random.randrange(len(body))
            body[at] = Step("check", label, label, body=(body[at],))
            new = evolve(step, body=tuple(body))
        else:
            continue
        if new != step:
            return edit, replaced(program, new)


def agrees(topic):
    """What a person, or a check, says of it, whenever asked."""
    return zlib.crc32(topic.encode()) % 4 != 0


def needs_approval(step, order):
    return int(order[1]) > step.threshold


def requests(program):
    """Each request that a whole run makes, as (caller, effect, topic), with those that must come before it."""
    found, seats = {}, Counter()

    def after(before, *request):
        found[request] = before
        return before | {request}

    def do(step, order, before):
        topic, kind = f"{step.label}-{order}", step.kind
        if kind in ("act", "ask", "stream", "flaky"):
            before = after(before, "main", f"{kind}_{step.name}", topic)
            if kind == "flaky" and not step.flag:
                before = after(before, "main", "act_instead", topic)
            if kind == "stream" and step.flag:
                before = before.union(*(after(before, "main", "act_chunk", f"{topic}.{n}") for n in range(3)))
        elif kind in ("agent", "external"):
            seats[step.name] += 1
            seat = f"main/{step.name}" + (f"#{seats[step.name]}" if seats[step.name] > 1 else "")
            if kind == "external":
                return after(before, seat, "external", topic)
            before = after(before, seat, "model_call", topic)
            before = after(before, seat, "question", topic) if step.flag else before
            before = after(before, seat, "refund", topic) if agrees(topic) or not step.flag else before
        elif kind == "parallel":
            before = before.union(*[do(inner, order, before) for inner in step.body])
        else:
            if kind == "check" or (kind == "guard" and needs_approval(step, order)):
                before = after(before, "main", "question" if kind == "guard" else f"check_{step.name}", topic)
                if not agrees(topic):
                    return before
            for each in step.orders or [order]:
                for inner in step.body:
                    before = do(inner, each, before)
        return before

    do(program, ORDERS[-1], frozenset())
    return found
