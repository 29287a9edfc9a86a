"""From what is observed to what should be."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from poolwarden.contract.bundle import Bundle, FromSecrets
from poolwarden.contract.message import Problem
from poolwarden.contract.names import BUNDLE_KEY
from poolwarden.contract.reasons import Reason
from poolwarden.plan import sizing
from poolwarden.plan.config import Config, configure
from poolwarden.plan.grants import Grants, grants_of, pause_until
from poolwarden.plan.keys import renew_keys
from poolwarden.plan.logins import BadSecret
from poolwarden.plan.objects import Child, children
from poolwarden.plan.observed import Observed, decode_stored
from poolwarden.plan.quotas import Quotas, quotas_of
from poolwarden.plan.workload import check_template

# A Secret holds 1 MiB: two bundles and a little more.
MAX_BUNDLE_BYTES = 450 * 1024


@dataclass(frozen=True)
class Wanted:
    replicas: int
    config: Config
    quotas: Quotas
    grants: Grants
    children: list[Child]


def plan(seen: Observed) -> Wanted | Problem:
    """A Problem if there is nothing safe to write."""
    pooler = seen.pooler
    stored = seen.stored_config.get(BUNDLE_KEY)
    if problem := check_template(seen):
        return problem
    keys = renew_keys(seen.stored_keys, pooler, cluster_domain=seen.install.cluster_domain, now=seen.now)
    try:
        config = configure(seen, keys, decode_stored(stored, FromSecrets))
    except BadSecret as bad:
        return bad.problem
    if (size := len(msgspec.json.encode(config.bundle))) > MAX_BUNDLE_BYTES:
        message = (
            f"Users, aliases and certificates come to {size // 1024} KiB, over the limit of "
            f"{MAX_BUNDLE_BYTES // 1024} KiB. Trim the CA bundle, or use spec.authQuery in place of Secrets."
        )
        if not (previous := decode_stored(stored, Bundle)):
            return Problem(Reason.CONFIG_TOO_LARGE, message)
        config = config._replace(bundle=previous, problems=[Problem(Reason.CONFIG_TOO_LARGE, message)])
    replicas = sizing.replicas(seen.size.vcpus or 0, pooler.spec.scaling)
    quotas = quotas_of(seen, config, replicas)
    paused = 0
    # The Paused condition reports an order that cannot be read.
    with suppress(ValueError):
        paused = pause_until(seen)
    grants = grants_of(seen, config.bundle, quotas, replicas=replicas, paused=paused)
    objects = children(seen, keys, config, standing=grants.standing, replicas=replicas)
    return Wanted(replicas, config, quotas, grants, objects)
