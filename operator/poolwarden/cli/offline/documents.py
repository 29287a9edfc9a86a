"""Reads input files. They may hold Secrets, so an error gives a line's number and never its text."""

import sys
from collections.abc import Hashable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from poolwarden.api.base import Json
from poolwarden.cli.errors import Failure

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64
# Counted with aliases expanded. A node weighs as much as this many characters.
_NODE = 16
_MAX_WEIGHT = 2 * MAX_BYTES
_TAG = "tag:yaml.org,2002:"


def read_text(path: str) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Failure(f"{path} is over {MAX_BYTES // 2**20} MiB. Pass only the objects that matter")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Failure(f"{path} is not UTF-8 text. Save it as UTF-8") from None


def read_beside(path: str, named: str) -> str | None:
    """The file of that name in the same folder, if there is one. No other folder is read."""
    beside = Path(path).absolute().parent / named.rpartition("/")[2]
    return read_text(str(beside)) if path != "-" and beside.is_file() else None


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _at(key, "a key must be text. If this is a template, render it first")
            if key.value in seen:
                raise _at(key, "this key is given twice. Remove one, or put --- between objects")
            seen.add(key.value)
            key.tag = key.tag if key.tag == f"{_TAG}merge" else f"{_TAG}str"
        return super().construct_mapping(node, deep)


# Kubernetes reads YAML as JSON, which has no such types.
for _name in ("timestamp", "value"):
    yaml.add_constructor(_TAG + _name, lambda _, node: node.value, _Loader)


def _at(place: yaml.Event | yaml.Node, fault: str) -> Failure:
    return Failure(f"line {place.start_mark.line + 1 if place.start_mark else 1}: {fault}")


class _Extent(NamedTuple):
    weight: int
    depth: int


def _check_extent(text: str) -> None:
    """On the stream of events, before anything recurses or expands."""
    anchors: dict[str | None, _Extent] = {}
    # Each open collection's anchor, and its extent so far.
    stack: list[tuple[str | None, _Extent]] = [(None, _Extent(0, 0))]
    for event in yaml.parse(text, _Loader):
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise _at(event, "tags are not supported. Quote a value that begins with !")
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            stack.append((event.anchor, _Extent(_NODE, 1)))
            extent = _Extent(0, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, extent = stack.pop()
            anchors[anchor] = extent
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = extent = _Extent(_NODE + len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _at(
                    event, "an alias must follow the end of its anchor. Quote a value that begins with *"
                )
            extent = anchors[event.anchor]
        else:
            continue
        anchor, outer = stack[-1]
        stack[-1] = anchor, _Extent(outer.weight + extent.weight, max(outer.depth, extent.depth + 1))
        if len(stack) + extent.depth > MAX_DEPTH:
            raise _at(event, f"nested more than {MAX_DEPTH} deep")
        if sum(each.weight for _, each in stack) > _MAX_WEIGHT:
            raise _at(event, "too large, with its aliases expanded. Pass only the objects that matter")


def _objects(document: object) -> Iterator[Json]:
    items = document.get("items") if isinstance(document, dict) else document
    if isinstance(items, list):
        yield from (each for item in items for each in _objects(item))
    elif isinstance(document, dict):
        yield document


def parse_objects(text: str) -> list[Json]:
    """The objects in YAML or JSON, those in lists too."""
    try:
        _check_extent(text)
        return list(_objects(list(yaml.load_all(text, _Loader))))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Failure(f"line {line}: not valid YAML or JSON: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise Failure("not valid YAML or JSON: it holds a control character or a malformed number") from None


def dump(objects: list[Json]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True
