"""Finds a trigger's class by its type, through the entry point group `jobtide.triggers`."""

from __future__ import annotations

import difflib
import functools
import importlib
from importlib import metadata
from typing import Any

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem, SpecError
from jobtide.runtime.redaction import printable
from jobtide.triggers.base import Trigger

# For the advice on a type that is not installed. An installed type is never looked up here.
_IN_KEDA = """
activemq arangodb artemis-queue aws-cloudwatch aws-dynamodb aws-dynamodb-streams
aws-kinesis-stream azure-app-insights azure-data-explorer azure-eventhub azure-log-analytics
azure-monitor cassandra couchdb datadog dynatrace elastic-forecast elasticsearch etcd
forgejo-runner gcp-cloudtasks gcp-stackdriver graphite huawei-cloudeye ibmmq influxdb
kubernetes-resource liiklus loki mssql new-relic nsq opensearch openstack-metric openstack-swift
predictkube pulsar solace-direct-messaging solace-event-queue solarwinds solr splunk
splunk-observability sumologic
"""


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="jobtide.triggers")}


def trigger_types() -> list[str]:
    """Every installed type."""
    return sorted(_entry_points())


@functools.cache
def load(name: str) -> type[Trigger[Any]]:
    """Imports the trigger's module, but not the libraries that it needs only to run."""
    found: type[Trigger[Any]] = _entry_points()[name].load()
    return found


def find(spec: TriggerSpec, *, local: bool) -> type[Trigger[Any]]:
    """Raises SpecError if this type cannot run here."""
    if spec.type not in _entry_points():
        raise _refusal(spec, _unknown(spec.type))
    try:
        found = load(spec.type)
    except Exception as error:  # Another package's module can fail in any way.
        why = f"{type(error).__name__}: {printable(str(error), 120)}"
        raise _refusal(spec, f"{spec.type} cannot be loaded ({why}); reinstall it") from error
    if found.local_only and not local:
        raise _refusal(spec, f"{spec.type} works only with `jobtide run`, not in a cluster")
    return found


def import_libraries(trigger: type[Trigger[Any]], spec: TriggerSpec) -> None:
    """Slow, so call it in a thread. Raises SpecError if an extra is not installed."""
    for library in trigger.libraries:
        try:
            importlib.import_module(library)
        except ImportError as error:
            fix = f"pip install 'jobtide[{trigger.extra}]'" if trigger.extra else "install it"
            raise _refusal(spec, f"{spec.type} needs {library}; {fix}") from error


def _refusal(spec: TriggerSpec, message: str) -> SpecError:
    return SpecError([Problem(f"{spec.field}.type", message)])


def _unknown(name: str) -> str:
    if name in ("cpu", "memory"):
        return f"{name} measures running pods and cannot start Jobs; remove this trigger"
    if name in _IN_KEDA.split():
        return (
            f"KEDA has {name}, but jobtide does not; serve the count from a gRPC scaler and use "
            "the type external, or expose it to prometheus or metrics-api"
        )
    near = difflib.get_close_matches(name[:100].lower(), trigger_types(), 1)
    fix = f"did you mean {near[0]}?" if near else "use one of " + ", ".join(trigger_types())
    return f'unknown type "{printable(name, 60)}"; {fix}'
