"""The four calls. Each returns its answer, and a line for the log that says what it granted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec

from poolwarden.api.base import Json
from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.account import Account
from poolwarden.identity.denial import Denial, ExchangeDenial
from poolwarden.identity.ephemeral import certify, read_public_key
from poolwarden.identity.instance import Instance
from poolwarden.identity.review import review, stated_expiry
from poolwarden.kube.client import Cluster
from poolwarden.pki.certificates import expiry, trust_bundle
from poolwarden.plan.connector import AUDIENCE, REGION
from poolwarden.plan.keys import CLIENT_CA, SERVER_CA


class Call(NamedTuple):
    key: PoolerKey
    bearer: str
    body: bytes


class Granted(NamedTuple):
    answer: Json | Account
    summary: str


class _CertificateRequest(msgspec.Struct):
    public_key: str
    # Its presence is the only sign that the connector's automatic IAM login is on.
    access_token: str | None = None


@dataclass(frozen=True)
class Calls:
    cluster: Cluster
    release: str
    watch_namespaces: Sequence[str]

    async def _admit(self, call: Call) -> tuple[str, Instance]:
        # The review comes first, so that a stranger cannot learn which poolers exist.
        user = await review(self.cluster, call.bearer, call.key, release=self.release)
        if self.watch_namespaces and call.key.namespace not in self.watch_namespaces:
            message = (
                f"this operator does not watch {call.key.namespace}. Add it to the chart's watchNamespaces"
            )
            raise Denial(HTTPStatus.NOT_FOUND, message)
        return user, await Instance.find(self.cluster, call.key)

    async def exchange(self, call: Call) -> Granted:
        """Hands the token back as the access token. It is reviewed where it is used."""
        token = dict(parse_qsl(call.body.decode(errors="replace"))).get("subject_token", "").strip()
        seconds = stated_expiry(token) - int(time.time())
        if seconds <= 0:
            raise ExchangeDenial(
                f"subject_token has expired or is no JWT. Project a token with the audience {AUDIENCE}"
            )
        answer = {
            "access_token": token,
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "token_type": "Bearer",
            "expires_in": seconds,
        }
        return Granted(answer, "a token exchange")

    async def settings(self, call: Call) -> Granted:
        user, instance = await self._admit(call)
        trusted = trust_bundle(await instance.authority(SERVER_CA))
        host = f"{call.key.proxy_service}.{call.key.namespace}.svc"
        answer = {
            "region": REGION,
            "backendType": "SECOND_GEN",
            # Clients read only the engine from it.
            "databaseVersion": "POSTGRES_UNSPECIFIED",
            "ipAddresses": [{"type": kind, "ipAddress": host} for kind in ("PRIMARY", "PRIVATE")],
            "dnsName": host,
            "serverCaCert": {"cert": trusted, "expirationTime": f"{expiry(trusted):%Y-%m-%dT%H:%M:%SZ}"},
        }
        return Granted(answer, f"{user!r} the settings of {call.key}")

    async def certificate(self, call: Call) -> Granted:
        holder, instance = await self._admit(call)
        try:
            request = msgspec.json.decode(call.body, type=_CertificateRequest)
        except (ValueError, RecursionError, msgspec.DecodeError):
            raise Denial(HTTPStatus.BAD_REQUEST, "the body must be a JSON object with public_key") from None
        public_key = read_public_key(request.public_key)
        role, summary = None, f"{holder!r} a tunnel to {call.key}"
        if request.access_token:
            if request.access_token != call.bearer:
                holder = await review(self.cluster, request.access_token, call.key, release=self.release)
            user = holder
            holder, role = await instance.role_of(user)
            summary = f"{user!r} a certificate for the role {role!r} on {call.key}"
        authority = await instance.authority(CLIENT_CA)
        pem = certify(authority, public_key, holder=holder, role=role, now=datetime.now(UTC))
        return Granted({"ephemeralCert": {"cert": pem}}, summary)

    async def login(self, call: Call) -> Granted:
        """Tells a pod whose token it was given as a password."""
        user, instance = await self._admit(call)
        account, role = await instance.role_of(user)
        answer = Account(account, role, stated_expiry(call.bearer))
        return Granted(answer, f"{user!r} a token login as the role {role!r} on {call.key}")
