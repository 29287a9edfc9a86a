"""All output for people. Names and queries come from anybody, so nothing here is markup or an escape sequence."""

import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from poolwarden.cli.formats import Format

# A pipe gets whole lines, for grep.
_UNWRAPPED = 10_000


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c in "\t\n" else ascii(c)[1:-1] for c in text)


def styled(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _UNWRAPPED)


def _group(parts: Iterable[RenderableType]) -> Group:
    return Group(*(styled(part) if isinstance(part, str) else part for part in parts))


def show(*parts: RenderableType) -> None:
    out = _console()
    with out.capture() as captured:
        out.print(_group(parts))
    # Tables pad their last column.
    print("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()), end="", flush=True)


@contextmanager
def screen() -> Iterator[Callable[[Iterable[RenderableType]], None]]:
    """Yields a way to replace what is shown. A pipe gets one frame after another."""
    if not sys.stdout.isatty():
        yield lambda parts: show(*parts, "")
        return
    with Live(console=_console(), auto_refresh=False, redirect_stdout=False) as live:
        yield lambda parts: live.update(_group(parts), refresh=True)


def show_json(value: object, *, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent), flush=True)


def show_result(output: Format, value: object, *parts: RenderableType) -> None:
    if output == Format.JSON:
        show_json(value)
    else:
        show(*parts)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Collection[str] = ()
) -> Table:
    """With empty headings, it is a list of labels and texts."""
    grid = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else styled(cell) for cell in row))
    return grid
