"""A pooler as the identity API needs it: its authorities, and the roles of its ServiceAccounts."""

from http import HTTPStatus
from typing import Self

import msgspec

from poolwarden.api.base import Json
from poolwarden.api.kinds import POOLER, SECRET
from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.message import Message
from poolwarden.contract.names import BUNDLE_KEY
from poolwarden.identity.denial import Denial
from poolwarden.kube.client import Cluster
from poolwarden.plan.keys import secret_data

# Release 0.1.0 stored the accounts under this key. A pooler that is stalled since then still has that Secret.
_FIRST_ACCOUNTS_KEY = "gate.json"


class _Accounts(Message, frozen=True):
    accounts: dict[str, str]


class _Bundle(Message, frozen=True):
    identity: _Accounts | None = None


class Instance:
    def __init__(self, cluster: Cluster, key: PoolerKey, pooler: Json) -> None:
        self._cluster = cluster
        self._key = key
        self._pooler = pooler

    @classmethod
    async def find(cls, cluster: Cluster, key: PoolerKey) -> Self:
        if not (pooler := await cluster.get(POOLER, *key)):
            raise Denial(HTTPStatus.NOT_FOUND, f"there is no ConnectionPooler {key}")
        return cls(cluster, key, pooler)

    def _not_ready(self, what: str) -> Denial:
        return Denial(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"ConnectionPooler {self._key} has no {what} yet. "
            f"See kubectl describe cpool {self._key.name} -n {self._key.namespace}",
        )

    async def _owned(self, secret_name: str, entry: str) -> bytes:
        secret = await self._cluster.get(SECRET, self._key.namespace, secret_name)
        owners = secret["metadata"].get("ownerReferences", ()) if secret else ()
        data = secret_data(secret)
        # A stranger's Secret of that name, or one left by an earlier pooler, vouches for nothing.
        if entry not in data or all(owner["uid"] != self._pooler["metadata"]["uid"] for owner in owners):
            raise self._not_ready(f"Secret {secret_name} of its own")
        return data[entry]

    async def authority(self, entry: str) -> str:
        return (await self._owned(self._key.keys_secret, entry)).decode()

    async def role_of(self, user: str) -> tuple[str, str]:
        """The ServiceAccount that a Kubernetes user is, and the role that it logs in as."""
        prefix = f"system:serviceaccount:{self._key.namespace}:"
        mappings = self._pooler["spec"].get("identity", {}).get("roles", ())
        if all(user != prefix + mapping["serviceAccount"] for mapping in mappings):
            raise Denial(
                HTTPStatus.FORBIDDEN,
                f"{user!r} has no role on ConnectionPooler {self._key}. Log in with a password, "
                f"or list a ServiceAccount of the namespace {self._key.namespace} in spec.identity.roles",
            )
        account = user.removeprefix(prefix)
        # This is the pods' own list, so that a role which the operator has rejected is never certified.
        stored = msgspec.json.decode(await self._owned(self._key.workload, BUNDLE_KEY), type=_Bundle).identity
        stored = stored or msgspec.json.decode(
            await self._owned(self._key.workload, _FIRST_ACCOUNTS_KEY), type=_Accounts
        )
        if account not in stored.accounts:
            raise self._not_ready(f"usable role for ServiceAccount {account}")
        return account, stored.accounts[account]
