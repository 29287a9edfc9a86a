"""The base of every model, and the field types that they share."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from poolwarden.api.forms import form, schema_without_cel

Json = dict[str, Any]

# This is the most that PostgreSQL takes for a time in milliseconds.
MAX_SECONDS = 2147483
_DURATION = r"^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$"
# No sum of these parts passes MAX_SECONDS, so this form needs no CEL rule.
_SHORT_DURATION = r"^([0-9]{1,6}|([0-9]{1,2}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?)$"
_A_TIME = "whole seconds, or a time such as 90s, 10m or 1h30m"
# A name, an IPv4 address, or an IPv6 address. One colon would be host:port.
_HOST = (
    r"[A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*",
    "one host name or address, with no port",
)
_SQL_NAME = r"[^\x00-\x1f\x7f]+", "a name with no control character"


class Rule(NamedTuple):
    """One check across fields, written for the API server and for Python side by side."""

    message: str
    cel: str
    holds: Callable[[Any], bool]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        # The API server reads a key with nothing after it as absent.
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _keep_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise ValueError(rule.message)
        return self

    def as_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def one_of(*fields: str) -> Rule:
    # dyn() lets CEL see a field that has no single type.
    present = ", ".join(f"has(dyn(self).{to_camel(field)})" for field in fields)
    return Rule(
        f"set exactly one of {', '.join(map(to_camel, fields))}",
        f"[{present}].exists_one(x, x)",
        lambda model: sum(getattr(model, field) is not None for field in fields) == 1,
    )


def not_both(first: str, second: str) -> Rule:
    return Rule(
        f"set {to_camel(first)} or {to_camel(second)}, not both",
        f"!(has(self.{to_camel(first)}) && has(self.{to_camel(second)}))",
        lambda model: getattr(model, first) is None or getattr(model, second) is None,
    )


def keyed_by(field: str) -> FieldInfo:
    """An annotation for a list in which no two items share this field."""

    def unique(items: list[Model]) -> list[Model]:
        for value, count in Counter(getattr(item, field) for item in items).items():
            if count > 1:
                raise ValueError(f"{to_camel(field)} {value!r} is listed twice")
        return items

    schema: Json = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [to_camel(field)]}
    info = FieldInfo(json_schema_extra=schema)
    info.metadata.append(AfterValidator(unique))
    return info


def explain(error: ValidationError, *, prefix: str = "") -> str:
    """One line that names each bad field and says what is wrong with it."""
    faults = []
    for fault in error.errors():
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        message = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
        faults.append(f"{(prefix + path).lstrip('.')}: {message.removeprefix('Value error, ')}".lstrip(": "))
    return "; ".join(faults)


def parse_seconds(given: object) -> int:
    seconds = given if type(given) is int else -1
    if isinstance(given, str) and given and (match := re.fullmatch(_DURATION, given)):
        seconds = sum(int(n) * unit for n, unit in zip(match.groups("0"), (1, 3600, 60, 1), strict=True))
    if not 0 <= seconds <= MAX_SECONDS:
        raise ValueError(f'must be seconds from 0 to {MAX_SECONDS}, or a time such as "90s", "10m" or "1h"')
    return seconds


def _parse_short_seconds(given: object) -> int:
    if isinstance(given, str) and not re.fullmatch(_SHORT_DURATION, given):
        raise ValueError(f"must be {_A_TIME}, under 100h")
    return parse_seconds(given)


_TIME: Json = {
    "x-kubernetes-int-or-string": True,
    "minimum": 0,
    "maximum": MAX_SECONDS,
    "minLength": 1,
    "maxLength": 20,
}
_NOT_TOO_LONG = {
    "rule": "type(self) == int || duration(self.endsWith('s') || self.endsWith('m') || "
    f"self.endsWith('h') ? self : self + 's') <= duration('{MAX_SECONDS}s')",
    "message": f"must be {_A_TIME}, of at most {MAX_SECONDS} seconds",
}
Seconds = Annotated[
    int,
    BeforeValidator(parse_seconds),
    WithJsonSchema(
        _TIME | schema_without_cel(_DURATION, _A_TIME) | {"x-kubernetes-validations": [_NOT_TOO_LONG]}
    ),
]
# For the items of a list, where the API server finds the rule above too costly.
ShortSeconds = Annotated[
    int,
    BeforeValidator(_parse_short_seconds),
    WithJsonSchema(_TIME | schema_without_cel(_SHORT_DURATION, f"{_A_TIME}, under 100h")),
]
Flag = Annotated[bool, Field(strict=True)]
Port = Annotated[int, Field(strict=True, ge=1, le=65535)]
Count = Annotated[int, Field(strict=True, ge=0, le=1_000_000)]
Positive = Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
Host = Annotated[str, form(*_HOST, longest=253)]
Hosts = Annotated[
    list[Annotated[str, form(*_HOST, longest=253, with_cel=False)]], Field(min_length=1, max_length=16)
]
ObjectName = Annotated[
    str,
    form(
        r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?",
        "the name of an object: lower-case letters, digits, dashes and dots",
        longest=253,
    ),
]
SecretKey = Annotated[
    str,
    form(r"[A-Za-z0-9_.-]+", "a key of a Secret: letters, digits, dashes, dots and underscores", longest=253),
]
SqlName = Annotated[str, form(*_SQL_NAME, longest=63)]
# For a list inside a list.
ListedSqlName = Annotated[str, form(*_SQL_NAME, longest=63, with_cel=False)]
LabelKey = Annotated[
    str, form(r"[A-Za-z0-9][A-Za-z0-9_./-]*", "the key of a label, such as example.com/role", longest=317)
]
LabelValue = Annotated[
    str,
    form(
        r"[A-Za-z0-9_.-]*", "the value of a label: letters, digits, dashes, dots and underscores", longest=63
    ),
]
