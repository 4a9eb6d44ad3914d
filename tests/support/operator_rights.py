"""What the operator under test is allowed to do: what the chart grants it, and no more."""

import functools
import json

from tests.support.chart import render
from tests.support.waiting import eventually

_PLACEHOLDER = "namespace-of-the-test"


def operator_account(control_plane, namespace, **values):
    """The kubeconfig of the chart's service account, as if installed there with these values.

    For example `dryRun=True`, `watchNamespaces=[namespace]` or
    `rbac={"serviceAccountTokens": [{"namespace": namespace, "names": ["reader"]}]}`.
    """
    admin = control_plane.admin
    kubeconfig = control_plane.service_account(namespace, "jobtide")
    rights = _rights(json.dumps(values).replace(f'"{namespace}"', f'"{_PLACEHOLDER}"'))
    manifests = json.loads(rights.replace(_PLACEHOLDER, namespace))
    for manifest in manifests:
        admin.apply(manifest)
    # The authorizer learns of a role and its binding by a watch, a moment after they are stored.
    for binding in (manifest for manifest in manifests if "roleRef" in manifest):
        place = admin.within(binding["metadata"].get("namespace"))
        role = place.get(binding["roleRef"]["kind"], binding["roleRef"]["name"])
        eventually(functools.partial(_holds, admin, kubeconfig.user, role), interval=0.02)
    return kubeconfig


def may(admin, user, verb, resource, *, group="", namespace="", name=""):
    """Whether the API server would let the user do that. `resource` may be "pods/log"."""
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    attributes |= {"namespace": namespace, "name": name}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "metadata": {},
        "spec": {"user": user, "resourceAttributes": attributes},
    }
    return admin.create(review)["status"]["allowed"]


@functools.cache
def _rights(values):
    values = json.loads(values)
    values["rbac"] = values.get("rbac", {}) | {"viewer": False}
    values["crds"] = {"jobtide": False} | values.get("crds", {})
    rendered = render(namespace=_PLACEHOLDER, **values)
    return json.dumps([found for found in rendered if found["apiVersion"].startswith("rbac.")])


def _holds(admin, user, role):
    rule = role["rules"][-1]
    return may(
        admin,
        user,
        rule["verbs"][0],
        rule["resources"][0],
        group=rule["apiGroups"][0],
        namespace=role["metadata"].get("namespace", ""),
        name=rule.get("resourceNames", [""])[0],
    )
