"""JobPools, and the settings by which a ScaledJob joins one."""

import json

from jobtide.api.groups import OPTIONS_ANNOTATION


def job_pool(max_jobs=8, namespaces=("*",), name="gpus"):
    return {
        "apiVersion": "jobtide.sh/v1alpha1",
        "kind": "JobPool",
        "metadata": {"name": name},
        "spec": {"maxJobs": max_jobs, "allowedNamespaces": list(namespaces)},
    }


def joining_by_annotation(name="gpus", weight=1):
    """A ScaledJob's `metadata`."""
    options = {"pool": {"name": name, "weight": weight}}
    return {"annotations": {OPTIONS_ANNOTATION: json.dumps(options)}}
