"""spec.database: where the server is, how it is verified, and how large it is."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from poolwarden.api.base import Host, Model, ObjectName, Port, SecretKey, SqlName, one_of
from poolwarden.api.selector import Selector
from poolwarden.contract.bundle import TlsMode

MAX_VCPUS = 9999
_VCPUS = r"^([1-9][0-9]{0,2}(\.[0-9]{1,3})?|[1-9][0-9]{3}|0?\.([1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9])|[1-9][0-9]{0,5}m)$"


def parse_vcpus(given: object) -> float:
    if isinstance(given, str) and re.fullmatch(_VCPUS, given):
        return int(given[:-1]) / 1000 if given.endswith("m") else float(given)
    if isinstance(given, int | float) and not isinstance(given, bool) and 0 < given <= MAX_VCPUS:
        return given
    raise ValueError(f'must be a number of CPUs above 0 and up to {MAX_VCPUS}, such as 8, 0.5 or "500m"')


# A CRD has no type for "fraction or string". Each keyword binds only its own type, and the last three
# leave no boolean, list or object that fits.
Vcpus = Annotated[
    float,
    BeforeValidator(parse_vcpus),
    WithJsonSchema(
        {
            "x-kubernetes-preserve-unknown-fields": True,
            "minimum": 0,
            "exclusiveMinimum": True,
            "maximum": MAX_VCPUS,
            "pattern": _VCPUS,
            "not": {"enum": [True, False, [], {}]},
            "maxItems": 0,
            "maxProperties": 0,
        }
    ),
]


class ObjectField(Model):
    api_version: str = Field(max_length=253, pattern=r"^([a-z0-9.-]+/)?v[a-z0-9]+$")
    """The object's apiVersion."""
    kind: str = Field(max_length=63, pattern=r"^[A-Za-z][A-Za-z0-9]*$")
    """The object's kind. The chart's vcpusFrom.kinds must list it."""
    name: ObjectName
    """The object's name, in this namespace."""
    field_path: str = Field(max_length=253, pattern=r"^\.?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+|\[[0-9]{1,4}\])*$")
    """The field that holds a CPU count or a machine type, such as spec.settings.tier."""


class VcpusFrom(Model):
    pods: Selector | None = None
    """The database's pods in this namespace. The largest container counts: its CPU limit, else its request."""
    object: ObjectField | None = None
    """A field of another object, such as a Config Connector, ACK or Crossplane instance."""

    rules = (one_of("pods", "object"),)


class CaSecret(Model):
    name: ObjectName
    """The Secret, in this namespace."""
    key: SecretKey = "ca.crt"
    """The key that holds one or more PEM certificates."""


class ServerTls(Model):
    mode: TlsMode = "verify-full"
    """As libpq's sslmode."""
    ca_secret: CaSecret | None = None
    """The CA that signs the server's certificate. Without it, the system roots are trusted."""


class Database(Model):
    host: Host
    """The server's name or address. Changing it switches over: all pods pause, move together and resume."""
    port: Port = 5432
    """The server's port."""
    name: SqlName = "postgres"
    """The database that health checks and authQuery log in to."""
    vcpus: Vcpus | None = None
    """The server's vCPUs: 8, "8", 0.5 or "500m". Set exactly one of vcpus, machineType and vcpusFrom."""
    machine_type: str | None = Field(None, max_length=63, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")
    """A Cloud SQL, RDS or Azure machine type, such as db-custom-8-32768, db.r6g.4xlarge or Standard_D8ds_v5."""
    vcpus_from: VcpusFrom | None = None
    """Follows the database as it is resized. A failed lookup keeps the last count."""
    tls: ServerTls = ServerTls()
    """TLS toward the server."""

    rules = (one_of("vcpus", "machine_type", "vcpus_from"),)
