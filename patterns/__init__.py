"""Ways to coordinate a team, each a protocol between actors."""

from typing import TYPE_CHECKING

from ..runtime._core import on_first_use
from ._critique import CritiqueDetail, CritiqueRevise
from ._debate import Debate, DebateDetail
from ._ensemble import Ensemble, EnsembleDetail, Reading
from ._parts._overlap import Overlap, check_overlap
from ._parts._votes import consensus_vote, weighted_vote
from ._pipeline import Pipeline, PipelineDetail
from ._router import MetaController, RouteDetail, Router, RouteReport, RouteResult, check_routes
from ._strategies import debate, direct_answer, multi_step_planning, search_agent
from ._swarm import Swarm, SwarmDetail

if TYPE_CHECKING:
    from ._blackboard_controller import BlackboardController, BlackboardControllerDetail
    from ._delegation import Conflict, Delegation, DelegationDetail, Grant
    from ._grid._distance import DistanceGrid, GridPath
    from ._grid._grid import Grid, GridState, life_rule
    from ._grid._map import GridMap, MapError
    from ._orchestrator import Orchestrator, OrchestratorDetail
    from ._parts._board import Blackboard, Entry, WriteRefused, detect_stall
    from ._parts._bus import MessageBus, Post
    from ._parts._crew import SubtaskResult
    from ._parts._schedulers import PriorityScheduler, RoundRobinScheduler
    from ._supervisor import MapDetail, Supervisor, SupervisorDetail
    from ._tables._problems import Problem, TeamFileError, TeamFileWarning
    from ._tables._rows import Row, read_route_table, read_rows
    from ._team_files._keys import team_file_schema
    from ._team_files._scripts import parse_script, read_script
    from ._team_files._team_file import TeamFile, load_team
else:
    __getattr__, __dir__ = on_first_use(
        __name__, "._parts._board", "._parts._bus", "._parts._schedulers", "._parts._crew", "._supervisor",
        "._orchestrator", "._delegation", "._blackboard_controller", "._grid._grid", "._grid._distance",
        "._tables._problems", "._tables._rows", "._team_files._keys", "._team_files._scripts",
        "._team_files._team_file",
    )  # fmt: skip

__all__ = [
    "Blackboard", "BlackboardController", "BlackboardControllerDetail", "Conflict", "CritiqueDetail", "CritiqueRevise",
    "Debate", "DebateDetail", "Delegation", "DelegationDetail", "DistanceGrid", "Ensemble", "EnsembleDetail", "Entry",
    "Grant", "Grid", "GridMap", "GridPath", "GridState", "MapDetail", "MapError", "MessageBus", "MetaController",
    "Orchestrator", "OrchestratorDetail", "Overlap", "Pipeline", "PipelineDetail", "Post", "PriorityScheduler",
    "Problem", "Reading", "RoundRobinScheduler", "RouteDetail", "RouteReport", "RouteResult", "Router", "Row",
    "SubtaskResult", "Supervisor", "SupervisorDetail", "Swarm", "SwarmDetail", "TeamFile", "TeamFileError",
    "TeamFileWarning", "WriteRefused", "check_overlap", "check_routes", "consensus_vote", "debate", "detect_stall",
    "direct_answer", "life_rule", "load_team", "multi_step_planning", "parse_script", "read_route_table", "read_rows",
    "read_script", "search_agent", "team_file_schema", "weighted_vote",
]  # fmt: skip
