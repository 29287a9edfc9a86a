"""Lays spec.podTemplate over our own template, as a strategic merge patch does."""

from typing import Any

# The patchMergeKey of each list in which we have items (k8s.io/api, core/v1/types.go). Any other list is replaced.
_MERGE_KEYS = {
    "containers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeMounts": "mountPath",
    "volumes": "name",
}


def _is_same(ours: dict[str, Any], theirs: Any, key: str) -> bool:
    if not isinstance(theirs, dict):
        return False
    # An item that only adjusts one of ours may go by its name alone.
    key = key if key in theirs else "name"
    return key in ours and ours[key] == theirs.get(key)


def _merge_items(ours: list[Any], theirs: list[Any], key: str) -> list[Any]:
    """Each of their items is kept, even where two share a key."""
    left, merged = list(theirs), []
    for item in ours:
        index = next((i for i, other in enumerate(left) if _is_same(item, other, key)), None)
        merged.append(item if index is None else merge(item, left.pop(index)))
    return merged + left


def merge(ours: Any, theirs: Any, field: str = "") -> Any:
    """Maps merge by key, and null removes."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        merged = ours | {key: merge(ours.get(key), value, key) for key, value in theirs.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(ours, list) and isinstance(theirs, list) and field in _MERGE_KEYS:
        return _merge_items(ours, theirs, _MERGE_KEYS[field])
    return theirs
