"""From what `gcloud sql instances describe` prints."""

from pydantic import Field
from pydantic.alias_generators import to_camel

from poolwarden.api.base import Json
from poolwarden.cli.errors import Failure
from poolwarden.cli.importers.draft import Draft, Overrides, slug
from poolwarden.cli.offline.foreign import Foreign, read
from poolwarden.plan.sizing import machine_vcpus

_FLAGS = (
    "pool_mode",
    "max_pool_size",
    "min_pool_size",
    "max_client_connections",
    "max_prepared_statements",
    "client_connection_idle_timeout",
    "server_connection_idle_timeout",
    "query_wait_timeout",
    "server_lifetime",
    "ignore_startup_parameters",
)


class _Flag(Foreign):
    name: str
    value: str = ""


class _PoolConfig(Foreign):
    flags: list[_Flag] = Field([])


class _IpConfiguration(Foreign):
    ssl_mode: str = ""
    require_ssl: bool = False
    server_ca_mode: str = ""


class _Settings(Foreign):
    tier: str = ""
    connection_pool_config: _PoolConfig = _PoolConfig()
    database_flags: list[_Flag] = Field([])
    ip_configuration: _IpConfiguration = _IpConfiguration()


class _Address(Foreign):
    type: str = ""
    ip_address: str


class _DnsName(Foreign):
    name: str


class _Instance(Foreign):
    name: str
    database_version: str
    settings: _Settings
    ip_addresses: list[_Address] = Field([])
    dns_name: str = ""
    dns_names: list[_DnsName] = Field([])


def is_cloud_sql(given: Json) -> bool:
    return given.get("kind") == "sql#instance" or {"databaseVersion", "settings"} <= given.keys()


def _reach(draft: Draft, instance: _Instance) -> None:
    network = instance.settings.ip_configuration
    addresses = {address.type: address.ip_address for address in instance.ip_addresses}
    address = addresses.get("PRIVATE") or addresses.get("PRIMARY")
    name = (instance.dns_name or next((each.name for each in instance.dns_names), "")).rstrip(".")
    # A CA of the instance's own identifies it. One that instances share does not, so the name must.
    is_shared = network.server_ca_mode.endswith("_CAS_CA")
    host = (name or address) if is_shared else (address or name)
    draft.database |= {"host": host} if host else {}
    draft.database["tls"] = {"mode": "verify-full" if is_shared else "verify-ca"}
    draft.trust("the instance's server CA (serverCaCert.cert)")
    if is_shared or host == name:
        draft.to_do.append(
            "See that spec.database.host is the instance's DNS name, and resolves in the cluster."
        )
    elif "PRIVATE" not in addresses:
        draft.to_do.append(
            "The address is public: add the cluster's outgoing address to the authorized networks."
        )
    if network.require_ssl or network.ssl_mode == "TRUSTED_CLIENT_CERTIFICATE_REQUIRED":
        draft.show_certificate("a client certificate of the instance")
    elif network.ssl_mode != "ENCRYPTED_ONLY":
        draft.spec["tls"] = {"mode": "allow"}


def from_cloud_sql(given: Json, overrides: Overrides) -> Draft:
    instance = read(_Instance, given)
    if not instance.database_version.startswith("POSTGRES"):
        raise Failure(
            f"instance {instance.name} is {instance.database_version}. poolwarden pools only PostgreSQL"
        )
    settings, draft = instance.settings, Draft(overrides.name or slug(instance.name), None)
    try:
        machine_vcpus(settings.tier)
        draft.database["machineType"] = settings.tier
    except ValueError:
        draft.left_out.append("settings.tier (not a known machine type)")
    _reach(draft, instance)
    draft.select_users()
    flags = {flag.name: flag.value for flag in settings.connection_pool_config.flags}
    draft.carry_pooling(flags, {name: to_camel(name) for name in _FLAGS})
    draft.left_out += [f"pool flag {name} (no counterpart)" for name in flags if name not in _FLAGS]
    if "max_prepared_statements" not in flags:
        draft.left_out.append(
            "the default max_prepared_statements of 0 (ours lets drivers prepare statements)"
        )
    if any(
        (flag.name, flag.value) == ("cloudsql.iam_authentication", "on") for flag in settings.database_flags
    ):
        draft.left_out.append("IAM logins (see spec.identity)")
    return draft
