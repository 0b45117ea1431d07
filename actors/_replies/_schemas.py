"""Checks data against users' types, and gives their JSON Schemas: for outputs and for tools' arguments."""

import datetime as dt
import json
import typing
from collections.abc import Sequence
from decimal import Decimal
from pathlib import PurePath
from types import UnionType
from typing import Any
from uuid import UUID

from ._text import Unreadable

Schema = dict[str, Any]

_KEPT = (bytes, bytearray, dt.datetime, dt.date, dt.time, dt.timedelta, Decimal, UUID)


def type_name(annotation: Any) -> str:
    """The same on every version of Python."""
    cls = typing.get_origin(annotation) or annotation
    return cls.__name__ if isinstance(cls, type) and cls is not UnionType else "value"


def _is_pydantic(cls: Any) -> bool:
    return isinstance(cls, type) and hasattr(cls, "model_validate")


def convert(data: Any, annotation: Any) -> Any:
    """`data` as a value of that type. It may hold instances already, whose fields are checked too."""
    import msgspec

    if annotation is Any or annotation is object:
        return data
    try:
        plain = msgspec.to_builtins(data, builtin_types=_KEPT, enc_hook=_to_plain)
        value = msgspec.convert(plain, annotation, strict=False, dec_hook=_from_plain)
    except (ValueError, TypeError, OverflowError, msgspec.ValidationError) as error:
        raise Unreadable(f"{str(error)[:300].rstrip('.')}.") from None
    if isinstance(value, (float, Decimal)) and not Decimal(value).is_finite():
        raise Unreadable(f"Expected a finite number, got {value}.")
    return data if type(data) is annotation else value


def _to_plain(value: Any) -> Any:
    if isinstance(value, PurePath):
        return value.as_posix()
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
    if cls is object:
        return data
    if not isinstance(data, str):
        raise TypeError(f"Expected a path as `str`, got `{type(data).__name__}`")
    return cls(data)


def schemas(annotations: Sequence[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    """A schema for each type, and the `$defs` that they share. Raises `TypeError` for a type that JSON cannot fill."""
    import msgspec

    borrowed: dict[str, Schema] = {}

    def hook(cls: type) -> Schema:
        if _is_pydantic(cls):
            schema = cls.model_json_schema()  # type: ignore[attr-defined]
            borrowed.update(schema.pop("$defs", {}))
            return dict(schema)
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
    return [_tidy(it) for it in found], {name: _tidy(it) for name, it in {**borrowed, **defs}.items()}


def schema_of(annotation: Any) -> Schema:
    """With the class itself at the top, where providers want it."""
    (schema,), defs = schemas([annotation])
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
