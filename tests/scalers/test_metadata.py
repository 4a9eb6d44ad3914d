"""What `jobtide validate` says of these triggers' metadata."""

import pytest

from jobtide.triggers.check import check_trigger, offline_settings
from tests.triggers.kit import trigger_spec

GOOD = {
    "aws-sqs-queue": {"queueURL": "work", "awsRegion": "eu-west-1"},
    "kafka": {"bootstrapServers": "a:9092, b,[::1]:9093", "consumerGroup": "g", "topic": "t"},
    "azure-servicebus": {"queueName": "work"},
    "azure-pipelines": {"organizationURLFromEnv": "AZP_URL", "poolID": 1},
    "github-runner": {"owner": "acme", "runnerScope": "org"},
    "selenium-grid": {"url": "http://hub:4444/graphql"},
    "gcp-pubsub": {"subscriptionName": "work"},
    "gcp-storage": {"bucketName": "work"},
}


def spec(type, changes):
    return trigger_spec(type, GOOD[type] | changes, auth=True)


def keys(problems):
    return [problem.field.rpartition(".")[2] for problem in problems]


@pytest.mark.parametrize(
    ("type", "changes"),
    [
        ("aws-sqs-queue", {"identityOwner": "operator"}),
        ("aws-sqs-queue", {"awsAccessKeyIDFromEnv": "A", "awsSecretAccessKeyFromEnv": "B"}),
        ("kafka", {"version": "2.8.0", "sasl": "scram_sha512", "tls": "enable", "unsafeSsl": 1}),
        ("kafka", {"sasl": "gssapi"}),
        ("kafka", {"partitionLimitation": "1, 2,10 - 2000000000"}),
        ("azure-servicebus", {"namespace": "n", "cloud": "Private", "endpointSuffix": "sb.test"}),
        ("azure-pipelines", {"personalAccessTokenFromEnv": "T", "scaleOnInFlight": "false"}),
        ("github-runner", {"githubAPIURL": "https://git.test/api/v3", "enableEtags": "true"}),
        ("github-runner", {"applicationIDFromEnv": "A", "installationID": 2}),
        ("selenium-grid", {"browserVersion": "", "capabilities": '{"a:b": 1}', "unsafeSsl": 1}),
        ("gcp-pubsub", {"subscriptionName": "", "topicNameFromEnv": "T"}),
        ("gcp-pubsub", {"credentialsFromEnv": "K", "aggregation": "percentile100"}),
        ("gcp-storage", {"credentialsFromEnvFile": "F", "blobDelimiter": "/"}),
    ],
)
def test_kedas_keys_are_taken_without_a_word(type, changes):
    assert check_trigger(spec(type, changes)) == ((), ())


@pytest.mark.parametrize(
    ("type", "changes", "key"),
    [
        ("aws-sqs-queue", {"awsRegion": "other.test/"}, "awsRegion"),
        ("aws-sqs-queue", {"awsEndpoint": "localstack:4566"}, "awsEndpoint"),
        ("kafka", {"bootstrapServers": "kafka://a:9092"}, "bootstrapServers"),
        ("kafka", {"bootstrapServers": ","}, "bootstrapServers"),
        ("kafka", {"partitionLimitation": "1-2-3"}, "partitionLimitation"),
        ("kafka", {"lagThreshold": 0}, "lagThreshold"),
        ("kafka", {"sasl": "aws_msk_iam", "awsRegion": "eu-west-1", "tls": "disable"}, "tls"),
        ("kafka", {"allowIdleConsumers": 1, "limitToPartitionsWithLag": 1}, "allowIdleConsumers"),
        ("azure-servicebus", {"topicName": "t"}, "queueName"),
        ("azure-servicebus", {"queueName": "", "topicName": "t"}, "subscriptionName"),
        ("azure-pipelines", {"poolID": ""}, "poolName"),
        ("github-runner", {"owner": "../user"}, "owner"),
        ("github-runner", {"repos": "acme/api"}, "repos"),
        ("github-runner", {"repos": ".."}, "repos"),
        ("github-runner", {"applicationID": 1}, "installationID"),
        ("gcp-pubsub", {"subscriptionName": ""}, "subscriptionName"),
        ("gcp-pubsub", {"subscriptionName": 'a" OR b="c'}, "subscriptionName"),
        ("gcp-pubsub", {"subscriptionName": "projects/a'b/subscriptions/c"}, "subscriptionName"),
        ("gcp-pubsub", {"topicName": "t"}, "topicName"),
        ("gcp-pubsub", {"mode": "A' | b"}, "mode"),
        ("gcp-pubsub", {"aggregation": "percentile101"}, "aggregation"),
        ("gcp-pubsub", {"aggregation": "sum5"}, "aggregation"),
        ("gcp-pubsub", {"subscriptionSize": 5}, "subscriptionSize"),
        ("gcp-storage", {"bucketName": "gs://work"}, "bucketName"),
    ],
)
def test_a_bad_value_is_refused_by_its_key(type, changes, key):
    assert keys(check_trigger(spec(type, changes))[0]) == [key]


@pytest.mark.parametrize(
    ("type", "changes", "key"),
    [
        ("kafka", {"topic": "", "partitionLimitation": "1"}, "topic"),
        ("azure-servicebus", {"namespace": "other.test/", "connectionFromEnv": "C"}, "namespace"),
        ("azure-pipelines", {"parent": "p", "demands": "d"}, "demands"),
        ("selenium-grid", {"capabilities": "a=b"}, "capabilities"),
    ],
)
def test_a_value_with_no_effect_gets_a_warning(type, changes, key):
    errors, warnings = check_trigger(spec(type, changes))
    assert (errors, keys(warnings)) == ((), [key])


@pytest.mark.parametrize(
    ("type", "changes", "want"),
    [
        *((type, {}, True) for type in GOOD),
        ("aws-sqs-queue", {"scaleOnInFlight": "false"}, False),
        ("azure-pipelines", {"scaleOnInFlight": "false"}, False),
        ("gcp-pubsub", {"mode": "NumUndeliveredMessages"}, True),
        ("gcp-pubsub", {"mode": "OldestUnackedMessageAge"}, None),
    ],
)
def test_the_settings_tell_whether_held_work_is_counted(type, changes, want):
    assert offline_settings(spec(type, changes)).includes_held() is want
