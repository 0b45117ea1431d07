"""Holds what the clients saw against the plan, the ledger and the database's audit."""

from collections import Counter, defaultdict
from itertools import zip_longest

from support.failover import audit
from support.failover.clients import accepted_payments
from support.failover.programs import order as program
from support.failover.programs import receipt

from callboard.runtime import replay

CLOCK_ERROR = 0.05  # a worker learns the database's time from a round trip
LOSSES = 8  # of workers in a row, after which a run is set aside
IN_TURN = "a session's runs go one at a time, in order"


def planned_steps(order):
    yield "first"
    for number, (kind, _) in enumerate(order.steps):
        endings = {"pair": "ab", "sleep": "ab", "ask": "", "expire": ""}.get(kind, [""])
        if kind == "mail":
            endings = [f"-{it + 1}" for it in range(len(order.messages))]
        yield from (f"{kind}{number}{ending}" for ending in endings)
    yield "last"


def planned_answers(order):
    answers = (f"yes to {order.id}/ask{number}" for number in range(len(order.steps)))
    steps = zip(order.steps, answers, strict=True)
    return [answer if kind == "ask" else "nobody" for (kind, _), answer in steps if kind in ("ask", "expire")]


class Judge:
    """`problems` has a list for each promise that was broken, and `seen` counts what the faults brought about."""

    def __init__(self, journal, ledger, records):
        self.journal, self.ledger, self.records = journal, ledger, records
        self.problems, self.seen = defaultdict(list), Counter()
        self.acts = defaultdict(lambda: defaultdict(list))  # by run and step
        for act in ledger.read("act"):
            self.acts[act.run][act.step].append(act)
        self.durable = {it for it in audit.durable_values(records) if isinstance(it, str)}
        self.last_acts = {}  # by run, the one whose receipt it ended with
        self.predecessors = defaultdict(set)  # by run, the last that was done in its session whenever it was taken
        self.set_aside = Counter(it.run for it in records if it.action == "aside")

    def expect(self, promise, run, found, wanted):
        if found != wanted:
            self.problems[promise].append(f"{run}: {found!r:.300} is not {wanted!r:.300}")

    async def check(self, orders):
        for record in audit.stale_writes(self.records):
            self.problems["no stale write lands"].append(f"{record!r:.300}")
        self.seen["writes audited"] = sum(it.action in audit.WRITES for it in self.records)
        takeovers = Counter(it.run for it in audit.takeovers(self.records))
        self.seen.update({"takeovers": takeovers.total(), "runs set aside and put back": len(self.set_aside)})
        for run, times in self.set_aside.items():
            self.expect(
                "only a run that keeps losing workers is set aside", run, takeovers[run] >= LOSSES * times, True
            )
        self.check_turns(orders)
        for order in orders:
            self.check_attempts(order)
            if order.result is None:
                self.problems["every run ends right"].append(f"{order.id}: {order.error or 'it did not end'}")
                continue
            used = self.check_result(order)
            self.check_session(order, used)
            self.check_transcript(order)
            unread = await self.journal.handle(order.id).unread()
            self.expect("no mail is lost or doubled", order.id, (order.result["mail"], unread), (order.messages, []))

    def check_attempts(self, order):
        for step, acts in self.acts[order.id].items():
            name, attempts = f"{order.id}/{step}", [it.attempt for it in acts]
            self.seen.update({"effects": 1, "attempts repeated": len(acts) - 1})
            self.expect("an effect keeps its key", name, len({it.key for it in acts}), 1)
            self.expect("an attempt runs once", name, sorted(attempts), sorted(set(attempts)))
            finished = [it for it in attempts if receipt(order.id, step, it) in self.durable]
            again = [it for it in attempts if finished and it > min(finished)]
            self.expect("no finished effect runs again", name, again, [])
            if step.startswith("pay"):
                paid = accepted_payments(self.ledger.read(run=order.id, step=step))
                self.expect("a payment is made once", name, len(paid), 1)
                self.seen["payments that came after a client had found them unmade"] += len(acts) - len(paid)
            else:
                self.seen["attempts that began after their successors"] += attempts != sorted(attempts)

    def check_result(self, order):
        """Gives, by step, the attempt that the result must name: the last."""
        used = {step: max(acts, key=lambda it: it.attempt) for step, acts in self.acts[order.id].items()}
        steps = [*planned_steps(order)]
        self.expect("every run ends right", order.id, sorted(used), sorted(steps))
        receipts = [receipt(order.id, step, used[step].attempt) for step in steps if step in used]
        found = [order.result[it] for it in ("run", "receipts", "answers")]
        self.expect("every run ends right", order.id, found, [order.id, receipts, planned_answers(order)])
        for number, (kind, seconds) in enumerate(order.steps):
            if kind == "sleep" and f"sleep{number}b" in used:
                slept = used[f"sleep{number}b"].time - used[f"sleep{number}a"].time
                self.expect("no sleep ends early", order.id, min(slept + CLOCK_ERROR, seconds), seconds)
        return used

    def check_turns(self, orders):
        """By the audit, a session has one open run. One that is set aside gives up its turn, and comes again later."""
        by_id, current, last_done, begun = {it.id: it for it in orders}, {}, {}, set()
        for record in self.records:
            order = by_id[record.run]
            if record.action == "take" and order.session:
                self.expect(IN_TURN, order.id, current.setdefault(order.session, order.id), order.id)
                self.expect(IN_TURN, order.id, order.after is None or order.after.id in begun, True)
                begun.add(order.id)
                self.predecessors[order.id].add(last_done.get(order.session))
            elif record.action == "aside":
                current.pop(order.session, None)
            elif (record.action, record.detail) == ("status", "done"):
                current.pop(order.session, None)
                last_done[order.session] = order.id

    def check_session(self, order, used):
        before, found = order.after, order.result["after"]
        self.last_acts[order.id] = used["last"]
        self.expect(IN_TURN, order.id, {found} - (self.predecessors[order.id] or {None}), set())
        if before and before.id in self.last_acts and before.id not in self.set_aside:
            first = min(act.place for acts in self.acts[order.id].values() for act in acts)
            self.expect(IN_TURN, order.id, first > self.last_acts[before.id].place, True)
            self.seen["runs that followed another in a session"] += 1

    def check_transcript(self, order):
        transcript = self.journal.transcript(order.id)
        again = replay(transcript, program, order.id, order.steps, check=False)
        is_same = again.transcript.to_jsonl() == transcript.to_jsonl()
        self.expect("every run replays", order.id, (again.error, is_same), (None, True))
        followed, recorded = ([(it.seq, it.kind, it.data) for it in events] for events in (order.events, transcript))
        differences = (pair for pair in zip_longest(followed, recorded) if pair[0] != pair[1])
        self.expect("no follower misses or doubles an event", order.id, *next(differences, (None, None)))
        self.seen["events followed"] += len(followed)
