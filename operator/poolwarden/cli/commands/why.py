"""`poolwarden why`."""

import typer

from poolwarden.cli.errors import BAD_NEWS
from poolwarden.cli.formats import Format
from poolwarden.cli.options import Context, Kubeconfig, Name, Namespace, Output
from poolwarden.cli.target import Target


def why(
    name: Name,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = Format.TEXT,
) -> None:
    """Say why clients wait: cause, evidence and cure.

    It looks at every pod and at pg_stat_activity, and exits with 3 if something is wrong.
    """
    from poolwarden.cli.diagnosis.diagnose import diagnose
    from poolwarden.cli.live.pods import look
    from poolwarden.cli.live.session import run
    from poolwarden.cli.terminal import show_result
    from poolwarden.cli.views.why import as_json, as_text

    scene = run(Target(namespace, context, kubeconfig), lambda session: look(session, name, activity=True))
    diagnosis = diagnose(scene)
    show_result(output, as_json(scene, diagnosis), *as_text(scene, diagnosis))
    if diagnosis.findings:
        raise typer.Exit(BAD_NEWS)
