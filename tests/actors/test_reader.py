import datetime as dt
import enum
import json
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal

import attrs
import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from callboard.actors import Choice, Plan, Review, Subtask, Unreadable, Verdict, read_reply, read_vote
from callboard.actors._replies._actions import as_text
from callboard.actors._replies._reader import format_hint, reply_schema

ROUTES = ("billing", "billing_eu", "shipping")
SCALE = ("Strong Buy", "Buy", "Hold", "Sell", "Strong Sell")
REPLIES = Path(__file__).parents[3] / "shared/data/replies/smollm2-routing.jsonl"


class Team(enum.Enum):
    BILLING = 1
    OTHER = "shipping"


@pytest.mark.parametrize(
    "reply",
    [
        *["  billing\n", "Billing", '"billing"', "**billing**", '["billing"]', "['billing']", "`billing`", "- billing"],
        *["«billing»", "「billing」。", "¿billing?", "ｂｉｌｌｉｎｇ", "\ufeffbill\u200bing", "billing।", "_billing_"],
        *["```\nbilling\n```", "```billing```", "Route: billing", "**Route:** Billing", "## Answer\nbilling"],
        *['{"route": "billing"}', "{'name': 'Billing',}", '[{"choice": "billing"}]', '{"route": ["billing"]}'],
        *["billing: it is not about shipping", "Billing. The refund has not come.", "I would send this to billing."],
        *["Shipping is close.\nAnswer: billing", "Shipping does not fit.\n\nbilling", "答案是billing。"],
        "<think>shipping? shipping. shipping!</think>billing",
        *["Shipping? Shipping... The answer is billing.", 'billing: see {"name": "shipping"}', "billing: no refund"],
        *["This is a billing question.", "The billing team should handle it.", "<answer>billing</answer>"],
        "shipping, I thought</think>\nbilling",
        *[["billing"], {"route": "billing"}, Team.BILLING, Choice("BILLING"), Choice(Team.BILLING)],
    ],
)
def test_a_choice_reads_alike_however_it_is_dressed(reply):
    assert read_reply(reply, Choice, ROUTES).name == "billing"


@pytest.mark.parametrize(
    "reply",
    [
        *["", "sales", "billing_us", "billing-us", "rebilling", "billing or shipping", "billing, billing_eu"],
        *["not billing", "It isn’t billing.", "anything but billing", "non-billing", "~~billing~~", "不是billing"],
        *["Billing? No.", "billing: no", "billing\nshipping", "billing\nActually, shipping.", "Do not use:\nbilling"],
        *["Route: billing\nRoute: shipping", "Route: not billing", '["billing", "shipping"]', "billing\nNo."],
        *["billing, I doubt it", "Billing - probably not."],
        *['{"name": "billing", "route": "shipping"}', '{"name": "billing", "name": "shipping"}', '{"name": "billing"'],
        *['Either {"name": "billing"} or {"name": "shipping"}', 'It is not {"name": "billing"}', "<think>billing"],
        *["<think>billing</think>", "Our billing runs monthly. " + "It is in the terms. " * 12, "!billing"],
        *["I doubt billing", "Billing is a bad fit", "I think billing is too slow", "Our billing runs monthly."],
        *["I don't think the answer is billing.", "billing: 20%\nshipping: 80%"],
        *[Choice("sales"), {"city": "billing"}, 7, ["billing", "shipping"], Review(True)],
    ],
)
def test_an_unclear_choice_is_never_guessed(reply):
    with pytest.raises(Unreadable):
        read_reply(reply, Choice, ROUTES)


@pytest.mark.parametrize(
    ("reply", "options", "name"),
    [
        ("Billing EU", ROUTES, "billing_eu"),
        ("Send it to billing-eu please", ROUTES, "billing_eu"),
        (unicodedata.normalize("NFD", "CAFÉ"), ("café", "cafe"), "café"),
        ("STRASSE", ("straße", "weg"), "straße"),
        ("**c#**", ("C", "C#", "C++"), "C#"),
        ("I pick C++.", ("C", "C#", "C++"), "C++"),
        ("-1", ("1", "-1"), "-1"),
        ("No.", ("yes", "no"), "no"),
        ("'US'", ("us", "US"), "US"),
        ("answer: it is simple", ("answer", "search"), "answer"),
        ("答案是财务。", ("财务", "法务"), "财务"),
        (Team.OTHER, ROUTES, "shipping"),
        ("**anyone**: why not", (), "anyone"),
    ],
)
def test_names_that_are_alike_are_told_apart(reply, options, name):
    assert read_reply(reply, Choice, options).name == name


@pytest.mark.parametrize(
    "reply",
    [
        "billing: A refund.",
        "Route: billing\nReasoning: A refund.",
        "<think>A refund.</think> billing",
        '{"reasoning": "A refund.", "name": "billing"}',
    ],
)
def test_a_choice_keeps_its_reasoning(reply):
    assert read_reply(reply, Choice, ROUTES) == Choice("billing", "A refund.")


def test_a_refusal_lists_the_names():
    with pytest.raises(Unreadable, match="'sales' is not a valid answer. Give exactly one of: billing, billing_eu"):
        read_reply("sales", Choice, ROUTES)


@pytest.mark.skipif(not REPLIES.exists(), reason="needs ../shared/data/replies")
def test_real_replies_give_the_route_that_they_state_or_none():
    options, read = ("direct_answer", "search_agent", "multi_step_planning", "debate"), 0
    for row in map(json.loads, REPLIES.read_text().splitlines()):
        if row["reply"].startswith("{"):
            assert read_reply(row["reply"], Choice, options).name == json.loads(row["reply"])["route"]
            read += 1
        else:
            with pytest.raises(Unreadable):
                read_reply(row["reply"], Choice, options)
    assert read == 12


VERDICT = '{"value": "Buy", "summary": "A {good} \\"one\\" <b>"}'


@pytest.mark.parametrize(
    "form",
    [
        *[
            "%s",
            "```json\n%s\n```",
            "```json\n%s",
            "%s\n```",
            "Here it is: %s Hope that helps!",
            "```json\r\n%s\r\n```",
        ],
        '<think>Maybe {"value": "Sell"}</think>%s',
        'At first I had {"value": "Sell"}, but the figures say more.\n%s',
        'At first I had {"value": "Sell"}. My verdict: %s',
        'A draft:\n{"value": "Sell"}\nOn reflection:\n```json\n%s\n```',
        'The data was {"pe": 61} [1]. So %s it is.',
        '%s\nI did weigh {"value": "Sell"} as well.',
    ],
)
def test_a_json_verdict_reads_alike_wherever_it_stands(form):
    assert read_reply(form % VERDICT, Verdict, SCALE) == Verdict("Buy", 'A {good} "one" <b>')


@pytest.mark.parametrize("before", ["", "```json\n", 'I had {"value": "Sell"} at first. Now:\n'])
def test_cut_off_json_is_unreadable_wherever_it_is_cut(before):
    for end in range(1, len(VERDICT)):
        with pytest.raises(Unreadable):
            read_reply(before + VERDICT[:end], Verdict, SCALE)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("strong buy", Verdict("Strong Buy")),
        ("Hold: too dear to buy", Verdict("Hold", "too dear to buy")),
        ("Verdict: Hold\nSummary: Dear.\nReason: A lawsuit.", Verdict("Hold", "Dear.", "A lawsuit.")),
        ({"verdict": "hold", "reason": "N/A"}, Verdict("Hold")),
        (Verdict("Hold", "Dear.", " none. "), Verdict("Hold", "Dear.")),
        (
            '{"value": "Hold", "summary": "Drop the <think> tag", "reason": null}',
            Verdict("Hold", "Drop the <think> tag"),
        ),
    ],
)
def test_verdicts(reply, verdict):
    assert read_reply(reply, Verdict, SCALE) == verdict


@pytest.mark.parametrize(
    ("report", "vote"),
    [
        ("I would not sell.\nVote: Strong Buy", "Strong Buy"),
        ("Fine.\r\n\r\n**VOTE:** buy.\r\n---\r\n", "Buy"),
        ("Dear. Vote: Hold", "Hold"),
        ("Dear.\nVote：\nHold", "Hold"),
        ("Vote: Hold (for now)\nThanks for reading.", "Hold"),
        ("Dear.\nI vote Sell.", "Sell"),
        ("Buy", "Buy"),
        ({"text": "Dear.", "vote": "hold"}, "Hold"),
        (Verdict("Sell"), "Sell"),
        ("Many would buy.", None),
        ("Vote: Buy or Hold", None),
        ("Vote: not Buy", None),
        ("Vote: Maybe", None),
        ("Vote: Buy\nVote: Sell", None),
        ("They wrote:\n> Vote: Buy", None),
        ("<think>\nVote: Buy", None),
        ("", None),
    ],
)
def test_votes(report, vote):
    assert read_vote(report, SCALE) == vote


@pytest.mark.parametrize(
    ("reply", "review"),
    [
        ("approve", Review(True)),
        ("**APPROVED!**", Review(True)),
        ("Approve: no problems", Review(True, "no problems")),
        ("Reads well. I approve.", Review(True, "Reads well. I approve.")),
        ("Verdict: approve\nScore: 9/10", Review(True, "", 0.9)),
        ("Approved: no", Review(False)),
        ("revise: why?", Review(False, "why?")),
        ("**Revise:** cut it\nand approve nothing", Review(False, "cut it\nand approve nothing")),
        ('revise: send {"approved": true}', Review(False, 'send {"approved": true}')),
        ("Too long.\nRevise: cut it", Review(False, "Too long.\ncut it")),
        ("Score: 0.8", Review(False, "", 0.8)),
        ("approve: 0.9", Review(True, "", 0.9)),
        ("approve: good word choice", Review(True, "good word choice")),
        ("Revise the intro.", Review(False, "Revise the intro.")),
        ("7", Review(False, "", 7)),
        ("8/10: a bit dry", Review(False, "a bit dry", 0.8)),
        ("approve, score: 8", Review(True, "score: 8", 8)),
        ('```json\n{"approved": false, "feedback": ["a", "b"], "score": "3"}\n```', Review(False, "a\nb", 3)),
        ({"revise": "cut it"}, Review(False, "cut it")),
        (True, Review(True)),
        (0.5, Review(False, "", 0.5)),
    ],
)
def test_reviews(reply, review):
    assert read_reply(reply, Review) == review


@pytest.mark.parametrize(
    "reply",
    [
        "The task says that APPROVE ends the loop. APPROVE is a strong word. I do not approve",
        "APPROVE\nis what I am to say when it is good. I don’t approve.",
        "This cannot be approved.",
    ],
)
def test_a_critic_who_muses_on_the_word_has_not_approved(reply):
    assert read_reply(reply, Review) == Review(False, reply)


@pytest.mark.parametrize(
    "reply",
    [
        *["", "Nice work", "Approve?", "approve, but fix the title", "I would approve if it were shorter", "3 faults"],
        *["approve\nrevise: cut it", 'I am to say "APPROVE".', "When it is good I say:\nAPPROVE", "Approve: not yet"],
        *['{"approved": "maybe"}', '{"score": NaN}', "Score: 7 or 8", "1. Too long", "Score: 7\nScore: 9"],
        *["Approve: no way", "{approved: false, feedback: none}", "Approved: false, sadly"],
        *[Review("perhaps"), Review(True, score=float("nan")), Choice("approve")],
    ],
)
def test_an_unclear_review_is_unreadable(reply):
    with pytest.raises(Unreadable):
        read_reply(reply, Review)


@pytest.mark.parametrize(
    "reply",
    [
        "Here is the plan:\n1. coder: Write it\n2) **Tester:** Test it\nGood luck!",
        "- coder: Write it\r\n- tester: Test it",
        "**Step 1:** coder: Write it\nStep 2: tester: Test it",
        "coder: Write it\ntester: Test it",
        '["coder: Write it", "tester: Test it"]',
        'So:\n{"subtasks": [{"task": "Write it", "agent": "Coder"}, {"task": "Test it", "assignee": "tester"}]}',
        [{"coder": "Write it"}, {"tester": "Test it"}],
        Plan([Subtask("Write it", "CODER"), Subtask("Test it", "tester")]),
    ],
)
def test_plans(reply):
    steps = read_reply(reply, Plan, ("coder", "tester")).steps
    assert steps == (Subtask("Write it", "coder"), Subtask("Test it", "tester"))


def test_a_step_keeps_what_belongs_to_it():
    plan = read_reply('1. Research: prices\n   - in euros\n2. Send ["a", "b"]', Plan)
    assert plan == Plan(["Research: prices\n- in euros", 'Send ["a", "b"]'])


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot plan that.",
        "1. poet: Rhyme",
        "1. Write it",
        '{"steps": ["a", "b"',
        '["a", "b',
        [{"id": 1}],
        [""],
        "",
        3,
    ],
)
def test_an_unclear_plan_is_unreadable(reply):
    with pytest.raises(Unreadable):
        read_reply(reply, Plan, ("coder", "tester"))


@dataclass
class Line:
    title: str
    cents: int


@attrs.frozen
class Invoice:
    lines: list[Line]
    due: dt.date
    copies: int = attrs.field(default=1, validator=attrs.validators.gt(0))


class Address(pydantic.BaseModel):
    city: str = pydantic.Field(description="in English")


class Person(pydantic.BaseModel):
    age: int
    home: Address


@dataclass
class Tree:
    owner: Person | None = None
    children: list["Tree"] = field(default_factory=list)


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


RESIDENT = Person(age=3, home=Address(city="Oslo"))
INVOICE = Invoice([Line("Tea", 250)], dt.date(2030, 1, 2))


@pytest.mark.parametrize(
    ("reply", "expects", "value"),
    [
        ('Sure: {"lines": [{"title": "Tea", "cents": "250"}], "due": "2030-01-02"}', Invoice, INVOICE),
        ({"lines": [{"title": "Tea", "cents": 250}], "due": dt.date(2030, 1, 2)}, Invoice, INVOICE),
        (INVOICE, Invoice, INVOICE),
        ('{"age": 3, "home": {"city": "Oslo"}}', Person, RESIDENT),
        ([RESIDENT], list[Person], [RESIDENT]),
        ('{"children": [{"owner": {"age": 3, "home": {"city": "Oslo"}}}]}', Tree, Tree(None, [Tree(RESIDENT)])),
        ('```json\n["a", "b"]\n```', list[str], ["a", "b"]),
        ('{"value": [1, 2]}', list[int], [1, 2]),
        ('{"a": 1}', dict[str, int], {"a": 1}),
        ("**42**.", int, 42),
        ("Six sevens.\nAnswer: -42", int, -42),
        ("The answer is 2.5.", float, 2.5),
        ("0.10000000000000000001", Decimal, Decimal("0.10000000000000000001")),
        ("Two:\n- a\n- b", list[str], ["a", "b"]),
        ("Yes.", bool, True),
        ("null", int | None, None),
        ("2030-01-02", dt.date, dt.date(2030, 1, 2)),
        ("**High**", Literal["low", "high"], "high"),
        ("Large", Size, Size.LARGE),
    ],
)
def test_users_types(reply, expects, value):
    assert read_reply(reply, expects) == value
    jsonschema.validate(json.loads(as_text([value]))[0], reply_schema(expects))


@pytest.mark.parametrize(
    ("reply", "expects", "problem"),
    [
        ('{"title": "Tea"}', Line, "missing required field `cents`"),
        (Line("Tea", "a lot"), Line, "Expected `int`, got `str` - at `\\$.cents`"),
        ('{"lines": [], "due": "2030-01-02", "copies": 0}', Invoice, "'copies' must be > 0"),
        ('{"age": "old", "home": {}}', Person, "^age: Input should be a valid integer.*home.city: Field required.$"),
        ('{"error": "busy"}', Tree, "no JSON of this form"),
        ('[{"title": "Tea", "cents": 1}, {"title": "Ja', list[Line], "cut off"),
        ("3 or 4", int, "Expected `int`"),
        ("nan", float, "finite"),
        ("2.5", int, "Expected `int`"),
        ("–5", int, "Expected `int`"),
        (True, int, "Expected `int`"),
    ],
)
def test_a_value_that_does_not_fit_says_what_is_wrong(reply, expects, problem):
    with pytest.raises(Unreadable, match=problem):
        read_reply(reply, expects)


def test_hints_are_blank_forms():
    assert format_hint(Person).endswith('{"age": <integer>, "home": {"city": "<text: in English>"}}')
    assert '{"lines": [{"title": "<text>", "cents": <integer>}, ...], "due": "<date>"' in format_hint(Invoice)
    assert "{...}" in format_hint(Tree)


@pytest.mark.parametrize("expects", [Choice, Verdict, Review, Plan])
def test_the_librarys_own_schemas_are_bare_and_its_hints_short(expects):
    schema = reply_schema(expects, ROUTES)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert "description" not in json.dumps(schema)
    assert (
        ("billing_eu" in json.dumps(schema))
        == ("billing_eu" in format_hint(expects, ROUTES))
        == (expects is not Review)
    )
    assert len(format_hint(expects, ROUTES)) < 230


FORMS = [Choice, Verdict, Review, Plan, Invoice, list[int], float, Literal["a", "b"]]
PIECES = [
    *"{}[]\"'\\:,.-*# \n1",
    "billing",
    "not ",
    "<think>",
    "</think>",
    "```",
    '"name"',
    '"steps"',
    "approve",
    "Vote:",
]
PIECES += ["Score:", "revise", "\ud800", "\u0301", "1. ", "。", "Answer:", "null", '{"name":', "=", "\x1c"]


@seeded(80)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from([ROUTES, ()]))
def test_any_text_is_read_or_refused(text, options):
    for expects in FORMS:
        with suppress(Unreadable):
            value = read_reply(text, expects, options)
            assert expects is not Choice or not options or (value.name in options and "billing" in text)
    assert read_vote(text, ROUTES) in (None, "billing")


@seeded(80)
@given(st.sampled_from(SCALE), st.text(), st.sampled_from(["%s", "```json\n%s\n```", "<think>Sell</think>\n%s"]))
def test_json_survives_whatever_its_strings_hold(value, summary, form):
    verdict = Verdict(value, summary)
    assert read_reply(form % as_text(verdict), Verdict, SCALE) == verdict


@seeded(80)
@given(*[st.text(st.characters(categories=["Ps", "Pe", "Pi", "Pf", "Zs"]), max_size=3)] * 2, st.sampled_from(ROUTES))
def test_any_scripts_brackets_and_quotes_read_alike(before, after, name):
    assert read_reply(before + name.upper() + after, Choice, ROUTES).name == name
