"""`poolwarden plan`."""

from typing import Annotated, Any

import typer

from poolwarden.cli.errors import BAD_NEWS
from poolwarden.cli.formats import Format
from poolwarden.cli.options import Namespace, Output, Vcpus


def _number(text: str, least: int = 1) -> Any:
    return typer.Option(metavar="N", min=least, max=1_000_000, help=text)


def plan(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="A manifest, or - for standard input.")
    ] = None,
    containers: Annotated[int | None, _number("The most containers of an application.")] = None,
    workers: Annotated[int | None, _number("Its processes in each container; 1 unless given.")] = None,
    pool_size: Annotated[int | None, _number("Its pool_size; 5 unless given.")] = None,
    max_overflow: Annotated[int | None, _number("Its max_overflow; 10 unless given.", 0)] = None,
    vcpus: Vcpus = None,
    max_connections: Annotated[int | None, _number("The database's max_connections.", 4)] = None,
    pool_mode: Annotated[str | None, typer.Option(metavar="MODE", help="transaction or session.")] = None,
    max_pool_size: Annotated[int | None, _number("The pooler's maxPoolSize.")] = None,
    max_client_connections: Annotated[int | None, _number("The pooler's maxClientConnections.")] = None,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
) -> None:
    """Check that applications, pooler and database fit, offline.

    Flags add an application to a manifest's spec.clients and override its settings. It prints SQLAlchemy
    settings that agree with the pooler's, and exits with 3 if they do not fit.
    """
    from poolwarden.cli.offline.documents import parse_objects, read_text
    from poolwarden.cli.offline.fit import fit
    from poolwarden.cli.offline.manifest import poolers_in
    from poolwarden.cli.offline.proposal import Flags, blank_pooler, propose, sharing_servers, unchecked
    from poolwarden.cli.terminal import show_result, tell
    from poolwarden.cli.views.plan import as_json, as_text

    if not containers and (not file or workers or pool_size or max_overflow is not None):
        raise typer.BadParameter("say how many containers the application has", param_hint="--containers")
    if not (file or vcpus):
        raise typer.BadParameter("say how large the database is, or give a manifest", param_hint="--vcpus")
    flags = Flags(
        {"containers": containers, "workers": workers, "poolSize": pool_size, "maxOverflow": max_overflow},
        {"poolMode": pool_mode, "maxPoolSize": max_pool_size, "maxClientConnections": max_client_connections},
        vcpus,
        max_connections,
    )
    objects = parse_objects(read_text(file)) if file else [blank_pooler()]
    plans = [propose(pooler, objects, flags) for pooler in poolers_in(objects, namespace)]
    results = [(planned, fit(planned)) for planned in sharing_servers(plans)]
    for note in (note for planned in plans for note in unchecked(planned)):
        tell(f"note: {note}")
    parts = [part for result in results for part in ("", *as_text(*result))]
    show_result(output, {"items": [as_json(*result) for result in results]}, *parts[1:])
    if any(result.problems for _, result in results):
        raise typer.Exit(BAD_NEWS)
