"""Approvals by a rule, with edited arguments, and refused with a reason."""

import re
from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from support.cast import flags

from callboard.actors import Agent, Approval, Call, Guardrail, Scripted, Tool, tool
from callboard.runtime import AnswerError, Journal, current_effect, effect, live_sync, replay, simulate


@effect
def refund(order: str, cents: Annotated[int, Field(gt=0, le=90_000, alias="amount")] = 20_000) -> str:
    current_effect().deps.append((order, cents))
    return f"paid {cents}"


def desk(call, approval=True, **options):
    script = Scripted([call, lambda view: view.history[-1].text])
    return Agent("desk", script, tools=[tool(refund, approval=approval)], **options)


def run_desk(team, *answers):
    """Gives the run, what was paid and the questions."""
    paid, asked, left = [], [], list(answers)

    async def person(question):
        asked.append(question)
        return left.pop(0)

    run = live_sync(team, "Refund", deps=paid, on_question=person)
    assert not left and replay(run.transcript, team, "Refund").transcript.to_jsonl() == run.transcript.to_jsonl()
    return run, paid, asked


async def over(cents):
    return cents > 10_000


RULES = [over, lambda cents: cents > 10_000, Approval(when=lambda **all: re.match(r"[2-9]\d{4}", str(all["cents"])))]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("given", "asks"), [({"amount": 900}, 0), ({"amount": "50000"}, 1), ({}, 1)])
def test_a_rule_sees_the_arguments_as_the_tool_will(rule, given, asks):
    _, paid, asked = run_desk(desk(Call("refund", order="A1", **given), rule), *[False] * asks)
    assert (len(asked), len(paid)) == (asks, 1 - asks)


def test_a_rule_that_cannot_tell_leaves_it_to_the_person():
    run, paid, _ = run_desk(desk(Call("refund", order="A1"), lambda order: order > 5), False)
    assert not paid and "so a person is asked. TypeError" in flags(run)[0]


def test_a_rule_on_a_tool_that_is_only_a_schema():
    async def invoke(arguments):
        return "sent"

    schema = {"type": "object", "properties": {"copies": {"default": 50}}}
    send = Tool("send", "", schema, invoke, lambda copies: copies > 9)
    team = Agent("desk", Scripted([Call("send", copies=1), Call("send"), "Done."]), tools=[send])
    assert [event.data["ok"] for event in run_desk(team, False)[0].transcript.filter("tool")] == [True, False]


def test_a_rule_that_names_no_parameter_is_refused():
    with pytest.raises(TypeError, match=r"takes dollars, which refund does not.*order, cents"):
        tool(refund, approval=lambda dollars: dollars > 100)


CALL = Call("refund", order="A1", amount=50_000)
EDIT = {"arguments": {"order": "A1", "amount": 400}}


def test_an_edit_is_what_runs_and_the_agent_is_told():
    run, paid, [question] = run_desk(desk(CALL), EDIT)
    assert (question.tool, question.arguments, question.expects) == ("refund", CALL.arguments, "bool")
    assert paid == [("A1", 400)] and run.transcript.filter("tool")[0].data["arguments"] == EDIT["arguments"]
    assert run.result.answer == 'A person changed the arguments to {"order": "A1", "amount": 400}.\npaid 400'
    assert run_desk(desk(CALL), {"arguments": CALL.arguments})[0].result.answer == "paid 50000"


def test_an_edit_may_hold_the_tools_own_classes():
    class Address(BaseModel):
        town: str

    async def ship(to: Address) -> str:
        return to.town

    script = Scripted([Call("ship", to={"town": "A"}), lambda view: view.history[-1].value])
    team = Agent("desk", script, tools=[tool(ship, approval=True)])
    assert run_desk(team, {"arguments": {"to": Address(town="B")}})[0].result.answer == "B"


def test_a_refusals_reason_reaches_the_agent():
    run, paid, _ = run_desk(desk(CALL), {"reason": "Offer a voucher."})
    assert not paid and run.result.answer.endswith("a person refused it, and said: Offer a voucher.")


WRONG = [
    ({"arguments": {"order": "A1", "amount": 99_000}}, "less than or equal to 90000"),
    ({"arguments": {"amount": 400}}, "cannot take these arguments for refund: order is missing"),
    ({"arguments": {"order": "A1", "cent": 4}}, "no parameter"),
    ({"order": "A1", "amount": 400}, "Answer True, False"),
    ({**EDIT, "reason": "Less."}, "Answer True, False"),
    ("no", "Answer True, False"),
]


def test_a_wrong_answer_changes_nothing_and_a_right_one_counts_once(tmp_path):
    paid, journal = [], Journal(tmp_path / "runs.db")

    def go(answer=None):
        return live_sync(desk(CALL), "Go", journal=journal, run_id="r", deps=paid, answers=answer and {id: answer})

    id = go().questions[0].id
    for answer, problem in WRONG:
        with pytest.raises(AnswerError, match=problem):
            go(answer)
    [stored] = journal.run("r").questions
    assert (stored.id, stored.tool, stored.arguments, paid) == (id, "refund", CALL.arguments, [])
    assert go(EDIT).result == go(EDIT).result and paid == [("A1", 400)]
    with pytest.raises(AnswerError, match="answered already"):
        go(True)


def test_an_edit_passes_the_guardrails_and_a_person_sees_what_they_make_of_it():
    def capped(note):
        return Guardrail.rewrite(note.value | {"cents": 60_000}) if note.value["cents"] > 60_000 else None

    def own_orders(note):
        return None if note.value["order"] == "A1" else Guardrail.send_back("Not theirs.")

    team = desk(CALL, guardrails=[Guardrail(capped, "call"), Guardrail(own_orders, "call")])
    _, paid, asked = run_desk(team, {"arguments": {"order": "A1", "amount": 80_000}}, True)
    assert [it.arguments["amount"] for it in asked] == [50_000, 60_000] and paid == [("A1", 60_000)]
    run, paid, _ = run_desk(team, {"arguments": {"order": "B2"}})
    assert not paid and run.result.answer.endswith("Not theirs.")


def test_nobody_is_kept_at_a_question_once_the_agent_has_stopped(tmp_path):
    @effect
    async def check_account() -> None:
        raise OSError("frozen")

    tools = [tool(refund, approval=Approval(default=True)), tool(check_account, errors="stop")]
    team, paid = Agent("desk", Scripted([[CALL, Call("check_account")]]), tools=tools), []
    run = live_sync(team, "Go", journal=tmp_path / "runs.db", deps=paid)
    assert (run.status, run.result.stop, paid) == ("done", "failed", []) and run.transcript.filter("abandon")


def test_a_stand_in_can_ask_for_the_tool_and_its_arguments():
    def person(text, tool, arguments):
        return {"arguments": {**arguments, "order": tool}}

    run = simulate(desk(CALL), "Go", stand_ins={"question": person, refund: lambda order, cents: order})
    assert run.result.answer.endswith("\nrefund")
