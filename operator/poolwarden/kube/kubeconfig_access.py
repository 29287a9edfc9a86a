"""Turns a kubeconfig's cluster and user into an Access, with client-go's precedence."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from poolwarden.kube import proxy
from poolwarden.kube.access import (
    Access,
    Credential,
    FixedLogin,
    Headers,
    Login,
    TokenFileLogin,
    Unusable,
    bearer,
    read,
)
from poolwarden.kube.kubeconfig_files import AuthProvider, Server, User
from poolwarden.kube.plugin import PluginLogin
from poolwarden.kube.tls import Trust

_HOST_NAME = r"(?a)[\w:-]{1,63}(\.[\w-]{1,63})*"
_SUCCESSORS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}
_RENEW_OIDC = "Run any kubectl command, which renews it, and try again"


class _OidcLogin(FixedLogin):
    """It does not renew the token: that would use up the refresh token that kubectl has stored."""

    def replace(self, refused: Credential) -> bool:
        raise Unusable(f"the cluster does not accept the id-token of the auth-provider oidc. {_RENEW_OIDC}")


def _pem(field: str, path: str, data: str) -> bytes:
    if path and data:
        raise Unusable(f"{field} and {field}-data are both set. Keep one")
    if path:
        return read(Path(path), field)
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise Unusable(f"{field}-data is not base64") from None


def _url(server: Server) -> URL:
    with suppress(ValueError):
        url = URL(server.server)
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password):
            return url.with_query(None).with_fragment(None)
    raise Unusable("the cluster's server is not a URL of the form https://HOST:PORT")


def _trust(server: Server) -> Trust:
    authority = _pem("certificate-authority", server.certificate_authority, server.certificate_authority_data)
    if authority and server.insecure_skip_tls_verify:
        raise Unusable("a certificate authority and insecure-skip-tls-verify are both set. Keep one")
    if server.tls_server_name and not re.fullmatch(_HOST_NAME, server.tls_server_name):
        raise Unusable("tls-server-name is not a host name or an address")
    return Trust(authority, server.tls_server_name, server.insecure_skip_tls_verify)


def _id_token(provider: AuthProvider) -> str:
    if provider.name != "oidc":
        successor = _SUCCESSORS.get(provider.name, "an exec plugin")
        raise Unusable(f"kubectl no longer has the auth-provider {provider.name}. Use {successor} instead")
    if not (token := provider.config.get("id-token")):
        raise Unusable(f"the auth-provider oidc has no id-token. {_RENEW_OIDC}")
    return str(token)


def _login(server: Server, user: User, trust: Trust) -> Login:
    has_token, has_password = user.token or user.token_file, user.username or user.password
    if has_token and has_password:
        raise Unusable("the user has both a token and a password. Keep one")
    if user.exec_ and user.auth_provider:
        raise Unusable("the user has both exec and an auth-provider. Keep one")
    certificate = _pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = _pem("client-key", user.client_key, user.client_key_data)
    if certificate and not key:
        raise Unusable("the user has a client certificate and no client-key")
    if user.exec_ and not (has_token or has_password or certificate):
        return PluginLogin(user.exec_, server, trust)
    tls = trust.context(certificate, key)
    if user.token_file and (not user.token or Path(user.token_file).exists()):
        return TokenFileLogin(tls, Path(user.token_file))
    if user.token:
        return FixedLogin(Credential(tls, bearer(user.token.strip(), "the kubeconfig")))
    if has_password:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return FixedLogin(Credential(tls, f"Basic {pair}"))
    if user.auth_provider:
        return _OidcLogin(Credential(tls, bearer(_id_token(user.auth_provider), "the auth-provider")))
    return FixedLogin(Credential(tls))


def _impersonation(user: User) -> Headers:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_:
        headers.append(("Impersonate-User", user.as_))
    elif headers:
        raise Unusable("as-uid, as-groups and as-user-extra need a user in `as`")
    if not all(value.isprintable() for _, value in headers):
        raise Unusable("a name to impersonate holds a control character")
    return headers


def access_to(server: Server, user: User) -> Access:
    url, trust = _url(server), _trust(server)
    # kubectl sends no credential without TLS.
    login = _login(server, user, trust) if url.scheme == "https" else FixedLogin(Credential(trust.context()))
    via = proxy.choose(url, server.proxy_url)
    # Go verifies a proxy against the cluster's authority too.
    proxy_trust = Trust(trust.authority, insecure=trust.insecure)
    proxy_tls = proxy_trust.context() if via and via.scheme == "https" else None
    return Access(str(url).rstrip("/"), login, _impersonation(user), via, proxy_tls)
