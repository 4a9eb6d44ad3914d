"""What to do about a finding on one machine, where each change is an edit of the file."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from jobtide.api.groups import PAUSED_ANNOTATION, RETRY_ANNOTATION
from jobtide.controller.explanation import Finding

_FOR_A_CLUSTER = re.compile(r"kubectl|operator|admission|API server|--previous| -n ")
_RETRY = f"give the annotation {RETRY_ANNOTATION} a new value in the file"
_TRIGGER = "Check the trigger's settings and credentials. It is retried by itself."
_OUTPUT = "See what they wrote: {logs}"
_ADVICE = {
    "PoolUnavailable": "Put the JobPool in the runner's files, with this namespace allowed.",
    "MayBeIdle": "Make workers exit after a while with no work, so that every save reaches them.",
    "TriggerError": _TRIGGER,
    "PartialTriggerError": _TRIGGER,
    "InternalError": "Read the runner's log, and report the traceback as a bug.",
    "ScaledJobPaused": f"To resume, take the annotation {PAUSED_ANNOTATION} out of the file.",
    "CreateRefused": "Put right what the message names. It is retried by itself.",
    "JobsKeepEnding": f"To try again at once, {_RETRY}. See why they end: {{logs}}",
    "CanaryFailed": f"Save a new template, or {_RETRY}. See why it failed: {{logs}} --failed",
    "CrashLoop": "A new template replaces these Jobs. See why they fail: {logs} --failed",
    "MaxReplicaCount": "Raise maxReplicaCount if this machine has room. That restarts nothing.",
    "JobsNotTaking": _OUTPUT,
    "JobsNotStarting": _OUTPUT,
    "Silent": "If workers boot slowly, raise scalingStrategy.startupGrace; if they hang, set"
    f" activeDeadlineSeconds. {_OUTPUT}",
}


def advised(finding: Finding, name: str, flag: str) -> Finding:
    """Advice that only a cluster can take is left out."""
    if own := _ADVICE.get(finding.reason):
        return replace(finding, advice=own.format(logs=f"jobtide logs {name} {flag}"))
    return replace(finding, advice="") if _FOR_A_CLUSTER.search(finding.advice) else finding


def to_start(file: str, flag: str) -> str:
    """Secrets and pools may be in other files, so only the user knows the whole command."""
    where = f" Its file was {shlex.quote(file)}." if file and Path(file).is_file() else ""
    command = "jobtide run" if flag == "--local" else f"jobtide run {flag}"
    return f"Start one with `{command}` and its files.{where}"
