"""spec.database: where the server is, how it is verified, and how large it is."""

import re
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from poolwarden.api.base import Host, Hosts, Model, ObjectName, Port, Seconds, SecretKey, SqlName, one_of
from poolwarden.api.forms import form, schema_without_cel
from poolwarden.api.selector import Selector
from poolwarden.contract.bundle import TlsMode
from poolwarden.contract.message import Server

MAX_VCPUS = 9999
_VCPUS = r"^([1-9][0-9]{0,2}(\.[0-9]{1,3})?|[1-9][0-9]{3}|0?\.([1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9])|[1-9][0-9]{0,5}m)$"


_SOME_CPUS = "a number of CPUs, such as 8, 0.5 or 500m"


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
            **schema_without_cel(_VCPUS, _SOME_CPUS),
            "not": {"enum": [True, False, [], {}, _SOME_CPUS]},
            "maxItems": 0,
            "maxProperties": 0,
        }
    ),
]


_FieldPath = Annotated[
    str,
    form(
        r"\.?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+|\[[0-9]{1,4}\])*",
        "a path, such as spec.nodes[0].tier",
        longest=253,
    ),
]
_MachineType = Annotated[
    str, form(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a machine type, such as db.r6g.4xlarge", longest=63)
]


class ObjectField(Model):
    api_version: Annotated[
        str, form(r"([a-z0-9.-]+/)?v[a-z0-9]+", "an apiVersion, such as apps/v1", longest=253)
    ]
    """The object's apiVersion."""
    kind: Annotated[str, form(r"[A-Za-z][A-Za-z0-9]*", "a kind, such as ConfigMap", longest=63)]
    """The object's kind. The chart's vcpusFrom.kinds must list it."""
    name: ObjectName
    """The object's name, in this namespace."""
    field_path: _FieldPath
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


class CertificateSecret(Model):
    name: ObjectName
    """A Secret in this namespace with tls.crt and tls.key, as cert-manager writes."""


class ServerTls(Model):
    mode: TlsMode = "verify-full"
    """As libpq's sslmode."""
    ca_secret: CaSecret | None = None
    """The CA that signs the server's certificate. Without it, the system roots are trusted."""
    certificate_secret: CertificateSecret | None = None
    """A client certificate that the pods show to the server."""


def servers_of(hosts: list[str], port: int) -> list[Server]:
    return list(dict.fromkeys(Server(host.lower(), port) for host in hosts))


class Database(Model):
    host: Host | None = None
    """The server's name or address. Changing it switches over: all pods pause, move together and resume."""
    hosts: Hosts | None = None
    """In place of host: a primary and its standbys, in any order. The pods follow the one that takes writes."""
    port: Port = 5432
    """The server's port."""
    name: SqlName = "postgres"
    """The database that health checks and authQuery log in to."""
    vcpus: Vcpus | None = None
    """The server's vCPUs: 8, "8", 0.5 or "500m". Set exactly one of vcpus, machineType and vcpusFrom."""
    machine_type: _MachineType | None = None
    """A Cloud SQL, RDS or Azure machine type, such as db-custom-8-32768, db.r6g.4xlarge or Standard_D8ds_v5."""
    vcpus_from: VcpusFrom | None = None
    """Follows the database as it is resized. A failed lookup keeps the last count."""
    tls: ServerTls = ServerTls()
    """TLS toward the server."""

    sleep_after: Seconds = 0
    """For a serverless database: with no query for this long, the pods disconnect and stop their health
    checks until the next client comes. 0 means never."""

    rules = (one_of("host", "hosts"), one_of("vcpus", "machine_type", "vcpus_from"))

    @property
    def servers(self) -> list[Server]:
        return servers_of(self.hosts or [self.host or ""], self.port)
