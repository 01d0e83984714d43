"""Workers of the last release and of this build take turns at an app under load, and lose and double nothing."""

import json

import pytest

from tests.harness.paths import MILLRACE
from tests.harness.release import released_millrace
from tests.integration.offline import assert_same_results, produce
from tests.upgrade import shop
from tests.upgrade.load import Load
from tests.upgrade.restores import assert_no_copy_was_dropped, first_restores

pytestmark = pytest.mark.soak  # They build the release.

PARTITIONS = 3
NAMES = "abc"
LEAPS_TO_CLOSE_A_WINDOW = 7


class Fleet:
    """The shop's workers, by name. One that takes another's name finds its disk."""

    def __init__(self, app, store):
        self.app, self.store = app, store
        self.programs = {"old": released_millrace(), "new": MILLRACE}
        self.workers, self.versions = {}, {}

    def define(self, flows, *, standbys=0, snapshots=None):
        self.flows = flows
        self.app.create_topics(PARTITIONS, *shop.INPUTS, *flows)
        spec = {} if snapshots is None else {"snapshots": self.store.spec("apps") | snapshots}
        self.app.define(shop.topology(flows), standby={"minReplicas": standbys}, **spec)

    def start(self, name, version):
        self.workers[name] = self.app.start(name, env=self.store.env, program=self.programs[version])
        self.versions[name] = version
        return self.workers[name]

    def end(self, name, how):
        worker = self.workers.pop(name)
        assert_no_copy_was_dropped(worker)
        if how == "kill":
            worker.kill()
        else:
            assert worker.stop() == 0
        return worker

    def of(self, version):
        return [worker for name, worker in self.workers.items() if self.versions[name] == version]

    def tasks(self, version, role):
        return {task for worker in self.of(version) for task in worker.tasks(role)}

    def wait_for_standbys_of(self, owners, on):
        self.app.wait_for(
            f"{on} workers to stand by for {owners} ones",
            lambda: self.tasks(owners, "active") & self.tasks(on, "standby"),
        )

    def take_snapshots(self, name):
        worker = next(iter(self.workers.values()))
        self.app.wait_for("the request", lambda: worker.request("PUT", f"/v1/snapshots/{name}")[0] == 202)

        def is_done():
            code, body = worker.get("/v1/snapshots")
            return code == 200 and any(each["name"] == name and each["done"] for each in json.loads(body)["requests"])

        self.app.wait_for(f"the snapshots {name}", is_done)

    def assert_exact(self, timeline):
        for rows in map(shop.closing_time, (1, 2)):
            produce(self.app, rows)
            timeline = timeline + rows
        assert_same_results(self.app, timeline, **shop.split(self.flows))
        for worker in self.workers.values():
            assert_no_copy_was_dropped(worker)


@pytest.fixture
def app(kafka, tmp_path, unique_name):
    with shop.Shop(kafka, tmp_path, unique_name) as app:
        yield app


@pytest.fixture
def fleet(app, object_store):
    return Fleet(app, object_store)


def start_the_release(fleet, load):
    fleet.app.wait_until_running(*(fleet.start(name, "old") for name in NAMES))
    fleet.wait_for_standbys_of("old", on="old")
    for _ in range(LEAPS_TO_CLOSE_A_WINDOW):
        load.go_on()


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_an_app_with_timed_steps_behind_repartitions_rolls_forward(app, fleet, how):
    fleet.define((*shop.UNTIMED, *shop.TIMED), standbys=1, snapshots={"interval": "5s"})
    with Load(app) as load:
        start_the_release(fleet, load)
        assert app.read("tumbling"), "some windows have closed, and others are open"
        for name in NAMES:
            fleet.end(name, how)
            fleet.start(name, "new")
            app.wait_until_running(*fleet.of("new"))
            assert not fleet.tasks("old", "active")
            load.go_on()
        fleet.wait_for_standbys_of("new", on="new")
    fleet.assert_exact(load.timeline)


@pytest.mark.parametrize(("forward", "back"), [("stop", "kill"), ("kill", "stop")])
def test_any_other_app_rolls_forward_and_back(app, fleet, forward, back):
    # Standbys stay where they are, so only with two does each version follow the other.
    fleet.define(shop.UNTIMED, standbys=2, snapshots={"interval": "5s"})
    with Load(app) as load:
        start_the_release(fleet, load)
        for version, how in (("new", forward), ("old", back), ("new", back)):
            for name in NAMES:
                fleet.end(name, how)
                load.go_on()  # On the standbys.
                fleet.start(name, version)
                app.wait_until_running(*fleet.workers.values())
                if name != NAMES[-1]:
                    fleet.wait_for_standbys_of("old", on="new")
                    fleet.wait_for_standbys_of("new", on="old")
                load.go_on()
    fleet.assert_exact(load.timeline)


@pytest.mark.parametrize("source", ["local", "snapshot", "changelog"])
def test_each_version_goes_on_from_what_the_other_stored(app, fleet, source):
    fleet.define(shop.UNTIMED, snapshots={"keep": 1} if source == "snapshot" else None)
    with Load(app) as load:
        app.wait_until_running(fleet.start("a", "old"))
        turns = [("stop", "new"), ("kill", "old"), ("kill", "new"), ("stop", "old"), ("stop", "new")]
        for turn, (how, version) in enumerate(turns):
            load.go_on()
            if source == "snapshot":
                fleet.take_snapshots(f"turn-{turn}")
                load.go_on()
            last = fleet.end("a", how)
            if source != "local":
                last.wipe_disk()
            app.wait_until_running(fleet.start("a", version))
            assert {restore.source for restore in first_restores(fleet.workers["a"])} == {source}
        load.go_on()
    fleet.assert_exact(load.timeline)


def test_the_release_changes_only_some_stores_between_two_runs_of_this_build(app, fleet):
    """The other stores and partitions then hold this build's last commit, and the offsets one of the release's."""
    fleet.define(shop.UNTIMED)
    timeline = shop.catalogue(range(shop.PRODUCTS), 0)
    produce(app, timeline)
    every = shop.TASK_INPUTS
    turns = [("new", every), ("old", ["regions"]), ("new", ["orders"]), ("old", []), ("new", every), ("old", every)]
    for turn, (version, topics) in enumerate([*turns, ("new", every)]):
        if turn:
            fleet.end("a", "stop")
            app.produce("clicks", shop.LATE_CLICKS)
        app.wait_until_running(fleet.start("a", version))
        trade = [row for n in range(turn * 50, turn * 50 + 50) for row in shop.trade(n, 1 + n * 2000)]
        rows = [(topic, row) for topic, row in trade if topic in topics]
        produce(app, rows)
        timeline += rows
        app.wait_until_drained(*shop.INPUTS)
    fleet.assert_exact(timeline)
