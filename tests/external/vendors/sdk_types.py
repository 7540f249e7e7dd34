"""Holds a request to the types that the vendor's own SDK declares, with no further field allowed."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict


@cache
def fields_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, vars(sys.modules[kind.__module__]), include_extras=True)


def problem_with(value: object, kind: Any, place: str = "") -> str | None:
    """Says where `value` is not a `kind`, or returns None if it is one."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return problem_with(value, arguments[0], place)
    if origin in (Union, UnionType):
        problems = [problem_with(value, choice, place) for choice in arguments]
        # The choice that got furthest says most.
        return max(problems, key=lambda it: str(it).count(".")) if all(problems) else None
    if is_typeddict(kind) and isinstance(value, dict):
        return problem_with_fields(value, fields_of(kind), place)
    is_a_list = origin in (list, Iterable, Sequence) or "SequenceNotStr" in str(origin)
    if is_a_list and isinstance(value, list):
        found = (problem_with(item, arguments[0], f"{place}.{n}") for n, item in enumerate(value))
        return next(filter(None, found), None)
    return None if is_plainly(value, kind) else f"{place}: {str(value)[:80]!r} is not allowed"


def is_plainly(value: object, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    plain = get_origin(kind) or kind
    return (
        plain is object
        or (plain is float and type(value) is int)
        or (plain in (str, int, float, bool, dict, NoneType) and type(value) is plain)
    )


def problem_with_fields(value: dict[str, Any], fields: dict[str, Any], place: str) -> str | None:
    if unknown := value.keys() - fields.keys():
        return f"{place}: unknown fields {sorted(unknown)}"
    required = {name for name, kind in fields.items() if get_origin(kind) is Required}
    if missing := required - value.keys():
        return f"{place}: missing fields {sorted(missing)}"
    found = (problem_with(it, fields[name], f"{place}.{name}") for name, it in value.items())
    return next(filter(None, found), None)
