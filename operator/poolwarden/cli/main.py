"""The entry point."""

import sys
from typing import Annotated

import typer

from poolwarden.cli.commands import (
    clients,
    import_,
    pause,
    plan,
    psql,
    rebalance,
    reconnect,
    render,
    resume,
    run,
    sql,
    status,
    top,
    why,
)
from poolwarden.cli.errors import Failure
from poolwarden.cli.formats import Format
from poolwarden.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output

# Plain help: drawing it with rich would double the time that it takes.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (why.why, top.top, clients.clients, status.status, psql.psql, pause.pause, resume.resume):
    app.command()(command)
app.command()(reconnect.reconnect)
app.command()(rebalance.rebalance)
app.command()(plan.plan)
app.command()(render.render)
app.command()(run.run)
app.command("import")(import_.import_)
app.command()(sql.sql)


@app.callback(invoke_without_command=True)
def _root(
    ctx: typer.Context,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Managed connection pooling for any PostgreSQL, on Kubernetes.

    Exits with 1 on an error, 2 on a mistake in the arguments, and 3 when `why`, `plan` or `rebalance` has bad news.
    """
    if version:
        from importlib import metadata

        print(f"poolwarden {metadata.version('poolwarden')}")
        raise typer.Exit
    if ctx.invoked_subcommand is None:
        print(ctx.get_help())
        return
    # An option before the command is the default of the same option after it.
    ctx.default_map = {ctx.invoked_subcommand: {name: value for name, value in ctx.params.items() if value}}


def main() -> None:
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message, code = f"{error.format_message().rstrip('.')}. See --help.", error.exit_code
    except (Failure, OSError) as error:
        message, code = str(error), 1
    from poolwarden.cli.terminal import tell

    tell(f"error: {message}")
    sys.exit(code)
