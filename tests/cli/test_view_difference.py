"""Where two runs part: in what was said or done, whatever the timing."""

# ruff: noqa: F811

import asyncio
import random
import re
import runpy
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from promises.release_0_1_0 import archives
from support.model_server import ModelServer, Say, Status
from support.viewing import browser, in_a_thread, off_the_main_thread, part, show, tab  # noqa: F401

from callboard.actors import Actor, Agent, Call, Model, Reply, Scripted, hosted, on, settle, spawn, tool
from callboard.cli._render._story import Story
from callboard.cli._viewer._difference import compare_runs
from callboard.patterns import Ensemble, Pipeline
from callboard.runtime import Transcript, effect, fork, record, simulate, wall_time

NAMES = "ada", "bo", "cy", "di"


def committee(timing, changed=None, instructions=""):
    """Four members at once, each with two tools at once. `changed` names the one thing that is said otherwise."""
    delays = random.Random(timing)

    def word(*place):
        return f"{'Other' if place == changed else 'Usual'} words of {place}."

    def member(name):
        pauses = {topic: delays.random() for topic in ("law", "tax")}

        async def look_up(topic: str) -> str:
            await asyncio.sleep(pauses[topic])
            return word(name, topic)

        calls = [Call("look_up", topic=topic) for topic in pauses]
        script = Scripted([calls, word(name, "reply")], latency=delays.random(), tokens=delays.randrange(99))
        return Agent(name, script, tools=[look_up], instructions=instructions if name == "cy" else "")

    chair = Agent("chair", lambda view: " ".join(note.text for note in view.inputs))
    return simulate(Ensemble(list(map(member, NAMES)), chair), "Advise.").transcript.events


@pytest.mark.parametrize("seed", range(30))
def test_the_one_thing_that_was_said_otherwise_is_found_under_any_timing(seed):
    choose = random.Random(seed).choice
    changed = choose(NAMES), choose(["law", "tax", "reply"])
    usual, other = committee(seed), committee(seed + 100, changed)
    assert compare_runs(usual, committee(seed + 100)) == ((None, None), [], (None, None))
    found = compare_runs(usual, other)
    assert [half.fields.get("result") or half.fields["reply"] for half in found.parting] == [
        f"Usual words of {changed}.", f"Other words of {changed}.",
    ]  # fmt: skip
    assert found.changes == []  # the chair's inputs differ, but only as a result
    assert compare_runs(other, usual).parting == found.parting[::-1]


@pytest.mark.parametrize("example", ["delegation", "orchestrator", "supervisor", "committee", "debate"])
def test_an_example_differs_from_itself_in_nothing_when_its_members_are_delayed(example, monkeypatch):
    delays, reply, runs = random.Random(0), Scripted.__call__, []

    async def late(script, view):
        await asyncio.sleep(delays.random() / 100)
        return await reply(script, view)

    def several_times(*args, **options):
        runs.append([simulate(*args, **options) for _ in range(5)])
        return runs[-1][0]

    monkeypatch.setattr(Scripted, "__call__", late)
    monkeypatch.setattr("callboard.runtime.simulate", several_times)
    monkeypatch.setattr("sys.argv", [example])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{example}.py"), run_name="__main__")
    pairs = [(first.transcript, other.transcript) for first, *others in runs for other in others]
    assert any(ours != theirs for ours, theirs in pairs)
    assert all(compare_runs(ours.events, theirs.events) == ((None, None), [], (None, None)) for ours, theirs in pairs)


def test_new_instructions_are_a_change_also_where_the_replies_part_elsewhere():
    found = compare_runs(committee(1), committee(2, ("ada", "law"), "Be kind."))
    assert [[half.fields for half in change] for change in found.changes] == [
        [{"instructions": ""}, {"instructions": "Be kind."}]
    ]
    assert "('ada', 'law')" in found.parting[1].fields["result"]


def test_what_only_one_run_did_comes_before_what_it_caused():
    def program(*notes):
        async def main():
            for note in notes:
                record("audit", note=note)
            return len(notes)

        return simulate(main).transcript.events

    plain, audited = program("a"), program("a", "b")
    assert compare_runs(plain, audited).parting[1].fields == {"note": "b"}
    assert compare_runs(audited, plain).parting[0].fields == {"note": "b"}


def test_a_reworded_request_that_a_fork_answered_is_a_change():
    @effect(model_call=True)
    async def think(prompt: str) -> str:
        return prompt.upper()

    def program(word):
        async def main():
            return [await think(f"{word} one"), await think(f"{word} two")]

        return main

    original = off_the_main_thread(program("old"))
    forked = in_a_thread(asyncio.run, fork(original, program("new"), at=3))
    found = compare_runs(original.transcript.events, forked.transcript.events)
    assert [half.fields["prompt"] for half in found.changes[0] + found.parting] == [
        "old one", "new one", "old two", "new two",
    ]  # fmt: skip


def test_an_act_that_was_tried_twice_is_no_matter_of_timing():
    runs = (archives.read("races")[f"checkout-{fault}.jsonl"] for fault in ("slow", "error"))
    parting = compare_runs(*(Transcript.from_jsonl(run).events for run in runs)).parting
    assert "An injected failure of charge" in parting[1].fields["error"]["text"]


class Log(Actor):
    @on
    def take(self, word: str) -> None:
        pass


@pytest.mark.slow
def test_messages_in_another_order_are_not_called_timing(show):
    def run(*words):
        async def main():
            log = spawn(Log, name="log")
            for word in words:
                log.tell(word)
            await settle()

        return simulate(main)

    difference = part(show(run("write", "flush"), run("flush", "write")), "First difference")
    expect(difference).to_contain_text("but not in the same order")
    expect(difference.locator("mark")).to_have_text(["write", "flush"])


@effect
async def track(order: str) -> str:
    return "In the van."


def live_desk(*replies, instructions="Be brief.", temperature=None):
    with ModelServer(list(replies)) as server:
        model = Model("openai:local", base_url=server.base_url("openai"), backoff=0, temperature=temperature)
        team = Pipeline([Agent("finder", model, tools=[track]), Agent("writer", model, instructions=instructions)])

        async def main():
            await wall_time()
            return await team("Where is A17?")

        return off_the_main_thread(main)


@pytest.mark.slow
def test_two_live_runs_part_where_their_words_do(show):
    start = Say(calls=[("track", {"order": "A17"})]), Say("In the van.")
    monday = live_desk(*start, Say("It comes on Monday."))
    # The retry also gives the tool call another id.
    again = live_desk(Status(503), *start, Say("It comes on Monday.", tokens=(99, 9)))
    friday = live_desk(Status(503), *start, Say("It comes on Friday."), instructions="Be kind.", temperature=0.5)

    page = show(monday, again)
    expect(part(page, "First difference")).to_contain_text(re.compile(r"differ in tokens in .* retries \(0 against 1"))
    expect(part(page, "First difference")).not_to_contain_text("only in timing")
    expect(page.locator("mark")).to_have_count(0)

    page = show(monday, friday)
    expect(part(page, "First difference").locator("mark")).to_have_text(["Monday", "Friday"])
    expect(part(page, "What was changed").locator("mark")).to_have_text(["(none)", "0.5", "brief", "kind"])
    expect(page.locator(".row:has(.pill) .text")).to_have_text(["It comes on Monday.", "It comes on Friday."])


@effect(repeatable=False)
async def refund(order: str) -> str:
    return "Refunded."


@pytest.mark.slow
def test_a_fork_shows_what_was_changed_and_where_it_parts(show):
    with ModelServer([Say(calls=[("track", {"order": "A17"})]), Say("Lost."), Say("It is in the van.")]) as server:
        model = Model("openai:local", base_url=server.base_url("openai"))

        def forked(instructions, **options):
            clerk = Agent("clerk", model, tools=[track, refund], instructions=instructions)
            if not options:
                return off_the_main_thread(clerk, "Where is A17?")
            return in_a_thread(asyncio.run, fork(original, clerk, "Where is A17?", at="clerk:2", **options))

        original = forked("Be brief.")
        reworded = forked("Be exact.", check=True)
        by_hand = forked("Be brief.", answer="It is late.")
        refused = forked("Be brief.", answer=Call("refund", order="A17"), check=False)

    assert any(event.encoded.get("lent") for event in reworded.transcript)
    page = show(original, reworded)
    expect(part(page, "What was changed").locator("mark")).to_have_text(["brief", "exact"])
    expect(page.locator(".parting .did")).to_have_text(["turn 2", "turn 2"])
    expect(page.locator(".parting mark")).to_have_text(["Lost", "It is in the van"])

    page = show(original, by_hand)
    expect(page.locator(".change")).to_have_text([re.compile("an answer put in by hand.*It is late.")])
    expect(page.locator(".parting .did")).to_have_text(["turn 2", "turn 2, an answer put in by hand"])
    story = Story(by_hand.transcript)
    assert [story.tell(it).remark.endswith("an answer put in by hand") for it in by_hand.transcript.filter("turn")] == [
        False, True,
    ]  # fmt: skip

    summary = part(show(refused), "Summary")
    expect(summary.locator(".pill")).to_have_text("Failed")
    expect(summary.locator(".why")).to_contain_text(re.compile("mainwas stopped.*refund"))
    expect(summary).to_contain_text("not really done: called refund")


@pytest.mark.slow
def test_what_a_fork_only_pretended_is_marked(show):
    def clerk():
        calls = [Call("track", order="A17"), Call("refund", order="A17")]
        return Agent("clerk", Scripted([calls, "Paid."]), tools=[track, refund])

    original = off_the_main_thread(clerk(), "Refund A17.")
    forked = in_a_thread(asyncio.run, fork(original, clerk(), "Refund A17.", at=1, stand_ins={"refund": "Refunded."}))
    page = show(original, forked)
    assert sorted(page.locator(".row .did", has_text="used").all_text_contents()) == [
        "not really done: used refund", "used refund", "used track", "used track",
    ]  # fmt: skip
    expect(part(page, "First difference")).to_contain_text("calls not really done (0 against 1)")
    story = Story(forked.transcript)
    remarks = sorted(story.tell(it).remark for it in forked.transcript.filter("tool"))
    assert remarks == ["got from refund (not really done)", "got from track"]


def calling(arguments, usd=0):
    """As a model does, it writes its arguments itself."""

    async def pay(order: str, cents: int, note: dict) -> str:
        return "Paid."

    script = Scripted([Reply("Paying.", calls=[Call.raw("pay", arguments)]), "Done."], usd=usd)
    clerk = Agent("clerk", script, tools=[tool(pay, approval=True)])
    return simulate(clerk, "Pay.", stand_ins={"question": True})


USUAL_CALL = '{"order":"A17","cents":40,"note":{"a":1,"b":2}}'


def test_the_spacing_and_order_of_a_calls_json_are_no_difference():
    usual, spaced = calling(USUAL_CALL), calling('{\n "note": {"b": 2, "a": 1},\n "cents": 40, "order": "A17"\n}')
    assert usual.result.answer == "Done." and usual.transcript != spaced.transcript
    assert compare_runs(usual.transcript.events, spaced.transcript.events) == ((None, None), [], (None, None))


@pytest.mark.slow
def test_only_the_arguments_that_differ_are_marked_and_a_cost_is_no_matter_of_timing(show):
    page = show(calling(USUAL_CALL), calling('{"cents": 5, "note": {"a": 1, "b": 2}, "order": "B2"}'))
    expect(page.locator("mark")).to_have_text(["A17", "40", "B2", "5"])
    page = show(calling(USUAL_CALL, usd=0.01), calling(USUAL_CALL, usd=5))
    expect(part(page, "First difference").locator("p")).to_have_text(
        ["Everything said and done is the same.", "They differ in cost ($0.02 against $10.00)."]
    )


@pytest.mark.slow
def test_two_live_hosted_runs_differ_only_in_timing(show):
    @hosted
    async def greeter(task):
        body = {"model": "local", "messages": [{"role": "user", "content": task}]}
        async with httpx.AsyncClient(base_url=server.base_url("openai")) as client:
            return (await client.post("/chat/completions", json=body)).json()["choices"][0]["message"]["content"]

    with ModelServer([Say("Hello."), Say("Hello.")]) as server:
        runs = [off_the_main_thread(greeter, "Hi") for _ in range(2)]
    expect(part(show(*runs), "First difference")).to_contain_text("differ only in timing")
