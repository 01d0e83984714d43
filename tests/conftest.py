"""Fixtures for every suite. A test that stops or reconfigures a server starts its own, from harness.stack."""

import itertools
import re
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.stack import Broker, ObjectStore

_serial = itertools.count(1)
# They all rewrite build/package, and a machine has room for one cluster.
_USERS_OF_THE_PACKAGE = "tests/e2e/", "tests/package/", "tests/manual/test_getting_started.py"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """In a parallel run a file stays in one process, with its servers. The longest group goes first."""
    items.sort(key=lambda item: not item.nodeid.startswith(_USERS_OF_THE_PACKAGE))
    for item in items:
        group = "package" if item.nodeid.startswith(_USERS_OF_THE_PACKAGE) else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """The broker that tests share."""
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka(broker: Broker) -> Kafka:
    return Kafka(broker.bootstrap)


@pytest.fixture(scope="session")
def object_store(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ObjectStore]:
    """The MinIO that tests share, each under its own prefix."""
    with ObjectStore(tmp_path_factory.mktemp("minio")) as store:
        yield store


@pytest.fixture
def unique_name(request: pytest.FixtureRequest) -> str:
    """A prefix for topics and groups that no other test has."""
    return f"t{next(_serial)}-" + re.sub("[^a-z0-9]+", "-", request.node.name.lower())[5:35].strip("-")


@pytest.fixture
def app(kafka: Kafka, tmp_path: Path, unique_name: str) -> Iterator[App]:
    with App(kafka, tmp_path, unique_name) as app:
        yield app


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the end of each worker's log beside a failure."""
    report = yield
    if report.failed:
        apps = [value for value in getattr(item, "funcargs", {}).values() if isinstance(value, App)]
        report.sections += [(f"worker {worker.name}", worker.log_tail()) for app in apps for worker in app.workers]
    return report
