"""A quota is a limit that holds over all pods: a server's budget, a user's limits, or a database's."""

PRIMARY = "primary"


def user_servers_quota(user: str) -> str:
    return f"servers/{user}"


def user_clients_quota(user: str) -> str:
    return f"clients/{user}"


def database_quota(database: str) -> str:
    return f"databases/{database}"


def name_quota(database: str) -> str:
    """For the name that clients ask for. `database_quota` is for the database on the server."""
    return f"names/{database}"


def least_share(*, with_lookup: bool) -> int:
    """What a pod needs of a server's budget: its health check, one pooled connection, and one for authQuery."""
    return 2 + with_lookup
