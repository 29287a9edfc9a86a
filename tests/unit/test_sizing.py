import pytest

from poolwarden.api.spec import Scaling
from poolwarden.plan import sizing


@pytest.mark.parametrize(
    ("vcpus", "pods"), [(0.5, 1), (2, 1), (4, 1), (7.9, 1), (8, 2), (16, 4), (32, 8), (64, 16)]
)
def test_pods_are_a_quarter_of_the_vcpus(vcpus, pods):
    assert sizing.replicas(vcpus, Scaling()) == pods


@pytest.mark.parametrize(
    ("name", "vcpus"),
    {
        "db-custom-8-32768": 8,
        "db-custom-N4-4-16384": 4,
        "db-perf-optimized-N-16": 16,
        "db-n1-highmem-32": 32,
        "db-c4a-highmem-48": 48,
        "db-f1-micro": 1,
        "db.r6g.4xlarge": 16,
        "db.m5.xlarge": 4,
        "db.m7g.large": 2,
        "db.t4g.micro": 2,
        "db.t2.small": 1,
        "db.m3.medium": 1,
        "Standard_D8ds_v5": 8,
        "GP_Standard_D4s_v3": 4,
        "Standard_B1ms": 1,
        "Standard_E96ads_v5": 96,
    }.items(),
)
def test_a_machine_type_gives_its_vcpus(name, vcpus):
    assert sizing.machine_vcpus(name) == vcpus


@pytest.mark.parametrize("name", ["db.r6i.metal", "db-custom-0-1", "n2-standard-8", ""])
def test_an_unknown_machine_type_is_not_guessed(name):
    with pytest.raises(ValueError, match=r"machine type|number of CPUs"):
        sizing.machine_vcpus(name)


def pod(*resources, phase="Running", **metadata):
    containers = [{"resources": each} for each in resources]
    return {"metadata": metadata, "status": {"phase": phase}, "spec": {"containers": containers}}


def test_the_largest_container_of_a_live_pod_counts_by_limit_else_request():
    sidecar = {"limits": {"cpu": "100m"}}
    assert sizing.pods_vcpus([pod({"requests": {"cpu": "2"}, "limits": {"cpu": "8"}}, sidecar)]) == 8
    assert sizing.pods_vcpus([pod({"requests": {"cpu": "2500m"}}, sidecar, {})]) == 2.5
    large = {"limits": {"cpu": "64"}}
    assert (
        sizing.pods_vcpus([pod(sidecar), pod(large, phase="Succeeded"), pod(large, deletionTimestamp="x")])
        == 0.1
    )


def test_a_field_may_hold_a_count_or_a_machine_type_and_its_value_is_never_repeated():
    source = {"spec": {"settings": [{"tier": "db-custom-4-1024\n", "cpu": 6, "other": "hunter2"}]}}
    assert sizing.field_vcpus(source, "spec.settings[0].tier") == 4
    assert sizing.field_vcpus(source, ".spec.settings[0].cpu") == 6
    for path in ("spec.settings[0].other", "spec.settings[1].cpu", "spec.settings.cpu"):
        with pytest.raises(ValueError, match="settings") as error:
            sizing.field_vcpus(source, path)
        assert "hunter2" not in str(error.value)


def test_aurora_serverless_gets_one_pod():
    assert sizing.replicas(sizing.machine_vcpus("db.serverless"), Scaling()) == 1


@pytest.mark.parametrize(("asked", "pods"), [(1, 2), (2, 2), (3, 3), (9, 6)])
def test_kubectl_scale_counts_between_the_vcpu_rule_and_max_replicas(asked, pods):
    assert sizing.replicas(8, Scaling.model_validate({"replicas": asked, "maxReplicas": 6})) == pods
