"""The arguments that commands share, spelled as kubectl spells them."""

import re
from contextlib import suppress
from typing import Annotated

import typer

from poolwarden.cli.errors import Failure
from poolwarden.cli.formats import Format
from poolwarden.cli.target import Target


def _object_name(given: str | None) -> str | None:
    # It becomes part of a URL.
    if given is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", given):
        raise typer.BadParameter(f"{given!r} is not a name: lower-case letters, digits and dashes")
    return given


def _pooler_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from poolwarden.cli.live.session import Session, run

    given = ctx.find_root().params | {key: value for key, value in ctx.params.items() if value}
    with suppress(Failure, OSError):
        poolers = run(Target(*map(given.get, Target._fields)), Session.poolers)
        return [name for pooler in poolers if (name := pooler.key.name).startswith(incomplete)]
    return []


def parse_time(given: str | int) -> int:
    from poolwarden.api.base import parse_seconds

    try:
        return parse_seconds(given)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _parse_size(given: str) -> float:
    from poolwarden.plan.sizing import field_vcpus

    try:
        return field_vcpus({"it": given}, "it")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


_NAME = typer.Argument(
    metavar="NAME", help="The ConnectionPooler.", callback=_object_name, autocompletion=_pooler_names
)
Name = Annotated[str, _NAME]
OptionalName = Annotated[str | None, _NAME]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="The namespace.", callback=_object_name),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context.")]
Kubeconfig = Annotated[str | None, typer.Option(metavar="FILE", help="The kubeconfig file.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
Timeout = Annotated[
    int, typer.Option(metavar="TIME", parser=parse_time, help="How long to wait for every pod to confirm.")
]
File = Annotated[str, typer.Argument(metavar="FILE", help="YAML or JSON, or - for standard input.")]
Vcpus = Annotated[
    float | None,
    typer.Option(metavar="N", parser=_parse_size, help="The database's vCPUs, or its machine type."),
]
