"""Every pattern, on its usual path and on those by which it stops early."""

from enum import Enum

from callboard.actors import Agent, Budget, Call, Choice, Handoff, Plan, Review, Subtask, Verdict
from callboard.patterns import (
    BlackboardController,
    CritiqueRevise,
    Debate,
    Delegation,
    Ensemble,
    Grant,
    MetaController,
    Orchestrator,
    Pipeline,
    PriorityScheduler,
    Router,
    RouteReport,
    RouteResult,
    Supervisor,
    Swarm,
    TeamFile,
    check_overlap,
    debate,
    direct_answer,
    multi_step_planning,
    parse_script,
    search_agent,
)

from .cast import always, broken, echo, says, scene

TASK = "Monthly or annual?"


async def price(plan: str) -> int:
    """The price of a plan, in dollars."""
    return {"monthly": 9, "annual": 90}[plan]


def erase(plan: str) -> str:
    """Removes a plan."""
    return "Erased."


async def shout(text):
    """Says it louder."""
    return text.upper()


def refuse(text):
    raise ValueError("Not this one.")


class Way(Enum):
    DIRECT = "direct"
    SEARCH = "search"
    PLAN = "plan"
    DEBATE = "debate"


def router(triage, **options):
    return Router(triage, {"billing": says("clerk", "Annual.", description="Invoices."), "other": shout}, **options)


def meta(way, *replies):
    helper = says("helper", *replies)
    strategies = {
        Way.DIRECT: direct_answer(helper),
        Way.SEARCH: search_agent(helper, [price]),
        Way.PLAN: multi_step_planning(helper, max_steps=2),
        Way.DEBATE: debate(helper),
    }
    return MetaController(says("controller", way), strategies)


async def route_report():
    desk = router(always("triage", "billing: it is about money"))
    results = [RouteResult.of(TASK, route, await desk.choose(TASK)) for route in ("billing", "other")]
    return RouteReport(results), str(RouteReport(results))


def analysts(*votes):
    return [says(f"analyst{n}", f"Because.\nVote: {vote}", latency=5 - n) for n, vote in enumerate(votes)]


def ensemble(votes, verdict):
    return Ensemble(analysts(*votes), says("chief", verdict), scale=["Buy", "Hold", "Sell"])


async def overlap():
    outcome = await Ensemble(analysts("Buy", "Sell"), Agent("chief", echo))(TASK)
    return outcome, check_overlap(outcome.detail.reports)


def sides():
    return [says("pro", "Cheaper.", "So.\nVote: annual", latency=2), says("con", "Riskier.", "No.\nVote: monthly")]


def passing():
    return [
        says("front", [Call("price", plan="annual")], Handoff("nobody"), Handoff("back", "A parcel."), tools=[price]),
        Agent("back", echo),
    ]


def circle():
    return [always("a", Handoff("b", "Yours.")), always("b", Handoff("a", "No, yours."))]


def workers():
    return [always("finder", "$90", role="Finds prices."), Agent("writer", echo)]


def executors():
    return [always("one", "First.", "Second.", latency=3), Agent("two", echo)]


def writes(name, value, key="price"):
    calls = [Call("write_board", key=key, value=value), Call("write_board", key="secret", value=0)]
    reads = [Call("read_board", key=key), Call("read_board", key="prize"), Call("read_board", key="secret")]
    return says(name, calls, reads, [Call("price", plan="annual"), Call("erase", plan="x")], echo, tools=[price, erase])


def delegation(specialists, **options):
    plan = Plan([Subtask("Find the price.", member.name) for member in specialists])
    grants = {member.name: Grant(tools=["price"], read=["pri*"], write=["price"]) for member in specialists}
    return Delegation(says("lead", plan, echo), specialists, grants=grants, **options)


def nested(**options):
    panel = Ensemble([Debate(sides(), says("judge", "Annual.")), shout, str.title], Agent("chief", echo))
    review = CritiqueRevise(Pipeline([panel, str.strip]), Pipeline([says("critic", "perhaps", "approve")]))
    return Router(Pipeline([says("triage", "hard")]), {"hard": review, "easy": shout}, **options)


TEAM = """\
entry: line
agents:
  - id: line
    budget: {turns: 80}
    orchestration: {mode: pipeline, steps: [desk, boss, planner, lead, controller, chief, front, chooser]}
  - id: desk
    orchestration: {mode: router, routes: {decision: judge, question: clerk}, fallback: question}
  - id: judge
    instructions: "Decide for {{company}} on {{date}}.{{#if rush}} Be quick.{{else}} Take your time.{{/if}}"
    orchestration: {mode: debate, participants: [pro, con], rounds: 1, stances: {pro: annual}}
  - {id: pro, role: Saves money.}
  - {id: con, skills: [risk, law]}
  - {id: clerk, tools: {allow: [price, erase], deny: [erase]}}
  - id: boss
    orchestration: {mode: supervisor, workers: [clerk]}
  - id: planner
    orchestration: {mode: orchestrator, executors: [pro, con], scheduler: {planner: 3, pro: 1, con: 2}}
  - id: lead
  - {id: child, parent_id: lead}
  - {id: helper, parent_id: lead}
  - id: controller
    orchestration: {mode: blackboard-controller, specialists: [pro, con], preconditions: {con: [pro]}}
  - id: chief
    orchestration: {mode: ensemble, members: [pro, writer], scale: [annual, monthly]}
  - id: writer
    orchestration: {mode: critique-revise, critic: critic}
  - id: critic
  - id: front
    orchestration: {mode: swarm, members: [con]}
  - id: chooser
    orchestration: {mode: strategy, strategies: {direct: quick, search: seeker, plan: thinker}}
  - {id: quick, orchestration: {mode: direct-answer}}
  - {id: seeker, tools: [price], orchestration: {mode: search-agent}}
  - {id: thinker, orchestration: {mode: multi-step-planning, worker: quick, writer: seeker}}
approval:
  require_approval: [{tool: price, agent: clerk}]
"""
SCRIPT = """\
desk: [{one_of: [decision, question]}]
judge: [Go annual.]
pro: {cycle: true, latency: 2, tokens: length, replies: ["Cheaper.\\nVote: annual"]}
con: {cycle: true, replies: [{reply: Riskier., tokens: 120, usd: 0.002}]}
clerk:
  - [{call: price, arguments: {plan: annual}}, {call: erase, arguments: {plan: 17}}]
  - It is $90.
boss: ["clerk: get the price", done]
planner: ["1. intro\\n2. body", approve, approve]
lead: ["1. child: look\\n2. helper: help", Looked.]
child: [Seen.]
helper: [{raise: The line is down.}]
controller: [pro, con, done]
chief: [annual]
writer: [A draft., "A better draft.\\nVote: annual"]
critic: [{revise: name the amount}, {approved: true, score: 0.9}]
front: [{handoff: con, note: Yours.}]
chooser: [plan]
thinker: ["1. Look it up."]
quick: [Ninety.]
seeker: [{call: price, arguments: {plan: monthly}}, Annual.]
"""


def team_file():
    options = {"policies": parse_script(SCRIPT), "variables": {"company": "the shop"}, "tools": [price, erase]}
    team = TeamFile.parse(TEAM).build(on_warning=lambda problem: None, **options)
    return scene(team, TASK, stand_ins={"question": True})()


TEAMS = {
    "pipeline": Pipeline([says("writer", " a draft "), str.strip, shout, lambda text: f"{text}!", Agent("last", echo)]),
    "pipeline_fails": Pipeline([says("writer", "A draft."), refuse, shout]),
    "pipeline_step_at_limit": Pipeline([always("a", Call("price", plan="annual"), tools=[price], max_turns=2), shout]),
    "router": router(says("triage", "who knows", "billing: it is about money")),
    "router_function": router(lambda text: "other"),
    "router_fallback": router(always("triage", "who knows"), fallback="other"),
    "router_fails": router(broken("triage")),
    "meta_direct": meta("direct", "Annual."),
    "meta_search": meta("search", Call("price", plan="annual"), echo),
    "meta_plan": meta("plan", "1. Cost\n2. Risk\n3. Habit", "Low.", "High.", echo),
    "meta_debate": meta("debate", "For.", "Against.", echo),
    "critique": CritiqueRevise(Agent("writer", echo), says("critic", "revise: say more", Review(True, "Good.", 0.9))),
    "critique_limit": CritiqueRevise(says("writer", "One.", "Two."), always("critic", "revise: no"), 2),
    "critique_fails": CritiqueRevise(says("writer", "One."), broken("critic")),
    "ensemble_agrees": ensemble(["Buy", "Buy", "Sell"], "Buy"),
    "ensemble_justified": ensemble(["Buy", "Buy"], Verdict("Sell", "No.", "The debt is too high.")),
    "ensemble_override": ensemble(["Buy", "Buy", "dunno"], "Hold"),
    "ensemble_split": ensemble(["Buy", "Sell"], "Hold"),
    "ensemble_timeout": Ensemble([*analysts("Buy", "Sell"), broken("x")], Agent("chief", echo), timeout=4.5),
    "ensemble_quorum": Ensemble([*analysts("Buy"), broken("x")], Agent("chief", echo), quorum=2),
    "ensemble_fail_fast": Ensemble([*analysts("Buy"), broken("x")], Agent("chief", echo), fail_fast=True),
    "debate_verdict": Debate(sides(), Agent("judge", echo), stances={"pro": "annual", "con": "monthly"}),
    "debate_winner": Debate(sides(), says("judge", Choice("con", "Safer.")), decide="winner"),
    "debate_tie": Debate(sides(), options=["annual", "monthly"]),
    "debate_vote_written_up": Debate(sides(), Agent("judge", echo), decide="vote"),
    "debate_absent": Debate([*sides(), broken("x")], Agent("judge", echo), timeout=1.5),
    "swarm": Swarm(passing()),
    "swarm_shares_all": Swarm(passing(), {"front": ["back"]}, share="all"),
    "swarm_stalls": Swarm(circle()),
    "swarm_limit": Swarm(circle(), start="b", max_handoffs=1),
    "supervisor": Supervisor(says("boss", "finder: get it", "eh?", "writer: say it", "done"), workers()),
    "supervisor_stalls": Supervisor(always("boss", "finder: get it"), workers()),
    "supervisor_limit": Supervisor(always("boss", "x: try", "finder: try"), [*workers(), broken("x")], max_turns=2),
    "supervisor_map": Supervisor(
        says("boss"), [*workers(), broken("x")], critic=says("critic", "Score: 0.4", "Score: 0.8")
    ).map,
    "blackboard": BlackboardController(
        Agent("controller", lambda view: view.options[0]),
        workers(),
        preconditions={"writer": lambda board: set(board) == {"finder"}, "finder": lambda board: not board},
    ),
    "blackboard_done": BlackboardController(says("controller", "x", "finder", "done"), [*workers(), broken("x")]),
    "blackboard_stalls": BlackboardController(always("controller", "finder"), workers()),
    "blackboard_limit": BlackboardController(always("controller", "writer"), workers(), max_calls=2),
    "orchestrator": Orchestrator(
        says("planner", Plan(["intro", "body", "end"])), executors(), says("critic", "revise: more", *["approve"] * 3)
    ),
    "orchestrator_limits": Orchestrator(
        planner := says("planner", "1. intro\n2. body\n3. end\n4. index"),
        crew := [*executors(), broken("x")],
        always("critic", "revise: more"),
        scheduler=PriorityScheduler([(planner, 9), *zip(crew, range(3), strict=True)]),
        max_subtasks=3,
        max_revisions=1,
    ),
    "orchestrator_stalls": Orchestrator(says("planner", "1. a"), [always("one", "Same.")], always("critic", "revise")),
    "delegation": delegation([writes("web", 95), writes("catalogue", 90), broken("x")]),
    "delegation_nested": delegation(
        [writes("web", 95), delegation([writes("a", 1), writes("b", 2)], name="inner", board="shared")],
        max_sub_agents=3,
        allow=["price"],
        board="shared",
    ),
    "nested": nested(),
    "nested_out_of_turns": nested(budget=Budget(turns=4)),
    "nested_out_of_time": nested(budget=Budget(seconds=3.5)),
}

SCENES = {
    **{name: scene(team, TASK) for name, team in TEAMS.items()},
    "route_report": scene(route_report),
    "overlap": scene(overlap),
    "team_file": team_file,
}
