"""`poolwarden clients`."""

from typing import Annotated

import typer

from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output
from poolwarden.cli.target import Target


def clients(
    name: Name,
    user: Annotated[
        str | None, typer.Option("--user", "-U", metavar="ROLE", help="Only this user's.")
    ] = None,
    database: Annotated[
        str | None, typer.Option("--dbname", "-d", metavar="NAME", help="Only this database's.")
    ] = None,
    backend: Annotated[
        int | None, typer.Option(metavar="PID", help="Only the client of this pid of pg_stat_activity.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Name the clients' pods of other namespaces too.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """List each client: its pod, application, state, pin and backend."""
    from poolwarden.cli.live.clients import list_clients
    from poolwarden.cli.live.session import run
    from poolwarden.cli.terminal import show_json, tell
    from poolwarden.cli.views.clients import as_json, as_text

    rows, silent = run(
        Target(namespace, context, kubeconfig), lambda s: list_clients(s, name, everywhere=all_namespaces)
    )
    rows = [
        row
        for row in rows
        if user in (None, row.client.user)
        and database in (None, row.client.database)
        and backend in (None, row.client.backend)
    ]
    for pod, why in silent.items():
        tell(f"warning: the clients of pod {pod} are missing, because it {why}")
    if output == Format.JSON:
        show_json({"items": [as_json(row) for row in rows]})
    elif rows:
        print(as_text(rows))
    else:
        tell("No clients found.")
