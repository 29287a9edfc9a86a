"""The models, and what is generated from them."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from poolwarden.api import advice, crd, generate
from poolwarden.api.base import explain, parse_seconds
from poolwarden.api.pooler import Pooler
from poolwarden.api.selector import Selector
from poolwarden.contract.reasons import Reason
from tests.specs import A_REGULAR_EXPRESSION, BAD, GOOD

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("case", GOOD)
def test_a_good_spec_survives_a_round_trip(case):
    pooler = Pooler.model_validate(GOOD[case])
    assert Pooler.model_validate(pooler.as_json()) == pooler


@pytest.mark.parametrize("case", BAD)
def test_a_bad_spec_is_refused_with_its_cause(case):
    manifest, cause = BAD[case]
    with pytest.raises(ValidationError) as refusal:
        Pooler.model_validate(manifest)
    assert cause in explain(refusal.value)
    assert not re.search(A_REGULAR_EXPRESSION, explain(refusal.value))


def test_every_reason_is_explained_once():
    explained = [reason for topic in advice.TOPICS.values() for reason in topic.reasons]
    assert sorted(explained) == sorted(Reason)


@given(st.integers(0, 500), st.integers(0, 999), st.integers(0, 9999))
def test_a_time_is_the_sum_of_its_parts(hours, minutes, seconds):
    assert parse_seconds(f"{hours}h{minutes}m{seconds}s") == 3600 * hours + 60 * minutes + seconds


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [
        ("In", ["a"], ["a"]),
        ("NotIn", ["a"], ["b", None]),
        ("Exists", [], ["a", "b"]),
        ("DoesNotExist", [], [None]),
    ],
)
def test_a_selector_matches_as_kubernetes_does(operator, values, matching):
    selector = Selector.model_validate(
        {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}
    )
    assert [
        value for value in ("a", "b", None) if selector.matches({"k": value} if value else {})
    ] == matching


def undescribed(node, path):
    for name, field in node.get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field.get("items", field), f"{path}.{name}")


def test_every_field_has_a_description():
    assert list(undescribed(crd.schema(), "")) == [".apiVersion", ".kind", ".metadata"]


@pytest.mark.parametrize("path", generate.files(), ids=str)
def test_generated_files_match_the_models(path):
    assert (CHECKOUT / path).read_text() == generate.files()[path], "run make generate"


def test_the_operator_folder_does_not_shadow_the_standard_library():
    assert not (CHECKOUT / "operator/__init__.py").exists()
