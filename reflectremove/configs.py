"""Building frozen dataclasses from JSON or TOML values, strictly."""

import dataclasses
import types
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

Config = TypeVar("Config")


def from_mapping(cls: type[Config], values: Mapping[str, Any]) -> Config:
    """Build `cls`, refusing unknown names and values of the wrong type."""
    hints = get_type_hints(cls)
    if unknown := sorted(values.keys() - hints.keys()):
        raise ValueError(f"unknown option {unknown[0]!r}; choose from {', '.join(hints)}")
    try:
        return cls(**{name: _convert(hints[name], value, name) for name, value in values.items()})
    except TypeError as error:  # a required value is missing
        raise ValueError(str(error)) from error


def with_options(config: Any, options: Mapping[str, Any]) -> Any:
    """`dataclasses.replace`, with the checks of `from_mapping`."""
    return from_mapping(type(config), {**vars(config), **options})


def _convert(hint: Any, value: Any, name: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):  # `X | None`
        return None if value is None else _convert(arguments[0], value, name)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"{name} must be one of {arguments}, got {value!r}")
        return value
    if origin is tuple and isinstance(value, list | tuple):
        if arguments[-1] is Ellipsis or len(arguments) == len(value):
            return tuple(_convert(arguments[0], item, name) for item in value)
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, Mapping):
        return from_mapping(hint, value)
    elif isinstance(value, (int, float) if hint is float else origin or hint):
        return value
    raise ValueError(f"{name} must be {hint if origin else hint.__name__}, got {value!r}")
