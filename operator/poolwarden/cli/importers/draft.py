"""A ConnectionPooler in the making, and what its reader must know."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from poolwarden.api.base import Json, Model, explain
from poolwarden.api.kinds import POOLER, SECRET
from poolwarden.api.pooler import Pooler
from poolwarden.api.spec import Pooling, Service
from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.foreign import read
from poolwarden.contract.names import DIRECT_PORT
from poolwarden.plan.conditions.verdict import listed
from poolwarden.plan.keys import as_secret_data

_ASSUMED_VCPUS = 4
_LIMITS = ("maxServerConnections", "addressInApplicationName")


class Overrides(NamedTuple):
    name: str | None = None
    namespace: str | None = None
    host: str | None = None
    vcpus: float | None = None
    with_secrets: bool = False


def slug(text: str) -> str:
    """As much of the text as suits a pooler's name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).lstrip("-0123456789")[:57].rstrip("-") or "pooler"


def number(text: str) -> int | str:
    """A fraction of a second is rounded up. Other text is left for the model to refuse: PgBouncer reads 010 as 8."""
    return math.ceil(float(text)) if re.fullmatch(r"(0|[1-9][0-9]{0,9})(\.[0-9]*)?", text) else text


def is_on(text: str) -> bool:
    return text.strip().lower() in ("1", "on", "true", "yes")


@dataclass
class Draft:
    name: str
    namespace: str | None
    database: Json = field(default_factory=dict)
    pooling: Json = field(default_factory=dict)
    # The rest of the spec.
    spec: Json = field(default_factory=dict)
    secrets: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    left_out: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)

    def fits(self, model: type[Model], given: Json, source: str) -> bool:
        """Notes the source as left out if the model refuses what it became."""
        try:
            model.model_validate(given)
        except ValidationError as error:
            self.left_out.append(f"{source} ({explain(error)})")
            return False
        return True

    def carry(
        self,
        model: type[Model],
        target: Json,
        settings: Mapping[str, str],
        fields: Mapping[str, str],
        owner: str = "",
    ) -> None:
        """Adds to `target` in the order of `fields`, since minPoolSize is held against maxPoolSize."""
        for source, name in fields.items():
            if (text := settings.get(source)) is None:
                continue
            value: object = number(text.strip().lower())
            if name == "ignoreStartupParameters":
                value = [each for each in re.findall(r"[^,\s]+", text) if each != "extra_float_digits"]
            elif name == "addressInApplicationName":
                value = is_on(text)
            elif value == "statement":
                self.left_out.append(
                    f"{owner}{source} (there is no statement mode; transaction mode is the nearest)"
                )
                value = "transaction"
            # PgBouncer's 0 is no limit.
            is_unset = value == [] or (
                value == 0 and (name.startswith(_LIMITS) or source == "max_user_client_connections")
            )
            if not is_unset and self.fits(model, target | {name: value}, owner + source):
                target[name] = value

    def carry_pooling(self, settings: Mapping[str, str], fields: Mapping[str, str]) -> None:
        self.carry(Pooling, self.pooling, settings, fields)

    def listen_on(self, ports: Iterable[int | str]) -> None:
        direct = self.spec.get("services", {}).get("direct", {})
        extra = [
            port for port in dict.fromkeys([*direct.get("extraPorts", ()), *ports]) if port != DIRECT_PORT
        ]
        if extra and self.fits(Service, direct | {"extraPorts": extra}, "listen_port"):
            self.spec["services"] = {"direct": direct | {"extraPorts": extra}}

    def needs_secret(self, name: str, data: dict[str, str], what: str) -> None:
        """`data` is empty if the input does not have it."""
        if data:
            self.secrets[name] = data
        else:
            self.to_do.append(f"Create Secret {name} with {what}.")

    def select_users(self) -> None:
        self.spec["userSelector"] = {"matchLabels": {"pool": self.name}}
        self.to_do.append(
            f"For each role, create a Secret with username and password, labelled pool={self.name}."
        )

    def look_up_users(self, secret: str) -> None:
        self.spec["authQuery"] = {"secret": {"name": secret}}
        self.to_do.append(
            f"Run `poolwarden sql --role ROLE` for the lookup role, whose username and password go in Secret {secret}."
        )

    def trust(self, what: str, pem: str | None = None) -> None:
        secret = f"{self.name}-database-ca"
        self.database["tls"]["caSecret"] = {"name": secret}
        self.needs_secret(secret, {"ca.crt": pem} if pem else {}, f"{what} under the key ca.crt")

    def show_certificate(self, what: str, certificate: str | None = None, key: str | None = None) -> None:
        secret = f"{self.name}-database-client"
        self.database["tls"]["certificateSecret"] = {"name": secret}
        data = {"tls.crt": certificate, "tls.key": key} if certificate and key else {}
        self.needs_secret(secret, data, f"{what} as tls.crt and tls.key")

    def finish(self, overrides: Overrides) -> Json:
        database = dict(self.database)
        if overrides.host:
            database = {"host": ""} | {key: value for key, value in database.items() if key != "hosts"}
            database["host"] = overrides.host
        sizes = database.keys() & {"vcpusFrom", "machineType"}
        if overrides.vcpus or not sizes:
            vcpus = overrides.vcpus or _ASSUMED_VCPUS
            database = {key: value for key, value in database.items() if key not in sizes}
            database["vcpus"] = int(vcpus) if vcpus == int(vcpus) else vcpus
            if not overrides.vcpus:
                self.to_do.append(f"Set spec.database.vcpus, or pass --vcpus: {vcpus} is a guess.")
        if not database.keys() & {"host", "hosts"}:
            raise Failure("the input has no address at which a pod could reach the database. Pass --host")
        if self.secrets and not overrides.with_secrets:
            self.to_do.append(
                f"Pass --secrets to print the Secrets {listed(list(self.secrets), ', ')} too, or create them."
            )
        namespace = overrides.namespace or self.namespace
        manifest = {
            "apiVersion": POOLER.api_version,
            "kind": POOLER.name,
            "metadata": {"name": self.name} | ({"namespace": namespace} if namespace else {}),
            "spec": {"database": database} | self.spec | ({"pooling": self.pooling} if self.pooling else {}),
        }
        read(Pooler, manifest)
        return manifest

    def secret_manifests(self, overrides: Overrides) -> list[Json]:
        namespace = overrides.namespace or self.namespace
        return [
            {
                "apiVersion": SECRET.api_version,
                "kind": SECRET.name,
                "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
                "data": as_secret_data({key: text.encode() for key, text in data.items()}),
            }
            for name, data in (self.secrets.items() if overrides.with_secrets else ())
        ]
