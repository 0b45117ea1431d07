"""Checks data against users' types, and gives their JSON Schemas: for outputs and for tools' arguments."""

import datetime as dt
import itertools
import json
import typing
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from types import UnionType
from typing import Any
from uuid import UUID

from ...runtime import Unrecordable
from ...runtime._core import (
    Adapter,
    Need,
    adapter_of,
    check_recordable,
    check_records,
    hints_in,
    is_model,
    later_fields,
    plain_collection,
    values_in,
    with_instances,
)
from ._attachments import Attachment
from ._serialised import own_serialiser
from ._text import Unreadable

Schema = dict[str, Any]

_KEPT = (bytes, bytearray, dt.datetime, dt.date, dt.time, dt.timedelta, Decimal, UUID)


def type_name(annotation: Any) -> str:
    """The same on every version of Python."""
    cls = annotation if type(annotation) is type else typing.get_origin(annotation) or annotation
    return cls.__name__ if isinstance(cls, type) and cls is not UnionType else "value"


def _is_pydantic(cls: Any) -> bool:
    return isinstance(cls, type) and hasattr(cls, "model_validate")


def convert(data: Any, annotation: Any, *, by_pydantic: bool = True) -> Any:
    """`data` as a value of that type. It may hold instances already, whose fields are checked too."""
    if annotation is Any or annotation is object:
        return data
    adapter = adapter_of(annotation) if by_pydantic else None
    try:
        value = _by_pydantic(data, adapter) if adapter else _by_msgspec(data, annotation)
    except (ValueError, TypeError, OverflowError) as error:
        problem = (adapter and _plain_problem(data, adapter)) or error
        raise Unreadable(f"{str(problem)[:300].rstrip('.')}.") from None
    if isinstance(value, (float, Decimal)) and not Decimal(value).is_finite():
        raise Unreadable(f"Expected a finite number, got {value}.")
    return data if type(data) is annotation else value


def _by_msgspec(data: Any, annotation: Any) -> Any:
    import msgspec

    try:
        return with_instances(data, msgspec.convert(_plain(data), annotation, strict=False, dec_hook=_from_plain))
    except msgspec.ValidationError as error:  # which is no ValueError in its older versions
        raise ValueError(str(error)) from None


def _by_pydantic(data: Any, adapter: Adapter) -> Any:
    try:
        text = json.dumps(data)
    except TypeError:  # a script or a pattern gave instances
        check_records(data)
        for it in values_in(data):
            if is_model(type(it)) and not own_serialiser(type(it)):  # it may have been changed since it was made
                _from_plain(type(it), _plain(it))
        try:
            return adapter.check(data)
        except ValueError as error:  # they may be of other classes, with the same fields
            try:
                text = json.dumps(_plain(data), default=str)
            except TypeError:
                raise error from None
    return adapter.check_json(text)


def _plain_problem(data: Any, adapter: Adapter) -> ValueError | None:
    """Data of the wrong shape is told so in the same words, whether or not its type has bounds."""
    if is_model(adapter.annotation) or adapter.reshapes:
        return None
    try:
        _plain_schemas([adapter.annotation])
        _by_msgspec(data, adapter.annotation)
    except ValueError as problem:
        return problem
    except (TypeError, OverflowError):
        pass
    return None


def _plain(data: Any) -> Any:
    import msgspec

    return msgspec.to_builtins(data, builtin_types=_KEPT, enc_hook=_to_plain)


def _to_plain(value: Any) -> Any:
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, deque):
        return list(value)
    if _is_pydantic(type(value)):
        return value.model_dump(mode="json", by_alias=True, warnings=False)
    raise TypeError(f"A {type(value).__name__} is not data")


def _from_plain(cls: Any, data: Any) -> Any:
    if _is_pydantic(cls):
        from pydantic import ValidationError

        try:  # as JSON, so that a strict model takes a date as text
            return cls.model_validate_json(json.dumps(data, default=str))
        except ValidationError as error:  # its own text holds a URL with its version
            problems = (f"{'.'.join(map(str, it['loc'])) or cls.__name__}: {it['msg']}" for it in error.errors())
            raise ValueError("; ".join(problems)) from None
    if like := plain_collection(cls):
        return (typing.get_origin(cls) or cls)(_by_msgspec(data, like))
    if cls is object:
        return data
    if not isinstance(data, str):
        raise TypeError(f"Expected a path as `str`, got `{type(data).__name__}`")
    return cls(data)


def schemas(annotations: Sequence[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    """A schema for each type, and the `$defs` that they share. Raises `TypeError` for a type that JSON cannot fill."""
    if any(hint is Attachment for it in annotations for hint, _ in hints_in(it)):
        raise TypeError("An Attachment cannot be read from JSON. Take its name, and look it up.")
    adapters = [it if it and _needs_own_schema(it) else None for it in map(adapter_of, annotations)]
    found, defs = _plain_schemas([Any if own else it for it, own in zip(annotations, adapters, strict=True)])
    for index, adapter in enumerate(adapters):
        if adapter:
            found[index] = _borrow(adapter.pydantic.json_schema, defs)
    return found, defs


def _needs_own_schema(adapter: Adapter) -> bool:
    """Whether the plain one would say too little, or cannot be made."""
    with suppress(TypeError):
        return adapter.need is Need.SCHEMA or not _plain_schemas([adapter.annotation])
    return True


def _borrow(make: Callable[..., Schema], defs: dict[str, Schema]) -> Schema:
    """Pydantic's schema. Its `$defs` join `defs`, under other names if another class has one of them."""
    from pydantic import PydanticUserError

    for suffix in itertools.chain([""], map(str, itertools.count(2))):
        try:
            schema = dict(make(ref_template=f"#/$defs/{{model}}{suffix}") if suffix else make())
        except PydanticUserError as error:
            raise TypeError(error.message) from None
        own = {name + suffix: _tidy(it) for name, it in schema.pop("$defs", {}).items()}
        if all(defs.get(name, it) == it for name, it in own.items()):
            break
    defs.update(own)
    return _tidy(schema)  # type: ignore[no-any-return]


def _plain_schemas(annotations: Sequence[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    import msgspec

    borrowed: dict[str, Schema] = {}

    def hook(cls: type) -> Schema:
        if _is_pydantic(cls):
            return _borrow(cls.model_json_schema, borrowed)  # type: ignore[attr-defined]
        if like := plain_collection(cls):
            (schema,), defs = _plain_schemas([like])
            borrowed.update(defs)
            return schema
        if cls is object or (isinstance(cls, type) and issubclass(cls, PurePath)):
            return {} if cls is object else {"type": "string"}
        raise LookupError(
            f"{type_name(cls)} cannot be read from JSON. "
            "Use plain data, an enum, a dataclass, an attrs class or a Pydantic model."
        )

    try:
        found, defs = msgspec.json.schema_components(annotations, schema_hook=hook)
    except LookupError as error:
        raise TypeError(str(error)) from None
    except NameError as error:
        raise TypeError(f"{error}. Define or import that name at the top level of the module.") from None
    _drop_later_fields(annotations, defs)
    return [_tidy(it) for it in found], {name: _tidy(it) for name, it in {**borrowed, **defs}.items()}


def _drop_later_fields(annotations: Sequence[Any], defs: dict[str, Schema]) -> None:
    """The library's own classes, such as `Note`, keep the schemas that they were released with."""
    classes = {hint for it in annotations for hint, _ in hints_in(it) if isinstance(hint, type)}
    for cls in classes:
        for name in later_fields(cls) if cls.__name__ in defs else ():
            item = defs[cls.__name__]["properties"].pop(name, {}).get("items", {}).get("$ref", "").rpartition("/")[2]
            if all(it.__name__ != item for it in classes):
                defs.pop(item, None)


def schema_of(annotation: Any) -> Schema:
    """With the class itself at the top, where providers want it."""
    (schema,), defs = schemas([annotation])
    check_recordable(annotation, "An answer of this type")
    if any((typing.get_origin(it) or it) in (Iterable, Generator) for it, _ in hints_in(annotation)):
        raise Unrecordable("Pydantic makes an Iterable into an iterator, which cannot be recorded. Use a list.")
    if ref := schema.pop("$ref", None):
        name = ref.rpartition("/")[2]
        recursive = json.dumps(ref) in json.dumps(defs, default=str)
        schema = {**(defs[name] if recursive else defs.pop(name)), **schema}
    return {**schema, "$defs": defs} if defs else schema


def _tidy(schema: Any) -> Any:
    """Without titles, which cost tokens and say nothing, and with a type on every enum of words."""
    if isinstance(schema, list):
        return list(map(_tidy, schema))
    if not isinstance(schema, dict):
        return schema
    tidy = {name: part for name, part in schema.items() if name != "title"}
    for name in tidy.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"}:
        tidy[name] = _tidy(tidy[name])
    if "properties" in tidy:
        tidy["properties"] = {name: _tidy(part) for name, part in tidy["properties"].items()}
    if "enum" in tidy and all(isinstance(value, str) for value in tidy["enum"]):
        tidy["type"] = "string"
    return tidy


def sketch(schema: Any, defs: dict[str, Schema], within: tuple[str, ...] = ()) -> str:
    """A schema as a blank form, which a small model fills in, where it would echo the schema itself."""
    if not isinstance(schema, dict):
        return "<anything>"
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return "{...}" if name in within else sketch({**defs[name], **_described(schema)}, defs, (*within, name))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(sketch({**_described(schema), **choice}, defs, within) for choice in choices)
    if "enum" in schema or "const" in schema:
        return " or ".join(json.dumps(it, ensure_ascii=False) for it in schema.get("enum") or [schema["const"]])
    kind = schema.get("type", "anything")
    if "properties" in schema:
        return (
            "{" + ", ".join(f'"{name}": {sketch(it, defs, within)}' for name, it in schema["properties"].items()) + "}"
        )
    if kind == "object":
        return f'{{"<key>": {sketch(schema.get("additionalProperties"), defs, within)}, ...}}'
    if kind == "array":
        fixed = [sketch(it, defs, within) for it in schema.get("prefixItems", ())]
        return f"[{', '.join(fixed or [sketch(schema.get('items'), defs, within), '...'])}]"
    if kind in ("null", "boolean"):
        return "null" if kind == "null" else "true or false"
    word = schema.get("format", "text" if kind == "string" else kind)
    blank = f"<{word}: {schema['description']}>" if "description" in schema else f"<{word}>"
    return f'"{blank}"' if kind == "string" else blank


def _described(schema: Schema) -> Schema:
    return {"description": schema["description"]} if "description" in schema else {}
