"""Actors, and the agents that are built on them. It knows no pattern."""

from typing import TYPE_CHECKING

from ..runtime._core import on_first_use
from ._actor import Actor, sender, settle, spawn
from ._agents._actions import Call, Choice, Handoff, Plan, Reply, Review, Subtask, Verdict
from ._agents._agent import Agent
from ._agents._budget import Budget, BudgetExceeded, spend, spending
from ._agents._context import Context
from ._agents._members import Member, member_names, members_of, with_policies
from ._agents._outcome import Conversation, Outcome, Stop
from ._agents._pattern import Pattern
from ._agents._reading._choices import read_vote
from ._agents._reading._reader import read_reply
from ._agents._reading._text import Unreadable
from ._agents._scripted import OneOf, Scripted, ScriptExhausted
from ._agents._seat import Seat
from ._agents._tools import Approval, Tool, Toolset, tool
from ._agents._usage import Usage
from ._agents._view import Note, View
from ._cell import Stopped
from ._handlers import on
from ._options import ActorFailed, Mailbox, MailboxFull, Restart, Unhandled
from ._ref import Ask, Ref
from ._topics import Topic

if TYPE_CHECKING:
    from ._models import External, MCPTools, Model, ModelError, Price, tracing
else:
    __getattr__, __dir__ = on_first_use(__name__, "._models")

__all__ = [
    "Actor", "ActorFailed", "Agent", "Approval", "Ask", "Budget", "BudgetExceeded", "Call", "Choice", "Context",
    "Conversation", "External", "Handoff", "MCPTools", "Mailbox", "MailboxFull", "Member", "Model", "ModelError",
    "Note", "OneOf", "Outcome", "Pattern", "Plan", "Price", "Ref", "Reply", "Restart", "Review", "ScriptExhausted",
    "Scripted", "Seat", "Stop", "Stopped", "Subtask", "Tool", "Toolset", "Topic", "Unhandled", "Unreadable", "Usage",
    "Verdict", "View", "member_names", "members_of", "on", "read_reply", "read_vote", "sender", "settle", "spawn",
    "spend", "spending", "tool", "tracing", "with_policies",
]  # fmt: skip
