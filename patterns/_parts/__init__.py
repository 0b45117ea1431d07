"""Parts for patterns: the board, the bus and schedulers."""

from ._board import Blackboard, Entry, WriteRefused, detect_stall
from ._bus import MessageBus, Post
from ._schedulers import PriorityScheduler, RoundRobinScheduler

__all__ = [
    "Blackboard",
    "Entry",
    "MessageBus",
    "Post",
    "PriorityScheduler",
    "RoundRobinScheduler",
    "WriteRefused",
    "detect_stall",
]
