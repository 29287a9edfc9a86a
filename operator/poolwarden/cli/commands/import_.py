"""`poolwarden import`."""

from functools import partial
from typing import Annotated

import typer

from poolwarden.cli.formats import Format
from poolwarden.cli.options import Namespace, Output, Vcpus


def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The file, or - for standard input.")],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The new pooler's name.")] = None,
    host: Annotated[
        str | None, typer.Option("--host", metavar="HOST", help="The database, as pods reach it.")
    ] = None,
    vcpus: Vcpus = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Print Secrets too, with the passwords and keys of the input.")
    ] = False,
    namespace: Namespace = None,
    output: Output = Format.TEXT,
) -> None:
    """Convert another pooler's config to a ConnectionPooler.

    It reads a pgbouncer.ini with the files beside it, the output of `helm template` or any ConfigMap or Secret
    that holds one, a CloudNativePG Pooler, or a Cloud SQL instance's JSON. What it could not carry over, and
    what is left to do, goes to standard error.
    """
    from poolwarden.cli.importers.detect import drafts
    from poolwarden.cli.importers.draft import Overrides
    from poolwarden.cli.offline.documents import dump, read_beside, read_text
    from poolwarden.cli.terminal import show_json, tell

    overrides = Overrides(name, namespace, host, vcpus, secrets)
    found = drafts(read_text(file), overrides, partial(read_beside, file))
    manifests = [
        each for draft in found for each in (*draft.secret_manifests(overrides), draft.finish(overrides))
    ]
    if output == Format.TEXT:
        print(dump(manifests), end="", flush=True)
    else:
        show_json(
            manifests[0] if len(manifests) == 1 else {"apiVersion": "v1", "kind": "List", "items": manifests}
        )
    for draft in found:
        for title, lines in (("Not carried over to", draft.left_out), ("To do for", draft.to_do)):
            for line in [f"{title} {draft.name}:", *(f"  - {line}" for line in lines)] if lines else ():
                tell(line)
