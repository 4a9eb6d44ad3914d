"""Reads backlogs. What is exported here is all that another package's trigger needs."""

from jobtide.manifests.problems import Problem
from jobtide.triggers.base import Trigger
from jobtide.triggers.context import Context
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.reading import Reading
from jobtide.triggers.settings import A, Activation, E, HttpUrl, Key, M, Settings, Target

__all__ = [
    "A",
    "Activation",
    "Context",
    "E",
    "HttpUrl",
    "Key",
    "M",
    "Problem",
    "Reading",
    "Settings",
    "Target",
    "Trigger",
    "TriggerError",
]
