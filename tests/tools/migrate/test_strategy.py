"""A migrated ScaledJob starts the Jobs that the old one did, or `migrate` warns of it."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.usage import spec_under
from jobtide.tools.simulate.gauges import gauge_of
from jobtide.tools.simulate.queue import Message
from jobtide.tools.simulate.scaledjob.simulation import Simulation
from jobtide.tools.simulate.traffic import Workers
from jobtide.triggers.catalog import load, trigger_types
from jobtide.triggers.check import offline_settings
from jobtide.triggers.settings import Role, all_fields
from tests.scaledjob.planner.kit import decide, running, total
from tests.scalers.harness import harnesses
from tests.support.manifests import redis_trigger
from tests.tools.migrate.test_migration import attempt, keda, objects, said
from tests.triggers.kit import trigger_spec

REDIS = {"address": "r.db:6379", "sentinelMaster": "m"}
LIST = REDIS | {"listName": "l", "listLength": "1"}
STREAM = REDIS | {"stream": "s", "streamLength": "1"}
LAG = STREAM | {"consumerGroup": "g", "lagCount": "1"}
PENDING = REDIS | {"stream": "s", "consumerGroup": "g", "pendingEntriesCount": "1"}
KAFKA = {"bootstrapServers": "k.db:9092", "consumerGroup": "g", "lagThreshold": "1"}
AWS = {"awsRegion": "us-east-1"}
SQS = AWS | {"queueURL": "q", "queueLength": "1"}
AZURE_QUEUE = {"queueName": "q", "queueLength": "1"}
RABBIT = {"queueName": "q", "queueLength": "1"}
EXTERNAL = {"scalerAddress": "s.db:50051"}
URL = "http://server.db"
COUNTS = [
    ("apache-kafka", KAFKA),
    ("aws-sqs-queue", SQS),
    ("aws-sqs-queue", SQS | {"scaleOnInFlight": "false"}),
    ("azure-blob", {"blobContainerName": "c", "blobCount": "1"}),
    ("azure-pipelines", {"organizationURL": URL, "poolID": "1"}),
    ("azure-queue", AZURE_QUEUE),
    ("azure-queue", AZURE_QUEUE | {"queueLengthStrategy": "visibleonly"}),
    ("azure-servicebus", {"queueName": "q", "messageCount": "1"}),
    ("gcp-cloudtasks", {"projectID": "p", "queueName": "q", "value": "1"}),
    ("gcp-pubsub", {"subscriptionName": "subscription", "value": "1"}),
    ("gcp-storage", {"bucketName": "b", "targetObjectCount": "1"}),
    ("github-runner", {"owner": "o", "runnerScope": "org"}),
    ("kafka", KAFKA),
    (
        "nats-jetstream",
        {"natsServerMonitoringEndpoint": "n.db:8222", "account": "$G", "stream": "s"}
        | {"consumer": "c", "lagThreshold": "1"},
    ),
    (
        "nsq",
        {
            "nsqLookupdHTTPAddresses": "n.db:4161",
            "topic": "t",
            "channel": "c",
            "depthThreshold": "1",
        },
    ),
    ("postgresql-queue", {"framework": "river", "queueName": "q"}),
    ("rabbitmq", RABBIT | {"host": "amqp://r.db"}),
    ("rabbitmq", RABBIT | {"host": URL}),
    ("rabbitmq", RABBIT | {"host": URL, "excludeUnacknowledged": "true"}),
    *((f"redis{kind}", LIST) for kind in ("", "-cluster", "-sentinel")),
    *((f"redis{kind}-streams", LAG) for kind in ("", "-cluster", "-sentinel")),
    ("redis-streams", STREAM),
    ("selenium-grid", {"url": URL}),
    (
        "solace-event-queue",
        {"solaceSempBaseURL": URL, "messageVpn": "v", "queueName": "q", "messageCountTarget": "1"},
    ),
    ("temporal", {"endpoint": "t.db:7233", "taskQueue": "q", "targetQueueSize": "1"}),
]
QUERIES = [
    ("aws-cloudwatch", AWS | {"expression": "SELECT 1", "targetMetricValue": "1"}),
    (
        "aws-dynamodb",
        {"tableName": "t", "keyConditionExpression": "a = :a", "targetValue": "1"}
        | {"expressionAttributeValues": '{":a": {"S": "a"}}', **AWS},
    ),
    ("datadog", {"query": "sum:jobs{*}", "queryValue": "1"}),
    ("etcd", {"endpoints": "e.db:2379", "watchKey": "k", "value": "1"}),
    ("external", EXTERNAL),
    ("external-push", EXTERNAL),
    ("gcp-stackdriver", {"projectId": "p", "filter": "f", "targetValue": "1"}),
    ("metrics-api", {"url": URL, "valueLocation": "jobs.open", "targetValue": "1"}),
    ("mongodb", {"dbName": "d", "collection": "c", "query": '{"s": 1}', "queryValue": "1"}),
    ("mysql", {"query": "SELECT 1", "queryValue": "1"}),
    ("new-relic", {"nrql": "SELECT 1", "threshold": "1", "account": "1"}),
    ("postgresql", {"query": "SELECT count(*)\n  FROM jobs", "targetQueryValue": "1"}),
    (
        "splunk-observability",
        {"query": "q", "duration": "1", "queryAggregator": "max", "targetValue": "1"},
    ),
]
LEVELS = [
    ("aws-dynamodb-streams", AWS | {"tableName": "t"}),
    ("aws-kinesis-stream", AWS | {"streamName": "s"}),
    (
        "cron",
        {"timezone": "UTC", "start": "0 9 * * *", "end": "0 17 * * *", "desiredReplicas": "3"},
    ),
    ("kubernetes-workload", {"podSelector": "app=web", "value": "1"}),
]


def one_for_each_job(kind, metadata):
    """With a target of 1 and no activation value, under the keys that this type has for them."""
    values = {Role.TARGET: 1, Role.ACTIVATION: 0}
    fields = [field for field in all_fields(load(kind).settings_type) if field.role in values]
    used = [field for field in fields if field.default or field.names[0] in metadata]
    return metadata | {field.names[0]: values[field.role] for field in used}


# A type with no row above is tried with the metadata of its harness.
for harness in harnesses():
    if harness.type in set(trigger_types()) - {"directory", *dict(COUNTS + QUERIES + LEVELS)}:
        metadata = one_for_each_job(
            harness.type, harness(SimpleNamespace(), None, None).metadata(8080)
        )
        settings = offline_settings(trigger_spec(harness.type, metadata, auth=True))
        rows = QUERIES if settings.includes_held() is None else COUNTS
        (LEVELS if settings.is_level else rows).append((harness.type, metadata))
STRATEGIES = {
    "unset": {},
    "default": {"strategy": "default"},
    "accurate": {"strategy": "accurate"},
    "eager": {"strategy": "eager"},
    "custom": {"strategy": "custom", "customScalingRunningJobPercentage": "0.5"},
}


def manifest(rows, **strategy):
    triggers = [
        {"type": kind, "metadata": metadata, "authenticationRef": {"name": "a"}}
        for kind, metadata in rows
    ]
    return keda(*triggers, scalingStrategy=strategy or None, maxReplicaCount=20)


def both(old):
    """The ScaledJob before and after, and the fields that `migrate` warned of."""
    result = attempt([old])
    [new] = objects(result)
    assert new["apiVersion"] == "jobtide.sh/v1alpha1", said(result)
    warned = {finding.field for finding in result.findings if finding.severity == "warning"}
    return parse_scaled_job(old), parse_scaled_job(new), warned


def gauges(scaled_job, evidence=None):
    """What the servers count, which `includesHeld` does not change."""
    specs = (spec_under(trigger, scaled_job.scaling) for trigger in scaled_job.triggers)
    return [gauge_of(replace(spec, includes_held=None), evidence) for spec in specs]


def started(scaled_job, *, keeps, evidence=None, world=Simulation):
    """Jobs made for two waves of work that outlasts the run. Each queue gets its own amount."""
    workers = Workers(work_s=(1e6, 1e6), keeps=keeps, blocks=True)
    run = world(scaled_job, gauges(scaled_job, evidence), workers)
    for index in range(len(scaled_job.triggers) if world is Simulation else 1):
        run.send([0] * (3 + 2 * index) + [100] * 2 * (world is Simulation), index)
    run.clock.run_until(400)
    return run.cluster.created


def test_every_type_has_a_row():
    listed = {kind for kind, _ in COUNTS + QUERIES + LEVELS}
    assert set(trigger_types()) - listed == {"directory"}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("row", "evidence"),
    [(row, None) for row in COUNTS] + [(row, e) for row in QUERIES for e in ("total", "length")],
    ids=lambda value: value[0] if isinstance(value, tuple) else None,
)
def test_one_trigger_starts_as_many_jobs_as_before(row, evidence, strategy):
    old, new, warned = both(manifest([row], **STRATEGIES[strategy]))
    [gauge] = gauges(old, evidence)
    # The workers of these services cannot let go of their work early.
    for keeps in (True,) if gauge.held_until_done else (True, False):
        before, after = (started(each, keeps=keeps, evidence=evidence) for each in (old, new))
        if strategy == "accurate" and keeps and gauge.includes_held:
            assert before == 20
            assert 5 <= after <= 8
            assert "spec.triggers[0].metadata.includesHeld" in warned
        else:
            assert after == before > 0


PAIRS = {
    "lists": [("redis", LIST), ("redis", LIST)],
    "SQS": [("aws-sqs-queue", SQS), ("aws-sqs-queue", SQS)],
    "a list and Kafka": [("redis", LIST), ("kafka", KAFKA)],
    "a stream and RabbitMQ": [("redis-streams", LAG), ("rabbitmq", RABBIT | {"host": URL})],
}


@pytest.mark.parametrize("calculation", ["max", "min", "avg", "sum"])
@pytest.mark.parametrize(
    ("strategy", "keeps"), [("default", True), ("default", False), ("accurate", False)]
)
@pytest.mark.parametrize("pair", PAIRS)
def test_several_triggers_start_as_many_jobs_as_before(pair, strategy, keeps, calculation):
    old, new, _ = both(
        manifest(PAIRS[pair], strategy=strategy, multipleScalersCalculation=calculation)
    )
    assert started(new, keeps=keeps) == started(old, keeps=keeps) > 0
    assert pair not in ("lists", "SQS") or (new.scaling.strategy == "exact") == (
        calculation != "avg"
    )


class MovesToASecondList(Simulation):
    def _work(self, queue, messages):
        if queue is self.queues[0]:
            self.queues[1].push([Message(self.clock.now) for _ in messages])
        else:
            queue.push(messages)
        return super()._work(queue, messages)


def test_a_waiting_and_an_active_list_under_sum_get_one_job_for_each_item():
    lists = redis_trigger(list_name="waiting"), redis_trigger(list_name="active")
    old, new, _ = both(keda(*lists, scalingStrategy={"multipleScalersCalculation": "sum"}))
    assert [started(each, keeps=False, world=MovesToASecondList) for each in (old, new)] == [3, 3]


@pytest.mark.parametrize(("lag", "pending"), [(3, 0), (2, 1), (0, 3), (4, 3)])
def test_a_streams_lag_and_pending_entries_under_sum_are_each_counted_once(lag, pending):
    rows = [("redis-streams", LAG), ("redis-streams", PENDING)]
    old, new, _ = both(manifest(rows, multipleScalersCalculation="sum"))
    assert new.scaling.strategy == "exact"
    known = {"waiting": lag, "held": pending}
    readings = total(lag, includes_held=False, **known), total(pending, needs_reclaim=True, **known)
    for each in (old, new):
        assert len(decide(each, *readings, jobs=running(pending, of=each)).create) == lag


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("row", LEVELS, ids=lambda row: row[0])
@pytest.mark.parametrize("at_work", [0, 2, 3])
def test_a_level_starts_as_many_jobs_as_before(row, strategy, at_work):
    old, new, _ = both(manifest([row], **STRATEGIES[strategy]))
    before, after = (
        decide(each, total(3, level=True), jobs=running(at_work, of=each)) for each in (old, new)
    )
    assert len(after.create) == len(before.create)


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("external", "this external trigger"),
        ("metrics-api", "`jobs.open`"),
        ("postgresql", "`SELECT count(*) FROM jobs`"),
    ],
)
def test_a_query_is_shown_with_a_question_and_both_answers(kind, shown):
    row = (kind, dict(QUERIES)[kind])
    [warning] = [f for f in attempt([manifest([row])]).findings if f.severity == "warning"]
    assert f"Does {shown} count rows or items that are being worked on?" in warning.message
    assert 'If so, use "true"' in warning.message
    assert 'only those that wait, use "false"' in warning.message


def test_a_written_includes_held_that_keda_ignored_is_kept_with_a_warning():
    _, new, warned = both(keda(redis_trigger(includesHeld="false")))
    assert new.triggers[0].includes_held is False
    assert warned == {"spec.triggers[0].metadata.includesHeld"}
