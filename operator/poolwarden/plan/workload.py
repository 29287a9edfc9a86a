"""The pooler's Deployment."""

from typing import Any

from poolwarden.api.base import Json
from poolwarden.contract import names
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.plan.merge import merge
from poolwarden.plan.observed import Observed, longest_drain

# Kubernetes fixes a pod's memory limit and grace period when it starts. These steps are wide, so that only an
# unusual maxClientConnections or drainTimeout replaces the pods. A TLS client costs about 30 KiB.
_CLIENTS_PER_GIB = 20_000
_DRAIN_TIMEOUT_STEP = 300


def _is_named(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("name"), str)


def _probe(path: str, *, period: int, timeout: int, failures: int) -> Json:
    check = {"path": path, "port": "metrics"}
    return {
        "httpGet": check,
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    }


def _container(seen: Observed) -> Json:
    ports = {"postgres": names.DIRECT_PORT, "proxy": names.PROXY_PORT, "metrics": names.REPORT_PORT}
    steps = -(-seen.pooler.spec.pooling.max_client_connections // _CLIENTS_PER_GIB)
    return {
        "name": names.CONTAINER,
        "image": seen.install.image,
        "imagePullPolicy": seen.install.pull_policy,
        "env": [{"name": "POOLWARDEN_LOG_FORMAT", "value": seen.install.log_format}],
        "ports": [{"name": port, "containerPort": number} for port, number in ports.items()],
        # The request holds the default 5,000 clients. The limit leaves room for their statements too.
        "resources": {
            "requests": {"cpu": "75m", "memory": f"{256 * steps}Mi"},
            "limits": {"memory": f"{steps}Gi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        # Neither probe involves the database or a free connection: an outage or a flood restarts nothing.
        "readinessProbe": _probe("/readyz", period=1, timeout=3, failures=names.READINESS_FAILURES),
        # An engine that hangs cannot drain, and its share is of no use to anybody until it has gone.
        "livenessProbe": _probe("/healthz", period=5, timeout=5, failures=5)
        | {"terminationGracePeriodSeconds": 1},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "pooler-config", "mountPath": str(names.CONFIG_DIR)},
            {"name": "pooler-work", "mountPath": str(names.WORK_DIR)},
        ],
    }


def _volumes(secret: str) -> list[Json]:
    keys = [
        {"key": name, "path": name} for name in (names.BUNDLE_KEY, names.FALLBACK_KEY, names.STANDING_KEY)
    ]
    grant = {
        "path": names.GRANT_FILE,
        "fieldRef": {"fieldPath": f"metadata.annotations['{names.GRANT_ANNOTATION}']"},
    }
    sources = [{"secret": {"name": secret, "items": keys}}, {"downwardAPI": {"items": [grant]}}]
    return [
        {"name": "pooler-config", "projected": {"sources": sources}},
        {"name": "pooler-work", "emptyDir": {"medium": "Memory"}},
    ]


def check_template(seen: Observed) -> Problem | None:
    pod = seen.pooler.spec.pod_template.get("spec")
    containers = pod.get("containers") if isinstance(pod, dict) else None
    for container in containers if isinstance(containers, list) else ():
        if _is_named(container) and container["name"] != names.CONTAINER and not container.get("image"):
            return Problem(
                Reason.CONTAINER_HAS_NO_IMAGE,
                f"spec.podTemplate names the container {container['name']}, which has no image. The pod's own "
                f"container is named {names.CONTAINER}: use that name, or give a sidecar its image. "
                "Until then the running pods serve on, and no change reaches them.",
            )
    return None


def deployment_spec(seen: Observed, replicas: int) -> Json:
    key, spec = seen.pooler.key, seen.pooler.spec
    selector = {"matchLabels": key.labels}
    drain_steps = max(1, -(-spec.drain_timeout // _DRAIN_TIMEOUT_STEP))
    ours = {
        "metadata": {
            # A mesh's proxy would block reports and cancel requests, and would stop before the drain has ended.
            "labels": {
                "app.kubernetes.io/name": "poolwarden-pooler",
                "sidecar.istio.io/inject": "false",
                "istio.io/dataplane-mode": "none",
            },
            "annotations": {
                "kubectl.kubernetes.io/default-container": names.CONTAINER,
                "linkerd.io/inject": "disabled",
            },
        },
        "spec": {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": name} for name in seen.install.pull_secrets],
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "terminationGracePeriodSeconds": longest_drain(drain_steps * _DRAIN_TIMEOUT_STEP),
            "topologySpreadConstraints": [
                {
                    "maxSkew": 1,
                    "topologyKey": domain,
                    "whenUnsatisfiable": "ScheduleAnyway",
                    "labelSelector": selector,
                }
                for domain in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
            ],
            "containers": [_container(seen)],
            "volumes": _volumes(key.workload),
        },
    }
    fixed = {"metadata": {"labels": key.labels}}
    return {
        "replicas": replicas,
        "revisionHistoryLimit": 2,
        "selector": selector,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}},
        "template": merge(merge(ours, spec.pod_template), fixed),
    }
