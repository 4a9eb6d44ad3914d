"""What `migrate` writes and what it says."""

import difflib
import json

import pytest
import yaml
from hypothesis import given, settings

from tests.support.cloud_events import topic_source
from tests.support.damage import damaged
from tests.support.manifests import GRADUAL, IMMEDIATE, merged, redis_trigger, scaled_job
from tests.tools.migrate.kit import attempt, migrated, objects, said, source

KEDA = """\
# Team: média
apiVersion: 'keda.sh/v1alpha1'   # pinned
kind: ScaledJob
metadata: {name: reports}

spec:
    triggers:
    -   type: prometheus
        metadata:
            serverAddress: http://prometheus:9090
            threshold: 0x10
            query: |
                sum(queued)

    # The worker
    jobTargetRef:
        template:
            spec:
                containers:
                - name: worker
                  image: "keda.sh/v1alpha1"
"""
NEW_VERSION = [
    "- apiVersion: 'keda.sh/v1alpha1'   # pinned",
    "+ apiVersion: 'jobtide.sh/v1alpha1'   # pinned",
]
INCLUDES = (
    'includesHeld: "true"  # the default strategy assumed that the count includes work in progress'
)
SQS = {"queueURL": "q", "awsRegion": "us-east-1"}
PROMETHEUS = {
    "type": "prometheus",
    "metadata": {"serverAddress": "http://prometheus:9090", "query": "up", "threshold": "1"},
}


def changed_lines(old, new):
    lines = difflib.ndiff(old.splitlines(), new.splitlines())
    return [line for line in lines if line[0] in "+-"]


def keda(*triggers, **spec):
    return scaled_job(*triggers, group="keda.sh", **spec)


def held(trigger=None):
    """The trigger after a migration from the default strategy."""
    return merged(trigger or redis_trigger(), {"metadata": {"includesHeld": "true"}})


def authentication(group="keda.sh", **spec):
    header = {"apiVersion": f"{group}/v1alpha1", "kind": "TriggerAuthentication"}
    return header | {"metadata": {"name": "auth"}, "spec": spec}


AUTHENTICATED = redis_trigger() | {"authenticationRef": {"name": "auth"}}
DEPLOYMENT = {
    "apiVersion": "keda.sh/v1alpha1",
    "kind": "ScaledObject",
    "metadata": {"name": "web"},
    "spec": {"scaleTargetRef": {"name": "web"}, "triggers": [AUTHENTICATED, {"type": "zzz"}]},
}
"""It stays with KEDA, since jobtide lacks one of its triggers."""


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text, id="as it is"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace("\n", "\r"), id="CR"),
        pytest.param(lambda text: f"\ufeff{text.rstrip()}", id="a mark and no final newline"),
        pytest.param(lambda text: f"---\n---\n{text}--- # end\n", id="empty documents"),
    ],
)
def test_everything_else_stays_byte_for_byte(saved):
    wanted = KEDA.replace("'keda.sh", "'jobtide.sh")
    wanted = wanted.replace("sum(queued)\n", f"sum(queued)\n{' ' * 12}{INCLUDES}\n")
    assert migrated(saved(KEDA)).text == saved(wanted)


def test_a_written_strategy_becomes_exact_and_is_remembered():
    old = KEDA + "    scalingStrategy:\n        strategy: accurate\n"
    assert changed_lines(old, migrated(old).text) == [
        *NEW_VERSION,
        f'+ {" " * 12}includesHeld: "false"'
        "  # the accurate strategy assumed that the count leaves out work in progress",
        "-         strategy: accurate",
        "+         strategy: exact  # was accurate",
    ]


def test_a_field_that_keda_ignored_becomes_a_comment():
    old = KEDA + "                  nodeSelector:\n                    disk: ssd # fast\n"
    result = migrated(old)
    assert result.text.endswith(f"{' ' * 18}# nodeSelector:\n{' ' * 18}#   disk: ssd # fast\n")
    assert "nodeSelector belongs under spec.jobTargetRef.template.spec" in said(result)


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(json.dumps, id="JSON on a line"),
        pytest.param(lambda value: json.dumps(value, indent=2), id="JSON"),
        pytest.param(lambda value: yaml.safe_dump(value, default_flow_style=True), id="flow"),
        pytest.param(lambda value: yaml.safe_dump(value, default_style="'"), id="all quoted"),
        pytest.param(
            lambda value: yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [value]}),
            id="List",
        ),
    ],
)
def test_any_style_gives_the_same_object(write):
    strays = {"aaa": {"a": [1]}, "yyy": 1, "zzz": "z"}
    old = write(keda(PROMETHEUS, container=strays, scalingStrategy={"strategy": "default"}))
    result = migrated(old)
    trigger = PROMETHEUS | {"metadata": PROMETHEUS["metadata"] | {"includesHeld": "true"}}
    assert objects(result) == [scaled_job(trigger, scalingStrategy={"strategy": "exact"})]
    assert source(result.text).is_json == source(old).is_json


@pytest.mark.parametrize("second", ["*shared", "{<<: *shared, threshold: 2}"])
def test_triggers_that_share_an_anchor_are_all_filled_in(second):
    old = KEDA.replace("        metadata:\n", "        metadata: &shared\n")
    old = old.replace(
        "    # The", f"    -   type: prometheus\n        metadata: {second}\n    # The"
    )
    triggers = objects(migrated(old))[0]["spec"]["triggers"]
    assert [trigger["metadata"]["includesHeld"] for trigger in triggers] == ["true", "true"]


def test_an_edit_that_would_reach_elsewhere_through_an_anchor_is_refused():
    old = KEDA.replace("'keda.sh", "&v 'keda.sh").replace('"keda.sh/v1alpha1"', "*v")
    result = attempt(old)
    assert result.text is None
    assert "write out the aliases" in said(result)


def test_what_kubectl_get_printed_can_be_created_anew():
    recorded = {
        "uid": "1",
        "resourceVersion": "2",
        "finalizers": ["finalizer.keda.sh"],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}\n", "a": "b"},
    }
    result = migrated([keda(metadata=recorded) | {"status": {"conditions": [{"type": "Ready"}]}}])
    assert objects(result) == [scaled_job(held(), metadata={"annotations": {"a": "b"}})]
    assert "uid" not in result.text


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        ([keda()], "lets running Jobs finish"),
        ([keda(rollout={"propagationPolicy": "background"})], "set to immediate"),
        ([keda()], "As before, new work waits for busy workers"),
        ([keda(redis_trigger(), redis_trigger())], "max now compares"),
        ([keda(redis_trigger(colour="red"))], "redis does not read this key"),
        ([keda(metadata={"annotations": {"autoscaling.keda.sh/paused": "true"}})], "paused too"),
        ([keda(container={"args": ["-l", "scaledjob.keda.sh/name=a"]})], "scaledjob.jobtide.sh/"),
        ([keda(AUTHENTICATED)], "auth is not in these files; if it uses pod identity"),
    ],
)
def test_differences_are_listed(manifests, words):
    assert words in said(migrated(manifests))


@pytest.mark.parametrize(
    "spec",
    [
        {"scalingStrategy": {"strategy": "eager"}},
        {"scalingStrategy": {"strategy": "custom", "customScalingRunningJobPercentage": "0.5"}},
        {"scalingStrategy": {"strategy": "custom"}},
        {
            "metadata": {
                "annotations": {"jobtide.sh/options": "scalingStrategy: {strategy: default}"}
            }
        },
        {
            "metadata": {
                "annotations": {"jobtide.sh/options": "scalingStrategy: {strategy: default}"}
            },
            "scalingStrategy": {"strategy": "default"},
        },
    ],
)
def test_a_tuned_strategy_stays(spec):
    assert objects(migrated([keda(PROMETHEUS, **spec)])) == [scaled_job(PROMETHEUS, **spec)]


def test_an_object_that_stays_keeps_the_authentication_that_it_uses():
    result = attempt([authentication(), keda(AUTHENTICATED), DEPLOYMENT])
    assert objects(result) == [authentication(), scaled_job(held(AUTHENTICATED)), DEPLOYMENT]
    assert "ScaledObject web: spec.triggers[1].type: left as it is" in said(result)
    assert "ScaledObject web stays with KEDA and uses it" in said(result)


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        ([authentication(), keda(AUTHENTICATED, {"type": "zzz"})], 'unknown type "zzz"'),
        (
            [authentication(podIdentity={"provider": "aws-kiam"}), keda(AUTHENTICATED)],
            "jobtide cannot use TriggerAuthentication auth",
        ),
        ([keda(pollingInterval=0)], "use 1 or more"),
        ([keda() | {"kind": "ScaleJob"}], "did you mean ScaledJob?"),
        (
            [DEPLOYMENT | {"apiVersion": "keda.k8s.io/v1alpha1", "spec": {"scaleType": "job"}}],
            "required",
        ),
    ],
)
def test_what_jobtide_cannot_run_is_left_whole_with_an_error(manifests, words):
    result = attempt(manifests)
    assert result.text == source(manifests).text
    assert any(f.severity == "error" and words in f.message for f in result.findings)


def grants(manifests):
    told = (attempt if DEPLOYMENT in manifests else migrated)(manifests).findings
    return [(f.field, f.message) for f in told if "docs/concepts/security.md" in f.message]


def identity(provider, **fields):
    return authentication(podIdentity={"provider": provider, **fields})


def vault(login, **credential):
    store = {"address": "https://vault", "authentication": login, "secrets": []}
    return authentication(hashiCorpVault=store | {"credential": credential})


def sqs(**metadata):
    keys = {"awsAccessKeyIDFromEnv": "A", "awsSecretAccessKeyFromEnv": "B"}
    trigger = {"type": "aws-sqs-queue", "metadata": SQS | keys | metadata}
    return keda(trigger, container={"envFrom": [{"secretRef": {"name": "keys"}}]})


@pytest.mark.parametrize(
    ("manifest", "field", "words"),
    [
        (identity("aws"), "spec.podIdentity", "identities: [aws]"),
        (identity("aws", roleArn="arn:r"), "spec.podIdentity", "roles: ['arn:r']"),
        (identity("aws", identityOwner="workload"), "spec.podIdentity", "Job's ServiceAccount"),
        (identity("aws-eks"), "spec.podIdentity", "Job's ServiceAccount"),
        (identity("azure-workload"), "spec.podIdentity", "identities: [azure]"),
        (identity("azure-workload", identityId="id"), "spec.podIdentity", "roles: ['id']"),
        (
            authentication(gcpSecretManager={"secrets": [], "podIdentity": {"provider": "gcp"}}),
            "spec.gcpSecretManager.podIdentity",
            "identities: [gcp]",
        ),
        (
            authentication(secretTargetRef=[{"parameter": "awsRoleArn", "name": "s", "key": "k"}]),
            "spec.secretTargetRef[0]",
            "under roles",
        ),
        (vault("token"), "spec.hashiCorpVault", "identities: [vault]"),
        (vault("kubernetes", serviceAccount="/token"), "spec.hashiCorpVault", "under files"),
        (
            vault("kubernetes", serviceAccountName="worker"),
            "spec.hashiCorpVault.credential.serviceAccountName",
            "for the audience jobtide.sh",
        ),
        (
            authentication(
                boundServiceAccountToken=[{"parameter": "t", "serviceAccountName": "a"}]
            ),
            "spec.boundServiceAccountToken",
            "identities: [kubernetes]",
        ),
        (sqs(identityOwner="operator"), "spec.triggers[0].metadata.identityOwner", "[aws]"),
    ],
)
def test_what_uses_the_operators_own_identity_is_told_its_grant(manifest, field, words):
    [(place, message)] = grants([manifest])
    assert place == field
    assert words in message


@pytest.mark.parametrize(
    "manifests",
    [
        [identity("none"), keda(AUTHENTICATED)],
        [vault("token", token="t")],
        [sqs(identityOwner="pod")],
        [identity("aws"), DEPLOYMENT],
    ],
)
def test_nothing_else_is_told_of_grants(manifests):
    assert grants(manifests) == []


def test_authentication_that_stays_with_keda_is_told_its_grant_once_jobtide_uses_it():
    told = grants([identity("aws"), keda(AUTHENTICATED), DEPLOYMENT])
    assert [field for field, _ in told] == ["spec.podIdentity"]


def v1(trigger_type, settings, **spec):
    trigger = {"type": trigger_type, "metadata": settings}
    elsewhere = {"secretKeyRef": {"name": "s", "key": "k"}}
    names = {"env": [{"name": name, "valueFrom": elsewhere} for name in VARIABLES]}
    return scaled_job(trigger, group="keda.k8s.io", container=names, **spec) | {
        "kind": "ScaledObject"
    }


VARIABLES = ["A", "B", "AzureWebJobsStorage", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
QUEUE = {"queueName": "q"}
SQL = {"query": "SELECT 1", "targetQueryValue": "1"}
KAFKA = {"consumerGroup": "g", "topic": "t"}


@pytest.mark.parametrize(
    ("trigger_type", "kept", "old", "new"),
    [
        ("azure-queue", QUEUE, {"connection": "A"}, {"connectionFromEnv": "A"}),
        ("azure-queue", QUEUE, {}, {"connectionFromEnv": "AzureWebJobsStorage"}),
        (
            "azure-servicebus",
            QUEUE,
            {"connection": "A", "queueLength": "2"},
            {"connectionFromEnv": "A", "messageCount": "2"},
        ),
        (
            "aws-sqs-queue",
            SQS,
            {"awsAccessKeyID": "A"},
            {"awsAccessKeyIDFromEnv": "A", "awsSecretAccessKeyFromEnv": "AWS_SECRET_ACCESS_KEY"},
        ),
        (
            "gcp-pubsub",
            {"subscriptionName": "s"},
            {"credentials": "A", "subscriptionSize": "2"},
            {"credentialsFromEnv": "A", "value": "2"},
        ),
        ("kafka", KAFKA, {"brokerList": "k:9092"}, {"bootstrapServers": "k:9092"}),
        (
            "postgresql",
            SQL,
            {"connection": "A"},
            {"connectionFromEnv": "A"},
        ),
        ("rabbitmq", QUEUE, {"host": "A"}, {"hostFromEnv": "A", "protocol": "amqp"}),
        (
            "rabbitmq",
            QUEUE,
            {"host": "A", "apiHost": "B", "includeUnacked": "true"},
            {"hostFromEnv": "B", "protocol": "http"},
        ),
        (
            "redis",
            {"listName": "l", "address": "r:6379"},
            {"password": "A"},
            {"passwordFromEnv": "A"},
        ),
    ],
)
def test_a_job_of_keda_v1_becomes_a_scaled_job(trigger_type, kept, old, new):
    result = migrated([v1(trigger_type, kept | old, scaleType="job", cooldownPeriod=300)])
    wanted = v1(trigger_type, kept | new | {"includesHeld": "true"}) | {
        "apiVersion": "jobtide.sh/v1alpha1",
        "kind": "ScaledJob",
    }
    assert objects(result) == [wanted]
    assert "  # cooldownPeriod: 300\n" in result.text
    assert "now a target is the messages per Job" in said(result)
    assert "does not read this key" not in said(result)


def test_a_deployment_of_keda_v1_stays_while_its_authentication_is_reported():
    old = [authentication("keda.k8s.io"), DEPLOYMENT | {"apiVersion": "keda.k8s.io/v1alpha1"}]
    result = attempt(old)
    assert result.text == source(old).text
    assert "add a copy under jobtide.sh/v1alpha1" in said(result)


@settings(max_examples=500)
@given(
    damaged(
        [
            authentication(env=[{"parameter": "a", "name": "A"}]),
            keda(PROMETHEUS, AUTHENTICATED, scalingStrategy={"strategy": "accurate"}),
            v1("rabbitmq", QUEUE | {"host": "A"}, cooldownPeriod=1, metadata={"uid": "1"}),
        ]
    )
)
def test_any_values_give_a_stable_rewrite_or_an_error(manifests):
    result = attempt(manifests)
    if result.text is None:
        assert any(finding.severity == "error" for finding in result.findings)
    else:
        assert attempt(result.text).text == result.text


POLICY = {"propagationPolicy": "foreground"}
ANNOTATED_POLICY = {"annotations": {"jobtide.sh/options": f"rollout: {POLICY}"}}


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({}, {}),
        ({"rollout": POLICY}, {"rollout": POLICY | IMMEDIATE}),
        ({"rollout": POLICY | {"strategy": ""}}, {"rollout": POLICY | IMMEDIATE}),
        ({"rollout": POLICY | GRADUAL}, {}),
        ({"rollout": POLICY, "rolloutStrategy": "default"}, {}),
        ({"metadata": ANNOTATED_POLICY}, {"rolloutStrategy": "immediate"}),
    ],
    ids=str,
)
def test_the_rollout_that_a_propagation_policy_implies_is_written_out(given, written):
    result = migrated([keda(**given)])
    assert yaml.safe_load(result.text) == scaled_job(held(), **given | written)


TEMPLATE = """\
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: ${APP}-login}
spec:
  podIdentity:
    provider: ${CLOUD}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: ${APP}
  labels: {version: ${VERSION}}
spec:
  maxReplicaCount: ${MOST:=10}
  pollingInterval: $POLL
  rollout: {strategy: ${ROLLOUT}, propagationPolicy: foreground}
  jobTargetRef:
    parallelism: ${PODS}
    suspend: ${SUSPEND}
    template:
      spec:
        containers:
          - {name: worker, image: ${IMAGE}, resources: {limits: {cpu: $(CPU)}}}
  triggers:
    - type: redis
      authenticationRef: {name: ${APP}-login}
      metadata:
        host: ${HOST}
        port: ${PORT}
        enableTLS: "${TLS}"
        listName: '${LIST}'
        listLength: ${PER_JOB}
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", f"        {INCLUDES}\n"),
        ("        includesHeld: ${HELD}\n", None),
        ("  scalingStrategy: {strategy: ${STRATEGY}}\n", None),
        (
            "  scalingStrategy:\n    strategy: custom\n"
            "    customScalingRunningJobPercentage: ${SHARE}\n",
            None,
        ),
    ],
)
def test_placeholders_stay_byte_for_byte_in_fields_of_any_type(old, new):
    result = attempt(TEMPLATE + old)
    assert result.text == TEMPLATE.replace("keda.sh", "jobtide.sh") + (new or old)
    assert {f.field for f in result.findings if f.severity != "note"} <= {
        "spec.triggers[0].metadata.includesHeld"
    }


def test_a_placeholder_may_stand_for_all_of_an_authentications_metadata():
    old = "apiVersion: keda.sh/v1alpha1\nkind: TriggerAuthentication\nmetadata: ${META}\nspec: {}\n"
    assert attempt(old).text == old.replace("keda.sh", "jobtide.sh")


def test_a_placeholder_hides_no_fault_in_another_field():
    result = attempt(TEMPLATE.replace("$POLL", "often"))
    assert [f.field for f in result.findings if f.severity == "error"] == ["spec.pollingInterval"]


def test_keys_are_added_in_order_where_several_mappings_end_together():
    old = yaml.safe_dump(keda(metadata=ANNOTATED_POLICY))
    assert old.endswith("    type: redis\n")
    old = old.removesuffix("    type: redis\n").replace(
        "  - metadata:", "  - type: redis\n    metadata:"
    )
    assert objects(migrated(old)) == [
        scaled_job(held(), metadata=ANNOTATED_POLICY, rolloutStrategy="immediate")
    ]


def test_a_paused_field_is_taken_out_and_the_annotation_suggested():
    assert "add the annotation autoscaling.keda.sh/paused" in said(migrated([keda(paused=True)]))


def test_a_role_that_names_the_old_group_is_pointed_out():
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "r", "annotations": {"docs": "https://keda.sh/docs"}},
    }
    assert "Role r" not in said(migrated([keda(), role]))
    told = said(migrated([keda(), role | {"rules": [{"apiGroups": ["keda.sh"]}]}]))
    assert "warning: Role r: is left as it is" in told


def test_a_cloud_event_source_stays_with_its_authentication_and_says_what_it_will_miss():
    key = {"parameter": "accessKey", "name": "grid", "key": "key"}
    login = authentication(secretTargetRef=[key])
    source = topic_source("https://topic.example.com/api/events", login, group="keda.sh")
    result = migrated([keda(), login, source])
    assert objects(result)[1:] == [login, source]
    assert "add a copy under eventing.jobtide.sh/v1alpha1" in said(result)
    assert "CloudEventSource audit stays with KEDA and uses it" in said(result)
