"""`--dry-run` beside a live KEDA."""

import json

import pytest

from tests.support import like_keda
from tests.support.audit import WRITES
from tests.support.manifests import authentication, scaled_job, secret, signed_in
from tests.support.operator_rights import operator_account
from tests.support.waiting import eventually


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only rights", "full rights"])
def test_a_dry_run_writes_nothing_and_logs_what_it_would_do(
    control_plane, kube, other, kubelet, queue, old, start_operator, read_only
):
    def logged(event):
        entries = map(json.loads, operator.log.splitlines())
        return [entry for entry in entries if entry["event"] == event]

    account = operator_account(control_plane, other.namespace, dryRun=read_only)
    flags = ("--dry-run", "--leader-elect", "--log-format", "json")
    operator = start_operator(*flags, kubeconfig=account)
    login = kube.create(authentication(group="keda.sh"))
    like_keda.add_finalizer(kube, login)
    kube.delete(login)

    queue.push(2)
    first = eventually(lambda: logged("would create Jobs"))[0]
    assert (first["count"], "3 slots are in use" in first["why"]) == (2, True)
    assert first["scaledjob"].endswith(f"{kube.namespace}/work")

    ended = kubelet.running()[0]
    kubelet.finish(ended)
    old.edit(successfulJobsHistoryLimit=0)
    (deletion,) = eventually(lambda: logged("would delete a Job"))
    assert (deletion["job"], deletion["why"]) == (ended.job, "history")

    assert operator.stop() == 0
    assert control_plane.audit.requests(operator.user, verb=WRITES, dry_run=False) == []
    # The default strategy does not suit a list.
    [warning] = logged("ScaledJobWarning")
    entries = map(json.loads, operator.log.splitlines())
    assert [entry for entry in entries if entry["level"] != "info"] == [warning]
    assert (len(old.jobs()), old.status, old.events()) == (3, {}, [])


def test_a_dry_run_logs_the_lines_that_a_shared_login_needs(
    control_plane, kube, other, queue, start_operator
):
    account = operator_account(control_plane, other.namespace, dryRun=True)
    operator = start_operator("--dry-run", "--log-format", "json", kubeconfig=account)
    other.apply(secret("redis", password="shared"))
    password = [{"parameter": "password", "name": "redis", "key": "password"}]
    login = authentication(kube.namespace, group="keda.sh", cluster=True, secretTargetRef=password)
    kube.apply(scaled_job(signed_in(queue.trigger(), kube.apply(login)), group="keda.sh"))

    line = json.dumps("""jobtide.sh/options: "allowedHosts: ['127.0.0.1']"`""")[1:-1]
    assert eventually(lambda: line in operator.log)
