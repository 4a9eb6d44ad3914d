"""The depth of a Cloud Tasks queue, as Cloud Monitoring sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from jobtide.scalers.gcp.monitoring import (
    PROJECT,
    SHORTEST_HORIZON_S,
    Minutes,
    MonitoringSettings,
    MonitoringTrigger,
    Question,
)
from jobtide.triggers import Activation, Key, Problem, Target


class CloudTasksSettings(MonitoringSettings, frozen=True, kw_only=True):
    held_in_count = True

    project_id: Annotated[str, Key("The queue's project.", name="projectID")]
    queue_name: Annotated[str, Key("The queue. Those of this name in all regions count.")]
    value: Annotated[Target, Key("How many tasks one Job takes.")] = 100
    activation_value: Activation = 0
    filter_duration: Annotated[
        Minutes, Key("How many minutes back to look for the newest point; never less than 4.")
    ] = 4

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(PROJECT, self.project_id):
            yield Problem("projectID", "use the project's ID alone")
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.queue_name):
            yield Problem("queueName", "use the queue's ID alone: letters, digits and hyphens")

    @property
    def horizon_s(self) -> int:
        return max(60 * self.filter_duration, SHORTEST_HORIZON_S)


class GcpCloudTasks(MonitoringTrigger[CloudTasksSettings]):
    """Counts a queue's tasks until they have succeeded, those for later included."""

    settings_type = CloudTasksSettings
    scaler_name = "gcpCloudTasksScaler"
    metric_format = "gcp-ct-{queue_name}"
    adds_series = True
    if_refused = "check projectID"
    if_no_data = "check queueName, or set filterDuration"
    if_no_number = Problem("queueName", "its depth is not a number")

    def question(self) -> Question:
        settings = self.settings
        terms = (
            'metric.type="cloudtasks.googleapis.com/queue/depth"',
            f'resource.labels.queue_id="{settings.queue_name}"',
            f'resource.labels.project_id="{settings.project_id}"',
        )
        return Question(settings.project_id, {"filter": " AND ".join(terms)})
