"""Actors, and the agents that are built on them. It knows no pattern."""

from typing import TYPE_CHECKING

from ..runtime._core import on_first_use
from ._actor._actor import Actor, sender, settle, spawn
from ._actor._cell import Stopped
from ._actor._handlers import on
from ._actor._options import ActorFailed, Mailbox, MailboxFull, Restart, Unhandled
from ._actor._ref import Ask, Ref
from ._actor._topics import Topic
from ._agent._agent import Agent
from ._agent._approval import Approval
from ._agent._budget import Budget, BudgetExceeded, Usage, spend, spending
from ._agent._conversation import Conversation
from ._agent._guardrails import Guardrail, Ruling
from ._agent._members import Member, member_names, members_of, with_policies
from ._agent._outcome import Outcome, Stop
from ._agent._pattern import Context, Pattern
from ._agent._scripted import OneOf, Scripted, ScriptExhausted
from ._agent._seat import Seat
from ._agent._tools import Tool, Toolset, tool
from ._agent._view import Note, View
from ._replies._actions import Call, Choice, Citation, Handoff, Plan, Reply, Review, Subtask, Verdict
from ._replies._attachments import Attachment
from ._replies._choices import read_vote
from ._replies._reader import read_reply
from ._replies._text import Unreadable

if TYPE_CHECKING:
    from ._hosting import hosted
    from ._mcp import MCPTools
    from ._models import External, Model, ModelError, Price, tracing
else:
    __getattr__, __dir__ = on_first_use(__name__, "._models", "._mcp", "._hosting")

__all__ = [
    "Actor", "ActorFailed", "Agent", "Approval", "Ask", "Attachment", "Budget", "BudgetExceeded", "Call", "Choice",
    "Citation", "Context", "Conversation", "External", "Guardrail", "Handoff", "MCPTools", "Mailbox", "MailboxFull",
    "Member", "Model", "ModelError", "Note", "OneOf", "Outcome", "Pattern", "Plan", "Price", "Ref", "Reply", "Restart",
    "Review", "Ruling", "ScriptExhausted", "Scripted", "Seat", "Stop", "Stopped", "Subtask", "Tool", "Toolset", "Topic",
    "Unhandled", "Unreadable", "Usage", "Verdict", "View", "hosted", "member_names", "members_of", "on",
    "read_reply", "read_vote", "sender", "settle", "spawn", "spend", "spending", "tool", "tracing", "with_policies",
]  # fmt: skip
