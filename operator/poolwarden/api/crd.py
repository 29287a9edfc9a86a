"""Turns the models into a CustomResourceDefinition with a structural schema."""

from poolwarden.api.base import Json, Model
from poolwarden.api.kinds import POOLER
from poolwarden.api.pooler import Pooler

_DROPPED = {"title", "$defs"}
_KEPT = {
    *("type", "description", "default", "enum", "required", "format", "not", "anyOf"),
    *(
        "minimum",
        "exclusiveMinimum",
        "maximum",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "maxProperties",
    ),
}
_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = [
    ("Ready", "string", f"{_READY}.status", 0),
    ("Pods", "integer", ".status.readyReplicas", 0),
    ("Mode", "string", ".spec.pooling.poolMode", 0),
    ("vCPUs", "number", ".status.vcpus", 0),
    ("Budget", "integer", ".status.budget.connections", 0),
    ("Waiting", "integer", ".status.waitingClients", 0),
    ("Reason", "string", ".status.reason", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Server", "string", ".status.server", 1),
    ("Message", "string", ".status.message", 1),
]
_SCALE = {
    "specReplicasPath": ".spec.scaling.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


def _descendants(model: type[Model]) -> dict[str, type[Model]]:
    found = {model.__name__: model}
    for child in model.__subclasses__():
        found |= _descendants(child)
    return found


def _validations(model: type[Model]) -> Json:
    rules = [{"rule": rule.cel, "message": rule.message} for rule in model.rules]
    return {"x-kubernetes-validations": rules} if rules else {}


def _resolve(node: Json, definitions: Json) -> Json:
    node = dict(node)
    if {"type": "null"} in node.get("anyOf", ()):
        (only,) = (option for option in node.pop("anyOf") if option != {"type": "null"})
        node = only | node
    if "$ref" in node:
        name = node.pop("$ref").rpartition("/")[2]
        model = _descendants(Model)[name]
        if node.get("default") is not None:
            node["default"] = model().as_json()
        node = definitions[name] | _validations(model) | node
    return node


def _convert(node: Json, definitions: Json) -> Json:
    schema: Json = {}
    for keyword, value in _resolve(node, definitions).items():
        if keyword in _DROPPED or value is None or (value is False and keyword == "additionalProperties"):
            continue
        if keyword == "properties":
            schema[keyword] = {name: _convert(field, definitions) for name, field in value.items()}
        elif keyword == "additionalProperties" and value is True:
            schema["x-kubernetes-preserve-unknown-fields"] = True
        elif keyword in ("items", "additionalProperties"):
            schema[keyword] = _convert(value, definitions)
        elif keyword in _KEPT or keyword.startswith("x-kubernetes-"):
            schema[keyword] = " ".join(value.split()) if keyword == "description" else value
        else:
            raise ValueError(f"a CRD has no form for the schema keyword {keyword!r}")
    return schema


def schema() -> Json:
    source = Pooler.model_json_schema()
    root = _convert(source, source["$defs"]) | _validations(Pooler)
    root["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    # Without an observedGeneration, kstatus would read a new resource as finished.
    root["properties"]["status"]["default"] = {"observedGeneration": -1}
    root["required"] = ["spec"]
    return root


def definition() -> Json:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{POOLER.plural}.{POOLER.group}",
            # Deleting the CRD would delete every pooler.
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": POOLER.group,
            "scope": "Namespaced",
            "names": {
                "kind": POOLER.name,
                "plural": POOLER.plural,
                "singular": POOLER.name.lower(),
                "shortNames": ["cpool"],
            },
            "versions": [
                {
                    "name": POOLER.version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}, "scale": _SCALE},
                    "additionalPrinterColumns": [
                        {"name": name, "type": kind, "jsonPath": path, "priority": priority}
                        for name, kind, path, priority in _COLUMNS
                    ],
                    "schema": {"openAPIV3Schema": schema()},
                }
            ],
        },
    }
