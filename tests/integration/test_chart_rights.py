"""The chart's roles are enough for the operator, and allow nothing else."""

import secrets

import pytest

from tests.support.audit import WRITES
from tests.support.manifests import scaled_job
from tests.support.operator_rights import may, operator_account
from tests.support.waiting import eventually

HOME, SERVED, OTHER, CLUSTER = "home", "served", "other", "cluster"
CRD = "customresourcedefinitions.apiextensions.k8s.io"


@pytest.fixture
def home(control_plane):
    """The operator's namespace, apart from the one that it serves."""
    kube = control_plane.admin.create_namespace(f"home-{secrets.token_hex(4)}")
    yield kube
    kube.delete("Namespace", kube.namespace)


def with_names(values, served):
    """The values, with SERVED replaced by the test's namespace."""
    if isinstance(values, dict):
        return {key: with_names(value, served) for key, value in values.items()}
    if isinstance(values, list):
        return [with_names(value, served) for value in values]
    return served if values == SERVED else values


@pytest.mark.parametrize(
    ("values", "allowed", "denied"),
    [
        pytest.param(
            {},
            [
                (OTHER, "create jobs.batch"),
                (CLUSTER, f"watch {CRD} scaledjobs.keda.sh"),
                (CLUSTER, f"watch {CRD} scaledobjects.keda.sh"),
                (OTHER, "patch deployments/scale.apps"),
                (OTHER, "patch rollouts/scale.argoproj.io"),
                (OTHER, "patch pods"),
                (OTHER, "delete horizontalpodautoscalers.autoscaling"),
                (OTHER, "create controllerrevisions.apps"),
                (CLUSTER, "watch jobpools.jobtide.sh"),
                (CLUSTER, "patch jobpools/status.jobtide.sh"),
            ],
            [
                (CLUSTER, "patch jobpools.jobtide.sh"),
                (OTHER, "get pods/log"),
                (OTHER, "patch deployments.apps"),
                (OTHER, "get rollouts.argoproj.io"),
                (OTHER, "delete scaledobjects.jobtide.sh"),
                (HOME, "create serviceaccounts/token jobtide"),
                (HOME, "update leases.coordination.k8s.io another"),
                (OTHER, "create leases.coordination.k8s.io"),
                (OTHER, "delete pods"),
                (OTHER, "create pods/exec"),
                (OTHER, "patch secrets"),
                (OTHER, "delete scaledjobs.jobtide.sh"),
                (CLUSTER, f"list {CRD}"),
            ],
            id="by default",
        ),
        pytest.param(
            {"scaledObjects": {"enabled": False}},
            [(OTHER, "create jobs.batch")],
            [
                (OTHER, "list scaledobjects.jobtide.sh"),
                (OTHER, "list scaledobjects.keda.sh"),
                (OTHER, "list deployments.apps"),
                (OTHER, "patch deployments/scale.apps"),
                (OTHER, "patch pods"),
                (OTHER, "create horizontalpodautoscalers.autoscaling"),
            ],
            id="without ScaledObjects",
        ),
        pytest.param(
            {"scaledObjects": {"otherTargets": [{"apiGroup": "a.io", "resources": ["fleets"]}]}},
            [(OTHER, "get fleets.a.io")],
            [(OTHER, "patch fleets.a.io"), (OTHER, "get others.a.io")],
            id="with another kind of target",
        ),
        pytest.param(
            {"watchNamespaces": [SERVED]},
            [(SERVED, "create jobs.batch"), (HOME, "get secrets")],
            [
                (OTHER, "list jobs.batch"),
                (OTHER, "get secrets"),
                (HOME, "create pods"),
                (SERVED, "patch scaledjobs.keda.sh"),
                (CLUSTER, f"watch {CRD} scaledjobs.keda.sh"),
            ],
            id="in named namespaces",
        ),
        pytest.param(
            {"watchNamespaces": [SERVED], "rbac": {"clusterAuthentications": False}},
            [(SERVED, "get secrets")],
            [
                (HOME, "get secrets"),
                (CLUSTER, "list clustertriggerauthentications.jobtide.sh"),
                (CLUSTER, "list jobpools.jobtide.sh"),
                (CLUSTER, "create tokenreviews.authentication.k8s.io"),
            ],
            id="with nothing at the cluster's scope",
        ),
        pytest.param(
            {"groups": ["jobtide.sh"]},
            [(OTHER, "watch scaledjobs.keda.sh"), (OTHER, "watch scaledobjects.keda.sh")],
            [
                (OTHER, "patch scaledobjects/status.keda.sh"),
                (OTHER, "list cloudeventsources.eventing.keda.sh"),
                (OTHER, "patch scaledjobs/status.keda.sh"),
                (OTHER, "get triggerauthentications.keda.sh"),
            ],
            id="beside KEDA",
        ),
        pytest.param(
            {"policy": {"restrictSecretAccess": True, "clusterObjectNamespace": SERVED}},
            [(SERVED, "watch secrets"), (OTHER, "get configmaps")],
            [(OTHER, "get secrets"), (HOME, "get secrets")],
            id="with Secrets restricted",
        ),
        pytest.param(
            {"rbac": {"serviceAccountTokens": [{"namespace": SERVED, "names": ["reader"]}]}},
            [(SERVED, "create serviceaccounts/token reader")],
            [
                (SERVED, "create serviceaccounts/token default"),
                (OTHER, "create serviceaccounts/token reader"),
            ],
            id="with one account's tokens",
        ),
    ],
)
def test_the_operator_may_do_only_what_its_values_call_for(
    control_plane, namespace, home, values, allowed, denied
):
    def can(place, request):
        verb, what, *name = request.split()
        resource, _, group = what.partition(".")
        where = {HOME: home.namespace, SERVED: namespace, OTHER: "default", CLUSTER: ""}[place]
        options = {"group": group, "namespace": where, "name": "".join(name)}
        return may(control_plane.admin, account.user, verb, resource, **options)

    account = operator_account(control_plane, home.namespace, **with_names(values, namespace))
    assert [request for request in allowed + denied if can(*request)] == allowed


def test_a_dry_run_has_no_right_to_write(control_plane, home):
    account = operator_account(control_plane, home.namespace, dryRun=True)
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "metadata": {},
        "spec": {"namespace": home.namespace},
    }
    rules = control_plane.client(account).create(review)["status"]["resourceRules"]
    # Everyone may create these reviews.
    granted = [rule for rule in rules if not rule["resources"][0].startswith("selfsubject")]
    writable = [rule for rule in granted if not set(rule["verbs"]) <= {"get", "list", "watch"}]
    # Neither is stored.
    assert sorted((rule["resources"], rule["verbs"]) for rule in writable) == [
        (["subjectaccessreviews"], ["create"]),
        (["tokenreviews"], ["create"]),
    ]


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        pytest.param({}, ["--leader-elect", "--groups=jobtide.sh"], id="leading"),
        pytest.param({"dryRun": True}, ["--dry-run"], id="as a dry run"),
    ],
)
def test_the_roles_of_named_namespaces_refuse_the_operator_nothing(
    control_plane, kube, home, queue, start_operator, values, flags
):
    account = operator_account(
        control_plane, home.namespace, watchNamespaces=[kube.namespace], **values
    )
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "redis"}}
    trigger = queue.trigger()
    home.create(secret | {"stringData": {"address": trigger["metadata"].pop("address")}})
    shared = {"kind": "ClusterTriggerAuthentication", "name": home.namespace}
    authentication = kube.create(
        {
            "apiVersion": "jobtide.sh/v1alpha1",
            "kind": shared["kind"],
            "metadata": {"name": shared["name"]},
            "spec": {
                "secretTargetRef": [{"parameter": "address", "name": "redis", "key": "address"}]
            },
        }
    )
    kube.create(scaled_job(trigger | {"authenticationRef": shared}))
    queue.push(2)
    operator = start_operator(*flags, kubeconfig=account)
    if values:
        eventually(lambda: "would create" in operator.log)
    else:
        eventually(lambda: len(kube.list("Job")), 2)
        eventually(lambda: kube.get(authentication).get("status"), {"scaledjobs": "work"})
    assert operator.stop() == 0
    kube.delete(authentication)
    # A dry run asks the server to try each template, and goes on without an answer.
    asked = control_plane.audit.requests(account.user, dry_run=(False, not values))
    assert [request for request in asked if request.code == 403] == []
    assert any(request.verb in WRITES for request in asked) == (not values)
