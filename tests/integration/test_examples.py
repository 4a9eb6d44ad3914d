"""The manifests in examples/, on a real API server with jobtide's CRDs."""

from jobtide.manifests.files import SourceFile
from tests.support.cli import jobtide
from tests.support.examples import ROOT, each_example
from tests.support.servers import RedisServer
from tests.support.waiting import eventually


@each_example(cluster_only=True)
def test_the_cluster_accepts_each_object_and_its_job_and_pod(example, control_plane, kube):
    for document in example.documents:
        stored = kube.create(document.manifest, fieldValidation="Strict")
        # Kubernetes fills in the defaults of its own kinds.
        if stored["apiVersion"].startswith(("jobtide.sh/", "keda.sh/")):
            assert stored["spec"] == document.manifest["spec"]
    result = jobtide(
        *("validate", "--server", "--strict", "-n", kube.namespace, example.name),
        env={"KUBECONFIG": str(control_plane.admin_kubeconfig)},
    )
    assert result.exit_code == 0, result.output


def test_the_redis_example_makes_a_job_for_each_item(tmp_path, kube, operator):
    with RedisServer(tmp_path, "--requirepass", "change-me") as redis:
        text = (ROOT / "examples" / "redis-list.yaml").read_text()
        text = text.replace("redis.default.svc:6379", redis.address)
        with redis.client(password="change-me") as client:
            client.rpush("thumbnails", "a.png", "b.png", "c.png")
        *_, scaled_job = (kube.create(d.manifest) for d in SourceFile("", text.encode()).documents)

        eventually(lambda: kube.get(scaled_job).get("status", {}).get("starting") == 3)
        assert kube.condition(scaled_job, "Ready")["status"] == "True"
        pods = [job["spec"]["template"]["spec"] for job in kube.list("Job")]
        assert [pod["containers"][0]["image"] for pod in pods] == ["redis:8"] * 3
