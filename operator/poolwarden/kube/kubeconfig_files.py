"""Reads kubeconfig files, and merges them as kubectl does: the first to set a name or a value wins."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from poolwarden.api.base import Model, explain
from poolwarden.kube.access import Unusable, read


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    return path and str(Path(str(info.context), path))


def _command(command: str, info: ValidationInfo) -> str:
    return _beside_the_file(command, info) if "/" in command else command


_Path = Annotated[str, AfterValidator(_beside_the_file)]


class _CamelCase(Model):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


class _Dashed(_CamelCase):
    model_config = ConfigDict(alias_generator=lambda name: name.rstrip("_").replace("_", "-"))


class _Named(_Dashed):
    name: str = ""


class Extension(_Named):
    extension: Any = None


class Server(_Dashed):
    server: str = ""
    certificate_authority: _Path = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[Extension, ...] = ()


class Variable(_Named):
    value: str = ""


class Plugin(_CamelCase):
    api_version: str = ""
    command: Annotated[str, AfterValidator(_command)] = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(_Named):
    config: dict[str, Any] = Field(default_factory=dict)


class User(_Dashed):
    token: str = ""
    token_file: _Path = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: _Path = ""
    client_certificate_data: str = ""
    client_key: _Path = ""
    client_key_data: str = ""
    exec_: Plugin | None = None
    auth_provider: AuthProvider | None = None
    as_: str = ""
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = Field(default_factory=dict)


class Context(_Dashed):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedServer(_Named):
    cluster: Server = Field(default_factory=Server)


class _NamedUser(_Named):
    user: User = Field(default_factory=lambda: User.model_validate({}))


class _NamedContext(_Named):
    context: Context = Field(default_factory=Context)


class _File(_Dashed):
    current_context: str = ""
    clusters: tuple[_NamedServer, ...] = ()
    users: tuple[_NamedUser, ...] = ()
    contexts: tuple[_NamedContext, ...] = ()

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        for entries in (self.clusters, self.users, self.contexts):
            names = [entry.name for entry in entries]
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f"the name {repeated} is given twice in one list")
        return self


def _read(path: Path) -> _File:
    try:
        document = yaml.safe_load(read(path, "the kubeconfig"))
        return _File.model_validate(document or {}, context=path.absolute().parent)
    except ValidationError as error:
        raise Unusable(f"{path} is not a kubeconfig: {explain(error)}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The library's message quotes the file, credentials included.
        mark = getattr(error, "problem_mark", None)
        raise Unusable(f"{path} is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None


class Kubeconfig:
    def __init__(self, paths: Iterable[Path]) -> None:
        files = [_read(path) for path in paths]
        self.current_context = next((file.current_context for file in files if file.current_context), "")
        self.clusters = {each.name: each.cluster for file in reversed(files) for each in file.clusters}
        self.users = {each.name: each.user for file in reversed(files) for each in file.users}
        self.contexts = {each.name: each.context for file in reversed(files) for each in file.contexts}
