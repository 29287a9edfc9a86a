"""What a rollout costs in writes, on pods that confirm each grant at once."""

import random
from dataclasses import replace

import pytest

from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Holding, Report, ServerState
from poolwarden.plan.observed import Pod, Size
from poolwarden.plan.wanted import plan
from tests.planning import NOW, observed


class Rollout:
    def __init__(self, replicas, budget):
        self.replicas, self.budget, self.writes = replicas, budget, 0
        self.pods, self.last, self.born = {}, None, 0

    def add(self):
        self.born += 1
        name = f"pod-{self.born:03}"
        self.pods[name] = Pod(
            name, address=f"10.0.0.{self.born}", ready=True, started_at=NOW, report=Report()
        )
        self.settle()

    def settle(self):
        spec, before = {"budget": {"connections": self.budget}}, -1
        while before != self.writes:
            before = self.writes
            self.last = plan(
                observed(spec, after=self.last, size=Size(4 * self.replicas), pods=list(self.pods.values()))
            )
            for name, grant in self.last.grants.by_pod.items():
                self.writes += grant != self.pods[name].grant
                report = Report(
                    grant_serial=grant.serial,
                    holdings={PRIMARY: Holding(grant.shares[PRIMARY], 1, 2)},
                    servers={PRIMARY: ServerState(max_connections=2 * self.budget)},
                )
                self.pods[name] = replace(self.pods[name], grant=grant, report=report)
            assert sum(pod.grant.shares[PRIMARY] for pod in self.pods.values()) <= self.budget

    def roll(self, chance):
        """One event at a time, with a surge of a quarter."""
        old, leaving = list(self.pods), []
        while old or leaving:
            new = len(self.pods) - len(old) - len(leaving)
            moves = ["add"] * (new < self.replicas and new + len(old) < self.replicas * 1.25)
            moves += ["stop"] * bool(old and new + len(old) > self.replicas) + ["exit"] * bool(leaving)
            match chance.choice(moves):
                case "add":
                    self.add()
                case "stop":
                    leaving.append(name := old.pop())
                    self.pods[name] = replace(self.pods[name], terminating=True)
                case "exit":
                    del self.pods[leaving.pop(0)]
            self.settle()


@pytest.mark.parametrize("each", [5, 60])
@pytest.mark.parametrize("replicas", [4, 16, 64])
def test_a_rollout_costs_a_few_writes_for_each_pod_however_many_there_are(replicas, each):
    rollout = Rollout(replicas, each * replicas)
    for _ in range(replicas):
        rollout.add()
    rollout.writes = 0
    rollout.roll(random.Random(replicas))
    assert rollout.writes <= 8 * replicas
    shares = [pod.grant.shares[PRIMARY] for pod in rollout.pods.values()]
    assert min(shares) >= 0.7 * each * 0.95 - 1
