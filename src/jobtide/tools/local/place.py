"""Whether a command that names no place means `jobtide run`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from jobtide.kube import kubeconfig
from jobtide.scaledjob.local.inquiries import is_answered
from jobtide.scaledjob.local.state import StateError, state_folder
from jobtide.tools.local.folders import Place, Stored, stored_in

_NOT_THE_CLUSTER = "showing `jobtide run` of this folder; for the cluster, add -n or --context"


def implied_place(name: str) -> Place | None:
    """The runners of the current folder, or all that have been if there is no cluster to mean."""
    with contextlib.suppress(OSError):
        has_cluster = _has_cluster()
        note = _NOT_THE_CLUSTER * has_cluster
        here = Place(state_folder(None), "--local", project=Path.cwd(), note=note)
        if any(is_answered(each.path) for each in _stored(here, name)):
            return here
        if not has_cluster and has_been_run(name):
            return Place(here.root, here.flag)
    return None


def has_been_run(name: str) -> bool:
    return bool(_stored(Place(state_folder(None), "--local"), name))


def _stored(place: Place, name: str) -> list[Stored]:
    try:
        return stored_in(place, "", name)
    except StateError:
        return []


def _has_cluster() -> bool:
    named = os.environ.get("KUBECONFIG") or os.environ.get("KUBERNETES_SERVICE_HOST")
    return bool(named or kubeconfig.paths())
