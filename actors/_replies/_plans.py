"""Reads a plan."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ._actions import Plan, Subtask, as_text
from ._choices import fields
from ._json import NOTHING, find
from ._names import Names
from ._text import Unreadable, key, lines_of, quoted, split_label

_STEPS = ("steps", "subtasks", "sub tasks", "tasks", "plan", "questions", "subquestions", "sub questions")
_TASK = ("task", "subtask", "question", "description", "instruction", "step")
_ASSIGNEE = ("assignee", "assigned to", "agent", "specialist", "worker", "executor")
_MARK = re.compile(
    r"(\s*)(?:#{1,6} )?(\*\*)?(?:([-*+•–]\s)|\(?\d{1,4}(?:[.)]\s|[、．）])|step \d{1,4}[.:)](\*\*)?)\s*", re.IGNORECASE
)


def read_plan(reply: Any, options: Sequence[str]) -> Plan:
    """Where there are several options, every step must be assigned to one."""
    names = Names(options)
    if isinstance(reply, str):
        lines = lines_of(reply)
        # A listed step may quote JSON of its own.
        unlisted = "\n".join(line for line in lines if not _MARK.match(line))
        data = find(reply, _is_plan) if find(unlisted, _is_plan) is not NOTHING else NOTHING
        reply = _listed(lines, names) if data is NOTHING else data
    if isinstance(reply, Plan):
        return Plan([_checked(step, names) for step in reply.steps])
    if isinstance(reply, Mapping) and len(lists := fields(reply, _STEPS)) == 1:
        reply = lists[0]
    if not isinstance(reply, (list, tuple)):
        raise Unreadable('A plan is a numbered list, or JSON with a list under "steps".')
    return Plan([_checked(_from_line(step, names) if isinstance(step, str) else step, names) for step in reply])


def _is_plan(data: Any) -> bool:
    if isinstance(data, dict):
        return bool(fields(data, _STEPS))
    return all(isinstance(step, (str, dict)) for step in data)


def _listed(lines: list[str], names: Names) -> list[str]:
    if steps := list_items(lines):
        return steps
    steps = [line.strip() for line in lines if not line.endswith(":")]
    if steps and names.options and all(_from_line(step, names).assignee for step in steps):
        return steps
    raise Unreadable("The reply has no steps. Give a numbered list, with one step on each line.")


def list_items(lines: list[str]) -> list[str]:
    """The items of the outermost list. What is indented or bulleted under one belongs to it."""
    marks = [_MARK.match(line) for line in lines]
    levels = [(len(mark[1]) // 2, mark[3] is not None) for mark in marks if mark]
    if not levels:
        return []
    top = min(levels)
    items: list[list[str]] = []
    for line, mark in zip(lines, marks, strict=True):
        if mark and (len(mark[1]) // 2, mark[3] is not None) == top:
            items.append([("**" if mark[2] and not mark[4] else "") + line[mark.end() :]])
        elif items and (mark or line[0].isspace() or line is not lines[-1]):  # a last line is a closing remark
            items[-1].append(line.strip())
    return ["\n".join(item).strip() for item in items]


def _from_line(line: str, names: Names) -> Subtask:
    label, task = split_label(line)
    if not (names.options and label) or task.startswith("//"):
        return Subtask(line)
    head = re.split("[:：=]", line, maxsplit=1)[0]
    if names.exact(head):
        return Subtask(task, head)
    # One word before a colon is meant as a name; more are part of the task.
    return Subtask(line) if " " in head.strip() or "=" in line[: len(head) + 1] else Subtask(task, head)


def _checked(step: Any, names: Names) -> Subtask:
    if isinstance(step, Mapping):
        tasks = [it for label in _TASK for it in fields(step, [label]) if isinstance(it, str)]
        if tasks:
            step = Subtask(tasks[0], next(iter(fields(step, _ASSIGNEE)), ""))
        elif len(step) == 1 and names.options:  # {"coder": "Write it"}
            step = Subtask(*reversed(next(iter(step.items()))))
    if not isinstance(step, Subtask) or not isinstance(step.task, str) or not key(step.task):
        raise Unreadable(f'Every step needs a "task", and {quoted(as_text(step))} has none.')
    if not step.assignee:
        if len(names.options) > 1:
            raise names.refusal(f"The step {quoted(step.task)} has no assignee.")
        return Subtask(step.task.strip(), *names.options)
    try:
        return Subtask(step.task.strip(), names.of(step.assignee))
    except Unreadable:
        raise names.refusal(f"There is no assignee {quoted(step.assignee)}.") from None
