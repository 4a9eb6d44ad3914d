"""A number in the reply of any HTTP endpoint."""

from jobtide.scalers.metrics_api.trigger import MetricsApi

__all__ = ["MetricsApi"]
