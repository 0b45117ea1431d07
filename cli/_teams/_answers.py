"""Reads what a person types in answer to a question, and says what they may type."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from ...runtime import AnswerError, Question, StoredRun
from .._errors import BadInput

_YES = ("y", "yes", "true", "allow", "approve")
_NO = ("n", "no", "false", "deny", "refuse")
_APPROVAL = 'yes or no; or "no: REASON", or "yes NAME=VALUE"'
OTHER_ANSWERS = "To edit an argument, add --set NAME=VALUE. To refuse, answer no, perhaps with --reason TEXT."


def wanted(question: Question) -> str:
    if question.tool is not None:
        return _APPROVAL
    return {"bool": "yes or no", "str": "text"}.get(question.expects, question.expects)


def call_in_words(tool: str, arguments: Any) -> str:
    """With the arguments as the JSON that an answer can give back."""
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


def pick_question(run: StoredRun, which: str | None) -> Question:
    if not run.questions:
        raise BadInput(f"The run {run.id} has no open question: its status is {run.status}.")
    found = [question for question in run.questions if which in (None, question.id)]
    if len(found) != 1:
        problem = "has several open questions" if which is None else f"has no open question {which}"
        listed = "".join(f"\n  {question.id}  {' '.join(question.text.split())}" for question in run.questions)
        raise BadInput(f"The run {run.id} {problem}. Name one of these with --question:{listed}")
    return found[0]


def read_answer(question: Question, text: str, changes: Sequence[str] = (), reason: str | None = None) -> Any:
    """A person's words, as the type that the question expects. `changes` and `reason` are --set and --reason."""
    word = text.strip().casefold()
    if changes or reason is not None:
        if question.expects != "bool":
            raise AnswerError(f"--set and --reason are for an approval, and this question takes {wanted(question)}.")
        if (changes and word not in _YES) or (reason is not None and word not in _NO):
            raise AnswerError("--set goes with yes, and --reason with no.")
        return _edited(question, changes) if changes else _refused(reason or "")
    if word in _YES + _NO and (question.expects == "bool" or question.effect is not None):
        return word in _YES
    if question.expects == "bool":
        return _longer_answer(question, text.strip())
    if question.expects == "str" or repr(text.strip()) in question.expects:  # one of a Literal's texts
        return text if question.expects == "str" else text.strip()
    return _json_or_text(text)


def _longer_answer(question: Question, text: str) -> Any:
    """To an approval, which a row of the first release does not tell from another question."""
    if text.startswith("{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise AnswerError(f'That is not JSON ({error}). Write it as in {{"arguments": {{"cents": 5}}}}.') from None
    word, _, reason = text.partition(":")
    if word.strip().casefold() in _NO:  # only with the colon, or "no problem" would refuse
        return _refused(reason)
    try:
        word, *changes = shlex.split(text)
    except ValueError:  # it is empty, or a quote is not closed
        changes = []
    if question.tool is not None and word.casefold() in _YES and changes and all("=" in it for it in changes):
        return _edited(question, changes)
    raise AnswerError(f"Answer {wanted(question)}, not {text!r}.")


def _refused(reason: str) -> Any:
    return {"reason": reason.strip()} if reason.strip() else False


def _edited(question: Question, changes: Sequence[str]) -> dict[str, Any]:
    if question.arguments is None:
        raise AnswerError(
            "The journal has no arguments for this question. If it is an approval that an earlier release asked for, "
            "`callboard resume` adds them."
        )
    arguments = dict(question.arguments)
    for change in changes:
        name, equals, value = change.partition("=")
        if not (name and equals):
            raise AnswerError(f"{change!r} is not NAME=VALUE. The arguments are: {', '.join(arguments) or 'none'}.")
        # Text stays text, or an order "17" would become a number.
        arguments[name] = value if isinstance(question.arguments.get(name), str) else _json_or_text(value)
    return {"arguments": arguments}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
