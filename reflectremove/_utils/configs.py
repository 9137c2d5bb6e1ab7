"""Frozen dataclasses whose values are checked, for configs, cards and recipes."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, dataclass_transform

import pydantic

Share = Annotated[float, pydantic.Field(ge=0, le=1)]
# Bounds on what a file can ask to be built.
Width = Annotated[int, pydantic.Field(ge=1, le=4096)]
Count = Annotated[int, pydantic.Field(ge=0, le=128)]
Few = Annotated[int, pydantic.Field(ge=1, le=64)]


@dataclass_transform(frozen_default=True)
def checked[Config](cls: type[Config]) -> type[Config]:
    rules = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, config=rules)  # type: ignore[return-value]


def from_mapping[Config](cls: type[Config], values: Mapping[str, Any]) -> Config:
    """Build a `checked` class from JSON or TOML values, or say in one line what is wrong."""
    try:
        return cls(**values)
    except pydantic.ValidationError as error:
        faults = error.errors()
        # Of a union's members, report on the one that came closest.
        counts = Counter(x["loc"][:2] for x in faults)
        fault = min(faults, key=lambda x: counts[x["loc"][:2]])
        name, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "unexpected_keyword_argument":
            choices = ", ".join(vars(cls)["__dataclass_fields__"])
            cause = "no such option" + f"; choose from {choices}" * ("." not in name)
        elif name and fault["type"] != "missing":
            cause += f", got {fault['input']!r}"
        raise ValueError(f"{name}: {cause}" if name else cause) from None


def with_options(config: Any, options: Mapping[str, Any]) -> Any:
    """`dataclasses.replace`, with the errors of `from_mapping`."""
    return from_mapping(type(config), {**vars(config), **options})
