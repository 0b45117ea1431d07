"""All that a policy sees."""

from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from .. import _stored as stored
from .._replies._attachments import Attachment, as_attachments, with_labels
from .._replies._reader import format_hint

if TYPE_CHECKING:
    from ._tools import Tool


@stored.note
@frozen(slots=False)  # as for the other records of every turn: attrs fills a frozen class's slots slowly
class Note:
    """Something that was said. `value` is the typed thing behind `text`, where there is one."""

    sender: str
    kind: str
    text: str
    value: Any = None
    call_id: str = ""  # on a tool's result
    attachments: tuple[Attachment, ...] = field(default=(), converter=as_attachments, repr=False)
    owner: str = field(default="", kw_only=True, repr=False)  # in a conversation, the one agent that is shown it

    def __str__(self) -> str:
        return f"[{self.kind} from {self.sender}]\n{with_labels(self.text, self.attachments)}"


@stored.view
@frozen(kw_only=True, slots=False)
class View:
    """What an agent knows when it takes a turn.

    - `agent` is its name, and `persona` its role and instructions. `turn` counts from 1.
    - `task` is the task's text, and `attachments` are its images and PDFs.
    - `instruction` is what the pattern wants of this turn.
    - `inputs` are `Note`s of what others said that this agent may see.
    - `history` has its own notes in this call of the team, of the kinds "reply", "result", "error" (a tool's) and
      "correction". Those from `since` on belong to the present request.
    - `conversation` has the earlier tasks and answers of a chat, and its own calls and results if those are kept.
    - `expects` is the type of reply that is wanted, and `options` are the names that it may use.
    - `tools` are what it may call, and `handoffs` those to whom it may hand off.

    `all(kind)` and `last(kind)` find notes of one kind in the inputs and the history.

    A policy returns text, a value of the expected type, a `Call`, a `Handoff`, or a list of calls and handoffs. To
    give text and calls together, to cite sources, or to say that it was cut off, it returns a `Reply`.
    """

    agent: str
    task: str
    persona: str = ""  # its role and instructions
    instruction: str = ""
    inputs: tuple[Note, ...] = ()
    history: tuple[Note, ...] = ()
    since: int = 0
    conversation: tuple[Note, ...] = ()  # earlier tasks and answers, and its own calls if those are kept
    expects: Any = str
    options: tuple[str, ...] = ()
    handoffs: tuple[str, ...] = ()
    tools: tuple["Tool", ...] = ()
    turn: int = 1
    attachments: tuple[Attachment, ...] = field(default=(), converter=as_attachments, repr=False)  # the task's

    def all(self, kind: str) -> list[Note]:
        return [note for note in (*self.inputs, *self.history) if note.kind == kind]

    def last(self, kind: str) -> Note | None:
        notes = self.all(kind)
        return notes[-1] if notes else None

    @property
    def hint(self) -> str:
        """Says in words what form the reply must take; empty for plain text."""
        return format_hint(self.expects, self.options)

    @property
    def text(self) -> str:
        """The whole as one prompt."""
        earlier, present = self.history[: self.since], self.history[self.since :]
        task = with_labels(self.task, self.attachments)
        parts = [self.persona, *self.conversation, task, *earlier, *self.inputs, self.instruction, self.hint]
        return "\n\n".join(filter(None, map(str, [*parts, *present])))
