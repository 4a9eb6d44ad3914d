"""What you wrote is what runs, and a template that cannot run is named."""

import json

from tests.support.applied import Applied
from tests.support.manifests import IMMEDIATE, scaled_job
from tests.support.waiting import consistently, eventually

MOUNT = {"volumeMounts": [{"name": "media", "mountPath": "/media"}]}
VOLUMES = [{"name": "media", "emptyDir": {}}]
MOUNT_FIELD = "spec.jobTargetRef.template.spec.containers[0].volumeMounts[0].name"


def test_a_mount_with_no_volume_is_named_and_nothing_is_created(kube, queue, operator):
    queue.push(3)
    too_high = {"jobTargetRef": {"template": {"volumes": VOLUMES}}}
    works = {
        (group, name): Applied(
            kube,
            scaled_job(
                queue.trigger(), name=f"{group}-{name}", group=group, container=MOUNT, **spec
            ),
        )
        for group in ("keda.sh", "jobtide.sh")
        for name, spec in (("missing", {}), ("too-high", too_high))
    }

    for (_, name), work in works.items():
        ready = work.wait_for("Ready", "False", saying=MOUNT_FIELD)
        assert ready["reason"] == "ScaledJobCheckFailed"
        assert '"media"' in ready["message"]
        assert ("spec.jobTargetRef.template.volumes" in ready["message"]) == (name == "too-high")
        eventually(lambda work=work: "ScaledJobCheckFailed" in work.reasons())
    for work in works.values():
        assert work.reasons().isdisjoint({"KEDAJobsCreated", "ScaledJobReady"})
    assert kube.list("Job") == []


def test_a_broken_update_kills_nothing_and_recovers_when_fixed(kube, kubelet, queue, operator):
    queue.push(3)
    work = Applied(
        kube, scaled_job(queue.trigger(), group="keda.sh", rollout=IMMEDIATE, pollingInterval=1)
    )
    eventually(lambda: len(kubelet.running()), 3)
    old = work.job_names()

    work.edit_container(image="worker:2", **MOUNT)
    work.wait_for("Ready", "False", saying=MOUNT_FIELD)
    queue.push()
    work.edit(jobTargetRef={"template": {"volumes": VOLUMES}})
    work.wait_for("Ready", "False", saying="spec.jobTargetRef.template.volumes")
    consistently(work.job_names, old, seconds=1)

    work.edit(jobTargetRef={"template": {"volumes": None, "spec": {"volumes": VOLUMES}}})
    work.wait_for("Ready")
    eventually(work.images, ["worker:2"] * 4)


def test_undoing_a_broken_update_restarts_no_job(kube, kubelet, queue, operator):
    queue.push(3)
    work = Applied(
        kube, scaled_job(queue.trigger(), group="keda.sh", rollout=IMMEDIATE, pollingInterval=1)
    )
    eventually(lambda: len(kubelet.running()), 3)
    work.edit_container(**MOUNT)
    work.wait_for("Ready", "False")

    work.edit_container(volumeMounts=None)
    queue.push()

    eventually(lambda: len(kubelet.running()), 4)
    assert kubelet.signalled == []


def test_the_template_reaches_the_pod_whole(kube, kubelet, queue, operator):
    labels = {"aadpodidbinding": "media"}
    annotations = {"sidecar.istio.io/inject": "false"}
    # The source of jobtide names neither of these.
    rare = {
        "successPolicy": {"rules": [{"succeededIndexes": "0"}]},
        "maxFailedIndexes": 1,
    }
    indexed = {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 2}
    template = {"metadata": {"labels": labels, "annotations": annotations}}
    template["spec"] = {"restartPolicy": "Never"}
    queue.push()

    for group in ("keda.sh", "jobtide.sh"):
        job_spec = rare | indexed | {"template": template}
        work = Applied(
            kube, scaled_job(queue.trigger(), name=group, group=group, jobTargetRef=job_spec)
        )
        eventually(work.slots, (0, 1, 0))

        (job,) = work.jobs()
        (pod,) = kube.list("Pod", labelSelector=f"{work.label}={work.name}")
        assert labels.items() <= pod["metadata"]["labels"].items()
        assert annotations.items() <= pod["metadata"]["annotations"].items()
        assert (rare | indexed).items() <= job["spec"].items()
        stored = work.stored
        assert stored["spec"] == work.manifest["spec"]
        assert stored["metadata"]["generation"] == 1
        assert stored["metadata"].keys().isdisjoint({"finalizers", "labels", "annotations"})


def test_a_field_that_the_server_does_not_know_is_named(kube, queue, operator):
    queue.push()
    future = {"fromTheFuture": {"enabled": True}}
    lenient = Applied(kube, scaled_job(queue.trigger(), group="keda.sh", jobTargetRef=future))
    strict = Applied(kube, scaled_job(queue.trigger(), name="strict", jobTargetRef=future))

    lenient.wait_for("Warning", saying="spec.jobTargetRef.fromTheFuture")
    lenient.wait_for("Ready")
    strict.wait_for("Ready", "False", saying="spec.jobTargetRef.fromTheFuture")
    eventually(lambda: (len(lenient.jobs()), len(strict.jobs())), (1, 0))


def test_a_job_carries_its_scaled_jobs_labels_and_annotations(kube, queue, operator):
    copied = {"team": "media", "app.kubernetes.io/managed-by": "Helm"}
    metadata = {
        "labels": copied | {"private": "yes", "argocd.argoproj.io/instance": "media"},
        "annotations": {
            "note": "kept",
            "scaledjob.keda.sh/job-excluded-labels": "private,argocd.argoproj.io/instance",
            "kubectl.kubernetes.io/last-applied-configuration": json.dumps({"password": "inline"}),
        },
    }
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger(), group="keda.sh", metadata=metadata))

    (job,) = eventually(work.jobs)

    labels, annotations = job["metadata"]["labels"], job["metadata"]["annotations"]
    assert labels.pop("app.kubernetes.io/version")
    named = ("scaledjob.keda.sh/name", "app.kubernetes.io/name", "app.kubernetes.io/part-of")
    assert labels == copied | dict.fromkeys(named, "work")
    assert (annotations["note"], annotations["scaledjob.keda.sh/generation"]) == ("kept", "1")
    assert "inline" not in json.dumps(job)
    (owner,) = job["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (work.uid, True)
    assert job["spec"]["podReplacementPolicy"] == "Failed"
    assert job["spec"]["template"]["spec"]["restartPolicy"] == "OnFailure"
