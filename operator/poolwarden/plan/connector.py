"""What a workload needs to reach a pooler with a Cloud SQL connector."""

import json

from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.names import GROUP
from poolwarden.plan.install import IdentityEndpoint

AUDIENCE = GROUP
REGION = "k8s"
EXCHANGE_PATH = "/v1/token"
TOKEN_FILE = "/var/run/secrets/poolwarden/token"


def published(key: PoolerKey, identity: IdentityEndpoint) -> dict[str, str]:
    """The keys of the ConfigMap NAME-ca, besides ca.crt."""
    # With an audience in Google's form, or any impersonation field, the libraries would call Google.
    credentials = {
        "type": "external_account",
        "audience": AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": identity.url + EXCHANGE_PATH,
        "credential_source": {"file": TOKEN_FILE},
    }
    return {
        "instance": f"{key.namespace}:{REGION}:{key.name}",
        "endpoint": identity.url,
        "credentials.json": json.dumps(credentials, indent=2) + "\n",
        "identity-ca.crt": identity.ca,
    }
