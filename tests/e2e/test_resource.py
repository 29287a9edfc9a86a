"""The CRD, as the API server enforces it."""

import re

import pytest

from poolwarden.api.pooler import Pooler
from tests.harness import kube
from tests.specs import A_REGULAR_EXPRESSION, BAD, GOOD


def create(ns, manifest):
    path = kube.path_of("ConnectionPooler", namespace=ns.name)
    return kube.request("POST", path, manifest, dryRun="All", fieldValidation="Strict")


@pytest.mark.parametrize("case", GOOD)
def test_a_good_spec_is_accepted_with_the_defaults_that_pydantic_gives(module_ns, case):
    stored = create(module_ns, GOOD[case])
    assert Pooler.model_validate(stored).spec == Pooler.model_validate(GOOD[case]).spec
    assert stored["spec"]["pooling"]["maxClientConnections"] == 5000


@pytest.mark.parametrize("case", BAD)
def test_a_bad_spec_is_refused_at_apply_with_its_cause(module_ns, case):
    manifest, cause = BAD[case]
    with pytest.raises(kube.ApiError) as refusal:
        create(module_ns, manifest)
    assert cause in refusal.value.message
    assert not re.search(A_REGULAR_EXPRESSION, refusal.value.message), refusal.value.message


def test_kubectl_explain_describes_a_field():
    assert "0 closes it after each use" in " ".join(
        kube.kubectl("explain", "cpool.spec.pooling.serverLifetime").split()
    )
