"""`oncePerWindow` with the real Job, TTL and garbage controllers."""

from tests.support.applied import Applied
from tests.support.cron import once_in_years
from tests.support.manifests import scaled_job
from tests.support.waiting import eventually


def test_a_window_gets_its_jobs_once_across_restarts_with_no_history(
    control_plane, kube, kubelet, operator
):
    since = control_plane.audit.mark()
    tidy = {
        "keda": {"successfulJobsHistoryLimit": 0},
        "jobtide": {"jobTargetRef": {"ttlSecondsAfterFinished": 0}},
    }
    works = [
        Applied(
            kube,
            scaled_job(once_in_years(3), name=name, group=f"{name}.sh", maxReplicaCount=2, **spec),
        )
        for name, spec in tidy.items()
    ]

    def created():
        return control_plane.audit.count(
            operator.user, since=since, verb="create", resource="jobs", code=201, dry_run=False
        )

    def finish(count):
        eventually(lambda: len(kubelet.running()), count)
        for pod in kubelet.running():
            kubelet.finish(pod)

    # The TTL is as it was written once the Job is counted.
    eventually(lambda: [job["spec"]["ttlSecondsAfterFinished"] for job in works[1].jobs()], [0, 0])
    works[0].wait_for("Limited", saying="maxReplicaCount")
    eventually(lambda: len(kubelet.running()), 4)
    operator.kill()
    finish(4)
    eventually(works[1].jobs, [])

    operator.start()
    finish(2)
    for work in works:
        work.wait_for("Limited", saying="has had its 3 Jobs")
        eventually(work.jobs, [])

    operator.kill()
    for work in works:
        work.edit(triggers=[once_in_years(4)])
    operator.start()
    finish(2)
    for work in works:
        assert work.wait_for("Limited", saying="has had its 4 Jobs")["reason"] == "OncePerWindow"
        eventually(work.jobs, [])
    eventually(created, 8)
    assert len(kubelet.pods()) == 8
