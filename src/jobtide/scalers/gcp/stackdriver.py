"""Any metric in Cloud Monitoring, which was once called Stackdriver."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Annotated, Literal

from jobtide.scalers.gcp.monitoring import (
    PROJECT,
    SHORTEST_HORIZON_S,
    Minutes,
    MonitoringSettings,
    MonitoringTrigger,
    Question,
)
from jobtide.triggers import Activation, Key, Problem, Target

Reducer = Literal[
    "none", "mean", "min", "max", "sum", "stddev", "count", "count_true", "count_false",
    "fraction_true", "percentile_99", "percentile_95", "percentile_50", "percentile_05",
]  # fmt: skip
Aligner = Literal[Reducer, "delta", "rate", "interpolate", "next_older", "percent_change"]


class StackdriverSettings(MonitoringSettings, frozen=True, kw_only=True):
    project_id: Annotated[str, Key("The project of the metric's resource.")]
    filter: Annotated[str, Key("A monitoring filter. Of the series that match, the first counts.")]
    target_value: Annotated[Target, Key("How much of the metric one Job takes.")] = 5
    activation_target_value: Activation = 0
    value_if_null: Annotated[float | None, Key("What no data counts as, if not an error.")] = None
    filter_duration: Annotated[Minutes, Key("How many minutes back to look for a point.")] = 4
    alignment_period_seconds: Annotated[
        int, Key("Aggregate over periods of this length, which is at least 60.")
    ] = 0
    alignment_aligner: Annotated[Aligner, Key("How a period's points become one.")] = "none"
    alignment_reducer: Annotated[Reducer, Key("How the series then become one.")] = "none"

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(PROJECT, self.project_id):
            yield Problem("projectId", "use the project's ID alone")
        if self.alignment_period_seconds and self.alignment_period_seconds < 60:
            yield Problem("alignmentPeriodSeconds", "use at least 60")

    def warnings(self) -> Iterator[Problem]:
        aggregates = {self.alignment_aligner, self.alignment_reducer} != {"none"}
        if aggregates and not self.alignment_period_seconds:
            yield Problem("alignmentPeriodSeconds", "is not set, so nothing is aggregated; set it")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if not self.alignment_period_seconds:
            yield from ("alignmentAligner", "alignmentReducer")

    @property
    def horizon_s(self) -> int:
        return 60 * self.filter_duration if self.filter_duration > 0 else SHORTEST_HORIZON_S

    @property
    def period_s(self) -> int:
        return 0 if self.alignment_aligner == "none" else self.alignment_period_seconds

    @property
    def fallback(self) -> float | None:
        return self.value_if_null


class GcpStackdriver(MonitoringTrigger[StackdriverSettings]):
    """Reads the newest point of the first series that a filter matches."""

    settings_type = StackdriverSettings
    scaler_name = "stackdriverScaler"
    metric_format = "gcp-stackdriver-{project_id}"
    if_refused = "check projectId, filter and the alignment"
    if_no_data = "check the filter, or set filterDuration or valueIfNull"
    if_no_number = Problem("alignmentAligner", "must turn this metric's values into numbers")

    def question(self) -> Question:
        settings, project = self.settings, self.settings.project_id
        # OR binds more tightly than AND in a filter, so this needs no parentheses.
        params = {"filter": f'{settings.filter} AND resource.labels.project_id="{project}"'}
        if settings.alignment_period_seconds:
            params |= {
                "aggregation.alignmentPeriod": f"{settings.alignment_period_seconds}s",
                "aggregation.perSeriesAligner": f"ALIGN_{settings.alignment_aligner.upper()}",
                "aggregation.crossSeriesReducer": f"REDUCE_{settings.alignment_reducer.upper()}",
            }
        return Question(project, params)
