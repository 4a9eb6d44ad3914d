"""KEDA stops, and jobtide starts under KEDA's CRDs with Jobs running."""

from jobtide.api.groups import GENERATION_ANNOTATION, OPTIONS_ANNOTATION, REVISION_ANNOTATION
from tests.support import like_keda
from tests.support.applied import Applied
from tests.support.audit import WRITES
from tests.support.manifests import IMAGE, IMMEDIATE, authentication, scaled_job
from tests.support.waiting import consistently, eventually


def marks(work, annotation):
    return [job["metadata"]["annotations"].get(annotation) for job in work.jobs()]


def test_kedas_jobs_are_adopted_counted_and_left_fit_for_going_back(
    kubelet, queue, old, start_operator
):
    old.edit(maxReplicaCount=4)
    start_operator("--groups", "keda.sh")
    old.wait_for("Ready")
    eventually(lambda: marks(old, GENERATION_ANNOTATION), ["2"] * 3)

    queue.push(5)
    eventually(lambda: len(kubelet.running()), 4)
    old.edit(pollingInterval=2)

    eventually(lambda: marks(old, GENERATION_ANNOTATION), ["3"] * 4)
    assert (len(kubelet.pods()), kubelet.signalled) == (4, [])
    assert old.stored["spec"] == old.manifest["spec"]

    old.edit(rollout=IMMEDIATE)
    old.edit_container(image="worker:2")
    eventually(old.images, ["worker:2"] * 4)
    assert kubelet.peak == 4


def test_a_pruned_status_is_not_written_over_and_over(control_plane, kube, old, start_operator):
    def writes():
        return control_plane.audit.count(operator.user, verb=WRITES, dry_run=False)

    operator = start_operator("--groups", "keda.sh")
    eventually(lambda: all(marks(old, REVISION_ANNOTATION)))
    told = {"ScaledJobReady", "ScaledJobActive", "KEDAScalersStarted", "ScaledJobWarning"}
    eventually(old.reasons, told)
    assert "running" not in old.status
    before = old.stored, old.events()

    since = control_plane.audit.mark()
    operator.kill()
    operator.start()
    status_writes = {"since": since, "resource": "scaledjobs/status"}

    eventually(lambda: control_plane.audit.count(operator.user, **status_writes), 1)
    consistently(writes, writes(), seconds=3)
    assert (old.stored, old.events()) == before


def test_the_annotation_carries_the_settings_that_the_crd_would_drop(
    kube, kubelet, queue, start_operator
):
    start_operator("--groups", "keda.sh")
    options = "scalingStrategy: {strategy: exact}\nrollout: {strategy: gradual}"
    settings = {"metadata": {"annotations": {OPTIONS_ANNOTATION: options}}, "pollingInterval": 3600}
    settings["rollout"] = IMMEDIATE
    work = Applied(
        kube, scaled_job(queue.trigger(includesHeld="true"), group="keda.sh", **settings)
    )
    work.wait_for("Ready")

    queue.push()
    eventually(work.images, [IMAGE])
    work.edit_container(image="worker:2")
    eventually(lambda: all(marks(work, "scaledjob.jobtide.sh/spared-by")))
    queue.push()

    eventually(work.images, [IMAGE, "worker:2"])


def test_kedas_finalizer_strands_no_deletion(kube, queue, start_operator):
    def three_kinds(name, *other_finalizers):
        manifests = [
            scaled_job(queue.trigger(), name=name, group="keda.sh"),
            authentication(name, group="keda.sh"),
            authentication(f"{kube.namespace}-{name}", group="keda.sh", cluster=True),
        ]
        for manifest in manifests:
            like_keda.add_finalizer(kube, kube.create(manifest), *other_finalizers)
        return manifests

    def finalizers(manifests):
        return [(stored := kube.get(m)) and stored["metadata"]["finalizers"] for m in manifests]

    early, late, shared = three_kinds("early"), three_kinds("late"), three_kinds("shared", "a.io/b")
    for manifest in early:
        kube.delete(manifest)

    start_operator("--groups", "keda.sh")

    eventually(lambda: finalizers(early), [None] * 3)
    assert finalizers(late) == [["finalizer.keda.sh"]] * 3
    for manifest in late + shared:
        kube.delete(manifest)
    eventually(lambda: finalizers(late + shared), [None] * 3 + [["a.io/b"]] * 3)
    for manifest in shared:
        kube.patch(manifest, {"metadata": {"finalizers": None}})
