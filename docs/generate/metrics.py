"""Every metric, from a scrape of an operator whose objects have a sample of each."""

import asyncio
import re

from prometheus_client.parser import text_string_to_metric_families

from docs.generate.markdown import code, plain, table
from jobtide.api.ref import Ref
from jobtide.eventing.sender import SourceReport
from jobtide.operator.otlp.instruments import BUILD_INFO, INSTRUMENTS
from jobtide.operator.scrape import scrape
from jobtide.scaledjob.report import Totals
from tests.operator.eventful import EVENTFUL, POOL
from tests.support.manifests import scaled_job
from tests.tools.explain.object_reports import SCALING, object_report, scaled_object
from tests.tools.explain.reports import listed, operator_with, report

INTRO = """
Only the leader has series for ScaledJobs and ScaledObjects. A series goes when its object does, and
counters start again on a new leader. A value that is unknown has no series. A control character in
a label's value is spelled out, as in `\\u001b`. On Linux, each replica also serves the usual
`process_*` metrics.

[Install](../guides/install.md#metrics) sets up scraping, and
[Operations](../guides/operations.md#dashboard-and-alerts) has a dashboard and alerts.

The reply is in Prometheus's text format, with gzip if the scraper accepts that. A scrape pauses
about every millisecond, so scaling goes on meanwhile. Scrapers that ask while a reply is being made
share that reply. The operator holds at most three different replies that are still being read: when
a fourth is ready, it closes the connections that are reading the oldest.
"""
OWN_LABELS = ("namespace", "scaledjob", "scaledobject", "group")
EACH_SCALED_JOB = """## For each ScaledJob

Each of these also has the labels `namespace`, `scaledjob` and `group`. The label `state` is
`starting`, `running` or `terminating`, and `outcome` is `succeeded` or `failed`.
"""
REASONS = """### Reasons

| Metric | `reason` | Meaning |
|---|---|---|
| `jobtide_jobs_waiting` | `Node` | The Jobs wait for a node |
| | `Admission` | They wait to be admitted, as by Kueue or a full ResourceQuota |
| | `Pool` | They wait for the pool, and have yet to be created |
| `jobtide_jobs_deleted_total` | `idle` | The Job was outdated and had taken no work |
| | `surplus` | It was no longer needed, and never had a node |
| | `canary` | It was a canary that failed |
| | `rollout` | An `immediate` rollout ended it |
| | `stuck`, `crashing`, `lost` | Its [worker misbehaved](../concepts/misbehaving-workers.md) |
| | `history` | It had finished, and was beyond the history limit |
| `jobtide_scaledjob_pool_unavailable` | `Missing` | The pool does not exist |
| | `Forbidden` | The pool does not allow the namespace |
| | `Unusable` | The pool cannot be used for another reason |

`jobtide_scaledjob_limited` has the reason of the [condition](conditions.md) `Limited`.

In `jobtide_scaledjob_canary`, `reason` says why the last canary failed, such as
`exit code 137 (OOMKilled)` or `ImagePull`. It is never the termination message. `phase` is
`Proving` or `Failed`, `revision` is on trial, and the other Jobs run `proven`.
"""
EACH_POOL = """## For each JobPool

The members' slots and shares are among the series of each ScaledJob.
"""
EACH_SCALED_OBJECT = """## For each ScaledObject

Each of these also has the labels `namespace`, `scaledobject` and `group`. The label `direction` is
`out` or `in`, and `reason` is that of the
[condition](conditions.md#a-scaledobjects-conditions) `Limited`.
"""
EACH_SOURCE = """## For each CloudEventSource

A ClusterCloudEventSource has an empty `namespace`, here and under KEDA's names.
"""
SOURCE = SourceReport(
    ref=Ref("eventing.keda.sh", "CloudEventSource", "default", "audit"), destination="http"
)
EACH_REPLICA = """## For each replica

`jobtide_leader` is never 1 under `--dry-run`.
"""
KEDAS = """## Under KEDA's names

These keep KEDA's names and labels for both API groups, so that its dashboards go on working. In the
series of one object, `type` is `scaledjob` or `scaledobject`. A [formula](formulas.md) has
`composite-metric` as its `scaler` and `metric`, and its triggers then have no `keda_scaler_active`.
"""
OPENTELEMETRY = """## In OpenTelemetry

[When it is turned on](../guides/opentelemetry.md), these are pushed. Their attributes are the
labels above. The `keda.` metrics differ: `resource` is `name`, and `cloudeventsource` is
`cloudEventSource`. A trigger's metrics have no `type`. For a ScaledJob they have `scaledJob` in
place of `scaledObject`, and for a ScaledObject `scalerIndex` in place of `triggerIndex`.
"""
TIMES = """### The times of Jobs

A Job is observed once in each of the two histograms, to within a second or two. The time to start
includes any wait for a node or for Kueue, but not for a pool, since that comes before the Job.
The duration includes retries. If no worker was seen to run, it counts from the Job's `startTime`.
A start or an end from before an operator began to lead is left out. So is a Job of an earlier
or a `keda.sh` ScaledJob of the same name.

The histograms add 27 series once a ScaledJob has run a Job, and 14 more once one has failed. Each
has series only from its first observation, which `rate` and `increase` therefore miss.
Where Jobs are few, add the series that are new, as the dashboard does:

```promql
(jobtide_job_duration_seconds_count unless jobtide_job_duration_seconds_count offset 1h)
  or increase(jobtide_job_duration_seconds_count[1h])
```
"""


def blocks():
    yield "# Metrics"
    yield INTRO
    sections = {
        each: []
        for each in (
            EACH_SCALED_JOB,
            EACH_POOL,
            EACH_SCALED_OBJECT,
            EACH_SOURCE,
            EACH_REPLICA,
            KEDAS,
        )
    }
    for name, kind, labels, meaning in scraped():
        if name.startswith("keda_"):
            section = KEDAS
        elif "group" in labels:
            section = EACH_SCALED_JOB if "scaledjob" in labels else EACH_SCALED_OBJECT
            labels = [each for each in labels if each not in OWN_LABELS]
        elif "pool" in labels:
            section = EACH_POOL
        elif "cloudeventsource" in labels:
            section = EACH_SOURCE
        else:
            section = EACH_REPLICA
        sections[section].append([code(name), kind, code(*labels), plain(meaning)])
    for heading, rows in sections.items():
        yield heading
        yield table(["Metric", "Type", "Labels", "Meaning"], rows)
        if heading is EACH_SCALED_JOB:
            yield REASONS
            yield TIMES
            yield table(["Histogram", "Upper bounds, in seconds"], bounds())
    yield OPENTELEMETRY
    yield table(["Metric", "Type", "Has the value of"], instruments())


def bounds():
    totals = Totals()
    for name, times in {"start": totals.waits, "duration": totals.successes}.items():
        yield [code(f"jobtide_job_{name}_seconds"), ", ".join(map(str, times.bounds_s))]


def instruments():
    yield [code(BUILD_INFO.name), BUILD_INFO.kind, "1, with the attribute `version`"]
    for family, some in INSTRUMENTS.items():
        for each in some:
            series = code(family + "_total" * (each.kind == "counter"))
            yield [code(each.name), each.kind, series + ", in milliseconds" * (each.factor != 1)]


def scraped():
    at_maximum = report(listed(5, held=1), manifest=scaled_job(maxReplicaCount=1))
    totals = at_maximum.totals
    totals.waits, totals.successes = totals.waits.including(1), totals.successes.including(1)
    capped = object_report(
        listed(5, held=1), manifest=scaled_object(maxReplicaCount=1), hpa=SCALING
    )
    operator = operator_with(at_maximum, *EVENTFUL, capped, SOURCE, pools=[POOL])
    text = b"".join(asyncio.run(scrape(operator)).plain()).decode()
    # The parser takes `_total` off a counter's name.
    names = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)
    for name, family in zip(names, text_string_to_metric_families(text), strict=True):
        if not name.startswith("process_"):
            assert family.samples, f"give the report a sample of {name}, to learn its labels"
            labels = sorted(family.samples[0].labels.keys() - {"le"})
            yield name, family.type, labels, family.documentation
