"""What a reader of the page must be able to make out: who did what, in words, and where their search matches."""

# ruff: noqa: F811

import contextlib
import io
import random
import re
import runpy
import shlex
import sys
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect
from promises.release_0_1_0 import archives
from support import scenes
from support.command import callboard, folder  # noqa: F401
from support.viewing import browser, in_a_thread, off_the_main_thread, part, said, show, tab, under  # noqa: F401

from callboard import runtime
from callboard.actors import Agent, Call, Scripted, Usage, spend, tool
from callboard.cli._text import safe
from callboard.cli._viewer._data import page_data
from callboard.cli._viewer._page import assemble, build
from callboard.patterns import Ensemble, Pipeline
from callboard.runtime import Transcript, _stored, simulate

slow = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
# All that the list, the details and the first difference say of each run, with nothing unfolded.
ALL_WORDS = """() => (DATA.runs = DATA.all).flatMap((data) => {
    const run = new Run(data), detail = new Detail(), list = new Conversation(run);
    const shown = (event) => {
        detail.show(run, event);
        return `${list.row(event).textContent} ${detail.element.textContent}`;
    };
    const compared = (event) => changes(event.data, run.byKind.get(event.kind).at(-1).data).flat().join(" ");
    const sort = (event) => [wording(event).did, ...event.data.fields.map(([, part]) => part.type)].join();
    const kinds = new Map(run.events.map((it) => [sort(it), it]));
    return [summarySection(run).textContent, ...[...kinds.values()].flatMap((it) => [shown(it), compared(it)])];
})"""


def runs_of_the_examples(monkeypatch):
    """Those that run offline on `simulate`."""
    found = []

    def keeping(*args, **options):
        found.append(run := simulate(*args, **options))
        return run

    monkeypatch.setattr(runtime, "simulate", keeping)
    monkeypatch.setattr(sys, "argv", ["example"])
    for file in sorted(EXAMPLES.glob("*.py")):
        if "simulate(" in (text := file.read_text("utf-8")) and not re.search(
            "explore|hosted|coordination", text + file.name
        ):
            with contextlib.redirect_stdout(io.StringIO()):
                runpy.run_path(str(file), run_name="__main__")
    return [run.transcript for run in found]


@slow
def test_no_class_of_the_librarys_is_shown_as_its_constructor(show, monkeypatch):
    transcripts = in_a_thread(runs_of_the_examples, monkeypatch)
    assert len(transcripts) > 20
    for archive in ("agents", "models", "parts", "patterns"):
        transcripts += [Transcript.from_jsonl(it) for name, it in archives.read(archive).items() if ".jsonl" in name]
    data = page_data([("Run", it) for it in transcripts])
    data["all"] = data.pop("runs")  # so the page draws none of them by itself
    ours = "|".join({form.name for form in _stored._forms.values() if form.cls})
    words = show(html=assemble(data).html).evaluate(ALL_WORDS)
    assert {dump for text in words for dump in re.findall(rf"(?:{ours})\((?:\w+=.{{0,40}}|\))", text)} == set()


@slow
def test_a_choice_is_told_as_one(show):
    page = show(scenes.desk())
    page.get_by_title("pro: turn 1").click()
    expect(under(page, "What led").locator(".head")).to_contain_text(["prowas asked by debate", "triagechose plans"])


@slow
def test_votes_are_counted_by_the_scales_directions(show):
    page = show(scenes.split_vote())
    expect(page.locator(".tally")).to_have_text(["Buy2", "Sell1"])
    expect(page.locator(".ballot")).to_have_text(["Strong Buyada", "Buybo", "Sellcy"])
    expect(page.locator(".vote")).to_contain_text("agrees with the majority")


def test_a_numeric_direction_is_named_by_the_options_cast_in_it_and_never_wrongly():
    def directions(scale, votes):
        members = [Agent(f"m{place}", Scripted([f"Vote: {vote}"])) for place, vote in enumerate(votes)]
        run = simulate(Ensemble(members, Agent("chair", Scripted(votes[:1])), scale=scale), "Buy?")
        found = page_data([("Run", run.transcript)])["runs"][0]["directions"]
        return dict(*found.values()) or Counter(votes)

    usual = {"Strong Buy": 1, "Buy": 1, "Hold": 0, "Sell": -1}
    assert directions(usual, ["Strong Buy", "Buy", "Sell"]) == {"Strong Buy or Buy": 2, "Sell": 1}
    for chance in map(random.Random, range(60)):
        scale = {option: chance.randint(-1, 1) for option in ("red", "green", "blue", "pink", "grey")}
        votes = chance.choices(list(scale), k=4)
        counts = Counter(scale[vote] for vote in votes)
        named = {" or ".join(it for it in scale if it in votes and scale[it] == way): n for way, n in counts.items()}
        assert directions(scale, votes) in (named, {f"(direction {way})": n for way, n in counts.items()})


def test_show_counts_by_direction_and_tells_namesakes_apart():
    scenes.split_vote().transcript.write("vote.jsonl")
    assert "By direction: Buy 2, Sell 1\n  ada: Strong Buy" in callboard("show", "vote.jsonl").stdout
    scenes.namesakes().transcript.write("two.jsonl")
    assert re.findall(r"^\S*agent", callboard("show", "two.jsonl").stdout, re.M) == ["chat/agent", "email/agent"]
    assert "chat" not in callboard("show", "two.jsonl", "--agent", "email/agent").stdout
    assert callboard("show", "two.jsonl", "--agent", "agent").stdout.count("Sent by") == 2


@slow
def test_namesakes_are_told_apart_and_a_plain_actor_has_a_lane(show):
    page = show(scenes.namesakes())
    expect(page.locator(".row .name")).to_have_text(["chat/agent", "email/agent"])
    expect(page.locator(".costs td:is(:first-child, :nth-child(6))")).to_have_text(
        ["email/agent", "$0.25", "chat/agent", "$0.01"]
    )
    expect(page.locator(".lane", has_text="ledger").locator(".bar")).to_have_count(2)
    for name, texts in {"email/agent": ["Sent by email."], "ledger": ["Sent by chat.", "Sent by email."]}.items():
        page.get_by_label("Agent", exact=True).select_option(label=name)
        assert said(page) == texts
    expect(part(page, "Cost")).to_contain_text("What your own actors spend outside any agent or pattern is not")


@slow
def test_two_agents_of_one_name_are_apart_and_one_that_is_asked_again_is_not(show):
    def search(query: str) -> str:
        spend(Usage(usd=3))
        return "Found."

    first = Agent("w", Scripted(["One."], usd=1, cycle=True))
    other = Agent("w", Scripted([Call("search", query="x"), "Two."], usd=2), tools=[search])

    async def main():
        for agent in (first, other, first):
            await agent("Go.")

    simulate(main).transcript.write("run.jsonl")
    page, names = show("run.jsonl"), ["w", "w (2)", "w (2)", "w (2)", "w"]
    expect(page.locator(".row .name")).to_have_text(names)
    expect(page.locator(".row", has_text="used search")).to_contain_text("$3.00")
    expect(page.locator(".lanes .who bdi")).to_have_text(["w", "w (2)"])
    expect(page.locator(".costs td:is(:first-child, :nth-child(6))")).to_have_text(["w (2)", "$7.00", "w", "$2.00"])
    page.get_by_label("Agent", exact=True).select_option(label="w")
    assert said(page) == ["One.", "One."]
    assert re.findall(r"^(w.*?)  ", callboard("show", "run.jsonl").stdout, re.M) == names
    assert "$" not in part(show(simulate(Agent("free", Scripted(["Hi."])), "Go.")), "Summary").inner_text()


@slow
def test_an_approval_shows_what_will_be_sent(show):
    async def send(to: str, meta: dict) -> str:
        return "Sent."

    to, hebrew = "\u202emoc.knab@yap", "שלום עולם"
    call = Call("send", to=to, meta={"cc": ["a", hebrew], "n": None, "ids": []})
    mailer = Agent("mailer", Scripted([call]), tools=[tool(send, approval=True)])
    page = show(off_the_main_thread(mailer, "Write.", journal="runs.db"))
    lines = part(page, "Summary").locator(".question .prose")
    expect(lines).to_have_text([r"\u202emoc.knab@yap", "a", hebrew, "(none)", "(empty)"])
    expect(lines.nth(2)).to_have_css("direction", "rtl")
    for words in (to, safe(to), "moc.knab", hebrew):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".row mark").last).to_have_text(safe(words))
    every = "".join(map(chr, range(0xD7FF))) + "\udc80 \ud800 😀"
    assert page.evaluate("codes => safe(String.fromCodePoint(...codes))", list(map(ord, every))) == safe(every)
    assert page.evaluate("safe(clip('a😀', 2))") == "a…"
    assert page.evaluate("""jsonWords('["Up 31%.", "No rise", "Done."]')""") == "Up 31%. No rise; Done."


def test_namesakes_costs_add_up_with_what_tools_and_functions_spend():
    def paying(usd):
        def step(task: str) -> str:
            spend(Usage(usd=usd))
            return task

        return step

    def channel(name, usd):
        script = Scripted([Call("step", task="x"), "Sent."], usd=usd)
        return Pipeline([Agent("agent", script, tools=[paying(10 * usd)]), paying(100 * usd)], name=name)

    run = simulate(Pipeline([channel("chat", 1), channel("email", 2)]), "Go.")
    costs = {row["agent"]: row["usd"] for row in page_data([("Run", run.transcript)])["runs"][0]["costs"]}
    assert costs == {"chat/agent": 12, "email/agent": 24, "chat/step": 100, "email/step": 200}
    assert sum(costs.values()) == run.result.usage.usd


@slow
def test_a_long_approval_shows_its_recipient_first(show):
    page = show(off_the_main_thread(scenes.mailer(), "Write to Ann.", journal="runs.db"), width=390)
    expect(page.locator(".question .field").first).to_have_text("toann@example.org")
    assert [text[:70].count("ann@example.org") for text in said(page)] == [1, 1]  # the call, and the question
    page.locator(".question").get_by_role("button", name="Show more").click()
    assert page.locator(".question").inner_text().count("sorry") == 120


@slow
def test_an_error_in_main_is_mains(show):
    async def main():
        await Agent("clerk", Scripted(["Hello."]))("Hi")
        raise KeyError("order")

    page = show(simulate(main, check=False))
    for place in (".why .head", "aside h3", ".row:last-child .head"):
        expect(page.locator(place)).to_contain_text(re.compile("main ?failed"))
    expect(page.locator(".lanes .mark.flagged")).to_have_attribute("title", "main: failed")


@slow
def test_search_finds_shows_and_marks_its_match(show):
    page = show(scenes.desk("Well. " * 300 + "It’s paid for\nin (ten) months."), width=700)

    def search(words):
        page.get_by_role("searchbox").fill(words)
        marks = page.locator(".row mark").all()
        assert all(mark.bounding_box()["x"] < 600 for mark in marks)
        return [mark.text_content() for mark in marks]

    assert search("it's paid for in (ten)") == ["It’s paid for\nin (ten)"]  # far into a long reply
    assert search("chose plans") == ["chose plans"]  # the page's own words
    assert search("TURN 3") == ["turn 3"]
    assert search("optimist") == ["optimist"] * 3  # only in what an agent was given
    expect(page.locator(".row .found").first).to_contain_text("persona: ")
    page.locator(".row").first.click()
    expect(under(page, "What it saw").locator("mark")).to_have_text("optimist")


def fork_command(page):
    return shlex.split(page.locator(".command code").text_content())


@slow
def test_a_turn_and_a_call_show_the_command_that_forks_there(show, folder):
    page = show(scenes.namesakes())
    page.locator(".row").first.click()
    assert fork_command(page) == ["callboard", "fork", "FILE", "TEAM", "--at", "chat/agent:1"]

    file, run_id = folder / "-ann's runs.db", "A 17; $HOME"
    run = off_the_main_thread(scenes.mailer(), "Write.", journal=file, run_id=run_id)
    callboard("view", file, "--run-id", run_id, "-o", "page.html")
    page = show(html=(folder / "page.html").read_text("utf-8"))
    seq = str(run.transcript.filter("effect")[0].seq)
    assert fork_command(page) == ["callboard", "fork", f"./{file.name}", "TEAM", "--at", seq, "--run-id", run_id]
    expect(under(page, "Fork here")).to_contain_text("Run it in the folder that holds")
    page.get_by_role("button", name="Copy", exact=True).click()
    assert shlex.split(page.evaluate("getSelection().toString()")) == fork_command(page)


def test_a_databases_address_is_not_in_the_fork_command():
    url = "postgresql://ann:hunter2@127.0.0.1:9/shop"
    html = build(["shop"], [scenes.desk().transcript], sources=[(url, "A17")]).html
    assert '"fork":{"file":null,"runId":"A17"' in html and "127.0.0.1" not in html
