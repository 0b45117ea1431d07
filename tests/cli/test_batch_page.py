"""The page of a batch, and of two. The tests that are marked slow drive it in Chromium."""

# ruff: noqa: F811

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from playwright.sync_api import expect
from promises.release_0_1_0 import archives
from support.command import callboard, data, folder, refusal  # noqa: F401
from support.viewing import browser, in_a_thread, part, show, tab  # noqa: F401

from callboard.actors import Agent, Review, Scripted
from callboard.cli import batch, compare_batches, view
from callboard.cli._batch._folder import BatchFolder
from callboard.cli._viewer import _batch_rows
from callboard.runtime import RecordingError, Transcript, simulate

MARKUP = '</script><img src="x.png" onerror="top.hit=1"><script>top.hit=1</script><!--"></iframe> $data \u202e \x00'
SHOWN = MARKUP.replace("\u202e \x00", r"\u202e \x00")
OLD = ["yes", "yes", "no", "yes", "yes", "no"]
NEW = ["yes", "no", "yes", "fail", "Yes", "no"]


def run(out, answers, usd=0.01, requests=None, **options):
    """Row N asks "ask N", and "yes" is right. An answer with "|" in it has a part for each trial."""
    requests = requests or [f"ask {number}" for number in range(1, len(answers) + 1)]
    left = {request: iter(answer.split("|")) for request, answer in zip(requests, answers, strict=True)}

    def reply(seen):
        if (answer := next(left[seen.task])) == "fail":
            raise ValueError("the desk is shut")
        return answer

    team = Agent("clerk", Scripted([reply], latency=1, tokens=10, usd=usd))
    rows = [{"request": request, "label": "yes"} for request in requests]
    options = {"progress": lambda done: None, "trials": answers[0].count("|") + 1, **(options or {"expect": "label"})}
    return in_a_thread(batch, team, rows, out, **options)


def cut(out, rows):
    """As if the batch were writing the line after these."""
    lines = Path(out, "results.jsonl").read_bytes().splitlines(keepends=True)
    Path(out, "results.jsonl").write_bytes(b"".join(lines[:rows]) + lines[rows][:30])


def data_of(*batches):
    return json.loads(re.search(r'id="data">(.*?)</script>', view(*batches).html, re.S)[1])


def order(page):
    return [row["row"] for row in page["rows"]]


def files_in(out):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path(out).rglob("*") if file.is_file()}


@pytest.fixture
def both():
    return run("before", OLD), run("after", NEW)


def match(answer, row):
    return 1


def test_the_command_and_the_call_write_the_same_page_and_change_nothing(both, folder):
    kept = files_in("before") | files_in("after")
    assert data("view", "after")["page"] == "batch.html"
    callboard("view", "before", folder / "after", "-o", "two.html")
    one, two = (Path(name).read_bytes().decode() for name in ("batch.html", "two.html"))
    assert one == view("after/").html == view(both[1]).html != two
    assert two == view(*both).html == view(compare_batches("before", "after")).html
    assert folder.name not in one + two
    assert files_in("before") | files_in("after") == kept
    Path("far").mkdir()
    assert view(shutil.move("after", "far")).html == one
    assert "far" not in json.dumps(data_of("before", "far/after"))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("before after/recordings/000/000001.jsonl", "before is a batch's folder, and after/recordings/000/000001"),
        ("after/recordings/000/000001.jsonl before", "Give two batches, or two runs"),
        ("before afetr", "afetr is not"),
        ("after/recordings", "after/recordings is not the folder of a batch"),
        ("before other", "different requests in row 2"),
        ("before fewer", "before has 6 rows, and fewer has 2"),
        ("before --run-id A17", "--run-id is for a journal"),
        ("before -o before/results.jsonl", "among a batch's own files"),
        ("before -o before/batch.db-wal", "among a batch's own files"),
        ("before -o after/recordings/new.html", "among a batch's own files"),
        ("before -o link", "among a batch's own files"),
        ("after/recordings/000/000001.jsonl -o after/results.csv", "among a batch's own files"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(both, words, said):
    run("other", OLD, requests=["ask 1", *"bcdef"])
    run("fewer", OLD[:2])
    Path("link").symlink_to("before/results.csv")
    kept = files_in(".")
    assert said in refusal("view", *words.split())
    assert files_in(".") == kept


def test_python_refuses_a_batch_beside_a_run_and_damaged_results(both):
    with pytest.raises(RecordingError, match="before is a batch's folder, and the Run is not"):
        view(simulate(Agent("clerk", Scripted(["yes"])), "ask"), both[0])
    with pytest.raises(RecordingError, match="View it alone"):
        view(compare_batches("before", "after"), "after")
    Path("after/results.jsonl").write_text("{}\n")
    with pytest.raises(RecordingError, match="line 1, is no row's result"):
        view("after")


def test_the_releases_batches_open_with_every_run(folder):
    archives.unpack("commands", folder)
    for out, runs, to_come in (("capped", 3, 0), ("file", 0, 4), ("python", 0, 4)):  # two were killed
        kept, page = files_in(out), data_of(out)
        lines = [json.loads(line) for line in Path(out, "results.jsonl").read_text().splitlines()]
        digests = {f"{line['row']}-1": line["digest"] for line in lines if line["digest"]}
        assert {key: it["runs"][0]["digest"] for key, it in page["embedded"].items()} == digests
        assert (len(digests), page["batches"][0]["rowsToCome"]) == (runs, to_come)
        assert files_in(out) == kept


def test_a_batch_that_is_running_is_shown_so_far_and_keeps_its_lock():
    seen = []
    trying = "from callboard.cli._batch._folder import BatchFolder; BatchFolder('out')"

    def look(done):
        if not seen:
            seen.append(data_of("out")["batches"][0])
            seen.append(subprocess.run([sys.executable, "-c", trying], capture_output=True, text=True).stderr)

    assert run("out", OLD, progress=look).rows == 6
    assert (seen[0]["rows"], seen[0]["rowsToCome"], seen[0]["lost"]) == (0, 6, None)
    assert "Another batch is running" in seen[1]


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_got_worse_come_first_and_each_opens_on_a_trial_that_shows_it(seed):
    random = Random(seed)
    old, new = (
        ["|".join(random.choices(["yes", "no", "fail"], [5, 3, 1], k=trials)) for _ in range(8)]
        for trials in random.choice([(1, 1), (3, 3), (1, 3)])
    )
    page = data_of(run("before", old), run("after", new))
    shares = [[it.split("|").count("yes") / len(it.split("|")) for it in side] for side in (old, new)]
    gains = {row: round(b - a, 9) for row, (a, b) in enumerate(zip(*shares, strict=True), 1)}
    listed = [gains[row] for row in order(page)]
    worse, better = sorted(it for it in listed if it < 0), [it for it in listed if it > 0]
    assert sorted(order(page)) == list(gains)
    assert listed[: len(worse)] == worse
    assert listed[len(worse) :][: len(better)] == sorted(better, reverse=True)
    assert (page["counts"].get("worse", 0), page["counts"].get("better", 0)) == (len(worse), len(better))
    assert page["comparison"]["difference"] == pytest.approx(sum(listed) / 8)
    for row in page["rows"]:
        shown = [lines[row["telling"] % len(lines)] for lines in row["sides"]]
        assert not gains[row["row"]] or (shown[1]["score"] - shown[0]["score"]) * gains[row["row"]] > 0
        runs = page["embedded"][f"{row['row']}-{row['telling'] + 1}"]["runs"]
        assert [it["digest"] for it in runs] == [Transcript.read(line["file"]).digest for line in shown]


def test_a_full_page_keeps_what_matters_and_counts_the_rest(monkeypatch):
    answers = ["yes"] * 30
    answers[9], answers[19], answers[24] = "no", "fail", "no"
    report = run("out", answers)
    whole = data_of(report)
    monkeypatch.setattr(_batch_rows, "MAX_RESULTS", 5)
    monkeypatch.setattr(_batch_rows, "MAX_RUN_BYTES", int(2.5 * len(json.dumps(whole["embedded"]["10-1"]))))
    page = data_of(report)
    assert order(page) == [20, 10, 25, 1, 2]
    assert (list(page["embedded"]), page["runsLeftOut"]) == (["20-1", "10-1"], 3)
    assert (page["batches"], page["counts"]) == (whole["batches"], whole["counts"])
    monkeypatch.setattr(_batch_rows, "MAX_ROW_BYTES", len(json.dumps(page["rows"][:2])))
    assert order(data_of(report)) == [20, 10]


def test_one_vast_run_does_not_crowd_out_the_others(monkeypatch):
    monkeypatch.setattr(_batch_rows, "MAX_RUN_BYTES", 30_000)
    page = view(run("out", ["no" * 100_000, "yes"]))
    assert list(data_of("out")["embedded"]) == ["2-1"]
    assert "no" * 1000 not in page.html


def test_a_recording_that_is_missing_damaged_or_another_spoils_only_its_row():
    run("out", OLD)
    files = sorted(Path("out/recordings/000").iterdir())
    files[0].unlink()
    files[1].write_bytes(files[1].read_bytes()[:-20])
    files[2].write_bytes(b"\xff\n")
    shutil.copy(files[5], files[3])
    shutil.copy(files[4], "private.jsonl")
    results = Path("out/results.jsonl")
    results.write_text(results.read_text().replace("recordings/000/000005.jsonl", "../private.jsonl"))
    page = data_of("out")
    troubles = {row["row"]: row["sides"][0][0].get("trouble", "") for row in page["rows"]}
    assert list(page["embedded"]) == ["6-1"]
    assert troubles[1] == "The recording out/recordings/000/000001.jsonl is missing."
    assert [row for row in sorted(troubles) if "damaged" in troubles[row]] == [2, 3, 4]


def test_a_scorers_error_names_its_file_without_the_folders():
    page = data_of(run("out", ["yes"], score=lambda answer, row: 1 / 0))
    assert re.fullmatch(
        r"ZeroDivisionError: .* \(test_batch_page.py, line \d+\)", page["rows"][0]["sides"][0][0]["error"]
    )


def test_the_script_is_there_once_and_takes_no_name_twice(both):
    html = view(*both).html
    names = Counter(re.findall(r"^(?:function|class|const|let) (\w+)", html, re.M))
    assert names["Run"] == names["BatchList"] == max(names.values()) == 1
    policies = [
        re.sub(r"sha256-[^']+", "", re.search(r'Security-Policy" content="(.*)"', it)[1])
        for it in (html, view("after/recordings/000/000001.jsonl").html)
    ]
    assert policies[0] == policies[1]


def table(page, name):
    rows = page.locator(f'table[aria-label="{name}"] tbody tr').all()
    return {cells[0]: cells[1:] for cells in (row.locator("th, td").all_text_contents() for row in rows)}


def listed(page):
    return [int(text.removeprefix("Row ")) for text in page.locator(".asked b").all_text_contents()]


def answers_in(page):
    return page.frame_locator("iframe").locator('section[aria-label="Summary"] .answer')


@pytest.mark.slow
def test_one_batch_shows_its_score_its_troubles_and_its_cost(show):
    def score(answer, row):
        return {"yes": 1, "no": 0, "pass": None}[answer]

    report = run("out", ["yes|yes", "yes|no", "fail|yes", "odd|yes", "pass|pass"], score=score)
    page, (low, high) = show(report), report.interval
    assert page.locator(".headline").text_content() == "Score 0.75"
    assert f"{round(low, 3):g} to {round(high, 3):g}, over 4 of 5 rows" in page.locator(".verdict").first.text_content()
    assert part(page, "Summary").locator(".pill").all_text_contents() == ["Failed: 1 run", "The scorer failed: 1 run"]
    assert [float(table(page, "Score")[f"pass^{k}"][0]) for k in (1, 2)] == pytest.approx(report.pass_k, abs=5e-4)
    assert table(page, "Cost")["The team"] == [f"${report.usage['usd']:.2f}"]
    assert listed(page) == [3, 4, 2, 1, 5]
    assert page.locator(".entry").first.locator(".trial").all_text_contents() == ["Failed", "1"]
    page.locator(".entry").nth(2).locator(".trial").first.click()
    expect(answers_in(page)).to_have_text("yes")
    page.get_by_role("group", name="Trial").get_by_text("2").click()
    expect(answers_in(page)).to_have_text("no")


@pytest.mark.slow
def test_a_batch_that_is_unfinished_unpriced_or_capped_says_so(show):
    run("out", OLD, usd=None, seed=0)
    assert table(show("out"), "Cost")["The team"] == ["price unknown"]
    cut("out", 4)
    page = show("out")
    assert page.locator(".headline, .pill").all_text_contents() == [
        "No scores",
        "Unfinished: 2 of 6 rows without a result",
    ]
    assert (table(page, "Cost")["The team"], listed(page)) == (["price unknown"], [1, 2, 3, 4])
    assert "$" not in page.locator("main").text_content()
    cut("out", 0)
    assert "No row has a result yet." in show("out").get_by_role("status").text_content()
    assert table(page, "Cost")["The team"] == ["not yet known"]
    stops = run("capped", OLD, expect="label", max_usd="0.025").stops
    page = show("capped")
    assert f"Out of budget: {stops['budget']} rows" in page.locator(".pill").all_text_contents()
    assert table(page, "How rows stopped")["Out of budget, never begun"] == [str(stops["budget"])]
    assert sum(int(cell) for name, [cell] in table(page, "How rows stopped").items() if "time" not in name) == len(OLD)


@pytest.mark.slow
def test_two_batches_say_whether_the_difference_is_noise(both, show):
    page = show(*both)
    assert page.locator(".verdict").first.locator("> *").all_text_contents() == [
        "Within noise",
        "The score fell by 0.167, which may be chance.",
    ]
    assert "Of 6 rows scored in both, 2 got worse and 1 got better." in part(page, "Summary").text_content()
    assert table(page, "Score")["Mean"] == ["0.667", "0.5"]
    run("good", ["yes"] * 12), run("poor", ["no"] * 11 + ["yes"])
    assert show("good", "poor").locator(".stack > .verdict .pill.bad").text_content() == "Worse"
    assert show("poor", "good").locator(".verdict .pill.good").text_content() == "Better"
    batch(str.upper, ["a"], "one", score=lambda answer, row: 0), batch(str.upper, ["a"], "two", score=match)
    assert "scored by <lambda>, and the other by match" in show("one", "two").locator("p.warn").text_content()
    cut("poor", 3)
    assert "Of 3 rows scored in both" in part(show("good", "poor"), "Summary").text_content()
    assert table(page, "Cost")["The team"] == ["$0.12", "over $0.03"]


@pytest.mark.slow
def test_a_judges_cost_and_reasons_and_what_was_lost_are_shown(show):
    ruling = Scripted([lambda seen: Review("\nyes\n" in seen.task, "I looked for a yes.")], usd=0.25)
    run("out", ["yes", "no"], score=Agent("judge", ruling, output=Review))
    with closing(BatchFolder("out")) as stored:
        stored.remember("spent", str(stored.spent + 3))
        stored.commit()
    page = show("out")
    assert list(table(page, "Cost").values())[:3] == [["$0.02"], ["$0.50"], ["up to $3.00"]]
    assert "I looked for a yes." in page.locator(".entry").first.text_content()
    page.locator(".entry").first.click()
    page.get_by_text("The judge\u2019s run").click()
    assert "I looked for a yes." in callboard("show", page.locator(".typed").text_content().split()[-1]).stdout


@pytest.mark.slow
def test_the_filter_the_search_and_the_keys_lead_to_both_runs_and_back(both, show):
    page = show(*both, width=380)
    page.keyboard.press("/")
    page.get_by_role("searchbox").evaluate("box => box.scrollIntoView(false)")
    page.keyboard.type("worse")
    assert (listed(page), page.locator("mark").all_text_contents()) == ([2, 4], ["Worse"] * 2)
    assert page.locator(".entry").first.bounding_box()["y"] < 700
    page.get_by_role("searchbox").fill("failed")
    assert (listed(page), page.locator("mark").all_text_contents()) == ([4], ["Failed"])
    page = show(*both)
    assert listed(page) == [2, 4, 3, 5, 6, 1]
    page.keyboard.press("/")
    page.keyboard.type("SHUT")
    assert (listed(page), page.locator("mark").all_text_contents()) == ([4], ["shut"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Worse (2)").click()
    assert listed(page) == [2, 4]
    page.locator(".entry").last.focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(answers_in(page)).to_have_text(["yes", "no"])
    page.frame_locator("iframe").locator(".row").first.click()
    expect(page.frame_locator("iframe").locator("aside")).to_contain_text("the folder that holds before and after.")
    page.frame_locator("iframe").get_by_label("Close the details").click()
    page.get_by_role("button", name="Next").click()
    expect(page.frame_locator("iframe").locator(".verdict .pill")).to_have_text(["Done", "Failed"])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    answers_in(page).click()
    page.keyboard.press("Escape")
    expect(page.locator(".entry").last).to_be_focused()
    page.go_forward()
    expect(page.locator("dialog h2")).to_have_text("Row 4")
    page.reload()
    expect(answers_in(page)).to_have_text("yes")
    page.get_by_role("button", name="All rows").click()
    expect(page.locator("dialog")).to_be_hidden()


@pytest.mark.slow
def test_a_run_that_is_left_out_has_a_command_that_works(show, monkeypatch):
    monkeypatch.setattr(_batch_rows, "MAX_RUN_BYTES", 0)
    monkeypatch.setattr(_batch_rows, "MAX_RESULTS", 4)
    page = show(run("-it's old", OLD), run("$new one", NEW))
    assert "It lists 2 of the 6 rows" in page.get_by_role("note").text_content()
    page.locator(".entry").first.click()
    callboard(*shlex.split(page.locator(".typed").text_content())[1:])
    page = show(html=Path("run.html").read_text("utf-8"))
    assert part(page, "Summary").locator(".answer").all_text_contents() == ["yes", "no"]


@pytest.mark.slow
def test_recorded_text_stays_text_in_a_narrow_dark_notebook(show):
    run("<b>", [MARKUP + "w" * 300], requests=[MARKUP])
    page = show(html=view("<b>")._repr_html_(), width=380, scheme="dark")
    inside = page.frame_locator("iframe")
    assert inside.locator(".asked > .text").text_content() == SHOWN
    assert inside.locator("html").evaluate("it => it.scrollWidth <= it.clientWidth")
    inside.get_by_role("button", name="light and dark").click()
    inside.locator(".entry").click()
    assert answers_in(inside).text_content() == SHOWN + "w" * 300
    assert answers_in(inside).evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(244, 245, 247)"
    assert inside.frame_locator("iframe").locator(".top").bounding_box()["height"] < 150
    assert [frame.locator("img").count() for frame in page.frames] == [0, 0, 0]
    page.keyboard.press("Escape")
    expect(inside.locator(".entry")).to_be_focused()
