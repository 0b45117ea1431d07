"""Agents, patterns' common shape, and what they spend."""

from ._actions import Call, Choice, Handoff, Plan, Reply, Review, Subtask, Verdict
from ._agent import Agent
from ._budget import Budget, BudgetExceeded, spend, spending
from ._choices import read_vote
from ._members import Member, member_names, members_of, with_policies
from ._outcome import Conversation, Outcome, Stop
from ._pattern import Context, Pattern
from ._reader import read_reply
from ._scripted import OneOf, Scripted, ScriptExhausted
from ._seat import Seat
from ._text import Unreadable
from ._tools import Approval, Tool, Toolset, tool
from ._usage import Usage
from ._view import Note, View

__all__ = [
    "Agent",
    "Approval",
    "Budget",
    "BudgetExceeded",
    "Call",
    "Choice",
    "Context",
    "Conversation",
    "Handoff",
    "Member",
    "Note",
    "OneOf",
    "Outcome",
    "Pattern",
    "Plan",
    "Reply",
    "Review",
    "ScriptExhausted",
    "Scripted",
    "Seat",
    "Stop",
    "Subtask",
    "Tool",
    "Toolset",
    "Unreadable",
    "Usage",
    "Verdict",
    "View",
    "member_names",
    "members_of",
    "read_reply",
    "read_vote",
    "spend",
    "spending",
    "tool",
    "with_policies",
]
