"""`retry=True`: a run that stopped because a provider was down goes on from there."""

import asyncio
from collections import Counter
from contextlib import suppress

import pytest
from attrs import evolve, frozen
from support.model_server import DROP, ModelServer, Say, Status
from support.outages import judge
from support.shop import Crash, did, refund, until
from support.tables import select
from support.teams import BUILDERS, build, respond

from callboard.actors import Agent, Budget, External, Model, Outcome, Pattern, Price, Usage, spend, spending, tool
from callboard.runtime import (
    Journal,
    Remote,
    ResumeError,
    RunInUse,
    current_effect,
    effect,
    live,
    live_sync,
    now,
    replay,
)
from callboard.runtime._journal._rows import COLUMNS
from callboard.runtime._journal._tables import PARTS

REFUND = Say(calls=[("refund", {"order": "A17"})])
DOWN = Status(503)
TABLES = {"runs": COLUMNS, "texts": "*", **PARTS}  # all but who has claimed the run


@pytest.fixture
def go(journal, log):
    """Starts or resumes the run, and checks that what is stored replays."""

    def go(main, *args, **options):
        run = live_sync(main, *args, journal=journal, run_id="r", deps=log, check=False, **options)
        assert replay(journal.transcript("r"), main, *args, check=False).transcript == run.transcript
        return run

    return go


@pytest.fixture
def server():
    with ModelServer(default=DOWN) as server:
        yield server


def model_at(server, name="any", **options):
    options = {"retries": 1, "backoff": 0, "price": Price(1, 1), **options}
    return Model(f"openai:{name}", base_url=server.base_url("openai"), **options)


def rows(journal):
    return [sorted(select(journal, f"SELECT {columns} FROM {table}")) for table, columns in TABLES.items()]


class Provider:
    """The function of an `External`, which plays its answers and then is down."""

    def __init__(self, *answers):
        self.answers, self.calls = list(answers), 0

    async def __call__(self, prompt):
        self.calls += 1
        answer = self.answers.pop(0) if self.answers else ConnectionError("down")
        if isinstance(answer, BaseException):
            raise answer
        return await answer() if callable(answer) else answer

    def agent(self, name="clerk", **options):
        return Agent(name, External(self, **options))


def test_a_run_goes_on_after_an_approved_refund(server, go, journal, log):
    clerk = Agent("clerk", model_at(server), tools=[tool(refund, approval=True)])
    server.will(DOWN, REFUND)  # a failure that it gets over
    [asked] = go(clerk, "Refund A17").questions
    assert go(clerk, "Refund A17", answers={asked.id: True}).result.stop == "failed"
    assert (go(clerk, "Refund A17").result.stop, len(server.requests)) == ("failed", 4)

    assert go(clerk, "Refund A17", retry=True).result.stop == "failed"
    assert len(server.requests) == 6  # with all its retries

    server.will(DOWN, "Refunded.")
    events = []
    run = go(clerk, "Refund A17", retry=True, on_event=events.append)
    assert (run.result.answer, run.result.usage.tokens, len(server.requests)) == ("Refunded.", 30, 8)
    assert log == ["refund A17"]
    assert [it.data["id"] for it in events if it.kind == "effect"] == [f"main/clerk:model_call:{n}" for n in (7, 8)]
    assert [it.kind for it in events if it.kind in ("turn", "tool", "finish")] == ["turn", "finish"]
    assert (journal.run("r").status, journal.run("r").stop) == ("done", "done")


def test_the_first_model_is_asked_again_before_its_fallback(server, go):
    clerk = Agent("clerk", model_at(server, "first", fallback=model_at(server, "second", price=None)))
    server.will(Status(401))
    assert go(clerk, "Hi").result.stop == "failed"
    server.will("Hello.")
    assert go(clerk, "Hi", retry=True).result.answer == "Hello."
    assert [it.model for it in server.requests] == ["first", "second", "second", "first"]


def test_another_model_can_take_over(server, go, log):
    clerk = Agent("clerk", model_at(server), tools=[refund])
    server.will(REFUND)
    go(clerk, "Refund A17")
    server.will("Refunded.")
    run = go(evolve(clerk, policy=model_at(server, "other", price=None)), "Refund A17", retry=True)
    assert (run.result.answer, log) == ("Refunded.", ["refund A17"])
    assert [it.model for it in server.requests] == ["any", "any", "any", "other"]


def test_what_may_have_been_charged_for_stays_in_the_budget(server, go, journal):
    clerk = Agent("clerk", model_at(server, max_output_tokens=100), budget=Budget(tokens=250))
    server.will(DROP, DROP)
    spent = go(clerk, "Hi").result.usage
    before = rows(journal)
    with pytest.raises(ResumeError, match=r"charged for \(2\).* no room to make main/clerk:model_call:1 again"):
        go(clerk, "Hi", retry=True)
    assert rows(journal) == before

    clerk = evolve(clerk, budget=Budget(tokens=400))
    go(clerk, "Hi", retry=True)  # its failures cost nothing, and the earlier ones are carried on
    server.will("Hello.")
    usage = go(clerk, "Hi", retry=True).result.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (3, spent.input_tokens + 10, 205)


@frozen
class Both(Pattern):
    members: tuple

    async def run(self, task, context):
        outcomes = await context.gather(context.ask(member, task) for member in self.members)
        return next((it for it in outcomes if not it.done), None) or "+".join(it.text for it in outcomes)


@pytest.mark.slow
def test_a_call_that_timed_out_gets_its_whole_time_beside_a_slower_member(go, log):
    hanging = Provider(asyncio.Event().wait, "a")

    async def slow(task):
        await Provider(lambda: asyncio.sleep(1, "b")).agent("slow")(task)
        return await refund("A17")

    team = Both((hanging.agent(timeout=0.5, estimate=Usage(model_calls=1, usd=1)), slow))
    assert go(team, "Hi").result.stop == "failed"
    outcome = go(team, "Hi", retry=True).result
    assert (outcome.answer, outcome.usage.by_agent["clerk"].usd, log) == ("a+refunded A17", 2, ["refund A17"])


def test_another_member_may_go_by_the_clock(go, log):
    async def timed(task):
        await refund("A17")
        return await refund(f"at {now()}")

    team = Both((Provider(ConnectionError(), "a").agent(), timed))
    go(team, "Hi")
    assert (go(team, "Hi", retry=True).result.stop, len(log)) == ("done", 2)


def test_a_failure_that_acts_followed_stands(go, log):
    first, last = Provider(), Provider()

    async def main():
        await refund((await first.agent("first")("Hi")).text or "by hand")
        return (await last.agent("last")("Hi")).text

    go(main)
    first.answers, last.answers = ["A17"], ["Done."]
    assert (go(main, retry=True).result, first.calls, log) == ("Done.", 1, ["refund by hand"])


def test_what_main_did_about_the_failure_is_refused_until_it_is_accepted(go, journal, log):
    provider = Provider(ConnectionError(), "Hello.")

    async def main():
        if not (outcome := await provider.agent()("Hi")).done:
            await refund("goodwill")
        await refund("postage")
        return outcome

    go(main)
    before = rows(journal)
    with pytest.raises(ResumeError, match=r"After main/clerk:external:1 failed, .*refund\(order='goodwill'") as refusal:
        go(main, retry=True)
    assert (rows(journal), provider.calls) == (before, 1)
    assert go(main, retry=True, accept=refusal.value.ids).result.answer == "Hello."
    assert log == ["refund goodwill", "refund postage"]


def test_an_answer_about_the_failure_is_not_lent_to_the_real_question(go):
    provider = Provider(ConnectionError(), "facts")

    @effect(model_call=True, identity=lambda text: "summary")
    async def summarise(text: str) -> str:
        return text.upper()

    async def main():
        return await summarise((await provider.agent()("Hi")).text or "nothing")

    assert go(main).result == "NOTHING"
    with pytest.raises(ResumeError, match="went on to summarise"):
        go(main, retry=True)
    assert go(main, retry=True, accept=["main:summarise:1"]).result == "FACTS"


def test_code_that_does_other_acts_is_refused(go, journal):
    def shop(order):
        async def main():
            await refund(order)
            return await Provider().agent()("Hi")

        return main

    go(shop("A17"))
    with pytest.raises(ResumeError, match="cannot be retried.*main:refund:1.*code that began it"):
        go(shop("B2"), retry=True)


def test_a_main_that_raised_goes_on_under_a_new_key(go, log):
    @effect(model_call=True, retries=1, backoff=0)
    async def think() -> str:
        did(current_effect().key)
        return "fine" if len(log) > 4 else 1 / 0

    async def main():
        return await refund("A17"), await think()

    assert (go(main).status, go(main).status) == ("failed", "failed")
    assert go(main, retry=True).result == ("refunded A17", "fine")
    assert log == ["refund A17", *["r:main:think:1"] * 2, *["r:main:think:2"] * 2]


def test_a_crash_in_a_retry_leaves_a_run_that_resumes(go, journal):
    clerk = Provider(ConnectionError(), Crash(), "Hello.").agent()
    go(clerk, "Hi")
    with pytest.raises(Crash):
        go(clerk, "Hi", retry=True)
    assert (journal.run("r").status, journal.run("r").stop) == ("interrupted", None)
    outcome = go(clerk, "Hi", retry=True).result
    assert (outcome.answer, outcome.usage.model_calls) == ("Hello.", 3)


def test_a_run_that_crashed_between_failures_is_charged_for_each_call_once(go):
    provider = Provider(ConnectionError(), Crash(), ConnectionError(), "Hello.")
    think = effect(provider, name="think", model_call=True)

    async def main():
        with spending() as account:
            while True:
                spend(Usage(model_calls=1))
                with suppress(ConnectionError):
                    return await think("Hi"), account.usage.model_calls

    with pytest.raises(Crash):
        go(main)
    assert go(main, retry=True).result == ("Hello.", 4)


@pytest.mark.parametrize("kind", BUILDERS)
def test_every_pattern_ends_as_if_there_had_been_no_outage(kind, tmp_path):
    answered, limit = [], 1000

    @effect(model_call=True)
    async def think(agent: str, text: str) -> None:
        if len(answered) >= limit:
            raise ConnectionError("down")
        answered.append((agent, text))

    async def policy(view):
        await think(view.agent, view.text)
        return respond(view)

    team, options = build(kind, policy=policy), {"journal": tmp_path / "runs.db", "run_id": "r"}
    wanted, calls = live_sync(team, "@task").result, len(answered)
    answered, limit = [], calls // 2
    stop, limit = live_sync(team, "@task", **options).result.stop, 1000
    run = live_sync(team, "@task", retry=True, **options)
    assert (stop, run.result.stop, run.result.answer, len(answered)) == ("failed", "done", wanted.answer, calls)
    assert replay(run.transcript, team, "@task").transcript == run.transcript


def test_of_two_retries_at_once_one_goes_on(journal):
    async def scene():
        gate = asyncio.Event()
        provider = Provider(ConnectionError(), gate.wait)
        await live(provider.agent(), "Hi", journal=journal, run_id="r")
        calls = [live(provider.agent(), "Hi", journal=journal, run_id="r", retry=True) for _ in range(2)]
        tasks = [asyncio.create_task(it) for it in calls]
        await until(lambda: provider.calls > 2 or any(it.done() for it in tasks))
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True), provider.calls

    (first, second), calls = asyncio.run(scene())
    assert (first.result.stop, type(second), calls) == ("done", RunInUse, 2)


def test_a_run_with_nothing_to_retry_is_left_as_it_is(journal):
    @frozen
    class Any(Both):
        async def run(self, task, context):
            await super().run(task, context)
            return "Good enough."

    async def failing_act(task):
        await effect(lambda: 1 / 0, name="pay")()

    cancelled = Remote()
    cancelled.cancel()
    cases = [
        (Any((Provider("a").agent("a"), Provider().agent("b"))), None),
        (lambda task: Outcome(None, "limit"), None),
        (Provider().agent(repeatable=False), None),
        (failing_act, None),
        (Provider().agent(), cancelled),
    ]
    for number, (main, remote) in enumerate(cases):
        options = {"journal": journal, "run_id": str(number), "check": False}
        first, before = live_sync(main, "Hi", remote=remote, **options), rows(journal)
        with pytest.warns(UserWarning, match="has nothing to retry"):
            assert live_sync(main, "Hi", retry=True, **options).transcript == first.transcript
        assert rows(journal) == before


def test_a_retry_needs_its_run(go, log):
    with pytest.raises(ResumeError, match="has no run 'r' to retry"):
        go(refund, "A17", retry=True)
    with pytest.raises(ValueError, match="Give the journal and the run_id"):
        live_sync(refund, "A17", retry=True)
    with pytest.raises(TypeError, match="True or False"):
        go(refund, "A17", retry=3)
    assert log == []


def test_random_programs_survive_random_outages(tmp_path):
    with Journal(tmp_path / "runs.db").kept_open():
        seen = sum((judge(tmp_path, seed) for seed in range(10)), Counter())
    assert seen.keys() >= {"retries", "refusals", "crashes"}
