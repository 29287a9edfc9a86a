"""`poolwarden run`."""

from typing import Annotated

import typer

from poolwarden.cli.options import File, Namespace


def run(
    file: File,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 6432,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the CA of the pooler's certificate there.")
    ] = None,
    namespace: Namespace = None,
) -> None:
    """Run a pooler on 127.0.0.1, with no cluster.

    FILE holds one ConnectionPooler and the Secrets that it names. SIGHUP reads it again. Ctrl-C lets open
    transactions end, and a second one does not.
    """
    from poolwarden.cli.local import serve

    serve(file, port=port, ca_file=ca_file, namespace=namespace)
