"""The reason of every condition. api/advice.py explains them."""

from enum import StrEnum


class Reason(StrEnum):
    # Ready, Reconciling and Stalled
    READY = "Ready"
    PROGRESSING = "Progressing"
    CHECKING = "Checking"
    NOT_STALLED = "NotStalled"
    PODS_FAILING = "PodsFailing"
    PODS_REFUSED = "PodsRefused"
    POD_UNREACHABLE = "PodUnreachable"
    POD_UNRESPONSIVE = "PodUnresponsive"
    SERVICE_FAILED = "ServiceFailed"
    FORBIDDEN = "Forbidden"
    INVALID_SPEC = "InvalidSpec"
    UNKNOWN_MACHINE_TYPE = "UnknownMachineType"
    KIND_NOT_ALLOWED = "KindNotAllowed"
    CONFIG_TOO_LARGE = "ConfigTooLarge"
    NAME_TAKEN = "NameTaken"
    OBJECT_REFUSED = "ObjectRefused"
    WRITE_FAILED = "WriteFailed"
    POD_UPDATE_FAILED = "PodUpdateFailed"
    CONTAINER_HAS_NO_IMAGE = "ContainerHasNoImage"

    # PodsStable
    STABLE = "Stable"
    POD_RESTARTED = "PodRestarted"

    # DatabaseReachable
    REACHABLE = "Reachable"
    DNS_FAILED = "DNSFailed"
    TCP_FAILED = "TCPFailed"
    TLS_UNAVAILABLE = "TLSUnavailable"
    TLS_FAILED = "TLSFailed"
    CERTIFICATE_UNTRUSTED = "CertificateUntrusted"
    CERTIFICATE_NAME_MISMATCH = "CertificateNameMismatch"
    CERTIFICATE_EXPIRED = "CertificateExpired"
    PASSWORD_REFUSED = "PasswordRefused"
    LOGIN_REFUSED = "LoginRefused"
    DATABASE_NOT_FOUND = "DatabaseNotFound"
    TOO_MANY_CONNECTIONS = "TooManyConnections"
    AT_CONNECTION_LIMIT = "AtConnectionLimit"
    SERVER_UNAVAILABLE = "ServerUnavailable"
    READ_ONLY = "ReadOnly"
    SEVERAL_PRIMARIES = "SeveralPrimaries"
    REPLICA_LAGGING = "ReplicaLagging"
    AWAITING_FIRST_CLIENT = "AwaitingFirstClient"
    SLEEPING = "Sleeping"
    QUERY_FAILED = "QueryFailed"

    # UsersValid
    VALID = "Valid"
    SECRET_MISSING = "SecretMissing"
    SECRET_INVALID = "SecretInvalid"
    DUPLICATE_USER = "DuplicateUser"
    TOO_MANY_USERS = "TooManyUsers"
    NO_USERS = "NoUsers"
    LOOKUP_FAILED = "LookupFailed"

    # ConfigApplied
    APPLIED = "Applied"
    APPLYING = "Applying"
    SWITCHING_OVER = "SwitchingOver"
    STANDBY_NOT_PROMOTED = "StandbyNotPromoted"
    BUDGET_SHRINKING = "BudgetShrinking"
    CERTIFICATE_INVALID = "CertificateInvalid"
    CONFIG_REJECTED = "ConfigRejected"

    # BudgetSufficient
    SUFFICIENT = "Sufficient"
    TOO_SMALL_FOR_PODS = "TooSmallForPods"
    TOO_SMALL_FOR_WARM_POOLS = "TooSmallForWarmPools"
    SERVER_OVERCOMMITTED = "ServerOvercommitted"
    USER_LIMIT_TOO_SMALL = "UserLimitTooSmall"

    # Saturated
    NOT_SATURATED = "NotSaturated"
    POOL_FULL = "PoolFull"
    CLIENTS_WAITING = "ClientsWaiting"
    CLIENTS_PINNED = "ClientsPinned"

    # ClientsFit
    FIT = "Fit"
    TOO_MANY_CLIENTS = "TooManyClients"
    DEPLOYMENT_MISSING = "DeploymentMissing"

    # Sized
    SIZED = "Sized"

    # Paused
    RUNNING = "Running"
    PAUSING = "Pausing"
    PAUSED = "Paused"
    RESUMING = "Resuming"
    INVALID_ORDER = "InvalidOrder"
