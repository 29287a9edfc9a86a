"""Picks the importer."""

from collections.abc import Sequence

from poolwarden.api.base import Json
from poolwarden.cli.errors import Failure
from poolwarden.cli.importers.chart import from_chart
from poolwarden.cli.importers.cloudsql import from_cloud_sql, is_cloud_sql
from poolwarden.cli.importers.cnpg import from_cnpg, is_cnpg
from poolwarden.cli.importers.draft import Draft, Overrides
from poolwarden.cli.importers.ini import RUNNING_COPY, Neighbours, looks_like_ini
from poolwarden.cli.importers.pgbouncer import from_ini
from poolwarden.cli.offline.documents import parse_objects


def _nothing_in(objects: Sequence[Json]) -> Failure:
    if objects and not any("apiVersion" in given for given in objects):
        return Failure(
            "this looks like a chart's values file, which only that chart can read. "
            "Pass what it makes: `helm template RELEASE CHART -f FILE | poolwarden import -`"
        )
    if any(given.get("kind") in ("Deployment", "StatefulSet") for given in objects):
        return Failure(
            "no ConfigMap or Secret here holds a pgbouncer.ini, so the image may write it from variables as it "
            f"starts. Take it from a running pod: {RUNNING_COPY}"
        )
    return Failure(
        "expected a pgbouncer.ini, a ConfigMap or Secret that holds one, a CloudNativePG Pooler, "
        "or a Cloud SQL instance as gcloud describes it"
    )


def drafts(text: str, overrides: Overrides, neighbours: Neighbours = lambda _: None) -> list[Draft]:
    if looks_like_ini(text):
        return [from_ini(text, neighbours, overrides)]
    objects = parse_objects(text)
    found = [
        (from_cnpg if is_cnpg(given) else from_cloud_sql)(given, overrides)
        for given in objects
        if is_cnpg(given) or is_cloud_sql(given)
    ]
    if not (found := found + from_chart(objects, overrides)):
        raise _nothing_in(objects)
    if len(found) > 1 and (overrides.name or overrides.host):
        raise Failure(
            f"--name and --host are for one pooler, and the input has {len(found)}. Pass them one by one"
        )
    return found
