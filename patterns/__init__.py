"""Ways to coordinate a team, each a protocol between actors."""

from . import _files, _grid, _parts
from ._blackboard_controller import BlackboardController, BlackboardControllerDetail
from ._crew import SubtaskResult
from ._critique import CritiqueDetail, CritiqueRevise
from ._debate import Debate, DebateDetail
from ._delegation import Conflict, Delegation, DelegationDetail
from ._ensemble import Ensemble, EnsembleDetail, Reading
from ._files import *  # noqa: F403
from ._grid import *  # noqa: F403
from ._orchestrator import Orchestrator, OrchestratorDetail
from ._overlap import Overlap, check_overlap
from ._parts import *  # noqa: F403
from ._pipeline import Pipeline, PipelineDetail
from ._route_check import RouteReport, RouteResult, check_routes
from ._router import MetaController, RouteDetail, Router
from ._sandbox import Grant
from ._strategies import debate, direct_answer, multi_step_planning, search_agent
from ._supervisor import MapDetail, Supervisor, SupervisorDetail
from ._swarm import Swarm, SwarmDetail
from ._votes import consensus_vote, weighted_vote

__all__: list[str] = []
__all__ += ["Ensemble", "EnsembleDetail", "Overlap", "Reading", "check_overlap", "consensus_vote", "weighted_vote"]
__all__ += _files.__all__
__all__ += _grid.__all__
__all__ += _parts.__all__
__all__ += ["CritiqueRevise", "Debate", "MetaController", "Pipeline", "Router", "Swarm"]
__all__ += ["CritiqueDetail", "DebateDetail", "PipelineDetail", "RouteDetail", "SwarmDetail"]
__all__ += ["debate", "direct_answer", "multi_step_planning", "search_agent"]
__all__ += ["BlackboardController", "Conflict", "Delegation", "Grant", "Orchestrator", "SubtaskResult", "Supervisor"]
__all__ += ["BlackboardControllerDetail", "DelegationDetail", "MapDetail", "OrchestratorDetail", "SupervisorDetail"]
__all__ += ["RouteReport", "RouteResult", "check_routes"]
