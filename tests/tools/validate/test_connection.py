"""What `validate` makes of the Secrets, variables and hosts that the files show."""

import base64

import pytest

from tests.support.manifests import (
    authentication,
    config_map,
    redis_trigger,
    scaled_job,
    secret,
    signed_in,
)
from tests.tools.validate.test_report import TRIGGER, assert_only, findings

SQL = {"query": "SELECT 1", "targetQueryValue": "1", "includesHeld": "true"}
SQS = {"type": "aws-sqs-queue", "metadata": {"queueURL": "q", "awsRegion": "us-east-1"}}
POSTGRESQL = {"type": "postgresql", "metadata": SQL}
RABBITMQ = {"type": "rabbitmq", "metadata": {"queueName": "q"}}
AZURE_QUEUE = {"type": "azure-queue", "metadata": {"queueName": "q"}}
SERVICE_BUS = {"type": "azure-servicebus", "metadata": {"queueName": "q"}}
PIPELINES = {
    "type": "azure-pipelines",
    "metadata": {"organizationURL": "https://dev.azure.com/o", "poolID": "1"},
}
BUCKET = {"type": "gcp-storage", "metadata": {"bucketName": "b"}}
MSK = {
    "type": "apache-kafka",
    "metadata": {"bootstrapServers": "k.db:9098", "consumerGroup": "g", "sasl": "aws_msk_iam"}
    | {"tls": "enable", "awsRegion": "us-east-1"},
}
REDIS = redis_trigger(None)


def given(trigger, **metadata):
    return trigger | {"metadata": trigger["metadata"] | metadata}


def login(*names, **spec):
    refs = [{"parameter": name, "name": "s", "key": name} for name in names]
    return authentication(secretTargetRef=refs, **spec)


def in_secret(trigger, **values):
    return [scaled_job(signed_in(trigger, login())), login(*values), secret("s", **values)]


def in_variables(trigger, **values):
    keys = {f"{name}FromEnv": name.upper() for name in values}
    env = [{"name": name.upper(), "value": value} for name, value in values.items()]
    return [scaled_job(given(trigger, **keys), container={"env": env})]


def elsewhere(trigger, *names, **spec):
    return [scaled_job(signed_in(trigger, login())), login(*names, **spec)]


def encoded(value):
    data = {"host": base64.b64encode(value.encode()).decode()}
    return [*elsewhere(RABBITMQ, "host"), secret("s") | {"data": data}]


def imported(**values):
    container = {
        "envFrom": [{"configMapRef": {"name": "c"}}],
        "env": [{"name": "URL", "value": "$(SCHEME)://r.db"}],
    }
    job = scaled_job(given(RABBITMQ, hostFromEnv="URL"), container=container)
    return [job, config_map("c", **values)]


@pytest.mark.parametrize(
    ("manifests", "key", "words"),
    [
        ([scaled_job(SQS)], "awsAccessKeyID", "there are no AWS credentials"),
        ([scaled_job(MSK)], "awsAccessKeyID", "there are no AWS credentials"),
        (elsewhere(SQS, podIdentity={"provider": "none"}), "awsAccessKeyID", "no AWS credentials"),
        (elsewhere(SQS, "awsAccessKeyID"), "awsSecretAccessKey", "given the same way"),
        (elsewhere(SQS, "awsSecretAccessKey"), "awsAccessKeyID", "given the same way"),
        (in_variables(SQS, awsAccessKeyID="hunter2"), "awsSecretAccessKey", "the same way"),
        (
            in_secret(SQS, awsAccessKeyID="hunter2", awsSecretAccessKey=""),
            "awsSecretAccessKey",
            "(the key awsSecretAccessKey of Secret s is empty)",
        ),
        (elsewhere(redis_trigger(enableTLS=True), "cert"), "key", "both parameters"),
        (elsewhere(redis_trigger(enableTLS=True), "key"), "cert", "both parameters"),
        ([scaled_job(BUCKET)], "credentials", "there are no Google credentials"),
        (in_variables(BUCKET, credentials="hunter2"), "credentials", "are not JSON"),
        (in_variables(BUCKET, credentials='{ "a": "hunter2"'), "credentials", "are not JSON"),
        ([scaled_job(PIPELINES)], "personalAccessToken", "is required"),
        ([scaled_job(given(AZURE_QUEUE, accountName="a"))], "connection", "azure-workload"),
        (in_secret(AZURE_QUEUE, connection="hunter2"), "connection", "not a connection string"),
        (in_secret(AZURE_QUEUE, connection="AccountName=hunter2"), "connection", "and its key"),
        (in_variables(SERVICE_BUS, connection="hunter2"), "connection", "not a connection string"),
        (in_secret(POSTGRESQL, connection=" \n"), "connection", "of Secret s is empty"),
        (in_variables(POSTGRESQL, connection=""), "connection", "connectionFromEnv names is empty"),
        (
            in_secret(POSTGRESQL, connection="postgres://u:hunter2/x@db.db/d"),
            "connection",
            "(from the key connection of Secret s)",
        ),
        (in_variables(REDIS, address="redis://:hunter2@r.db:6379"), "address", "no scheme"),
        (encoded("hunter2"), "host", "must start with amqp://"),
        (imported(SCHEME="hunter2"), "host", "must start with amqp://"),
        (elsewhere(POSTGRESQL, "password"), "connection", "is required"),
    ],
)
def test_what_could_not_connect_is_an_error_that_shows_no_value(manifests, key, words):
    found = findings(*manifests)
    assert_only(found, "error", f"{TRIGGER}.metadata.{key}", words)
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    "manifests",
    [
        elsewhere(SQS, "awsAccessKeyID", "awsSecretAccessKey"),
        elsewhere(SQS, "awsRoleArn"),
        elsewhere(SQS, podIdentity={"provider": "aws-eks"}),
        [scaled_job(given(SQS, identityOwner="operator"))],
        in_variables(SQS, awsAccessKeyID="a", awsSecretAccessKey="b"),
        [scaled_job(given(MSK, sasl="none", saslTokenProvider="aws_msk_iam"))],
        elsewhere(BUCKET, podIdentity={"provider": "gcp"}),
        in_secret(BUCKET, GoogleApplicationCredentials="{}"),
        elsewhere(given(AZURE_QUEUE, accountName="a"), podIdentity={"provider": "azure-workload"}),
        in_secret(AZURE_QUEUE, connection="AccountName=a;AccountKey=YQ=="),
        in_secret(
            SERVICE_BUS, connection="Endpoint=sb://b.net/;SharedAccessKeyName=n;SharedAccessKey=k"
        ),
        elsewhere(redis_trigger(enableTLS=True), "Cert", "key"),
        in_secret(redis_trigger(), password=""),
        encoded("amqp://r.db\n"),
        imported(SCHEME="amqp"),
        imported(),
        elsewhere(RABBITMQ, "host"),
        in_secret(RABBITMQ, host="${RABBIT_URL}"),
        in_secret(RABBITMQ, host="ENC[AES256_GCM,data:abc]"),
        in_secret(RABBITMQ, host="<path:secret/data/rabbit#url>"),
        in_secret(RABBITMQ, host="amqp://<user>:<path:secret/data/r#pw>@<host>:5672/"),
        in_secret(REDIS, address="<path:x#host>:6379"),
        in_secret(RABBITMQ, host="$rabbit_url"),
        in_secret(RABBITMQ, host="#{RABBIT}#"),
        in_secret(RABBITMQ, host="__RABBIT__"),
        in_variables(REDIS, address="r.db:%REDIS_PORT%"),
        in_variables(BUCKET, credentials="{{ key }}"),
        [*in_secret(RABBITMQ, host=""), secret("s", host="amqp://r.db")],
        [scaled_job(redis_trigger("localhost:6379"))],
        [scaled_job(redis_trigger("[::1]:6379"))],
        [scaled_job(redis_trigger("redis:6379"), metadata={"namespace": "jobtide"})],
    ],
)
def test_what_is_sound_or_unknown_passes_in_silence(manifests):
    assert findings(*manifests) == []


@pytest.mark.parametrize(
    ("manifests", "fix"),
    [
        ([scaled_job(redis_trigger("cache:6379"))], "cache.media.svc"),
        (in_variables(REDIS, address="hunter2:6379"), "NAME.media.svc"),
        (in_secret(RABBITMQ, host="amqp://u:hunter2@broker/"), "NAME.media.svc"),
    ],
)
def test_a_bare_service_name_is_a_warning_except_on_this_machine(manifests, fix):
    found = findings(*manifests, namespace="media")
    assert_only(found, "warning", TRIGGER, f"write it as {fix}")
    assert "hunter2" not in str(found)
    assert findings(*manifests, local=True) == []


@pytest.mark.parametrize("trigger", [redis_trigger(), given(MSK, sasl="none", tls="disable")])
def test_half_a_certificate_is_only_a_warning_while_tls_is_off(trigger):
    found = findings(*elsewhere(trigger, "cert"))
    assert_only(found, "warning", f"{TRIGGER}.metadata.key", "both parameters")
