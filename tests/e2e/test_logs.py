"""`jobtide logs` against a real kubelet."""

import sys

import pytest

from tests.e2e.workers import workers
from tests.support.cli import jobtide
from tests.support.process import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

# It fails twice, and then ends on a line with no newline.
_WORKER = """
echo >> /state/runs; run=$(sed -n '$=' /state/runs)
line=0; while [ $((line += 1)) -le 200 ]; do echo "$run.$line"; done
[ "$run" = 3 ] || exit 3
printf 'no newline'
"""


def test_every_line_of_every_run_comes_once(control_plane, kube, redis_server, redis, tmp_path):
    script = {
        "command": ["sh", "-c", _WORKER],
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
    }
    manifest = workers(redis_server, container=script, maxReplicaCount=1)
    pod = manifest["spec"]["jobTargetRef"]["template"]["spec"]
    pod["volumes"] = [{"name": "state", "emptyDir": {}}]
    kube.create(manifest)
    words = ["logs", "work", "-n", kube.namespace, "--kubeconfig", control_plane.admin_kubeconfig]

    def texts(output):
        return [line.partition(" | ")[2] for line in output.splitlines() if " | " in line]

    def of_run(run):
        return [f"{run}.{number}" for number in range(1, 201)]

    command = [sys.executable, "-m", "jobtide", *words, "-f"]
    with Server(command, log=tmp_path / "follow.log") as follower:
        eventually(lambda: "has no pods; waiting" in follower.log)
        redis.rpush("work", "one")
        eventually(lambda: "2.200" in texts(follower.log), timeout=180)
        redis.delete("work")
        eventually(lambda: texts(jobtide(*words, "--failed").stdout)[-200:], of_run(2))
        want = [*of_run(1), *of_run(2), *of_run(3), "no newline"]
        eventually(lambda: texts(follower.log), want, timeout=180)
    assert texts(jobtide(*words, "--tail", 2).stdout) == ["3.200", "no newline"]
