"""Actors, and the agents that are built on them. It knows no pattern."""

from . import _agents, _models
from ._actor import Actor, sender, settle, spawn
from ._agents import *  # noqa: F403
from ._cell import Stopped
from ._handlers import on
from ._models import *  # noqa: F403
from ._options import ActorFailed, Mailbox, MailboxFull, Restart, Unhandled
from ._ref import Ask, Ref
from ._topics import Topic

__all__ = ["Actor", "ActorFailed", "Ask", "Mailbox", "MailboxFull", "Ref", "Restart", "Stopped", "Topic", "Unhandled"]
__all__ += ["on", "sender", "settle", "spawn"]
__all__ += _agents.__all__
__all__ += _models.__all__
