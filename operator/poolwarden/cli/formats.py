"""The forms that a command's output can take."""

from enum import StrEnum


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
