"""Ways to coordinate a team, each a protocol between actors."""

from typing import TYPE_CHECKING

from ..runtime._core import on_first_use
from ._critique import CritiqueDetail, CritiqueRevise
from ._debate import Debate, DebateDetail
from ._ensemble import Ensemble, EnsembleDetail, Reading
from ._overlap import Overlap, check_overlap
from ._pipeline import Pipeline, PipelineDetail
from ._route_check import RouteReport, RouteResult, check_routes
from ._router import MetaController, RouteDetail, Router
from ._strategies import debate, direct_answer, multi_step_planning, search_agent
from ._swarm import Swarm, SwarmDetail
from ._votes import consensus_vote, weighted_vote

if TYPE_CHECKING:
    from ._blackboard_controller import BlackboardController, BlackboardControllerDetail
    from ._crew import SubtaskResult
    from ._delegation import Conflict, Delegation, DelegationDetail
    from ._files import (
        Problem,
        Row,
        TeamFile,
        TeamFileError,
        TeamFileWarning,
        load_team,
        parse_script,
        read_route_table,
        read_rows,
        read_script,
        team_file_schema,
    )
    from ._grid import DistanceGrid, Grid, GridMap, GridPath, GridState, MapError, life_rule
    from ._orchestrator import Orchestrator, OrchestratorDetail
    from ._parts import (
        Blackboard,
        Entry,
        MessageBus,
        Post,
        PriorityScheduler,
        RoundRobinScheduler,
        WriteRefused,
        detect_stall,
    )
    from ._sandbox import Grant
    from ._supervisor import MapDetail, Supervisor, SupervisorDetail
else:
    __getattr__, __dir__ = on_first_use(
        __name__, "._parts", "._crew", "._sandbox", "._supervisor", "._orchestrator", "._delegation",
        "._blackboard_controller", "._grid", "._files",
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
