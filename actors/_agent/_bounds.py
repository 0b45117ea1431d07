"""Keeps a conversation within its bounds, by dropping its oldest part or having that summarised."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from ...runtime._core import describe_error, is_fatal, record_event
from .. import _stored as stored
from .._replies._actions import as_text
from ._budget import Account, call_aside
from ._conversation import Conversation
from ._outcome import Outcome
from ._view import Note

_SUMMARY = "[A summary of the conversation before this point:]\n"
_SUMMARISE = (
    "Summarise this earlier part of a conversation, for those who will go on without it. "
    "Keep every name, number and decision, what has been done, and what is still open."
)


def shortened(conversation: Conversation) -> Conversation:
    start = _first_kept(conversation, 1)
    return evolve(conversation, notes=conversation.notes[start:]) if start else conversation


async def summarised(conversation: Conversation, summariser: Callable[[str], Any], account: Account) -> Conversation:
    """The summariser spends from `account`. Without a summary nothing is dropped, and the next task tries again."""
    if not _first_kept(conversation, 1):
        return conversation
    start = _first_kept(conversation, 0.5)  # so that not every task pays for a summary
    old, kept = conversation.notes[:start], conversation.notes[start:]
    if all(note.kind == "summary" for note in old):  # the latest task alone is too long
        return conversation
    summary = await _summary(summariser, "\n\n".join([_SUMMARISE, *map(str, old)]), account)
    if summary.done and summary.text.strip():
        return evolve(conversation, notes=(Note(summary.member, "summary", _SUMMARY + summary.text), *kept))
    record_event(stored.FLAG, f"The conversation is kept whole, since it got no summary. {summary.reason}".strip())
    return conversation


def _first_kept(conversation: Conversation, share: float) -> int:
    """Where the longest end begins that fits in that share of the bounds. It begins with a task, or is the whole."""
    notes, max_tasks, max_tokens = conversation.notes, conversation.max_tasks, conversation.max_tokens
    if max_tasks is None and max_tokens is None:
        return 0
    first, tasks, size = None, 0, 0
    for index, note in reversed(list(enumerate(notes))):
        tasks, size = tasks + (note.kind == "task"), size + len(note.text.encode(errors="replace"))
        too_long = (max_tasks and tasks > max_tasks * share) or (max_tokens and size / 4 > max_tokens * share)
        if too_long and first is not None:
            return first
        if note.kind == "task":
            first = index
    return 0


async def _summary(summariser: Callable[[str], Any], task: str, account: Account) -> Outcome:
    try:
        said = await call_aside(summariser, task, name="summariser", account=account, conversation=())
        return said if isinstance(said, Outcome) else Outcome(said and as_text(said), member="summariser")
    except Exception as error:
        if is_fatal(error):
            raise
        return Outcome(None, reason=describe_error(error))
