"""`poolwarden psql`."""

from typing import Annotated

import typer

from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace
from poolwarden.cli.target import Target


def psql(
    name: Name,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="-- ARGS", help="Passed on to psql.")
    ] = None,
    user: Annotated[
        str | None, typer.Option("--user", "-U", metavar="ROLE", help="Defaults to the pooler's first user.")
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(
            "--dbname", "-d", metavar="NAME", help="Defaults to the user's first, else spec.database.name."
        ),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Open psql through the pooler, from outside the cluster.

    It verifies the pooler's certificate. The password comes from the user's Secret if you may read that.
    """
    from poolwarden.cli.live.session import run
    from poolwarden.cli.live.shell import shell

    target = Target(namespace, context, kubeconfig)
    raise typer.Exit(run(target, lambda s: shell(s, name, arguments or [], user=user, database=database)))
