"""`poolwarden render`."""

from poolwarden.cli.formats import Format
from poolwarden.cli.options import File, Namespace, Output, Vcpus


def render(
    file: File, vcpus: Vcpus = None, namespace: Namespace = None, output: Output = Format.TEXT
) -> None:
    """Print a manifest's objects and its pods' configuration, offline.

    Secrets in the file are used, and others get placeholders. Nothing secret is printed.
    """
    from poolwarden.cli.offline.documents import parse_objects, read_text
    from poolwarden.cli.offline.manifest import plan_offline, poolers_in
    from poolwarden.cli.terminal import show_json, tell
    from poolwarden.cli.views.render import as_json, as_text
    from poolwarden.plan.conditions.verdict import listed

    objects, rendered = parse_objects(read_text(file)), []
    for pooler in poolers_in(objects, namespace):
        seen, wanted, placeholders, *_ = plan_offline(pooler, objects, vcpus=vcpus)
        if placeholders:
            tell(
                f"note: placeholders stand for Secrets that are not in the file: {listed(placeholders, ', ')}"
            )
        if not seen.size.vcpus:
            tell("note: vcpusFrom needs a cluster, so this shows minReplicas. Pass --vcpus.")
        for problem in wanted.config.logins.problems:
            tell(f"warning: {problem.message}")
        rendered.append(pooler.key._asdict() | as_json(wanted))
    if output == Format.JSON:
        show_json({"items": rendered})
    else:
        print("".join(map(as_text, rendered)), end="")
