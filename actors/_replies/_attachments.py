"""Images and documents that go with a task or a tool's result."""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, Self

from attrs import frozen

from ...runtime._core import CONTAINERS, Blob, attachment_label, printable, shape_of
from .. import _stored as stored

MAX_BYTES = 20_000_000

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "application/pdf": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}%PDF-"),
}
_SPELLINGS = {"image/jpg": "image/jpeg", "application/x-pdf": "application/pdf"}

# Pydantic's own `context` would not get through a user's `model_dump`.
_labelling = ContextVar("labelling", default=False)


@stored.attachment
@frozen(repr=False)
class Attachment:
    """A PNG, JPEG, GIF or WebP image, or a PDF, of up to 20 MB. As text it is a label, such as `[image: receipt.png]`.

    The bytes' signature says what `media_type` is, and one that is given must agree. They are not decoded or
    scaled, so a damaged image goes through. Of a path in `name`, only the last part is kept. Two attachments are
    equal if their bytes and names are. Stalls, votes, `explore` and `diff` go by that, and not by the label.

    A task may be a list of texts and attachments, whose texts are joined by blank lines. Every agent of a pattern
    sees the attachments, even if it is given another text. A function that is a member gets only the text, but a
    team that it calls sees them. A team that a tool calls sees only those that the tool gives it, and the
    conversation's. An agent that is itself a tool sees none.

    A tool's attachments are on its result's note, for its own agent alone. One in a computed field is shown, and
    one in a field that Pydantic excludes is not. A model cannot write an attachment, so one is refused as a tool's
    parameter or in an agent's `output`.

    An attachment in a member's answer goes on to the next member, with `outcome.note(kind)`. Where the library
    joins work into one text, as in an `Orchestrator` or after an early stop, the answer is a list of that text and
    any attachments. A label carries no file, since two files may share one. So a text function in a `Pipeline`
    drops the files. To keep them, write a pattern that returns `[text, *context.attachments]`.

    A recording spells out the bytes once, and a replay or a resume with other bytes is refused. But `encode` holds
    them at each mention. Pydantic dumps an attachment to JSON as its three fields, with `data` in base64, and reads
    that back. `transcript.turns()` gives the label, the size and the SHA-256. A `Secret` is blanked in the name,
    but never in the bytes, which that would break.
    """

    data: bytes
    media_type: str = ""
    name: str = ""

    def __attrs_post_init__(self) -> None:
        data, media_type, name = self.data, self.media_type, self.name
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"An Attachment takes bytes, not {type(data).__name__}. For a file, use Attachment.read.")
        if not (isinstance(media_type, str) and isinstance(name, str)):
            raise TypeError('media_type and name are text, as in Attachment(data, "image/png", "receipt.png").')
        name = printable(re.split(r"[/\\]", name)[-1])
        _check_size(memoryview(data).nbytes, name)
        blob = data if type(data) is Blob else Blob(data)
        object.__setattr__(self, "data", blob)
        object.__setattr__(self, "media_type", _media_type(blob, media_type, name or "The attachment"))
        object.__setattr__(self, "name", name)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Takes the file's name, and not its folder. Inside a run, call it in an effect, so that it is recorded."""
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(
                f"Attachment.read takes a path, not {type(path).__name__}. For bytes, use Attachment(data)."
            )
        name = os.path.basename(path)
        with open(path, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, name)
            return cls(file.read(MAX_BYTES + 1), name=name)  # a pipe has no size

    def __str__(self) -> str:
        return attachment_label(self.media_type, self.name)

    def __repr__(self) -> str:
        return f"<Attachment {f'{self.name!r}, ' if self.name else ''}{self.media_type}, {len(self.data):,} bytes>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """In JSON it is an object of its three fields, with `data` as base64."""
        from pydantic_core import core_schema as schema

        def read(fields: dict[str, str]) -> Attachment:
            return cls(b64decode(fields.pop("data"), validate=True), **fields)

        names = ("data", "media_type", "name")
        form = schema.typed_dict_schema(
            {name: schema.typed_dict_field(schema.str_schema(), required=name == "data") for name in names},
            extra_behavior="ignore",
        )
        from_form = schema.no_info_after_validator_function(read, form)
        return schema.json_or_python_schema(
            from_form,
            schema.no_info_wrap_validator_function(lambda it, read: it if isinstance(it, cls) else read(it), from_form),
            serialization=schema.plain_serializer_function_ser_schema(_for_pydantic, info_arg=True),
        )


@contextmanager
def as_labels() -> Iterator[None]:
    """Meanwhile Pydantic writes an attachment's label, and not its bytes."""
    token = _labelling.set(True)
    try:
        yield
    finally:
        _labelling.reset(token)


def _for_pydantic(value: object, info: Any) -> object:
    from pydantic_core import PydanticSerializationUnexpectedValue

    if not isinstance(value, Attachment):  # a union then tries its next choice
        raise PydanticSerializationUnexpectedValue("Expected an Attachment")
    if not info.mode_is_json():
        return value
    if _labelling.get():
        return str(value)
    return {"data": b64encode(value.data).decode(), "media_type": value.media_type, "name": value.name}


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{name or 'The attachment'} is over the limit of {MAX_BYTES // 10**6} MB for an attachment. "
            "Scale the image down, or split the PDF."
        )


def _media_type(data: bytes, stated: str, what: str) -> str:
    if not data:
        raise ValueError(f"{what} is empty. Give the bytes of an image or a PDF.")
    found = next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), None)
    if found is None:
        raise ValueError(
            f"{what} is not a PNG, JPEG, GIF or WebP image, or a PDF. Convert it to one, or give its content as text."
        )
    kind = stated.partition(";")[0].strip().lower()
    if _SPELLINGS.get(kind, kind) not in ("", found):
        raise ValueError(f"{what} is {found} by its bytes, and not {stated!r}. Leave out media_type.")
    return found


Task = str | Attachment | Sequence[str | Attachment]


def split_task(task: Task | list[object], whose: str) -> tuple[str, tuple[Attachment, ...]]:
    """Its text, and its attachments."""
    if isinstance(task, str):
        return task, ()
    parts = task if isinstance(task, (list, tuple)) else [task]
    if wrong := [part for part in parts if not isinstance(part, (str, Attachment))]:
        is_file = isinstance(wrong[0], (bytes, os.PathLike))
        fix = "For a file, give Attachment.read(path)." if is_file else "For an outcome, give its .text."
        raise TypeError(
            f"The task for {whose} must be text, or a list of text and Attachments, "
            f"not {type(wrong[0]).__name__}. {fix}"
        )
    if not parts:
        raise TypeError(f"The task for {whose} is an empty list. Give text, or a list of text and Attachments.")
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    return text, unique(part for part in parts if isinstance(part, Attachment))


def as_attachments(attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    if attachments == ():
        return ()
    listed = tuple(attachments) if isinstance(attachments, Iterable) else (None,)
    if not all(isinstance(it, Attachment) for it in listed):
        raise TypeError("attachments must be a list of Attachments, as in [Attachment.read(path)].")
    return listed


def with_labels(text: str, attachments: Sequence[Attachment]) -> str:
    """With a line for each label that the text lacks."""
    if not attachments:
        return text
    return "\n".join(filter(None, [text, *(label for label in map(str, attachments) if label not in text)]))


def unique(attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    return tuple(dict.fromkeys(attachments))


def attachments_in(value: Any) -> Iterator[Attachment]:
    """At any depth, in the order in which `as_text` shows their labels."""
    if isinstance(value, Attachment):
        yield value
    elif isinstance(value, (set, frozenset)):
        found = (it for item in value for it in attachments_in(item))
        yield from sorted(found, key=lambda it: (str(it), it.data))
    else:
        for part in _parts(value):
            yield from attachments_in(part)


def _parts(value: Any) -> Iterable[Any]:
    if shape := shape_of(type(value)):
        if hasattr(type(value), "__pydantic_decorators__"):
            return _pydantic_parts(value, zip(shape.fields, shape.split(value), strict=True))
        return shape.split(value)
    if isinstance(value, (Mapping, SimpleNamespace)):
        return (part for pair in (value if isinstance(value, Mapping) else vars(value)).items() for part in pair)
    return value if isinstance(value, CONTAINERS) else ()


def _pydantic_parts(value: Any, fields: Iterable[tuple[str, Any]]) -> list[Any]:
    """Without the excluded fields, since one may have the label of another, and with the computed ones."""
    declared = getattr(type(value), "__pydantic_fields__", {})
    parts = [part for name, part in fields if not (name in declared and declared[name].exclude)]
    for name in type(value).__pydantic_decorators__.computed_fields:
        with suppress(Exception):  # then the text cannot have shown it
            parts.append(getattr(value, name))
    return parts
