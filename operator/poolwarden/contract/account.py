"""How a pod learns which ServiceAccount a client is."""

from poolwarden.contract.message import Message

# A client certificate's subject: UID is the ServiceAccount and, with this OU, CN is the role that it may be.
LOGIN_UNIT = "iam"
# This path of the identity API takes a token as the bearer, and answers with an Account.
LOGIN_PATH = "/v1/login/{namespace}/{name}"


class Account(Message, frozen=True):
    name: str
    role: str
    expires: int
