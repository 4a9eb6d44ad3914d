"""Bring a ScaledObject of KEDA 1.x up to date. One with `jobTargetRef` becomes a ScaledJob."""

from __future__ import annotations

import re

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.values import mapping_at
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.edits import Rename
from jobtide.tools.validate.report import readable_triggers

_REDIS = ("address", "host", "port", "password")
# Keys whose value was the name of one of the worker's variables.
_NAMED_VARIABLES = {
    "aws-sqs-queue": ("awsAccessKeyID", "awsSecretAccessKey"),
    "azure-blob": ("connection",),
    "azure-queue": ("connection",),
    "azure-servicebus": ("connection",),
    "gcp-pubsub": ("credentials",),
    "mysql": ("connectionString", "password"),
    "postgresql": ("connection", "password"),
    "rabbitmq": ("host",),
    "redis": _REDIS,
    "redis-streams": _REDIS,
}
_AZURE_DEFAULT = {"connection": "AzureWebJobsStorage"}
_DEFAULT_VARIABLES = {
    "aws-sqs-queue": {
        "awsAccessKeyID": "AWS_ACCESS_KEY_ID",
        "awsSecretAccessKey": "AWS_SECRET_ACCESS_KEY",
    },
    "azure-blob": _AZURE_DEFAULT,
    "azure-queue": _AZURE_DEFAULT,
}
_RENAMED = {
    "azure-servicebus": {"queueLength": "messageCount"},
    "gcp-pubsub": {"subscriptionSize": "value"},
    "kafka": {"brokerList": "bootstrapServers"},
}
_PARAMETERS = {
    "kafka": "the parameter authMode is no longer read; give sasl and tls instead",
    "rabbitmq": "if the parameter apiHost holds the management address, rename it to host",
}
_OBSOLETE = {
    "scaleType": "the kind says that now",
    "cooldownPeriod": "it never applied to Jobs, which end by themselves",
}
_TARGET_KEYS = {"deploymentName": "name", "containerName": "envSourceContainerName"}


def convert_v1_job(change: Change, scaled_job: ScaledJob) -> None:
    change.put("kind", "ScaledJob")
    for key, why in _OBSOLETE.items():
        if key in change.manifest["spec"]:
            change.comment_out(f"spec.{key}", why)
    change.tell(
        "spec.triggers",
        "KEDA 1.5 started a Job per message and used the triggers' targets (such as queueLength) as"
        " the most Jobs at once; now a target is the messages per Job and maxReplicaCount is the"
        ' limit. For a Job per message, set the target to "1"',
        "warning",
    )
    if scaled_job.scaling.min_replicas:
        message = "KEDA 1.x ignored this for Jobs; now that many run even with no backlog"
        change.tell("spec.minReplicaCount", message, "warning")
    change.tell("kind", "Jobs that KEDA 1.x started are not counted; let them finish first")
    variables = (scaled_job.container() or {}).get("env")
    declared = {str(v.get("name")) for v in variables or () if v}
    for trigger in scaled_job.triggers:
        if trigger.metadata:
            _convert_trigger(change, trigger, declared)


def convert_v1_scaled_object(change: Change) -> None:
    if "scaleType" in mapping_at(change.manifest, "spec"):
        change.comment_out("spec.scaleType", _OBSOLETE["scaleType"])
    target = mapping_at(change.manifest, "spec.scaleTargetRef")
    for old, new in _TARGET_KEYS.items():
        if old in target and new not in target:
            change.edit(Rename(("spec", "scaleTargetRef", old), new))
            change.tell(f"spec.scaleTargetRef.{old}", f"renamed to {new}")
    for trigger in list(readable_triggers(change.manifest)):
        if trigger.metadata:
            _convert_trigger(change, trigger, set())


def _convert_trigger(change: Change, trigger: TriggerSpec, declared: set[str]) -> None:
    path, metadata = f"{trigger.field}.metadata", trigger.metadata
    renamed = dict(_RENAMED.get(trigger.type, {}))
    for key in _NAMED_VARIABLES.get(trigger.type, ()):
        # An address or a number here was meant as itself.
        if (name := metadata.get(key, "")) in declared or re.fullmatch(r"[A-Za-z_]\w*", name):
            renamed[key] = f"{key}FromEnv"
    if trigger.type == "rabbitmq":
        _choose_rabbitmq_host(change, trigger, renamed)
    for old, new in renamed.items():
        if old in metadata and new not in metadata:
            change.edit(Rename(change.steps(f"{path}.{old}"), new))
            why = ", since it names a variable" if new.endswith("FromEnv") else ""
            change.tell(f"{path}.{old}", f"renamed to {new}{why}")
    if trigger.auth and trigger.type in _PARAMETERS:
        change.tell(f"{trigger.field}.authenticationRef", _PARAMETERS[trigger.type], "warning")
    if not trigger.auth and metadata.get("identityOwner") != "operator":
        for key, name in _DEFAULT_VARIABLES.get(trigger.type, {}).items():
            if not metadata.get(key) and f"{key}FromEnv" not in metadata:
                change.put(f"{path}.{key}FromEnv", name, "the default in KEDA 1.x")
    if trigger.type == "external":
        for key in (key for key, value in metadata.items() if value in declared):
            message = f"the scaler now gets this name, not the variable; use {key}FromEnv"
            change.tell(f"{path}.{key}", message, "warning")


def _choose_rabbitmq_host(change: Change, trigger: TriggerSpec, renamed: dict[str, str]) -> None:
    """With `includeUnacked`, KEDA 1.x asked the management API at `apiHost` and ignored `host`."""
    path, metadata = f"{trigger.field}.metadata", trigger.metadata
    uses_api = metadata.get("includeUnacked", "").lower() in ("1", "t", "true")
    for key in ("includeUnacked", "host" if uses_api else "apiHost"):
        if key in metadata:
            change.comment_out(
                f"{path}.{key}", "protocol decides what is asked, and so what is counted"
            )
    if uses_api:
        renamed.pop("host", None)
        renamed["apiHost"] = "hostFromEnv"
    change.put(f"{path}.protocol", "http" if uses_api else "amqp")
