"""jobtide as users get it: installed with no extras, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.examples import ROOT
from tests.support.manifests import scaled_job
from tests.support.operator import Operator
from tests.support.operator_rights import operator_account
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def call(*words, cwd):
    # Git's variables, as in a hook, would point it at the checkout.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")}
    result = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(source):
    """Built from the source distribution, as a release is."""
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    [built] = (source / "dist").glob("*.whl")
    return shutil.move(built, source.parent)


def git_url(source):
    author = ("-c", "user.name=tests", "-c", "user.email=tests@localhost")
    call("git", "init", cwd=source)
    call("git", "add", ".", cwd=source)
    call("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def jobtide(request, tmp_path_factory):
    """The installed command. What it was installed from is gone."""
    folder = tmp_path_factory.mktemp("install")
    source, programs = folder / "source", folder / "venv" / "bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
    shutil.copy(ROOT / ".gitignore", source)
    call(sys.executable, "-m", "venv", "--without-pip", programs.parent, cwd=folder)
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    pins = ("--constraint", ROOT / "requirements.lock")
    call(*pip, "install", "--no-compile", *pins, request.param(source), cwd=folder)
    shutil.rmtree(source)
    installed = json.loads(call(*pip, "list", "--format", "json", cwd=folder))
    assert not {"pytest", "aiokafka", "aiobotocore"} & {package["name"] for package in installed}
    return programs / "jobtide"


def test_the_demo_runs(jobtide, tmp_path):
    assert "40 of 40" in call(jobtide, "demo", cwd=tmp_path)


def test_the_operator_makes_jobs_and_names_a_missing_extra(
    jobtide, tmp_path, control_plane, kube, redis_server
):
    account = operator_account(control_plane, kube.namespace)
    operator = Operator(tmp_path, account, namespace=kube.namespace, command=[jobtide, "operator"])
    with operator, RedisQueue(redis_server) as queue:
        queue.push(2)
        kube.apply(scaled_job(queue.trigger()))
        eventually(lambda: len(kube.list("Job")), 2)

        metadata = {"bootstrapServers": f"127.0.0.1:{redis_server.port}", "consumerGroup": "work"}
        needy = kube.apply(scaled_job({"type": "kafka", "metadata": metadata}, name="needy"))
        eventually(lambda: "[kafka]" in kube.condition(needy, "Ready").get("message", ""))
        assert operator.stop() == 0
