"""`jobtide logs` on the real API server, with a stand-in for the node that holds the logs."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.cli import jobtide
from tests.support.log_node import log_node
from tests.support.manifests import job, redis_trigger, scaled_job
from tests.support.viewer import Viewer
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object, workload

OURS = {"scaledjob.jobtide.sh/name": "work"}


@pytest.fixture
def node(control_plane, kube):
    kube.create(scaled_job())
    with log_node(control_plane, kube) as node:
        yield node


@pytest.fixture
def logs(control_plane, namespace):
    env = {"KUBECONFIG": str(control_plane.admin_kubeconfig)}
    return lambda *words: jobtide("logs", "-n", namespace, *words, env=env)


class Follower:
    def __init__(self, folder, words, stdout):
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [sys.executable, "-m", "jobtide", "logs", "-f", *map(str, words)]
            self.process = subprocess.Popen(command, stdout=stdout or out, stderr=err)

    def lines(self):
        return self._out.read_text().splitlines()

    def notes(self):
        return self._err.read_text()


@pytest.fixture
def follow(control_plane, namespace, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*words, kubeconfig=control_plane.admin_kubeconfig, stdout=None):
            flags = ("-n", namespace, "--kubeconfig", kubeconfig)
            follower = Follower(tmp_path, (*words, *flags), stdout)
            stack.enter_context(follower.process)
            stack.callback(follower.process.kill)
            return follower

        yield start


def test_each_workers_lines_come_under_its_pods_name(node, logs):
    first = node.add("work-9", OURS, containers=("mesh", "worker")).start("mesh").start()
    first.write("one", "two").write("proxying", container="mesh")
    node.add("work-10", OURS).start().write("three").write("no newline", end=b"").exit()
    node.add("work-11", OURS).wait("ImagePullBackOff")
    node.add("work-keda", {"scaledjob.keda.sh/name": "work"}).start().write("taken over")
    node.add("other", {"scaledjob.jobtide.sh/name": "other"}).start().write("not ours")

    result = logs("sj/work")
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "work-9 | one",
        "work-9 | two",
        "work-10 | three",
        "work-10 | no newline",
        "work-keda | taken over",
    ]
    assert result.stderr == "note: pod work-11 has not started (ImagePullBackOff)\n"
    assert logs("work", "--tail", 1).stdout.splitlines()[0] == "work-9 | two"
    assert logs("work", "--tail", 0).stdout == ""
    assert logs("work", "-c", "mesh").stdout == "work-9 | proxying\n"


def test_since_and_timestamps_go_by_the_nodes_record(node, logs):
    pod = node.add("work-1", OURS).start().write("old", at=1_700_000_000).write("new")
    assert logs("work", "--since", "1h").stdout == f"{pod.name} | new\n"
    stamped = logs("work", "--timestamps").stdout
    assert stamped.startswith("work-1 | 2023-11-14T22:13:20.000000000Z old\n")


def test_a_worker_can_neither_drive_the_terminal_nor_speak_for_another(node, logs):
    tricks = ("\x1b[2J\x1b]0;title\a", "x\rwork-2 | forged", "x\u2028work-2 | \x9bforged")
    node.add("work-1", OURS).start().write(*tricks, b"\xff", "a\tb\r")
    assert logs("work").stdout.splitlines() == [
        r"work-1 | \x1b[2J\x1b]0;title\x07",
        r"work-1 | x\rwork-2 | forged",
        r"work-1 | x\u2028work-2 | \x9bforged",
        "work-1 | \ufffd",
        "work-1 | a\tb",
    ]


def test_failed_shows_failed_pods_and_the_run_before_a_restart(node, logs):
    assert logs("work", "--failed").stderr == "note: no pod of work has failed\n"
    node.add("work-1", OURS).start().write("fine").exit()
    node.add("work-2", OURS, restartPolicy="Never").start().write("big").exit(137, "OOMKilled")
    node.add("work-3", OURS).start().write("crashing").exit(3).start().write("second try")
    node.add("work-4", OURS).start().write("looping").exit(4).wait("CrashLoopBackOff")
    inits = {"initContainers": [{"name": "fetch", "image": "fetch"}], "restartPolicy": "Never"}
    pod = node.add("work-5", OURS, **inits).start("fetch")
    pod.write("no such model", container="fetch").exit(1, container="fetch")
    node.add("work-6", OURS).start().write("lost").exit(1).start().runs["worker"][
        0
    ].is_collected = True

    result = logs("work", "--failed")
    assert result.stdout.splitlines() == [
        "work-2 | big",
        "work-3 | crashing",
        "work-4 | looping",
        "work-5 | no such model",
    ]
    assert (
        "work-2 has failed: container worker ended with exit code 137 (OOMKilled)" in result.stderr
    )
    assert "work-6 has no log to read: unable to retrieve container logs" in result.stderr
    assert "work-1" not in result.stderr


def test_failed_names_a_job_whose_pods_kubernetes_has_removed(kube, node, logs):
    made = kube.create(job("work-1", metadata={"labels": OURS}, activeDeadlineSeconds=1))
    eventually(lambda: kube.condition(made, "Failed").get("status"), "True")
    assert logs("work", "--failed").stderr == (
        "note: Job work-1 failed (DeadlineExceeded), and its pods are gone with their logs\n"
    )


def test_a_scaled_objects_pods_are_those_of_its_target(kube, node, logs):
    kube.create(scaled_object(redis_trigger(), name="web"))
    assert "Deployment web, the target of ScaledObject web, does not exist" in logs("web").stderr
    labels = kube.create(workload(name="web"))["spec"]["selector"]["matchLabels"]
    pod = node.add("web-1", labels, containers=("mesh", "worker"), restartPolicy="Always")
    pod.start("mesh").start().write("before").exit(0).start().write("serving")
    assert logs("so/web").stdout == "web-1 | serving\n"
    assert logs("web", "--failed").stdout == "web-1 | before\n"
    assert logs("sj/web").exit_code == 1


@pytest.mark.parametrize(
    ("words", "code", "says"),
    [
        (["absent"], 1, "no ScaledJob or ScaledObject absent in namespace"),
        (["work", "-c", "wroker"], 2, "has a container wroker; use one of worker"),
        (["work", "--since", "soon"], 2, "--since: got 'soon'; use a duration"),
        (["work"], 1, "pod work-1 cannot be read: "),
    ],
)
def test_what_cannot_be_shown_is_an_error(node, logs, words, code, says):
    node.add("work-1", OURS).start().write("one")
    node.is_down = True
    result = logs(*words)
    assert (result.exit_code, result.stdout) == (code, "")
    assert says in result.stderr


def test_it_takes_the_callers_own_rights(control_plane, namespace, node, follow):
    node.add("work-1", OURS).start().write("one")
    viewer = Viewer(control_plane, namespace)
    result = viewer.run("logs", "work")
    assert (result.exit_code, result.stdout) == (2, "")
    assert 'cannot get resource "pods/log"' in result.stderr

    viewer.allow_logs()
    follower = follow("work", kubeconfig=viewer.kubeconfig)
    eventually(follower.lines, ["work-1 | one"])
    node.add("work-2", OURS).start().write("two")
    eventually(follower.lines, ["work-1 | one", "work-2 | two"])
    assert follower.notes() == ""


def test_following_loses_and_repeats_nothing_through_restarts_and_outages(node, follow):
    pod = node.add("work-1", OURS).start().write("too old", "tail")
    follower, want = follow("work", "--tail", 1), ["work-1 | tail"]
    eventually(lambda: node.streams, 1)

    def write(pod, *lines, **options):
        want.extend(f"{pod.name} | {line}" for line in lines)
        return pod.write(*lines, **options)

    now = time.time()
    write(pod, "same", "same", at=now)
    eventually(follower.lines, want)
    node.is_down = True
    eventually(lambda: "cannot be read, trying again" in follower.notes())
    write(pod, "same", at=now)
    write(pod, "from stderr, stamped earlier", at=now - 0.001)
    # The node is a run ahead of the API server when it comes back.
    write(pod, "last words", end=b"").exit(1, tell=False).start(tell=False)
    write(pod, "second run")
    node.is_down = False
    eventually(follower.lines, want)

    write(pod.tell(), "dying again").exit(1).wait("CrashLoopBackOff")
    write(pod.start(), "third run").exit()
    eventually(follower.lines, want)
    later = node.add("work-2", OURS).start(tell=False)
    write(later, "first", "of a quick crash").exit(1, tell=False).start(tell=False)
    write(later, "and after it").tell()
    eventually(follower.lines, want)
    eventually(lambda: node.streams, 1)
    write(later, "deleted with no newline", end=b"").delete()
    eventually(follower.lines, want)

    follower.process.send_signal(signal.SIGINT)
    assert follower.process.wait(30) == 130
    assert follower.lines() == want
    assert all(note.startswith("note: pod work-") for note in follower.notes().splitlines())


def test_pods_beyond_the_bound_on_streams_are_still_read(node, follow):
    pods = [node.add(f"work-{n}", OURS).start().write("old") for n in range(5)]
    follower = follow("work", "--max-log-requests", 2, "--tail", 0)
    eventually(lambda: "so the others are read every 2 s" in follower.notes())
    eventually(lambda: all(pod.reads for pod in pods))
    want = []
    for line in ("one", "two"):
        want += [f"{pod.write(line).name} | {line}" for pod in pods]
        eventually(lambda: sorted(follower.lines()), sorted(want))
    assert node.most_streams == 2

    node.is_down = True
    pods[4].delete()
    eventually(lambda: "pod work-4 is gone, and its last lines may be missing" in follower.notes())


def test_following_failures_shows_each_as_it_happens(node, follow):
    pod = node.add("work-1", OURS).start().write("first")
    follower = follow("work", "--failed")
    eventually(follower.notes, "note: no pod of work has failed; waiting\n")
    node.add("work-2", OURS).start().write("fine").exit()
    pod.exit(1)
    eventually(follower.lines, ["work-1 | first"])
    pod.start().write("second").exit(2).wait("CrashLoopBackOff")
    eventually(follower.lines, ["work-1 | first", "work-1 | second"])
    assert "exit code 2 after restart 1" in follower.notes()


def test_a_closed_pipe_ends_it_quietly_even_with_nothing_more_to_write(node, follow):
    node.add("work-1", OURS).start().write("one")
    reader, writer = os.pipe()
    follower = follow("work", stdout=writer)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        assert pipe.readline() == "work-1 | one\n"
    assert (follower.process.wait(30), follower.notes()) == (0, "")


def test_ctrl_c_ends_it_while_a_pager_takes_nothing(node, follow):
    node.add("work-1", OURS).start().write(*["x" * 1000] * 2000)
    follower = follow("work", stdout=subprocess.PIPE)
    follower.process.stdout.readline()
    follower.process.send_signal(signal.SIGINT)
    assert (follower.process.wait(30), follower.notes()) == (130, "")
