"""Checks a client's password. A role that does not exist is asked in the same way, and refused in the same words."""

import hmac
import secrets

from poolwarden.engine.keys import KeyCache
from poolwarden.engine.server.connection import Credential
from poolwarden.engine.stream import Stream
from poolwarden.protocol import md5, messages, scram
from poolwarden.protocol.errors import BAD_PASSWORD, PROTOCOL_VIOLATION, Refused
from poolwarden.protocol.startup import from_name, printable

_MOST_IN_A_PROOF = 4096


async def ask(client: Stream, code: int, data: bytes = b"", *, limit: int = _MOST_IN_A_PROOF) -> bytes:
    client.write(messages.authentication(code, data))
    kind, body = await client.read_message(limit=limit)
    if kind == messages.TERMINATE:
        raise ConnectionError("the client has no password")
    if kind != messages.PASSWORD:
        raise Refused(PROTOCOL_VIOLATION, "expected a password message")
    return body


async def _verifier(user: str, secret: bytes | None, seed: str, cache: KeyCache) -> scram.Verifier:
    if secret and (stored := scram.read_verifier(secret)):
        return stored
    # Every pod gives a name the same salt, so the salt does not show whether the role exists.
    salt = hmac.digest(seed.encode(), from_name(user), "sha256")[:16]
    if not secret:
        return scram.Verifier(scram.ITERATIONS, salt, secrets.token_bytes(32), secrets.token_bytes(32))
    return scram.verifier_of(await cache.derive(secret, salt, scram.ITERATIONS), salt, scram.ITERATIONS)


async def check_password(
    client: Stream, user: str, secret: bytes | None, *, binding: bytes, seed: str, cache: KeyCache
) -> Credential:
    """`secret` is a password or its stored form. Returns what the pooler can log in to the server with."""
    if secret and md5.is_stored(secret):
        salt = secrets.token_bytes(4)
        if hmac.compare_digest(
            await ask(client, messages.ASK_MD5, salt), md5.answer(secret, from_name(user), salt)
        ):
            return Credential(secret)
    else:
        exchange = scram.ServerExchange(await _verifier(user, secret, seed, cache), binding)
        challenge = exchange.challenge(await ask(client, messages.ASK_SASL, exchange.offer()))
        if (proven := exchange.verify(await ask(client, messages.SASL_CONTINUE, challenge))) and secret:
            keys, outcome = proven
            client.write(messages.authentication(messages.SASL_FINAL, outcome))
            return Credential(secret, keys if scram.read_verifier(secret) else None)
    raise Refused(BAD_PASSWORD, f'password authentication failed for user "{printable(user)}"')
