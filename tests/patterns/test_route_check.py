import pickle

import anyio
import pytest
from support.cast import says

from callboard.actors import Agent, Choice, ScriptExhausted
from callboard.patterns import MetaController, Router, RouteReport, RouteResult, check_routes
from callboard.runtime import effect, live

ROUTES = {"billing": says("accountant"), "outage": says("responder")}  # to ask either would fail the run
TABLE = {"Refund my bill": "billing", "Site down": "outage", "Bill page down": "outage", "The bill API hangs": "outage"}


def keywords(view):
    return Choice("billing", "It says bill.") if "bill" in view.task.lower() else Choice("outage")


desk = Router(Agent("triage", keywords), ROUTES)


@pytest.mark.parametrize("kind", [Router, MetaController])
def test_only_the_choice_runs_and_a_script_spans_the_table(kind):
    report = check_routes(kind(says("triage", *TABLE.values()), ROUTES), TABLE)
    assert (report.accuracy, report.misroutes, report.usage.turns) == (1.0, (), 4)


def test_every_misroute_is_reported_with_the_reasoning_the_accuracy_and_the_confusions():
    with pytest.raises(AssertionError) as raised:
        check_routes(desk, TABLE)
    assert str(raised.value).splitlines() == [
        "2 of 4 routed as intended (50.0%).",
        "Misroutes:",
        "  'Bill page down': expected outage, got billing",
        "    reasoning: 'It says bill.'",
        "  'The bill API hangs': expected outage, got billing",
        "    reasoning: 'It says bill.'",
        "Confusions:",
        "  2 x outage -> billing",
    ]


def test_a_pass_mark():
    assert check_routes(desk, TABLE.items(), min_accuracy=0.5).confusions == {("outage", "billing"): 2}
    with pytest.raises(AssertionError):
        check_routes(desk, TABLE, min_accuracy=0.51)


@pytest.mark.parametrize("fallback", [None, "billing"])
def test_an_unreadable_choice_is_a_misroute_even_if_the_fallback_is_right(fallback):
    team = Router(Agent("triage", lambda view: "sales"), ROUTES, fallback=fallback)
    report = check_routes(team, [("Refund", "billing")], check=False)
    assert report.confusions == {("billing", None): 1}
    assert "no readable reply" in report.misroutes[0].reasoning


def test_a_script_that_runs_out_is_an_error_and_not_a_misroute():
    with pytest.raises(ScriptExhausted):
        check_routes(Router(says("triage", "billing"), ROUTES), TABLE, check=False)


def test_results_of_separate_live_runs_add_up_to_the_same_report():
    @effect
    async def classify(request: str) -> str:
        return "billing: It says bill." if "bill" in request.lower() else "outage"

    team = Router(Agent("triage", lambda view: classify(view.task)), ROUTES)
    results = [RouteResult.of(text, route, anyio.run(live, team.choose, text).result) for text, route in TABLE.items()]
    assert RouteReport(pickle.loads(pickle.dumps(results))) == check_routes(desk, TABLE, check=False)
    assert check_routes(team, TABLE, stand_ins={classify: "outage"}, check=False).accuracy == 0.75


@pytest.mark.parametrize(
    ("team", "table", "options", "message"),
    [
        (desk, {}, {}, "no requests"),
        (desk, {"Refund": "biling"}, {}, "row 1 is 'biling'.*Did you mean 'billing'"),
        (desk, ["Refund"], {}, "Row 1 of the table"),
        (desk, TABLE, {"min_accuracy": 90}, "from 0 to 1"),
        (ROUTES["billing"], TABLE, {}, "takes a Router or a MetaController"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(team, table, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_routes(team, table, **options)
