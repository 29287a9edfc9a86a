"""What each reason of a condition means, and what to do. `why` and docs/conditions.md both come from here."""

from typing import NamedTuple

from poolwarden.api.status import ConditionType as Type
from poolwarden.contract.reasons import Reason


class Advice(NamedTuple):
    meaning: str
    # Empty where there is nothing to do.
    cure: str = ""


class Topic(NamedTuple):
    question: str
    reasons: dict[Reason, Advice]


TOPICS = {
    Type.READY: Topic(
        "Does every pod run the current spec, and does a query get through? When another condition is the cause, "
        "Ready has that condition's reason.",
        {
            Reason.READY: Advice("A query has passed through the pooler to the database."),
            Reason.PROGRESSING: Advice("Pods are starting or being replaced."),
            Reason.PODS_FAILING: Advice(
                "A pod cannot be scheduled, pulled or started.",
                "Run `kubectl describe pod` on it, and correct spec.podTemplate or the chart's poolerImage.",
            ),
            Reason.PODS_REFUSED: Advice(
                "A quota, a LimitRange or a policy refuses new pods.",
                "Raise that limit, or set the resources that it asks for in spec.podTemplate.",
            ),
            Reason.POD_UNREACHABLE: Advice(
                "The operator cannot read a pod's report.",
                "Allow traffic from the operator's pods to port 9127 of the pooler's pods.",
            ),
            Reason.POD_UNRESPONSIVE: Advice(
                "A pod has stopped answering its probes.",
                "Check its node. Kubernetes restarts a pod that hangs.",
            ),
            Reason.SERVICE_FAILED: Advice(
                "The pods cannot get a query through their own Service.",
                "Allow the pooler's pods to reach DNS, and each other on port 6432.",
            ),
            Reason.FORBIDDEN: Advice(
                "The operator lacks a right, or a quota or policy refuses one of its objects.",
                "Upgrade the chart to restore the operator's roles, or allow the object that is named.",
            ),
            Reason.WRITE_FAILED: Advice(
                "The API server is overloaded, or a webhook is failing or slow.",
                "Check the API server and the webhook that is named. The operator keeps trying.",
            ),
            Reason.POD_UPDATE_FAILED: Advice(
                "A pod cannot be annotated, so it gets no change. The other pods go on.",
                "Let the operator's ServiceAccount update the annotations of the pooler's pods.",
            ),
        },
    ),
    Type.STALLED: Topic(
        "Is the pooler stuck until somebody edits something? Running pods keep serving meanwhile. "
        "Reconciling is True when the pooler is not ready and not stuck.",
        {
            Reason.NOT_STALLED: Advice("Nothing needs an edit."),
            Reason.INVALID_SPEC: Advice(
                "The operator cannot use the spec.", "Correct the field that is named."
            ),
            Reason.UNKNOWN_MACHINE_TYPE: Advice(
                "The machine type is not one that the operator knows.",
                "Set spec.database.vcpus in its place.",
            ),
            Reason.KIND_NOT_ALLOWED: Advice(
                "vcpusFrom names a kind that the operator may not read.",
                "Add it to the chart's vcpusFrom.kinds.",
            ),
            Reason.CONFIG_TOO_LARGE: Advice(
                "Users, databases and certificates come to more than 450 KiB.",
                "Trim the CA bundle, or use spec.authQuery in place of many Secrets.",
            ),
            Reason.NAME_TAKEN: Advice(
                "Something else has an object of a name that the pooler needs.",
                "Give the pooler another name, or remove that object if it is no longer in use.",
            ),
            Reason.OBJECT_REFUSED: Advice(
                "Kubernetes or a webhook refuses an object that is made from the spec.",
                "Correct spec.podTemplate, spec.services or spec.networkPolicy.",
            ),
            Reason.CONTAINER_HAS_NO_IMAGE: Advice(
                "spec.podTemplate names a container that the pod does not have.",
                "Name it pooler, or give a sidecar its image.",
            ),
        },
    ),
    Type.DATABASE_REACHABLE: Topic(
        "Can the pods log in to every server? A fault of a replica or a standby leaves the pooler Ready.",
        {
            Reason.REACHABLE: Advice("A pod has logged in."),
            Reason.CHECKING: Advice(
                "No pod has tried yet. Other conditions use this reason in the same way."
            ),
            Reason.SLEEPING: Advice(
                "spec.database.sleepAfter has passed, so the pods do not check the server."
            ),
            Reason.DNS_FAILED: Advice(
                "The host's name does not resolve.", "Correct the host, or the cluster's DNS."
            ),
            Reason.TCP_FAILED: Advice(
                "Nothing answers at the host and port.",
                "Start the server, correct the port, or open the firewall or NetworkPolicy on the way.",
            ),
            Reason.TLS_UNAVAILABLE: Advice(
                "The server offers no TLS.", "Turn it on there, or set spec.database.tls.mode to disable."
            ),
            Reason.TLS_FAILED: Advice(
                "The TLS handshake fails.", "Check that the port is PostgreSQL's, and read the server's log."
            ),
            Reason.CERTIFICATE_UNTRUSTED: Advice(
                "The server's certificate is from an unknown CA.",
                "Put that CA in a Secret and name it in spec.database.tls.caSecret.",
            ),
            Reason.CERTIFICATE_NAME_MISMATCH: Advice(
                "The server's certificate is for other names.", "Use one of the listed names as the host."
            ),
            Reason.CERTIFICATE_EXPIRED: Advice(
                "The server's certificate has expired, or one in a Secret has.",
                "Renew the one that is named.",
            ),
            Reason.DATABASE_NOT_FOUND: Advice(
                "The database that health checks log in to does not exist.",
                "Set spec.database.name to one that does.",
            ),
            Reason.TOO_MANY_CONNECTIONS: Advice(
                "The server has no connection left.",
                "Find who has them in pg_stat_activity, and send those clients through the pooler.",
            ),
            Reason.AT_CONNECTION_LIMIT: Advice(
                "A CONNECTION LIMIT keeps the health check out.",
                "Raise it with ALTER ROLE or ALTER DATABASE.",
            ),
            Reason.SERVER_UNAVAILABLE: Advice(
                "The server is starting, stopping or failing.",
                "Read its log. The pooler recovers when it does.",
            ),
            Reason.QUERY_FAILED: Advice(
                "One of the pooler's own queries has failed.", "Read the server's log."
            ),
            Reason.READ_ONLY: Advice(
                "The primary has become read-only, or none of spec.database.hosts takes writes.",
                "Promote a server, or name the new primary in spec.database.",
            ),
            Reason.SEVERAL_PRIMARIES: Advice(
                "More than one of spec.database.hosts takes writes. The pods do not move.",
                "Stop the one that is not the primary, or remove it from the list.",
            ),
            Reason.REPLICA_LAGGING: Advice(
                "A replica is further behind than maxLag, and is skipped.",
                "Mend its replication, or raise maxLag in spec.databases.",
            ),
            Reason.AWAITING_FIRST_CLIENT: Advice(
                "Every Secret holds a SCRAM verifier, which lets a pod log in only after a client has.",
                "Connect once through the pooler, or store one user's password itself.",
            ),
        },
    ),
    Type.USERS_VALID: Topic(
        "Can every user log in? A broken Secret affects only its own user.",
        {
            Reason.VALID: Advice("The server accepts every user."),
            Reason.SECRET_MISSING: Advice(
                "A Secret does not exist.", "Create it, or correct its name in the spec."
            ),
            Reason.SECRET_INVALID: Advice(
                "A Secret lacks a key or has an unusable value.",
                "Correct the Secret, or the key's name in the spec.",
            ),
            Reason.PASSWORD_REFUSED: Advice(
                "The server refuses a password or token.",
                "Put the right one in the Secret. Or set it on the role, and run `poolwarden reconnect`.",
            ),
            Reason.LOGIN_REFUSED: Advice(
                "The server refuses a role for another cause than its password.",
                "Check pg_hba.conf, the role's LOGIN and CONNECT rights, and any client certificate.",
            ),
            Reason.DUPLICATE_USER: Advice("Two Secrets define one role differently.", "Remove one of them."),
            Reason.TOO_MANY_USERS: Advice("There are more than 1,000 users.", "Use spec.authQuery."),
            Reason.NO_USERS: Advice(
                "No Secret matches spec.userSelector.", "Label a Secret so that it does."
            ),
            Reason.LOOKUP_FAILED: Advice(
                "The function of spec.authQuery fails. Under Sized: the object of vcpusFrom cannot be read.",
                "Run `poolwarden sql` as a superuser. Under Sized: correct spec.database.vcpusFrom.",
            ),
        },
    ),
    Type.CONFIG_APPLIED: Topic(
        "Has the newest spec, with its Secrets, reached every pod?",
        {
            Reason.APPLIED: Advice("It has."),
            Reason.APPLYING: Advice("It is on its way."),
            Reason.SWITCHING_OVER: Advice("The pods are moving to another primary."),
            Reason.STANDBY_NOT_PROMOTED: Advice(
                "The new host is read-only, so traffic stays on the old one.",
                "Promote it, or name the old host again.",
            ),
            Reason.BUDGET_SHRINKING: Advice("The pods close connections as their transactions end."),
            Reason.CERTIFICATE_INVALID: Advice(
                "A certificate or key in a Secret cannot be read. The last good one stays in use.",
                "Put PEM in that Secret, with an unencrypted key.",
            ),
            Reason.CONFIG_REJECTED: Advice(
                "OpenSSL in the pods refuses a certificate. The last good configuration stays in use.",
                "Issue one with a stronger key or signature.",
            ),
        },
    ),
    Type.BUDGET_SUFFICIENT: Topic(
        "Are there enough server connections for every pod?",
        {
            Reason.SUFFICIENT: Advice("There are."),
            Reason.TOO_SMALL_FOR_PODS: Advice(
                "The budget cannot give each pod the two or three connections that it needs.",
                "Raise spec.budget or the server's max_connections, or run fewer pods.",
            ),
            Reason.TOO_SMALL_FOR_WARM_POOLS: Advice(
                "The budget cannot keep minPoolSize open on every pod.",
                "Raise spec.budget, or lower minPoolSize.",
            ),
            Reason.SERVER_OVERCOMMITTED: Advice(
                "The poolers of this server have more pods than it has connections for.",
                "Run fewer pods, or raise the server's max_connections.",
            ),
            Reason.USER_LIMIT_TOO_SMALL: Advice(
                "A limit of a user or a database is below the number of pods.",
                "Raise that limit above the number of pods.",
            ),
        },
    ),
    Type.SATURATED: Topic(
        "Have clients waited a second or more for a server connection? True is bad.",
        {
            Reason.NOT_SATURATED: Advice("None has in the last 10 seconds."),
            Reason.POOL_FULL: Advice("They wait at maxPoolSize.", "Run `poolwarden why`."),
            Reason.CLIENTS_WAITING: Advice(
                "They wait for another cause, such as the budget.", "Run `poolwarden why`."
            ),
            Reason.CLIENTS_PINNED: Advice(
                "Clients that hold a lock, a temporary table or the like have the connections.",
                "Run `poolwarden why`, which names the statement.",
            ),
        },
    ),
    Type.SIZED: Topic(
        "Is the database's size known? If it cannot be read, the last count stays.",
        {Reason.SIZED: Advice("It is. The message gives the number of pods.")},
    ),
    Type.PAUSED: Topic(
        "Is `poolwarden pause` holding the clients?",
        {
            Reason.RUNNING: Advice("It is not."),
            Reason.PAUSING: Advice("Some transactions are still open."),
            Reason.PAUSED: Advice(
                "No transaction is open, and clients wait.", "Run `poolwarden resume`, or wait."
            ),
            Reason.RESUMING: Advice("The pause is ending."),
            Reason.INVALID_ORDER: Advice(
                "The pause annotation cannot be read, and is ignored.",
                "Run `poolwarden resume` to remove it.",
            ),
        },
    ),
    Type.PODS_STABLE: Topic(
        "Has every container stayed up for the last hour?",
        {
            Reason.STABLE: Advice("Every one has."),
            Reason.POD_RESTARTED: Advice(
                "One has died and was started again.",
                "Read `kubectl logs --previous`. If it ran out of memory, raise its limit in spec.podTemplate.",
            ),
        },
    ),
    Type.CLIENTS_FIT: Topic(
        "Do the applications in spec.clients fit the client limits, with one pod down?",
        {
            Reason.FIT: Advice("They do."),
            Reason.TOO_MANY_CLIENTS: Advice(
                "They can open more connections than the pooler takes.",
                "Raise maxClientConnections, or shrink their pools. `poolwarden plan` gives the numbers.",
            ),
            Reason.DEPLOYMENT_MISSING: Advice(
                "A Deployment that is named there does not exist.", "Correct spec.clients[].deployment."
            ),
        },
    ),
}


def cure_for(reason: str) -> str:
    cures = {str(name): advice.cure for topic in TOPICS.values() for name, advice in topic.reasons.items()}
    return (
        cures.get(reason) or "Wait a moment. If it lasts, see that the operator is running, and read its log."
    )
