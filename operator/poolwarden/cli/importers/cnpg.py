"""From a Pooler of CloudNativePG."""

from typing import Literal

from pydantic import Field

from poolwarden.api.base import Json
from poolwarden.api.spec import Scaling, Service
from poolwarden.cli.importers.draft import Draft, Overrides, slug
from poolwarden.cli.importers.settings import carry_settings
from poolwarden.cli.offline.foreign import Foreign, Metadata, read

# Containers and volumes are left behind: they are written for another image, and may hold passwords.
_PLACEMENT = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priorityClassName")
_OF_A_SERVICE = ("type", "loadBalancerSourceRanges")


class _Reference(Foreign):
    name: str


class _PgBouncer(Foreign):
    pool_mode: str = "session"
    parameters: dict[str, str] = Field({})
    auth_query_secret: _Reference | None = None


class _Template(Foreign):
    metadata: Metadata = Metadata()
    spec: Json = Field({})


class _Spec(Foreign):
    cluster: _Reference
    type: Literal["rw", "ro", "r"] = "rw"
    instances: int = 1
    pgbouncer: _PgBouncer = _PgBouncer()
    template: _Template = _Template()
    service_template: _Template = _Template()


class _Pooler(Foreign):
    metadata: Metadata
    spec: _Spec


def is_cnpg(given: Json) -> bool:
    return given.get("kind") == "Pooler" and str(given.get("apiVersion")).startswith("postgresql.cnpg.io/")


def _templates(draft: Draft, spec: _Spec) -> None:
    pod, service = spec.template, spec.service_template
    metadata = {"labels": pod.metadata.labels, "annotations": pod.metadata.annotations}
    template = {
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": {key: value for key, value in pod.spec.items() if key in _PLACEMENT},
    }
    if any(template.values()):
        draft.spec["podTemplate"] = {key: value for key, value in template.items() if value}
    if pod.spec.keys() & {"affinity", "topologySpreadConstraints"}:
        draft.to_do.append(
            f"In podTemplate, select the pooler's own pods by poolwarden.dev/pooler={draft.name}."
        )
    direct = {key: value for key, value in service.spec.items() if key in _OF_A_SERVICE}
    direct |= {"annotations": service.metadata.annotations} if service.metadata.annotations else {}
    if direct and draft.fits(Service, direct, "spec.serviceTemplate"):
        draft.spec["services"] = {"direct": direct}
    draft.left_out += [f"spec.template.spec.{key}" for key in pod.spec if key not in _PLACEMENT]
    draft.left_out += [f"spec.serviceTemplate.spec.{key}" for key in service.spec if key not in _OF_A_SERVICE]
    draft.left_out += ["spec.serviceTemplate.metadata.labels"] * bool(service.metadata.labels)


def from_cnpg(given: Json, overrides: Overrides) -> Draft:
    pooler = read(_Pooler, given)
    spec, cluster = pooler.spec, pooler.spec.cluster.name
    draft = Draft(overrides.name or slug(pooler.metadata.name), pooler.metadata.namespace)
    draft.database = {
        "host": f"{cluster}-{spec.type}",
        "vcpusFrom": {"pods": {"matchLabels": {"cnpg.io/cluster": cluster, "cnpg.io/podRole": "instance"}}},
        "tls": {"caSecret": {"name": f"{cluster}-ca"}},
    }
    if lookup := spec.pgbouncer.auth_query_secret:
        draft.look_up_users(lookup.name)
    else:
        draft.spec["users"] = [{"secret": {"name": f"{cluster}-app"}}]
        draft.to_do.append(
            f"Only the role in Secret {cluster}-app can log in. Add others, or use spec.authQuery."
        )
    if spec.instances != 1 and draft.fits(Scaling, {"minReplicas": spec.instances}, "spec.instances"):
        draft.spec["scaling"] = {"minReplicas": spec.instances}
    draft.spec["tls"] = {"mode": "allow"}
    carry_settings(draft, spec.pgbouncer.parameters | {"pool_mode": spec.pgbouncer.pool_mode})
    _templates(draft, spec)
    draft.left_out += [f"spec.{key}" for key in spec.others]
    draft.left_out += [f"spec.pgbouncer.{key}" for key in spec.pgbouncer.others]
    draft.listen_on([5432])
    draft.to_do.append(f"Give clients that verify the certificate the CA in ConfigMap {draft.name}-ca.")
    if draft.name == pooler.metadata.name:
        draft.to_do.append(
            f"Both poolers want the Service {draft.name}. To run them side by side, pass --name."
        )
    return draft
