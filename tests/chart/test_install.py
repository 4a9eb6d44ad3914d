"""Installing, upgrading and uninstalling, on a real control plane."""

import pytest

from jobtide import __version__
from jobtide.api.crds import crds
from tests.support.chart import CHART, HelmError, helm
from tests.support.kube_client import tolerating
from tests.support.manifests import job, scaled_job
from tests.support.manual import IMAGE, commands_by_heading, page, shell
from tests.support.operator_rights import may
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def crd_names(*groups):
    return sorted(crd["metadata"]["name"] for crd in crds(groups))


def live_crds(cluster):
    found = cluster.admin.list("CustomResourceDefinition")
    live = [crd for crd in found if "deletionTimestamp" not in crd["metadata"]]
    return sorted(crd["metadata"]["name"] for crd in live)


def images(cluster):
    pods = cluster.admin.within("jobtide").list("Pod")
    return [pod["spec"]["containers"][0]["image"] for pod in pods]


def start_work(cluster, group="jobtide.sh"):
    """A ScaledJob with a Job, in the operator's own namespace. Returns whether both still live."""
    kube = cluster.admin.within("jobtide")
    owner = eventually(lambda: try_create(kube, scaled_job(group=group)))
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    work = kube.create(job(group, metadata={"ownerReferences": [reference]}, suspend=True))
    kept = (owner, work, cluster.admin.get("Namespace", "jobtide"))
    return lambda: all(
        (now := kube.get(each)) and "deletionTimestamp" not in now["metadata"] for each in kept
    )


def try_create(kube, manifest):
    with tolerating(404):
        return kube.create(manifest)
    return None


def try_metrics(client):
    """The API server's own /metrics takes the same right as the operator's."""
    with tolerating(403):
        return client.request("GET", "/metrics")
    return None


def test_helm_never_removes_a_crd_or_a_job_and_installs_again_over_them(cluster):
    def run(verb, *arguments, values=None):
        words = (verb, "jobtide", *arguments, "--namespace=jobtide")
        helm(*words, values=values, kubeconfig=cluster.admin_kubeconfig)

    kube = cluster.admin.create_namespace("jobtide", RESTRICTED)
    run("install", CHART, values={"crds": {"keda": True}})
    eventually(lambda: len(images(cluster)), 2)
    alive = [start_work(cluster, group) for group in ("jobtide.sh", "keda.sh")]

    run("upgrade", CHART, values={"crds": {"keda": False}})
    run("uninstall")
    eventually(lambda: images(cluster), [])
    assert live_crds(cluster) == crd_names("jobtide.sh", "keda.sh")
    assert all(each() for each in alive)
    assert cluster.admin.get("ClusterRoleBinding", "jobtide") is None

    run("install", CHART, values={"crds": {"keda": True}})
    eventually(lambda: len(kube.list("Pod")), 2)
    assert all(each() for each in alive)


def test_helm_leaves_kedas_own_crds_alone(cluster):
    def install(**values):
        helm("install", "jobtide", CHART, values=values, kubeconfig=cluster.admin_kubeconfig)

    theirs = crds(["keda.sh"])
    for crd in theirs:
        crd["metadata"]["labels"] = {"app.kubernetes.io/part-of": "keda-operator"}
    cluster.install_crds(theirs)
    before = [cluster.admin.get(crd) for crd in theirs]
    with pytest.raises(HelmError, match=r"keda\.sh.* exists"):
        install(crds={"keda": True})
    install(groups=["jobtide.sh", "keda.sh"])
    assert [cluster.admin.get(crd) for crd in theirs] == before


@pytest.mark.parametrize("side", ["--server-side=false", "--server-side=true"])
def test_the_plain_manifests_apply_twice_and_the_second_time_changes_nothing(
    cluster, kubectl, side
):
    def generations():
        return kubectl("get", "-f", "deploy", "-o=jsonpath={.items[*].metadata.generation}")

    kubectl("apply", side, "-f", "deploy")
    eventually(lambda: len(images(cluster)), 2)
    before, alive = generations(), start_work(cluster)
    kubectl("apply", side, "-f", "deploy")
    assert generations() == before

    kubectl("delete", "-f", "deploy/operator.yaml")
    eventually(lambda: images(cluster), [])
    assert live_crds(cluster) == crd_names("jobtide.sh")
    assert alive()


class Manual:
    """Runs the commands under a heading of docs/guides/install.md."""

    def __init__(self, cluster):
        self._cluster, self.left = cluster, commands_by_heading("guides/install.md")

    def next(self, heading):
        shell(self._cluster, self.left[heading].pop(0))


def test_the_manuals_commands_do_what_it_says(cluster):
    manual, admin = Manual(cluster), cluster.admin
    ours = [f"{IMAGE}:{__version__}"] * 2

    manual.next("With Helm")
    eventually(lambda: images(cluster), ours)
    assert live_crds(cluster) == crd_names("jobtide.sh")

    manual.next("Rights")
    manual.next("Rights")
    deployment = admin.within("jobtide").get("Deployment", "jobtide")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == ours[0]
    operator = "system:serviceaccount:jobtide:jobtide"
    token = {"namespace": "media", "name": "queue-reader"}
    eventually(lambda: may(admin, operator, "create", "serviceaccounts/token", **token))
    eventually(lambda: may(admin, operator, "get", "secrets", namespace="default"), False)
    for namespace in ("media", "jobtide"):
        role = admin.within(namespace).get("RoleBinding", "viewers")["roleRef"]
        assert admin.within(namespace).get(role["kind"], role["name"])

    manual.next("Metrics")
    admin.create_namespace("monitoring")
    prometheus = cluster.client(cluster.service_account("monitoring", "prometheus"))
    eventually(lambda: try_metrics(prometheus))
    admin.delete("ClusterRoleBinding", "jobtide-reviews")
    reviews = (admin, operator, "create", "tokenreviews")
    eventually(lambda: may(*reviews, group="authentication.k8s.io"), False)
    manual.next("Metrics")
    eventually(lambda: may(*reviews, group="authentication.k8s.io"))
    reader = cluster.client(cluster.service_account("jobtide", "jobtide-metrics-reader"))
    eventually(lambda: try_metrics(reader))

    manual.next("With Helm")
    eventually(lambda: images(cluster), [])

    manual.next("Without Helm")
    eventually(lambda: images(cluster), ours)
    manual.next("Without Helm")
    manual.next("Without Helm")
    eventually(lambda: images(cluster), [])
    assert live_crds(cluster) == crd_names("jobtide.sh", "keda.sh")

    argo = admin.create_namespace("argocd")
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}
    argo.create(settings | {"data": {"kept": "yes"}})
    manual.next("Argo CD and Flux")
    keys = {f"resource.customizations.health.jobtide.sh_Scaled{kind}" for kind in ("Job", "Object")}
    assert set(argo.get(settings)["data"]) == {"kept", *keys}

    left = [heading for heading, blocks in manual.left.items() if blocks]
    assert left == ["The command line", "Build the image", "From kubectl to Helm"]


@pytest.mark.parametrize(
    ("hand_over", "flag"),
    [
        pytest.param(True, "--force-conflicts", id="Helm takes the CRDs over"),
        pytest.param(False, "--set crds.jobtide=false", id="kubectl keeps them"),
    ],
)
def test_the_manual_moves_from_kubectl_to_helm_with_jobs_running(cluster, hand_over, flag):
    manual = Manual(cluster)
    install = manual.left["With Helm"][0].rstrip()
    apply, _, remove = manual.left["Without Helm"]
    assert flag in page("guides/install.md")

    shell(cluster, apply)
    # As if from an older release, so that Helm has something to update.
    shell(cluster, "sed s/Terminating/Ending/ deploy/crds.yaml | kubectl apply -f -")
    alive = start_work(cluster)
    shell(cluster, remove)
    with pytest.raises(AssertionError, match="invalid ownership metadata"):
        shell(cluster, install)

    if hand_over:
        manual.next("From kubectl to Helm")
    shell(cluster, f"{install} {flag}")
    eventually(lambda: images(cluster), [f"{IMAGE}:{__version__}"] * 2)
    crd = cluster.admin.get("CustomResourceDefinition", "scaledjobs.jobtide.sh")
    columns = [column["name"] for column in crd["spec"]["versions"][0]["additionalPrinterColumns"]]
    assert ("Terminating" in columns) == hand_over
    assert alive()
