"""The engine against a real PostgreSQL, with no pod in between."""

import contextlib

import pytest

from tests.harness import kube
from tests.harness.local import LocalPooler
from tests.harness.namespace import Namespace


def _local_poolers(folders, server):
    with contextlib.ExitStack() as stack:

        def start(spec=None, *, postgres=server, **options):
            pooler = LocalPooler(folders.mktemp("pooler"), postgres, spec, **options)
            return stack.enter_context(contextlib.closing(pooler))

        yield start


@pytest.fixture
def ns():
    """For DNS names. It holds no pooler, and the chart may not be installed yet."""
    namespace = Namespace()
    yield namespace
    kube.delete("Namespace", namespace.name)


@pytest.fixture(scope="module")
def server(module_own_postgres):
    return module_own_postgres()


@pytest.fixture
def local(tmp_path_factory, server):
    """local(spec=None, postgres=the module's server, role=None, dbname=None, secrets=None) runs an engine."""
    yield from _local_poolers(tmp_path_factory, server)


@pytest.fixture(scope="module")
def module_local(tmp_path_factory, server):
    yield from _local_poolers(tmp_path_factory, server)
