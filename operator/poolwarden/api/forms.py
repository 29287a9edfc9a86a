"""The forms that text must have, checked alike by the API server and by Python, and explained in words.

The schema keyword `pattern` is never used by itself, because a refusal then prints the regular expression.
"""

import re
from typing import Any

from pydantic import AfterValidator
from pydantic.fields import FieldInfo


def schema_without_cel(pattern: str, words: str) -> dict[str, Any]:
    """For where a CEL rule cannot go: a field of several types, or so many items that it would cost too much.

    The API server refuses other text with "supported values:" and the words.
    """
    return {
        "anyOf": [{"enum": [words]}, {"not": {"not": {"pattern": pattern}}}],
        "not": {"enum": [words]},
    }


def form(pattern: str, words: str, *, longest: int, with_cel: bool = True) -> FieldInfo:
    """An annotation for text. `words` follows "must be"."""

    def check(text: str) -> str:
        if len(text) > longest or not re.fullmatch(pattern, text):
            raise ValueError(f"must be {words}, of at most {longest} characters")
        return text

    rule = {"rule": f"self.matches(r'^({pattern})$')", "message": f"must be {words}"}
    schema: dict[str, Any] = (
        {"x-kubernetes-validations": [rule]} if with_cel else schema_without_cel(f"^({pattern})$", words)
    )
    info = FieldInfo(json_schema_extra={"maxLength": longest, **schema})
    info.metadata.append(AfterValidator(check))
    return info
