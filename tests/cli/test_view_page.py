"""Drives the viewer's page in headless Chromium."""

# ruff: noqa: F811

import asyncio
import base64
import datetime as dt
import re

import httpx
import pytest
from playwright.sync_api import expect
from support import guarded, scenes
from support.model_server import ModelServer, Say, Status
from support.pictures import PDF, png
from support.viewing import browser, off_the_main_thread, part, said, show, tab, under, watching  # noqa: F401

from callboard.actors import (
    Actor,
    Agent,
    Attachment,
    Budget,
    Call,
    Citation,
    Model,
    Reply,
    Scripted,
    hosted,
    on,
    settle,
    spawn,
    tool,
)
from callboard.cli import view
from callboard.cli._stored import RunSettings
from callboard.cli._viewer import _data
from callboard.patterns import Blackboard, Debate, DistanceGrid, Ensemble, GridMap, Router
from callboard.runtime import Transcript, explore, previous_result, record, simulate, wall_sleep

pytestmark = pytest.mark.slow

MARKUP = (
    '</script><img src="x.png" onerror="window.hit=1"><script>window.hit=1</script><!--<style>*{display:none}'
    '"></iframe> $data &lt; \u202e \udc80 \x00'
)


def test_the_watch_sees_a_request_and_an_error_and_the_policy_blocks_both(tab, tmp_path):
    added = '<img src="x.png"><script>window.hit=1</script></body>'
    (tmp_path / "run.html").write_text(view(scenes.desk()).html.replace("</body>", added), "utf-8")
    with watching(tab) as seen:
        tab.goto((tmp_path / "run.html").as_uri())
    assert sum("Content Security Policy" in line for line in seen) == 2
    assert any(line.endswith("/x.png") for line in seen)
    assert tab.evaluate("window.hit") is None


def test_the_answer_the_stop_and_the_cost_come_first(show):
    page = show(scenes.desk())
    assert page.locator("section").first.locator(".pill, .figures li, .answer").all_text_contents() == [
        "Done", "9.5 s", "7 turns", "6 model calls", "410 tokens", "$0.57", "54 events", "Go annual.",
    ]  # fmt: skip
    assert part(page, "Cost").locator("tbody tr").nth(1).locator("td").all_text_contents()[:6] == [
        "con", "2", "2", "0", "100", "$0.04",
    ]  # fmt: skip


def test_an_early_stop_says_why(show):
    speakers = [Agent(name, Scripted([f"{name} speaks"], cycle=True)) for name in ("pro", "con")]
    summary = part(show(simulate(Debate(speakers, rounds=5, budget=Budget(turns=2)), "Go")), "Summary")
    expect(summary.locator(".pill")).to_have_text("Out of budget")
    expect(summary.locator(".why")).to_contain_text("allows turns=2")
    expect(summary).to_contain_text("Best answer so far")


def test_a_failed_run_flags_the_crash_and_the_dead_letter(show):
    page = show(scenes.crashed())
    expect(page.locator(".pill")).to_have_text("Failed")
    flags = page.locator(".flags .text")
    expect(flags).to_have_text(["OSError: The disk is full.", "Dead letter (the run ended): Write(line=3)"])
    flags.first.click()
    expect(under(page, "What led")).to_contain_text("Write(line=2)")


def test_an_unfinished_run_counts_its_turns_so_far(show):
    lines = scenes.desk().transcript.to_jsonl().splitlines(keepends=True)
    page = show(Transcript.from_jsonl(b"".join(lines[:27])))
    expect(page.locator(".pill")).to_have_text("Unfinished")
    expect(page.locator(".figures")).to_contain_text("4 turns3 model calls250 tokens$0.04")


def test_a_waiting_run_leads_with_its_question(show, tmp_path):
    clerk = Agent("clerk", Scripted([Call("price", plan="annual"), "$90."]), tools=[tool(scenes.price, approval=True)])
    off_the_main_thread(clerk, "How much?", journal=tmp_path / "runs.db", run_id="A17")
    page = show(tmp_path / "runs.db")
    expect(page.locator(".pill")).to_have_text("Waiting")
    expect(page.locator(".flags .text")).to_contain_text(["May clerk call price"])


def test_the_timeline_nests_lanes_and_shows_overlap_and_the_slowest_path(show):
    page = show(scenes.desk())
    lanes = page.locator(".lanes .who bdi")
    expect(lanes).to_have_text(["router", "triage", "debate", "pro", "con", "judge"])
    indents = [lane.bounding_box()["x"] for lane in lanes.all()]
    assert indents[0] < indents[1] < indents[3] == indents[4]
    slowest = page.locator(".lanes .slowest").evaluate_all("bars => bars.map(bar => bar.title)")
    assert slowest == ["triage: turn 1, 0.5 s", "con: turn 1, 3 s", "con: turn 2, 4 s", "judge: turn 1, 2 s"]
    pro, con = (page.get_by_title(f"{name}: turn 1").bounding_box() for name in ("pro", "con"))
    assert (con["x"], con["width"]) == pytest.approx((pro["x"], 3 * pro["width"]), abs=1)
    page.get_by_title("pro: turn 1").click()
    page.get_by_label("Zoom in").click()
    assert page.get_by_title("pro: turn 1").bounding_box()["width"] == pytest.approx(2 * pro["width"], abs=1)
    page.get_by_role("button", name="debate", expanded=True).click()
    expect(lanes).to_have_text(["router", "triage", "debate"])


def test_an_agent_gets_a_second_lane_only_to_overlap_with_itself(show):
    async def main():
        clerk = Agent("clerk", Scripted(["Done."], latency=1, cycle=True))
        await clerk("First")
        await asyncio.gather(clerk("Second"), clerk("Third"))

    lanes = show(simulate(main)).locator(".lanes .lane")
    assert [lane.locator(".turn").count() for lane in lanes.all()] == [2, 1]


def test_a_turn_shows_what_it_saw_said_called_and_cost_and_what_led_to_it(show):
    page = show(scenes.desk())
    page.locator(".row", has_text="call price").click()
    expect(under(page, "Tool calls").locator(".card > .field")).to_have_text(["withplanannual", "gave90"])
    expect(under(page, "Cost")).to_contain_text("1 s · 1 model call · 0 tokens in, 100 out · $0.01")
    page.get_by_title("pro: turn 3").click()
    expect(under(page, "What it answered")).to_contain_text("It is paid for in ten months.")
    saw = under(page, "What it saw")
    for text in ("an optimist", "Monthly or annual?", "round 2 of 2", "You may leave early.", "result from price"):
        expect(saw).to_contain_text(text)
    expect(saw).not_to_contain_text("Refunds are rare.")
    under(page, "What led").locator("button", has_text="turn 1").first.click()
    expect(page.locator("aside h3")).to_have_text("con turn 1")


def test_a_models_turn_shows_its_retry_and_chunks_and_no_false_price(show):
    with ModelServer([Status(503, "Overloaded"), Say(["Good ", "day."])]) as server:
        model = Model("openai:local", base_url=server.base_url("openai"), backoff=0, stream=True)
        page = show(off_the_main_thread(Agent("greeter", model), "Hello?"))
    page.locator(".row", has_text="Good day.").click()
    calls = under(page, "Outside calls (1 retry)")
    expect(calls).to_contain_text("Overloaded")
    expect(page.locator(".figures")).to_contain_text("price unknown")
    calls.locator("button", has_text="2 chunks").click()
    expect(under(page, "Streamed in")).to_contain_text("Good day.")


def test_search_and_filters(show):
    page = show(scenes.desk())
    page.get_by_label("Agent", exact=True).select_option(label="con")
    assert said(page) == ["You may leave early.", "Refunds are rare."]
    page.get_by_label("Agent", exact=True).select_option(label="All agents")
    page.get_by_label("Search").fill("LEAVE")
    assert said(page) == ["You may leave early."]
    page.get_by_label("Kind").select_option(label="turn")  # now also the turns that were shown those words
    assert said(page) == ["You may leave early.", "It is paid for in ten months.", "Refunds are rare.", "Go annual."]
    page.get_by_label("Kind").select_option(label="tool")
    expect(page.locator("p[role=status]")).to_contain_text("Nothing matches")
    page.get_by_label("Search").fill("")
    assert said(page) == ["90"]


def test_votes_stand_beside_the_verdict(show):
    page = show(scenes.overruled())
    expect(page.locator(".flags")).to_contain_text("Unexplained override")
    expect(page.locator(".tally")).to_have_text(["Buy2adabo", "Sell1cy"])
    expect(page.locator(".vote .answer")).to_have_text("Sell")


def test_the_board_follows_its_slider(show):
    async def main():
        board = Blackboard()
        await board.write("plan", "draft", "ada")
        await board.append("notes", "one", "bo")
        await board.write("plan", "final", "cy")
        await board.append("notes", "two", "ada")

    board = part(show(simulate(main)), "Board")
    expect(board.locator("td")).to_have_text(["plan", "final", "cy", "notes", "+one+two", "boada"])
    board.get_by_role("slider").fill("2")
    expect(board.locator("td")).to_have_text(["plan", "draft", "ada", "notes", "+one", "bo"])


def test_the_wave_follows_the_slider(show):
    page = show(scenes.warehouse((2, 5)))
    canvas, slider = page.locator("canvas"), page.get_by_label("Tick", exact=True)

    def cell(x, y):
        width = canvas.bounding_box()["width"] / 7
        canvas.hover(position={"x": (x + 0.5) * width, "y": (y + 0.5) * width})
        return part(page, "Grid").locator(".hint").text_content().partition(": ")[2]

    expect(part(page, "Summary")).to_contain_text("A takes 12 moves. B takes 3 moves.")
    assert (cell(1, 3), cell(2, 5)) == ("12", "wall")
    settled = canvas.evaluate("canvas => canvas.toDataURL()")
    slider.fill("3")
    assert (cell(1, 3), cell(1, 4), cell(2, 5)) == ("not reached", "3", "1")
    assert canvas.evaluate("canvas => canvas.toDataURL()") != settled
    slider.press("ArrowRight")
    assert cell(1, 3) == "4"
    expect(part(page, "Grid")).to_contain_text("A: 4 moves")
    page.get_by_role("button", name="Play").click()
    expect(slider).not_to_have_value("4")


def test_two_grids_in_one_run_are_drawn_apart(show):
    async def main():
        grids = [DistanceGrid(scenes.WAREHOUSE), DistanceGrid(GridMap.parse("#####\n#P A#\n#####"))]
        for grid in grids:
            await grid.settle()
        await grids[1].path("A")

    summary = part(show(simulate(main)), "Summary")
    expect(summary.locator(".answer")).to_have_text(
        [
            "A grid of 7 × 7, which last changed at tick 8.",
            "A grid of 5 × 3, which last changed at tick 2. A takes 2 moves.",
        ]
    )


def test_two_runs_open_at_their_first_difference(show):
    page = show(scenes.desk(), scenes.desk("It is paid for in nine months."))
    expect(page.locator("mark")).to_have_text(["ten", "nine"])
    left, right = (mark.bounding_box() for mark in page.locator("mark").all())
    assert left["y"] == right["y"] < 900
    expect(page.locator(".row[aria-selected=true] .text")).to_contain_text(["ten months", "nine months"])
    page.locator(".parting button").last.click()
    expect(page.locator("aside")).to_contain_text("Second run")


@pytest.mark.parametrize(("seed", "words"), [(0, "the same, byte for byte"), (7, "settings differ")])
def test_runs_with_the_same_events_say_so(show, seed, words):
    expect(part(show(simulate(int), simulate(int, seed=seed)), "First difference")).to_contain_text(words)


def test_a_failure_from_explore_stands_beside_the_default_run(show):
    class Log(Actor):
        flushed = False

        @on
        def take(self, word: str) -> None:
            assert not self.flushed, "A write came after the flush."
            self.flushed = word == "flush"

    class Sender(Actor):
        def __init__(self, log):
            self.log = log

        @on
        def send(self, word: str) -> None:
            self.log.tell(word)

    async def main():
        log = spawn(Log, name="log")
        for word in ("write", "flush"):
            spawn(Sender, log, name=f"{word}r").tell(word)
        await settle()

    failure = explore(main, check=False).failure
    page = show(failure)
    expect(part(page, "What explore found")).to_contain_text(failure.departures[0])
    expect(part(page, "First difference").locator("h3")).to_have_text(["Default run Done", "Failing run Failed"])


def test_markup_stays_text_everywhere(show):
    def echo(text: str) -> str:
        record(MARKUP, **{"<b>field</b>": text})
        record("board", seq=1, key=text, value={text: text}, author=text)
        record("vote", ballots=((text, text),), verdict=text, reading=text, reason=text)
        record("flag", text=text)
        raise ValueError(text)

    agent = Agent(
        "<b>x", Scripted([Call("echo", text=MARKUP), Call("\u202eon"), MARKUP]), tools=[echo], instructions=MARKUP
    )
    run = simulate(Router(Agent("pick", Scripted(["<i>"])), routes={"<i>": agent, "b": str.upper}), MARKUP)
    for runs in ([run], [run, scenes.desk()]):
        page = show(*runs)
        assert (
            page.locator(".answer").first.evaluate("it => JSON.stringify(it.textContent)").endswith(r'\\udc80 \\x00"')
        )
        expect(page.locator(".answer").first).to_contain_text(MARKUP.partition(" \u202e")[0])
        choose_every_event(page)
        assert page.evaluate("!/[\\0\\u202e]/.test(document.querySelector('.page').outerHTML + document.title)")
        assert page.locator("img, iframe, i, b:not(.figures b, .tally > b)").count() == 0
        assert (page.locator("script").count(), page.evaluate("window.hit")) == (2, None)


def choose_every_event(page):
    page.get_by_label("Kind").first.select_option(label="All events")
    page.get_by_role("listbox").first.evaluate(
        """list => {
            const press = (key) => list.dispatchEvent(new KeyboardEvent("keydown", { key }));
            press("Home");
            for (let left = list.querySelector(".row").ariaSetSize; left--; ) press("ArrowDown");
        }"""
    )


def test_the_librarys_kinds_with_other_fields_break_nothing(show):
    kinds = "start turn tool effect chunk result retry abandon board vote route flag grid cell path finish reply end"
    fields = "name id agent usage inputs history ballots rows station cells x y value error stop status started result"
    odd = [None, -1e308, "text", [[1], None], {"$tuple": 3}, {"$": "Outcome"}, {"$enum": []}, float("nan"), 10**400]
    events = [(kind, dict.fromkeys(fields.split(), value)) for value in odd for kind in kinds.split()]
    page = show(scenes.by_hand(*events, ("constructor", {"__proto__": 1}), ("start", {})))
    choose_every_event(page)
    expect(page.locator("aside")).to_contain_text(f"event {len(events) + 2}")


def test_a_run_with_no_events_opens(show):
    expect(show(scenes.by_hand()).locator(".pill")).to_have_text("Unfinished")


def test_a_vast_value_can_be_compared_searched_and_unfolded(show):
    page = show(scenes.vast(), scenes.vast(last=1))
    expect(page.locator("mark")).to_have_text(["0", "1"])
    page.get_by_label("Search").first.fill("xxx")
    expect(page.locator("p[role=status]").first).to_contain_text("22 of 22")
    page.locator(".answer summary").first.click()
    expect(page.locator(".answer details details")).to_have_count(2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_right_to_left_and_very_long_text_fit_a_narrow_window(show, scheme):
    members = [Agent("שם" * 40, Scripted(["W" * 300_000])), Agent("b", Scripted(["ok"]))]
    run = simulate(Ensemble(members, aggregator=Agent("chair", Scripted(["مرحبا بالعالم!"]))), "Q" * 5000)
    page = show(run, width=360, scheme=scheme)
    assert page.locator(".answer .prose").first.evaluate("it => getComputedStyle(it).direction") == "rtl"
    page.locator(".row", has_text="WWW").click()
    under(page, "What it answered").get_by_role("button", name="298,500 characters left").click()
    expect(under(page, "What it answered")).to_contain_text("248,500 characters left")
    assert max(page.locator("html, aside").evaluate_all("all => all.map(it => it.scrollWidth)")) <= 360

    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert is_dark() == (scheme == "dark")
    page.get_by_label("Switch between light and dark").click()
    assert is_dark() != (scheme == "dark")


def test_it_works_by_keyboard(show):
    page = show(scenes.desk(), width=900)
    keys, title = page.keyboard, page.locator("aside h3")
    keys.press("/")
    keys.type("refunds")
    for key in ("Tab", "Tab", "Tab", "ArrowDown"):
        keys.press(key)
    expect(title).to_have_text("con turn 2")
    keys.press("Escape")
    expect(page.locator("aside")).to_be_hidden()
    page.get_by_label("Zoom in").focus()
    for key in ("Tab", "Tab", "ArrowDown", "ArrowRight", "Enter"):
        keys.press(key)
    expect(title).to_have_text("triage turn 1")


def test_a_notebook_shows_the_page_in_a_frame_that_cannot_reach_it(show):
    page = show(html=view(simulate(Agent("a", Scripted([MARKUP])), "Go"))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator(".row").click()
    expect(frame.locator("aside .answer")).to_contain_text("</script><img")
    assert page.evaluate("[document.body.children.length, document.body.firstChild.contentDocument]") == [1, None]


def counting(events):
    class Counter(Actor):
        @on
        def count(self, n: int) -> None:
            if n == events // 2:
                record("flag", text="Half way.")

    async def main():
        counter = spawn(Counter)
        for n in range(events):
            counter.tell(n)
        await settle()

    return simulate(main)


def test_a_long_list_holds_only_the_rows_in_view(show):
    page = show(counting(20_000))
    page.get_by_role("listbox").evaluate("list => { list.scrollTop = list.scrollHeight; }")
    expect(page.locator(".row .text").nth(-3)).to_have_text("19999")
    assert page.locator("*").count() < 1000


def test_past_its_limit_the_page_summarises_and_says_so(show, monkeypatch):
    monkeypatch.setattr(_data, "MAX_EVENTS", 2000)
    page = show(counting(5000))
    expect(page.get_by_role("note")).to_contain_text("It has 5,004 events, and a page shows up to 2,000")
    expect(page.get_by_role("note")).to_contain_text("message (4,002)")
    expect(page.locator(".flags")).to_contain_text("Half way.")


def test_images_are_shown_a_pdf_is_offered_and_only_web_addresses_are_links(show):
    photo, crop = Attachment(png(40), name='<img src=x onerror="hit=1">.png'), Attachment(png(20), name="crop.png")
    cited = [Citation("https://example.org/a", "<i>Rates</i>", "Up."), Citation("javascript:hit=1", "Click")]
    script = Scripted([Call("crop"), Reply("12 euros.", citations=cited)])
    agent = Agent("clerk", script, tools=[tool(lambda: crop, name="crop")])
    run = simulate(agent, ["Sum?", photo, Attachment(PDF, name="terms.html")])
    assert view(run, run).html.count(base64.b64encode(photo.data).decode()) == 1

    page = show(run)
    summary = part(page, "Summary")
    expect(summary.locator("img")).to_have_js_property("naturalWidth", 40)
    expect(summary.locator("figcaption").first).to_have_text(f"{photo.name} · {len(photo.data):,} bytes")
    expect(under(page, "What it saw").locator("img").last).to_have_js_property("naturalWidth", 20)
    assert [(it.get_attribute("href"), it.text_content()) for it in summary.locator("a").all()] == [
        ("https://example.org/a", "<i>Rates</i>")
    ]
    expect(under(page, "Sources")).to_contain_text("javascript:hit=1")
    with page.expect_download() as download:
        summary.get_by_text("Download the PDF").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("terms.html.pdf", PDF)
    assert page.evaluate("window.hit") is None


def test_the_commands_result_does_not_list_its_sources_again(show):
    agent = Agent("clerk", Scripted([Reply("7%.", citations=[Citation("https://example.org/a", "Rates")])]))

    async def program(settings):
        return {"answer": (await agent(settings.request)).answer, "citations": [{"title": "Rates"}]}

    summary = part(show(simulate(program, RunSettings("Rate?"))), "Summary")
    expect(summary.locator(".answer")).to_contain_text("7%.")
    assert summary.inner_text().count("Rates") == 1


def hosted_run():
    @hosted
    async def desk(task):
        body = {"model": "gpt-4.1", "stream": True, "messages": [{"role": "user", "content": task}]}
        call = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        async with httpx.AsyncClient(base_url="http://127.0.0.1") as client:
            await client.post("/v1/chat/completions", json=body)
            await client.get("/orders/A17")
            body["messages"].append({"role": "assistant", "tool_calls": [call]})
            body["messages"].append({"role": "tool", "tool_call_id": "c1", "content": "It left on Monday."})
            await client.post("/v1/chat/completions", json=body)

    script = Scripted([Call("look_up"), "It is on its way."], latency=2)
    return simulate(desk, "Where is A17?", stand_ins={"model": script, "http": {"wall": "of JSON"}})


def test_a_hosted_function_reads_as_an_agent(show):
    page = show(hosted_run())
    expect(page.locator(".figures")).to_contain_text("2 turns")
    expect(page.locator(".track .bar.turn")).to_have_count(2)
    page.get_by_label("Agent", exact=True).select_option("=desk")
    events = page.get_by_label("Events", exact=True)
    expect(events.locator(".did")).to_have_text(
        ["turn 1", "got 200 from GET http://127.0.0.1/orders/A17", "told gpt-4.1 what look_up gave", "turn 2"]
    )
    events.locator(".event").nth(2).click()
    details = page.locator("aside")
    for words in ("It left on Monday.", "Streamed in", "It is on its way."):
        expect(details).to_contain_text(words)
    assert not re.search("data:|choices|role", details.inner_text())
    page.get_by_label("Kind", exact=True).select_option("")
    assert not re.search("data:|choices|role|wall", events.inner_text())


def test_guardrails_approvals_and_a_hidden_error_are_told(show):
    page = show(simulate(guarded.clerk(), "Refund A1", stand_ins={"question": guarded.answer}))
    expect(part(page, "Summary").locator(".pill")).to_have_text("Blocked")
    told = page.evaluate(
        "DATA.runs.map((it) => new Run(it))[0].events.map(wording).map((it) => `${it.did}: ${it.text}`)"
    )
    assert {
        "got a person’s approval, with these arguments: order: A1 · cents: 400",
        "got a person’s refusal: Too late.",
        "was stopped at its answer by the guardrail manners: A private matter.",
    } <= set(told)
    page.get_by_role("searchbox").fill("cards")
    assert said(page) == ["A private number. · It is now: Card **** paid."]  # and neither pass
    page.get_by_role("searchbox").fill("call lookup")
    page.locator(".row").click()
    assert under(page, "Tool calls").locator(".card > .field").all_text_contents()[1:] == [
        "failedOSError: private password", "it was toldlookup failed.",
    ]  # fmt: skip
    assert page.locator('.who[title="main/clerk/writer"]').evaluate("it => it.style.getPropertyValue('--depth')") == "1"


def test_a_run_of_the_command_shows_its_teams_stop(show):
    async def program(settings):
        return {"answer": None, "stop": "blocked", "reason": "Off topic."}

    summary = part(show(simulate(program, RunSettings("Hi"))), "Summary")
    assert summary.locator(".pill, .why").all_text_contents() == ["Blocked", "Off topic."]


def test_a_sleep_and_the_sessions_last_result_are_told(show):
    async def main():
        await previous_result()
        await wall_sleep(3 * 86400)
        await wall_sleep(dt.datetime(2031, 1, 1, tzinfo=dt.UTC))

    run = simulate(main, stand_ins={"wall_time": dt.datetime(2030, 1, 1, tzinfo=dt.UTC)})
    page = show(Transcript.from_jsonl(b"".join(run.transcript.to_jsonl().splitlines(keepends=True)[:-2])))
    told = page.evaluate("new Run(DATA.runs[0]).events.map((it) => wording(it).did)")
    assert told[-4:-1] == ["found no earlier result", "went to sleep for 3 days", "woke"]
    pill, why = part(page, "Summary").locator(".pill, .why").all_text_contents()
    assert pill == "Sleeping" and why.startswith("The run sleeps until 2031-01-01")
