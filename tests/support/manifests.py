"""Builders that hide the fields a test does not care about."""

import copy

IMAGE = "worker:1"
GRADUAL, IMMEDIATE = {"strategy": "gradual"}, {"strategy": "immediate"}


def merged(base, changes):
    """A copy with the changes made as by a JSON merge patch: None removes, a list replaces."""
    result = copy.deepcopy(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = copy.deepcopy(value)
    return result


def redis_trigger(address="127.0.0.1:6379", list_name="work", **metadata):
    defaults = {"listName": list_name, "listLength": "1"}
    return {"type": "redis", "metadata": merged(defaults, {"address": address} | metadata)}


def scaled_job(
    *triggers, name="work", group="jobtide.sh", image=IMAGE, container=None, metadata=None, **spec
):
    """`container`, `metadata` and the other keywords are `merged` into their parts."""
    defaults = {
        "jobTargetRef": {"template": _pod_template(image, container)},
        "triggers": list(triggers) or [redis_trigger()],
    }
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": "ScaledJob",
        "metadata": merged({"name": name}, metadata or {}),
        "spec": merged(defaults, spec),
    }


def job(name="plain", *, image=IMAGE, metadata=None, **spec):
    template = merged(_pod_template(image), {"spec": {"restartPolicy": "Never"}})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": merged({"name": name}, metadata or {}),
        "spec": merged({"template": template}, spec),
    }


def _pod_template(image, container=None):
    return {"spec": {"containers": [merged({"name": "worker", "image": image}, container or {})]}}


def secret(name, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def config_map(name, **values):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": values}


def authentication(name="login", *, group="jobtide.sh", cluster=False, metadata=None, **spec):
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": "ClusterTriggerAuthentication" if cluster else "TriggerAuthentication",
        "metadata": merged({"name": name}, metadata or {}),
        "spec": spec,
    }


def signed_in(trigger, login):
    """The trigger, with a reference to that authentication object."""
    reference = {"kind": login["kind"], "name": login["metadata"]["name"]}
    return trigger | {"authenticationRef": reference}
