"""A Kubernetes with the packaged chart and image, and a broker that its pods reach, for the pod tests and the demo.

It is the local one of tools/stack, unless these name a cluster of the user's own:

  MILLRACE_KUBECONFIG   its kubeconfig; no other is ever read
  MILLRACE_LOAD_IMAGE   a command that loads the image archive named after it, such as `kind load image-archive`
  MILLRACE_KAFKA_HOST   an address of this machine that its pods can reach, for the broker and MinIO to listen on
"""

import copy
import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tests.harness.kafka import Kafka
from tests.harness.package import packaged
from tests.harness.paths import TOOLCHAIN, TOOLS
from tests.harness.stack import Broker, ObjectStore
from tests.harness.wait import DEADLINE_SECONDS, wait_for

CRDS = ("crd/streamapps.millrace.dev", "crd/streamsnapshots.millrace.dev", "crd/streamapppolicies.millrace.dev")
OPERATOR = "app.kubernetes.io/name=millrace-operator"
OWN_CLUSTER = ("MILLRACE_KUBECONFIG", "MILLRACE_LOAD_IMAGE", "MILLRACE_KAFKA_HOST")


class ClusterError(Exception):
    pass


def run(*command: str | Path, stdin: str | None = None, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, env={**os.environ, **(env or {})})
    if done.returncode != 0:
        raise ClusterError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def is_check(pod: Mapping[str, Any]) -> bool:
    return any("--check" in container.get("args", []) for container in pod["spec"]["containers"])


def container_id(pod: Mapping[str, Any]) -> str:
    return str(pod["status"]["containerStatuses"][0]["containerID"]).removeprefix("containerd://")


def uses_own_cluster() -> bool:
    given = [name for name in OWN_CLUSTER if os.environ.get(name)]
    if given and len(given) < len(OWN_CLUSTER):
        raise ClusterError(f"a cluster of your own needs all of {', '.join(OWN_CLUSTER)}; see docs/operator.md")
    return bool(given)


def why_pods_cannot_run() -> str:
    """Empty when they can."""
    if uses_own_cluster():
        return ""
    check = subprocess.run([TOOLS / "stack", "cluster", "check"], capture_output=True, text=True)
    return "" if check.returncode == 0 else (check.stdout + check.stderr).strip()


class Cluster:
    """Works in the operator's namespace, or `within` another. Each enforces the restricted Pod Security Standard."""

    def __init__(self, folder: Path, namespace: str, kubeconfig: Path, load: list[str], bootstrap: str) -> None:
        self.folder = folder
        self.namespace = namespace
        self.operator_namespace = namespace
        self.image = ""  # That the chart was installed with.
        self.kafka = Kafka(bootstrap)
        self.host = bootstrap.split(":")[0]  # This machine, as pods reach it.
        self.stack_folder: Path | None = None  # Of the local cluster.
        self._load = load
        self.env = {
            "KUBECONFIG": str(kubeconfig),
            "PATH": f"{TOOLCHAIN}/kubernetes/bin:{os.environ['PATH']}",
            **dict.fromkeys(["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME"], str(folder / "cache")),
        }

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        return run("kubectl", "--namespace", self.namespace, *arguments, stdin=stdin, env=self.env)

    def helm(self, *arguments: str | Path) -> str:
        return run("helm", "--namespace", self.operator_namespace, *arguments, env=self.env)

    def within(self, namespace: str, **labels: str) -> "Cluster":
        """Makes the namespace, or sets its labels."""
        labels["pod-security.kubernetes.io/enforce"] = "restricted"
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def restart_api_server(self, away_seconds: int = 0) -> None:
        """Kills the local cluster's, and returns once it is ready again."""
        assert self.stack_folder, "only the local cluster's API server can be restarted"
        run(TOOLS / "stack", "cluster", "restart-api", "--dir", self.stack_folder, str(away_seconds))

    def get(self, *what: str) -> Any:
        return json.loads(self.kubectl("get", *what, "--output", "json"))

    def apply(self, manifest: Mapping[str, Any]) -> None:
        self.kubectl("apply", "--filename", "-", stdin=json.dumps(manifest))

    def apply_secret(self, name: str, data: Mapping[str, str]) -> None:
        self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})

    def snapshot_settings(self, store: ObjectStore, authority: str | None = None) -> dict[str, str]:
        """Puts the store's keys in a Secret, and returns a manifest's `snapshots`."""
        data = {key: store.env[key] for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        if authority:
            data["ca.crt"] = authority
        self.apply_secret("s3", data)
        return store.spec(self.namespace) | {"secretName": "s3"}

    def add_image(self, *programs: Path) -> str:
        """Builds and loads an image. Its tag is new, so that no node runs an earlier build."""
        name = f"localhost/{programs[0].name.replace('_', '-')}:{time.time_ns()}"
        archive = self.folder / "image.tar"
        run(TOOLS / "make-image", name, archive, *programs)
        run(*self._load, archive, env=self.env)
        archive.unlink()
        return name

    def pods(self, app: str) -> dict[str, Any]:
        """By name, without those that only check a change."""
        items = self.get("pods", "--selector", f"millrace.dev/app={app}")["items"]
        return {pod["metadata"]["name"]: pod for pod in items if not is_check(pod)}

    def status(self, app: str) -> dict[str, Any]:
        """Empty until it tells of the newest spec. Its conditions are also there under their types."""
        found = self.get("streamapp", app)
        status = found.get("status", {})
        if status.get("observedGeneration") != found["metadata"]["generation"]:
            return {}
        return {**status, **{each["type"]: each for each in status["conditions"]}}

    def wait_for_reason(self, app: str, reason: str) -> dict[str, Any]:
        """Returns the status, once its Ready condition has that reason."""

        def probe() -> dict[str, Any] | None:
            status = self.status(app)
            return status if status and status["Ready"]["reason"] == reason else None

        return self.wait_for(app, f"{app} to be {reason}", probe)

    def wait_for[T](self, app: str, what: str, probe: Callable[[], T | None], timeout: float = DEADLINE_SECONDS) -> T:
        """As tests.harness.wait.wait_for, describing the app on a timeout."""
        return wait_for(what, probe, timeout=timeout, explain=lambda: self.describe(app))

    def inside(self, *command: str) -> str:
        """Runs a command on the local cluster's node."""
        assert self.stack_folder, "only the local cluster's node can be entered"
        return run(TOOLS / "stack", "cluster", "run", "--dir", self.stack_folder, *command)

    def kill(self, pod: Mapping[str, Any]) -> None:
        """Without grace, and deletes it."""
        if self.stack_folder:
            # Even on a forced deletion the kubelet sends SIGTERM first, which is time enough to hand over.
            self.inside("ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", container_id(pod))
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self.kubectl("delete", "pod", name, "--namespace", namespace, "--grace-period=0", "--force")

    def describe(self, app: str) -> str:
        parts = [json.dumps(self.get("streamapp", app).get("status"), indent=1), self.kubectl("get", "pods")]
        for namespace, selector in ((self.operator_namespace, OPERATOR), (self.namespace, f"millrace.dev/app={app}")):
            flags = ["--prefix", "--ignore-errors", "--tail", "25", "--namespace", namespace, "--selector", selector]
            parts.append(self.kubectl("logs", *flags))
        return "\n".join(parts)

    def install(self, replicas: int) -> None:
        self.within(self.namespace)
        run(*self._load, packaged().image, env=self.env)
        self.image = packaged().image_name
        self.deploy(replicas=replicas)

    def deploy(self, **values: object) -> None:
        """Installs or upgrades the chart with only these values, and returns once no earlier operator is left."""
        (self.folder / "values.json").write_text(json.dumps({"image": self.image, **values}))
        self.helm("upgrade", "--install", "millrace", packaged().chart, "--values", self.folder / "values.json")
        here = "--namespace", self.operator_namespace
        self.kubectl("rollout", "status", "deployment/millrace-operator", "--timeout", "120s", *here)

        def none_stopping() -> bool:
            pods = self.get("pods", "--selector", OPERATOR, *here)["items"]
            return not any("deletionTimestamp" in pod["metadata"] for pod in pods)

        wait_for("the earlier operators to stop", none_stopping)
        # Its Service leads to a pod only a moment after that is ready.
        if values.get("replicas") != 0 and "webhook" not in values:
            wait_for("the webhook", self._webhook_answers)

    def _webhook_answers(self) -> bool:
        head = {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": "probe"}}
        flags = "--dry-run=server", "--namespace", self.operator_namespace, "--filename", "-"
        try:
            self.kubectl("create", *flags, stdin=json.dumps(head | {"spec": {"image": "no such image"}}))
        except ClusterError as error:
            return "denied the request" in str(error)
        return False

    def uninstall(self) -> None:
        self.helm("uninstall", "millrace", "--ignore-not-found")
        self.kubectl("delete", "--ignore-not-found", f"namespace/{self.namespace}", *CRDS)


@contextmanager
def _network_of(pid: str) -> Iterator[None]:
    """Moves this thread, and the threads and processes that it starts, into that process's network."""
    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        os.setns(theirs, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(ours, os.CLONE_NEWNET)


def _start_local(cleanup: ExitStack, folder: Path, namespace: str) -> Cluster:
    state = folder / "cluster"

    def stack(verb: str) -> list[str]:
        return [str(TOOLS / "stack"), "cluster", verb, "--dir", str(state)]

    cleanup.callback(run, *stack("down"))
    run(*stack("up"))
    kubeconfig, bootstrap = run(*stack("run"), "printenv", "KUBECONFIG", "KAFKA_BOOTSTRAP").splitlines()
    cleanup.enter_context(_network_of((state / "init.pid").read_text().split()[0]))
    cluster = Cluster(folder, namespace, Path(kubeconfig), stack("load"), bootstrap)
    cluster.stack_folder = state
    cluster.env["NO_PROXY"] = "*"  # No proxy can be reached from its network.
    return cluster


def _join_own(cleanup: ExitStack, folder: Path, namespace: str) -> Cluster:
    kubeconfig, load, host = (os.environ[name] for name in OWN_CLUSTER)
    broker = cleanup.enter_context(Broker(folder / "kafka", host=host))
    cluster = Cluster(folder, namespace, Path(kubeconfig).expanduser(), shlex.split(load), broker.bootstrap)
    # Cleaning up deletes these, and with the CRDs every StreamApp in the cluster.
    if found := cluster.kubectl("get", "--ignore-not-found", "--output=name", *CRDS, f"namespace/{namespace}"):
        raise ClusterError(f"the cluster already has {' and '.join(found.split())}; use one without Millrace")
    cleanup.callback(cluster.uninstall)
    return cluster


@contextmanager
def running_cluster(folder: Path, namespace: str, operators: int) -> Iterator[Cluster]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        cluster = (_join_own if uses_own_cluster() else _start_local)(cleanup, folder, namespace)
        cluster.install(operators)
        yield cluster
