"""Negative words that are polite or incidental, and those that negate an answer."""

from itertools import product

import pytest

from callboard.actors import Choice, Review, Unreadable, Verdict, read_reply, read_vote

CITY, NAMES = '{"city": "Paris"}', ("billing", "shipping")
ASIDES = [
    *["No problem, ", "No worries! ", "Not a problem - ", "Sure, no problem at all: ", "**No problem**, "],
    *["Don’t worry, ", "Without further ado, ", "Pas de problème, ", "没问题，", "No problem.\n", "No issues found; "],
    *["I couldn't find a zip code, but ", "Sorry, I can't browse the web, so ", "Since no date was given, "],
    *["I did not see a name, a date or a sum, but ", "No worries, I couldn't find it but "],
]
CLEAR = [
    (f"here it is: {CITY}", dict[str, str], lambda it: it == {"city": "Paris"}),
    (f"here is the rest: {CITY}", dict[str, str], lambda it: it == {"city": "Paris"}),
    ('here you go: {"name": "billing"}', Choice, lambda it: it == Choice("billing")),
    ("I pick billing.", Choice, lambda it: it.name == "billing"),
    ("my answer is shipping", Verdict, lambda it: it.value == "shipping"),
    ("here is my verdict:\nshipping", Verdict, lambda it: it.value == "shipping"),
    ("I approve.", Review, lambda it: it.approved),
    ('here is my review: {"approved": false}', Review, lambda it: it == Review(False)),
]
NEGATED = [
    *[(f"{lead} {CITY}", dict[str, str]) for lead in ("it is not", "here is what not to send:", "anything but")],
    *[(reply, Choice) for reply in ("not billing", "any team but billing", "I don't think the answer is billing.")],
    *[(reply, Verdict) for reply in ("billing, not really", "Billing? No.", "I would never pick billing")],
    *[(reply, Review) for reply in ("approve: not yet", "approve, but there is no title", "approve if it runs")],
]


def test_an_aside_leaves_a_clear_answer_clear():
    for aside, (reply, expects, is_right) in product(ASIDES, CLEAR):
        assert is_right(read_reply(aside + reply, expects, NAMES)), aside + reply


def test_an_aside_leaves_a_negated_answer_unreadable():
    for aside, (reply, expects) in product(["", *ASIDES], NEGATED):
        with pytest.raises(Unreadable):
            pytest.fail(f"{aside + reply!r} is {read_reply(aside + reply, expects, NAMES)}")


@pytest.mark.parametrize(
    "lead",
    [
        *["No problem", "No problem here it is:", "No, here it is:", "Here is the JSON without the zip code:"],
        *["Here it is (no markdown):", "Here is the rest, but I couldn't find a zip:", "No zip, so I left it out:"],
    ],
)
def test_json_that_lacks_something_is_not_negated(lead):
    assert read_reply(f"{lead} {CITY}", dict[str, str]) == {"city": "Paris"}


@pytest.mark.parametrize(
    "lead",
    [
        *["This is not right, but here it is:", "Do not use it, here it is:", "Not, as you might think,", "No:"],
        *["Here is an example, not the answer:", "Here it is, but it's wrong:", "Here is all except this:"],
        *["I can't find it, but here is an example:", "I don't agree, but they said:", "Here is all except"],
        *["Here it is, but I would not send that:", "It is not the city, but here it is:", "No problem is"],
        *["The following is not the city, but here it is:", "Do not copy, here it is:", "Here it is, but not valid:"],
    ],
)
def test_json_that_is_disowned_is_negated(lead):
    with pytest.raises(Unreadable, match="negated"):
        read_reply(f"{lead} {CITY}", dict[str, str])


@pytest.mark.parametrize(
    ("reply", "options", "name"),
    [
        ("billing, no problem", NAMES, "billing"),
        ("The answer is billing. No worries!", NAMES, "billing"),
        ("I pick billing because it is not about a parcel.", NAMES, "billing"),
        ("No problem, category: billing", NAMES, "billing"),
        ("No problem, the answer is yes.", ("yes", "no"), "yes"),
        ("No problem, the answer is no.", ("yes", "no"), "no"),
        ("No problem!", ("yes", "no"), None),
        ("I'd say no, but the answer is yes.", ("yes", "no"), None),
        ("I pick a, no change", ("a", "no change"), None),
        ("It is not shipping, but I pick billing", NAMES, None),
        ("I don't suppose, though, it is billing", NAMES, None),
        ("Billing? No issues.", NAMES, None),
    ],
)
def test_an_aside_is_never_an_option(reply, options, name):
    if name is None:
        with pytest.raises(Unreadable):
            read_reply(reply, Choice, options)
    else:
        assert read_reply(reply, Choice, options).name == name


@pytest.mark.parametrize("words", ["no worries", "not a problem", "no major security issues", "not bad", "no typos"])
def test_praise_in_the_negative_approves_and_is_kept(words):
    assert read_reply(f"Approve: {words}", Review) == Review(True, f"Approve: {words}")


@pytest.mark.parametrize(
    "reply",
    [
        *["Approve: not a good change", "Approved without the changes", "Approve: no tests", "No problem!"],
        "I can't sign until tests pass, but I approve",
    ],
)
def test_a_reservation_is_no_courtesy(reply):
    with pytest.raises(Unreadable):
        read_reply(reply, Review)


def test_what_follows_a_courtesy_keeps_its_explanation():
    assert read_reply("No problem, billing: a refund", Choice, NAMES) == Choice("billing", "a refund")
    assert read_reply("No problem, revise: cut it", Review) == Review(False, "cut it")
    assert read_vote("Dear.\nVote: billing, no doubt", NAMES) == "billing"
    assert read_vote("Vote: billing\nNo.\nNo problem.\nNo worries.", NAMES) is None
