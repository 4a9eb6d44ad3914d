"""Add what a cluster says of each object, and of its Job or its target. Nothing is stored."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jobtide.api.cloudevents import main_group
from jobtide.api.groups import GROUPS, JOBTIDE, KEDA, OPTIONS_ANNOTATION
from jobtide.api.jobpool import POOL_KIND
from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import AuthRef, TriggerSpec
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.config import ConfigError
from jobtide.kube.connect import connect
from jobtide.kube.reading import get
from jobtide.kube.resources import path_to
from jobtide.manifests.files import SourceFile
from jobtide.manifests.problems import InputError, Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.kube import dry_run
from jobtide.scaledjob.template import render
from jobtide.tools.validate.inventory import Inventory
from jobtide.tools.validate.pools import check_allowed, pool_field
from jobtide.tools.validate.report import Checked, Validation, validate_sources
from jobtide.tools.validate.server_targets import TargetChecks

_TEMPLATE = "spec.jobTargetRef"
# A pod is refused without these, and the files may be about to create them.
_NAMED_BY_PODS = {
    "serviceAccountName": ("ServiceAccount", ""),
    "serviceAccount": ("ServiceAccount", ""),
    "priorityClassName": ("PriorityClass", "scheduling.k8s.io"),
    "runtimeClassName": ("RuntimeClass", "node.k8s.io"),
}


async def validate_on_server(
    sources: Sequence[SourceFile], *, namespace: str = "", context: str | None = None
) -> Validation:
    """Objects that name no namespace go to `namespace`, else the context's. Raises InputError."""
    try:
        async with connect(context=context) as api:
            report = validate_sources(sources, namespace=namespace or api.namespace)
            async with asyncio.TaskGroup() as tasks:
                for check in report.checked:
                    if check.is_served:
                        tasks.create_task(_ServerCheck(api, check, report.inventory).run())
            targets = TargetChecks(api, report.inventory)
            for check in report.checked:
                if check.scaled_object:
                    await targets.run(check.scaled_object, check)
    except* (ConfigError, ApiError) as failures:
        fix = "Without --server, the files are checked with no cluster."
        raise InputError(f"{failures.exceptions[0]}\n{fix}") from None
    return report


class _ServerCheck:
    def __init__(self, api: ApiClient, check: Checked, inventory: Inventory) -> None:
        self._api, self._check, self._inventory = api, check, inventory
        self._document = check.document
        self._namespace = inventory.namespace_of(check.document)
        self._dropped: tuple[str, ...] = ()

    async def run(self) -> None:
        try:
            # The CRD would only repeat, in other words, what is known to be wrong.
            if not self._check.errors:
                await self._try_object()
            if scaled_object := self._check.scaled_object:
                await self._look_up_authentication(each.spec for each in scaled_object.external)
            if scaled_job := self._check.scaled_job:
                await self._look_up_authentication(scaled_job.triggers)
                await self._look_up_pool(scaled_job)
                ref = replace(scaled_job.ref, namespace=self._namespace)
                await self._try_job(render(replace(scaled_job, ref=ref, uid=""), ""))
        except ApiError as error:
            if not _lacks_namespace(error):
                raise
            self._report_missing_namespace()

    async def _try_object(self) -> None:
        manifest = self._document.manifest
        try:
            answer = await dry_run.of_object(self._api, manifest, self._namespace)
        except ApiError as error:
            if error.status != 404 or _lacks_namespace(error):
                raise
            group = main_group(self._document.group)
            self._check.error(
                "apiVersion",
                f"the cluster has no {self._document.kind} in {manifest['apiVersion']};"
                f" install its CRD, which `jobtide crds --groups {group}` prints",
            )
            return
        self._check.errors.extend(answer.errors)
        self._check.warnings.extend(answer.advice)
        self._dropped = answer.unknown
        fix = (
            f"update the CRD, or give a setting of jobtide's in the annotation {OPTIONS_ANNOTATION}"
        )
        self._add_unknown(
            Problem(field, f"the cluster's CRD drops this; {fix}") for field in answer.unknown
        )

    async def _try_job(self, job: Manifest) -> None:
        check = self._check
        answer = await dry_run.of_job(self._api, job)
        # For a value of the wrong type, the server leaves out the indexes.
        known = {form for p in check.errors for form in (p.field, re.sub(r"\[\d+\]", "", p.field))}
        check.errors.extend(problem for problem in answer.errors if problem.field not in known)
        advice = answer.advice
        if not answer.errors:
            # The cluster may be newer than the library that the offline check goes by.
            check.unknown = [
                problem
                for problem in check.unknown
                if problem.field in {*answer.unknown, *self._dropped}
                or not problem.field.startswith(f"{_TEMPLATE}.")
            ]
            if not await self._try_pod(job):
                advice = tuple(each for each in advice if "PodSecurity" not in each.message)
        self._add_unknown(map(dry_run.unknown_in_job, answer.unknown))
        check.warnings.extend(advice)

    async def _try_pod(self, job: Manifest) -> bool:
        """False if it is refused."""
        pod = job["spec"]["template"]["spec"]
        for key, (kind, group) in _NAMED_BY_PODS.items():
            if pod.get(key) and self._inventory.has(self._document, kind, pod[key], group):
                del pod[key]
        try:
            errors = (await dry_run.pod_verdict(self._api, job)).errors
        except ApiError as error:
            if not dry_run.lacks_right(error):
                raise
            message = "not tried as a pod, for which you need the right to create pods"
            self._check.warn(f"{_TEMPLATE}.template", message)
            return True
        self._check.errors.extend(errors)
        return not errors

    def _add_unknown(self, problems: Iterable[Problem]) -> None:
        named = {problem.field for problem in self._check.unknown}
        self._check.unknown.extend(problem for problem in problems if problem.field not in named)

    async def _look_up_authentication(self, triggers: Iterable[TriggerSpec]) -> None:
        """Settles the warning about one that is not in the files."""
        for trigger in triggers:
            if not trigger.auth or self._inventory.has_authentication(self._document, trigger.auth):
                continue
            try:
                exists = await self._exists(trigger.auth)
            except ApiError as error:
                if not dry_run.lacks_right(error):
                    raise
                continue
            field = f"{trigger.field}.authenticationRef"
            self._check.warnings = [p for p in self._check.warnings if p.field != field]
            if not exists:
                named = f"{trigger.auth.kind} {trigger.auth.name}"
                self._check.error(field, f"{named} is not in these files or the cluster; add it")

    async def _look_up_pool(self, scaled_job: ScaledJob) -> None:
        """Settles the warning about one that is not in the files."""
        name = scaled_job.pool.name if scaled_job.pool else ""
        if not name or self._inventory.has(self._document, POOL_KIND, name, JOBTIDE.name):
            return
        try:
            pool = await get(self._api, path_to(Ref(JOBTIDE.name, POOL_KIND, "", name)), Manifest)
        except ApiError as error:
            if not dry_run.lacks_right(error):
                raise
            return
        field = pool_field(scaled_job)
        self._check.warnings = [p for p in self._check.warnings if p.field != field]
        if pool:
            check_allowed(scaled_job, self._namespace, pool, self._check)
        else:
            self._check.error(field, f"JobPool {name} is not in these files or the cluster; add it")

    async def _exists(self, ref: AuthRef) -> bool:
        namespace = "" if ref.kind.startswith("Cluster") else self._namespace
        for group in dict.fromkeys((GROUPS[self._document.group], KEDA)):
            try:
                path = path_of(group.api_version, f"{ref.kind.lower()}s", namespace, ref.name)
                await self._api.request("GET", path)
                return True
            except ApiError as error:
                if error.status != 404:
                    raise
        return False

    def _report_missing_namespace(self) -> None:
        missing = f"the cluster has no namespace {self._namespace}"
        if self._inventory.has(self._document, "Namespace", self._namespace):
            self._check.warn("metadata.namespace", f"not tried, as {missing} yet; create it first")
        else:
            self._check.error("metadata.namespace", f"{missing}; create it, or check -n")


def _lacks_namespace(error: ApiError) -> bool:
    return error.status == 404 and str(error).startswith("namespaces ")
