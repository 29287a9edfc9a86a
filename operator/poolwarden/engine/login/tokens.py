"""A token given as a password, reviewed by the identity API: the pod has no Kubernetes credentials."""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import msgspec

from poolwarden.contract.account import LOGIN_PATH, Account
from poolwarden.engine.config import Config
from poolwarden.engine.login.admission import Claim
from poolwarden.protocol.errors import BAD_PASSWORD, TRY_LATER, Refused

MAX_TOKEN = 8000
REMEMBER_SECONDS = 30
_MAX_REMEMBERED = 4096
_TIMEOUT = 5
# This keeps one address well under the rate that the identity API allows this whole pod.
_PAUSE_AFTER_REFUSAL = 0.1
_JWT = re.compile(rb"[\w-]+\.[\w-]+\.[\w-]+")


def _ask(token: bytes, config: Config) -> Account:
    # Most pods never review a token, and need not pay for this import.
    from http.client import HTTPException, HTTPSConnection

    identity = config.bundle.identity
    if not identity.api_url:
        raise Refused(TRY_LATER, "the identity API is off. Set identity.enabled in the operator's chart")
    connection = HTTPSConnection(
        urlsplit(identity.api_url).netloc, timeout=_TIMEOUT, context=config.identity_tls
    )
    path = LOGIN_PATH.format(namespace=identity.namespace, name=identity.name)
    try:
        connection.request("POST", path, headers={"Authorization": b"Bearer " + token})
        response = connection.getresponse()
        if response.status == 200:
            return msgspec.json.decode(response.read(), type=Account)
        message = msgspec.json.decode(response.read())["error"]["message"]
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        raise Refused(TRY_LATER, f"the identity API does not answer ({error}). Check the operator") from None
    finally:
        connection.close()
    raise Refused(BAD_PASSWORD if response.status in (401, 403) else TRY_LATER, message)


class Tokens:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._remembered: dict[bytes, tuple[Claim, float]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def _recall(self, digest: bytes) -> Claim | None:
        claim, until = self._remembered.get(digest, (None, 0))
        return claim if time.time() < until else None

    async def review(self, password: bytes, address: str) -> Claim:
        # A token read from a file often keeps its newline.
        token = password.strip()
        if not _JWT.fullmatch(token):
            raise Refused(BAD_PASSWORD, "this role takes a ServiceAccount token as its password")
        digest = hashlib.sha256(token).digest()
        if claim := self._recall(digest):
            return claim
        # One at a time for each address, so a pool that opens all its connections at once costs one review.
        async with self._turns.setdefault(address, asyncio.Lock()):
            return self._recall(digest) or await self._review_anew(token, digest)

    async def _review_anew(self, token: bytes, digest: bytes) -> Claim:
        try:
            account = await asyncio.to_thread(_ask, token, self._config())
        except Refused:
            await asyncio.sleep(_PAUSE_AFTER_REFUSAL)
            raise
        if len(self._remembered) >= _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        claim = Claim(account.name, account.role)
        self._remembered[digest] = claim, min(account.expires, time.time() + REMEMBER_SECONDS)
        return claim
