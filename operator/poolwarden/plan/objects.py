"""The objects that belong to a pooler."""

from typing import NamedTuple

import msgspec

from poolwarden.api import kinds
from poolwarden.api.base import Json
from poolwarden.api.kinds import Kind
from poolwarden.api.spec import NetworkPolicy, Service
from poolwarden.contract import names
from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Message
from poolwarden.contract.names import BUNDLE_KEY, FALLBACK_KEY, STANDING_KEY
from poolwarden.plan import connector
from poolwarden.plan.config import Config
from poolwarden.plan.keys import Keys, as_secret_data
from poolwarden.plan.observed import Observed, decode_stored
from poolwarden.plan.workload import deployment_spec


class Child(NamedTuple):
    """An object that should exist or, with no manifest, should not."""

    kind: Kind
    name: str
    manifest: Json | None


def _child(
    seen: Observed, kind: Kind, name: str, *, annotations: dict[str, str] | None = None, **content: Json
) -> Child:
    pooler = seen.pooler
    owner = {
        "apiVersion": kinds.POOLER.api_version,
        "kind": kinds.POOLER.name,
        "name": pooler.key.name,
        "uid": pooler.metadata.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }
    metadata = {
        "name": name,
        "namespace": pooler.key.namespace,
        "labels": pooler.key.child_labels,
        "ownerReferences": [owner],
    } | ({"annotations": annotations} if annotations else {})
    return Child(
        kind, name, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}
    )


class _Revision(Message, frozen=True):
    revision: str


def _fallback(seen: Observed, current: Bundle) -> bytes:
    """The newest earlier revision that a pod has run, for a new pod to start on if it rejects the current one."""
    previous = decode_stored(seen.stored_config.get(BUNDLE_KEY), _Revision)
    running = {report.revision for report in seen.reports} - {current.revision}
    return seen.stored_config.get(
        BUNDLE_KEY if previous and previous.revision in running else FALLBACK_KEY, b"null"
    )


def _service(seen: Observed, name: str, service: Service, *, port: int, port_name: str) -> Child:
    ports = {port: port_name} | {n: f"{port_name}-{n}" for n in service.extra_ports if n != port}
    spec: Json = {
        "type": service.type,
        "selector": seen.pooler.key.labels,
        # Meshes must not parse either port: they carry TLS that the pooler ends.
        "ports": [
            {"name": label, "port": number, "targetPort": port, "appProtocol": "tcp"}
            for number, label in ports.items()
        ],
    }
    if service.load_balancer_source_ranges:
        spec["loadBalancerSourceRanges"] = service.load_balancer_source_ranges
    return _child(seen, kinds.SERVICE, name, annotations=service.annotations, spec=spec)


def _network_policy(seen: Observed, policy: NetworkPolicy | None) -> Child:
    key = seen.pooler.key
    if policy is None:
        return Child(kinds.NETWORK_POLICY, key.workload, None)
    own_pods = {"matchLabels": key.labels}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": seen.install.namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/instance": seen.install.release}},
    }
    traffic = (names.DIRECT_PORT, names.PROXY_PORT)
    ingress = [
        {"from": [*policy.clients, {"podSelector": own_pods}], "ports": [{"port": port} for port in traffic]},
        {"from": [*policy.monitoring, operator], "ports": [{"port": names.REPORT_PORT}]},
    ]
    spec = {"podSelector": own_pods, "policyTypes": ["Ingress"], "ingress": ingress}
    return _child(seen, kinds.NETWORK_POLICY, key.workload, spec=spec)


def children(seen: Observed, keys: Keys, config: Config, *, standing: Grant, replicas: int) -> list[Child]:
    """In the order to write them: keys before what is made from them, and trust before certificates."""
    key, spec, identity = seen.pooler.key, seen.pooler.spec, seen.install.identity
    mounted = {
        BUNDLE_KEY: msgspec.json.encode(config.bundle),
        FALLBACK_KEY: _fallback(seen, config.bundle),
        STANDING_KEY: msgspec.json.encode(standing),
    }
    published = {"ca.crt": config.client_trust} | (connector.published(key, identity) if identity else {})
    direct, proxy = names.DIRECT_PORT, names.PROXY_PORT
    # One pod may always go, even a lone one: it serves until its replacement does.
    disruption = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": key.labels},
    }
    return [
        _child(seen, kinds.SECRET, key.keys_secret, data=as_secret_data(keys.stored())),
        _child(seen, kinds.CONFIG_MAP, key.ca_config_map, data=published),
        _child(seen, kinds.SECRET, key.workload, data=as_secret_data(mounted)),
        _service(seen, key.name, spec.services.direct, port=direct, port_name="postgres"),
        _service(seen, key.proxy_service, spec.services.proxy, port=proxy, port_name="proxy"),
        _network_policy(seen, spec.network_policy),
        _child(seen, kinds.DEPLOYMENT, key.workload, spec=deployment_spec(seen, replicas)),
        _child(seen, kinds.DISRUPTION_BUDGET, key.workload, spec=disruption),
    ]
