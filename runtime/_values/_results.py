"""An effect's result, recorded so that it comes back whole.

It is encoded, read back and compared. Where it came back altered, and only there, its record gains a mark:
which class of that name it is, which of its fields were set, and the state that it holds beside them.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from .._errors import RecordingError, Unrecordable
from .._stored import form_of, stored_name
from ._blobs import is_attachment
from ._classes import beside, classes_named, field_hints, is_near, label, named_outright
from ._codec import encode, is_own_data, plain, verbatim, with_text
from ._reader import NESTED, Reader, parts_of, path_class, unnamed
from ._shapes import Token, shape_of
from ._snapshot import ATOMS, relinked, snapshot
from ._state import Lost, state_of, state_reader
from ._wrappers import is_secret, well_known, wrapper_of

_CONTAINERS = (list, tuple, set, frozenset, dict)
_DEEPEST_STATE = 3  # state within state; such objects may point at each other without end
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
_HOLDS_CLASS = re.compile(r'{"\$(?:enum|path)?":')
_ABSENT = object()


def encode_result(value: object, annotation: Any) -> Any:
    """Raises `Unrecordable` or `RecordingError` if `decode` could not give the value back."""
    return value if is_own_data(value) else _Marker(annotation).encoded(snapshot(value), annotation)


def read_result(data: Any, annotation: Any) -> tuple[Any, Any]:
    """The value, and what to put in the transcript for it."""
    if type(data) not in NESTED:
        return data, data
    reader = Reader(annotation)
    value = reader.whole(data, annotation)
    return value, verbatim(data) if reader.marked else snapshot(value)


class _Same(Token):
    """In state, a part of the value itself."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __token__(self) -> tuple[str, str]:
        return "same", self.path


class _Visit(NamedTuple):
    path: str
    value: Any
    data: Any
    hint: Any


def _nodes(value: Any, data: Any, hint: Any, path: str = "") -> Iterator[_Visit]:
    """Each part that is more than a JSON scalar, with its data and the hint under which it will be read."""
    yield _Visit(path, value, data, hint)
    if type(data) is dict and "$" in data:
        hints = {"$value": hint} if "$value" in data else field_hints(type(value))
        for step, part in parts_of(value).items():
            if type(item := data.get(step)) in NESTED:
                yield from _nodes(part, item, hints.get(step, Any), f"{path}/{step}")
    elif type(value) in _CONTAINERS and not NESTED.isdisjoint(map(type, items := _items(data))):
        for (step, part), item in zip(parts_of(value).items(), items, strict=False):
            if type(item) in NESTED:
                yield from _nodes(part, item, hint, f"{path}/{step}")


def _items(data: Any) -> list[Any]:
    if type(data) is list:
        return data
    if (tag := next(iter(data), ""))[:1] != "$":
        return [part for pair in data.items() for part in pair]
    return [part for pair in data[tag] for part in pair] if tag == "$dict" else list(data[tag])


class _Marker:
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.root: Any = None  # the value as it came back
        self._nodes: list[_Visit] = []
        self._labels: dict[tuple[type, int], str] = {}

    def encoded(self, value: Any, hint: Any, depth: int = 0) -> Any:
        data, text = with_text(value)
        if not _HOLDS_CLASS.search(text):
            if '{"$' in text:
                self._read(data, hint)
            return data
        nodes = list(_nodes(value, data, hint))
        for node in nodes:
            self._mark_class(node)
        records = [node for node in nodes if type(node.data) is dict and "$" in node.data]
        twin = self._read_unaltered(value, data, hint, records)
        if not depth:
            self.root, self._nodes = twin, nodes
        if records := [node for node in records if not _is_whole(node.value)]:
            twins = {node.path: node.value for node in _nodes(twin, data, hint)}
            for node in records:
                if node.path in twins:  # a class's own __from_record__ may arrange its parts otherwise
                    self._mark_state(node, twins[node.path], depth)
        return data

    def _read(self, data: Any, hint: Any) -> Any:
        return Reader(self.annotation, self.root).whole(data, hint)

    def _mark_class(self, node: _Visit) -> None:
        value, data, cls = node.value, node.data, type(node.value)
        if isinstance(value, PurePath) and type(path_class(node.hint)()) is not cls:
            cls = Path if cls is type(Path()) else cls  # whose own name is the platform's
            _rewrap(data, cls, data["$path"])
        if type(data) is not dict or not ("$" in data or "$enum" in data) or is_attachment(data):
            return
        if (key := (cls, id(node.hint))) not in self._labels:
            self._labels[key] = self._label(cls, node.hint)
        if which := self._labels[key]:
            if "$enum" in data:
                _rewrap(data, cls, data["$enum"][1])
            data["$class"] = which

    def _label(self, cls: type, hint: Any) -> str:
        """Empty if the name alone finds the class, whatever else may be imported by then."""
        name, hints = stored_name(cls), (hint, self.annotation)
        if named_outright(hint).get(name) is cls:
            return ""
        if next(classes_named(name, *hints), None) is cls and (cls is well_known(name) or is_near(cls, *hints)):
            return ""
        if cls in classes_named(name, *hints):
            return label(cls, classes_named(name, *hints))
        rivals = list(classes_named(name, *hints))
        if rivals and (rivals[0].__module__, rivals[0].__qualname__) == (cls.__module__, cls.__qualname__):
            return ""  # it has been defined again, as in a notebook
        if (wrapper := wrapper_of(cls)) and not rivals and is_secret(cls):
            wrapper.wrap(cls, None)  # which says why no annotation would help
        raise unnamed(f"{cls.__module__}.{cls.__qualname__}" if rivals else name)

    def _read_unaltered(self, value: Any, data: Any, hint: Any, records: list[_Visit]) -> Any:
        """A class's own code may not bear being run again on the fields that it has worked on."""
        if rerun := [node for node in records if (shape := shape_of(type(node.value))) and shape.join_as_is]:
            with suppress(Exception):
                if plain(snapshot(twin := self._read(data, hint))) == plain(value):
                    return twin
            for node in rerun:
                if not _survives_joining(node.value):
                    node.data["$as_is"] = True
        try:
            return self._read(data, hint)
        except RecordingError:
            raise
        except Exception as error:
            raise RecordingError(f"The value cannot be rebuilt ({type(error).__name__}: {error}).") from None

    def _mark_state(self, node: _Visit, twin: Any, depth: int) -> None:
        value, data, cls = node.value, node.data, type(node.value)
        if (wrapper := wrapper_of(cls)) and wrapper.copy:
            if not _alike(value, twin, set()):
                raise Unrecordable(f"This {cls.__name__} is not the same once it has been serialised. Use plain data.")
            return
        if (given := getattr(value, "__pydantic_fields_set__", None)) != getattr(twin, "__pydantic_fields_set__", None):
            data["$set_fields"] = encode(sorted(given or ()))
        fields = shape.fields if (shape := shape_of(cls)) else ()
        if "__pydantic_extra__" not in fields and getattr(value, "__pydantic_extra__", None):
            raise Unrecordable(f'This {cls.__name__} has extra fields, which need extra="allow" in its class.')
        theirs, state = state_of(twin, fields), {}
        for name, part in state_of(value, fields).items():
            if name[:2] == "__" or name[:1] == "$" or _alike(part, _derived(twin, name, theirs), set()):
                continue
            if (kept := self._kept(part, cls, depth)) is not _ABSENT:
                state[name] = kept
            elif _is_cached(cls, name):
                pass  # it is worked out again when it is needed
            elif name not in theirs or name == "default_factory":
                state[name] = {"$lost": f"{cls.__name__}.{name} (a {type(part).__name__})"}
            else:  # code that fills it in on first use must still find its default
                warnings.warn(
                    f"{cls.__name__}.{name} holds a {type(part).__name__} that cannot be recorded, so the effect's "
                    f"caller gets it as a new {cls.__name__} has it. Keep plain data there, or annotate its class.",
                    stacklevel=1,
                )
        if state:
            data["$state"] = state

    @cached_property
    def _places(self) -> dict[int, tuple[Any, Any]]:
        parts = (node for node in self._nodes if type(node.value) not in (*ATOMS, tuple, frozenset))
        return {id(node.value): (_Same(node.path), node.value) for node in parts}

    def _kept(self, part: Any, owner: type, depth: int) -> Any:
        if depth < _DEEPEST_STATE:
            with suppress(Unrecordable, RecordingError):
                return self.encoded(snapshot(relinked(part, self._places)), beside(owner), depth + 1)
        return _ABSENT


def _rewrap(data: dict[str, Any], cls: type, inner: Any) -> None:
    data.clear()
    data |= {"$": stored_name(cls), "$value": inner}


def _is_whole(value: Any) -> bool:
    """Whether it holds nothing but its fields, or its class answers for the rest."""
    cls: type = type(value)
    if isinstance(value, (Enum, PurePath)) or hasattr(cls, "__to_record__") or form_of(cls):
        return True
    shape = shape_of(cls)
    return not (shape is None or hasattr(cls, "model_construct") or state_reader(cls, shape.fields)(value))


def _survives_joining(value: Any) -> bool:
    shape = shape_of(type(value))
    with suppress(Exception):
        return shape is not None and plain(snapshot(shape.join(shape.split(snapshot(value))))) == plain(value)
    return False


def _is_cached(cls: type, name: str) -> bool:
    found = getattr(cls, name, None)
    return isinstance(found, cached_property) or (hasattr(cls, "__attrs_attrs__") and hasattr(cls, "__getattr__"))


def _derived(twin: Any, name: str, state: dict[str, Any]) -> Any:
    """What the caller would find under that name."""
    if name not in state and _is_cached(type(twin), name):
        with suppress(Exception):
            return getattr(twin, name)
    return state.get(name, _ABSENT)


def _alike(one: Any, other: Any, seen: set[tuple[int, int]], depth: int = 0) -> bool:
    """Stricter than ==, and able to compare what cannot be recorded, such as two fresh locks."""
    cls = type(one)
    if one is other or (id(one), id(other)) in seen:
        return True
    if cls is not type(other) or cls is Lost or depth > 100:
        return False
    if cls in ATOMS:
        return not isinstance(one, (type, Token)) and plain(one) == plain(other)
    try:
        ours, theirs = ({**parts_of(it), **state_of(it)} for it in (one, other))
    except (Unrecordable, AttributeError, TypeError, ValueError):
        return False
    if not ours and not theirs and cls not in _CONTAINERS:
        return _ADDRESS.sub("", repr(one)) == _ADDRESS.sub("", repr(other))
    if state_of(one) or shape_of(cls):  # only these can lead back to themselves, and they outlive the comparison
        seen.add((id(one), id(other)))
    return (
        getattr(one, "__pydantic_fields_set__", None) == getattr(other, "__pydantic_fields_set__", None)
        and ours.keys() == theirs.keys()
        and all(_alike(part, theirs[step], seen, depth + 1) for step, part in ours.items())
    )
