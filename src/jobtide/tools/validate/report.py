"""Run every offline check on a set of files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.cloudevents import (
    SOURCE_KINDS,
    CloudEventSource,
    check_cloud_event_source,
    main_group,
)
from jobtide.api.common import CommonTriggerFields, trigger_spec
from jobtide.api.crds import SPEC_TYPES, groups_of
from jobtide.api.groups import GROUPS, JOBTIDE, KEDA_V1
from jobtide.api.jobpool import POOL_KIND, check_job_pool
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import check_scaled_job
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.parse import check_scaled_object
from jobtide.api.scaledobject.triggers import RESOURCES
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import REQUIRED, Checker, nearest, shown
from jobtide.manifests.files import Document, Finding, SourceFile
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, mapping_at, value_at
from jobtide.tools.validate.connection import check_connection
from jobtide.tools.validate.hosts import host_problems
from jobtide.tools.validate.inventory import Inventory
from jobtide.tools.validate.pod import pod_errors
from jobtide.tools.validate.pools import check_pool
from jobtide.tools.validate.references import ReferenceCheck
from jobtide.tools.validate.rivals import RivalCheck
from jobtide.tools.validate.strategy import check_activation, check_strategy
from jobtide.tools.validate.structure import StructureCheck
from jobtide.tools.validate.targets import check_target
from jobtide.triggers.check import check_trigger

_NOT_LOCAL = (
    "`jobtide run` runs only ScaledJobs, and ignores this; a ScaledObject scales a workload in a"
    " cluster, so apply it to one that has the operator"
)
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class Checked(Checker):
    """The problems of one object."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.unknown: list[Problem] = []
        """Kept apart, because a cluster may know a field that the library does not."""
        self.is_served = False
        """Whether jobtide has this `apiVersion` and `kind`."""
        self.scaled_job: ScaledJob | None = None
        """Set only for a ScaledJob that is sound enough to make a Job from."""
        self.scaled_object: ScaledObject | None = None
        """Set only for a ScaledObject whose own fields are sound."""
        self.event_source: CloudEventSource | None = None
        self.triggers: list[TriggerSpec] = []
        """Those whose type is installed."""

    def findings(self) -> Iterator[Finding]:
        is_strict = main_group(self.document.group) == JOBTIDE.name
        for problem in dict.fromkeys(self.errors + (self.unknown if is_strict else [])):
            yield self.document.finding(problem)
        for problem in dict.fromkeys(self.warnings + ([] if is_strict else self.unknown)):
            yield self.document.finding(problem, "warning")


class Validation(msgspec.Struct, frozen=True):
    sources: Sequence[SourceFile]
    checked: Sequence[Checked]
    inventory: Inventory

    @property
    def skipped(self) -> int:
        """How many objects are of other kinds."""
        return sum(len(source.documents) for source in self.sources) - len(self.checked)

    def findings(self) -> list[Finding]:
        """In the order of the files and their lines."""
        by_file = {source.name: list(source.findings) for source in self.sources}
        for checked in self.checked:
            by_file[checked.document.file].extend(checked.findings())
        return [f for found in by_file.values() for f in sorted(found, key=lambda f: f.line)]


def validate_sources(
    sources: Sequence[SourceFile], *, namespace: str = "", local: bool = False
) -> Validation:
    """`namespace` is for objects that name none. With `local`, check for `jobtide run`."""
    documents = [document for source in sources for document in source.documents]
    inventory = Inventory(documents, namespace)
    checked = {d: _check(d, inventory, local) for d in documents if _is_ours(d)}
    rivals = RivalCheck(documents, inventory)
    for document, check in checked.items():
        if check.scaled_object:
            rivals.run(check.scaled_object, document, check)
    triggers = [(document, t) for document, check in checked.items() for t in check.triggers]
    posts = [(document, c.event_source) for document, c in checked.items() if c.event_source]
    for document, problem, severity in host_problems(triggers, inventory, posts):
        if severity == "error":
            checked[document].errors.append(problem)
        # `jobtide run` grants every host.
        elif not local:
            checked[document].warnings.append(problem)
    return Validation(sources, list(checked.values()), inventory)


def _is_ours(document: Document) -> bool:
    if document.group == KEDA_V1:
        return document.kind in ("ScaledJob", "ScaledObject")
    # Any other word in these groups is a slip, which must not pass unchecked.
    return (
        document.kind.lower() in map(str.lower, SPEC_TYPES) or main_group(document.group) in GROUPS
    )


def _is_v1_job(document: Document) -> bool:
    return document.kind == "ScaledObject" and runs_jobs(document.manifest)


def runs_jobs(manifest: Manifest) -> bool:
    """Whether its spec is a job's. KEDA 1.x wrote one as a ScaledObject."""
    spec = mapping_at(manifest, "spec")
    return "jobTargetRef" in spec or spec.get("scaleType") == "job"


def _check(document: Document, inventory: Inventory, local: bool) -> Checked:
    check = Checked(document)
    manifest = document.manifest
    versions = [group.api_version for group in groups_of(document.kind).values()]
    if _is_v1_job(document):
        fix = "run `jobtide migrate` on it" if document.group == KEDA_V1 else "use ScaledJob"
        check.error("kind", f"this is how KEDA v1 wrote a ScaledJob; {fix}")
    elif local and document.kind == "ScaledObject":
        check.warn("kind", _NOT_LOCAL)
    elif local and document.kind in SOURCE_KINDS:
        check.warn("kind", "`jobtide run` sends no CloudEvents, and ignores this")
    elif (document.group, document.kind) == (KEDA_V1, "ScaledObject"):
        check.error("apiVersion", "this is how KEDA v1 wrote it; run `jobtide migrate` on it")
    elif document.kind not in SPEC_TYPES:
        fix = nearest(document.kind, SPEC_TYPES) or f"; use one of {', '.join(SPEC_TYPES)}"
        check.error("kind", f"got {shown(document.kind)}{fix}")
    elif manifest["apiVersion"] not in versions:
        check.error(
            "apiVersion", f"got {shown(manifest['apiVersion'])}; use {' or '.join(versions)}"
        )
    else:
        check.is_served = True
        references = ReferenceCheck(document, inventory, check)
        if document.kind == "ScaledJob":
            _check_scaled_job(check, references, inventory, local)
        elif document.kind == "ScaledObject":
            _check_scaled_object(check, references, inventory)
        elif document.kind in SOURCE_KINDS:
            _check_event_source(check, references)
        elif document.kind == POOL_KIND:
            check_job_pool(manifest, check)
            _check_structure(check)
        else:
            _check_authentication(check, references)
        for trigger in check.triggers:
            check_connection(document, trigger, inventory, check, local=local)
        _check_name(check, inventory)
    return check


def _check_structure(check: Checked) -> None:
    """Where this and the checks so far find the same fault, this says more."""
    structure = StructureCheck(check.document.manifest)
    check.unknown = list(structure.unknown.values())
    unknown = {problem.field for problem in check.unknown}
    faulty = {
        problem.field[: end.start()]
        for problem in structure.errors
        for end in re.finditer(r"[.\[]|\Z", problem.field)
    }
    check.errors = structure.errors + [p for p in check.errors if p.field not in faulty]
    check.warnings = [problem for problem in check.warnings if problem.field not in unknown]


def _check_name(check: Checked, inventory: Inventory) -> None:
    name = check.document.name
    fields = ("metadata", "metadata.name")
    metadata = check.document.manifest.get("metadata") or {}
    if isinstance(metadata, dict) and metadata.get("name") in (None, ""):
        check.errors = [problem for problem in check.errors if problem.field not in fields]
        check.error("metadata.name", REQUIRED)
    elif not _NAME.fullmatch(name):
        if not any(problem.field in fields for problem in check.errors):
            fix = "use lower-case letters, digits, - and ., with a letter or digit at each end"
            check.error("metadata.name", f"is not a valid name; {fix}")
    elif first := inventory.earlier_copy(check.document):
        place = f"{first.file}:{first.line()}"
        check.warn("metadata.name", f"also defined at {place}, which this replaces; rename one")


def _check_authentication(check: Checked, references: ReferenceCheck) -> None:
    kind, manifest = check.document.kind, check.document.manifest
    check.convert(manifest.get("spec"), SPEC_TYPES[kind], "spec")
    _check_structure(check)
    if kind == "TriggerAuthentication" and value_at(manifest, "spec.filePath"):
        check.error("spec.filePath", "is only for a ClusterTriggerAuthentication; use a Secret")
    references.check_authentication()


def _check_event_source(check: Checked, references: ReferenceCheck) -> None:
    source = check_cloud_event_source(check.document.manifest, check)
    check.event_source = None if check.errors else source
    _check_structure(check)
    if source and source.auth:
        references.check_event_grid(source.auth)


def _check_scaled_job(
    check: Checked, references: ReferenceCheck, inventory: Inventory, local: bool
) -> None:
    manifest = check.document.manifest
    scaled_job = check_scaled_job(manifest, check)
    check.scaled_job = None if check.errors else scaled_job
    _check_structure(check)
    check.errors.extend(pod_errors(manifest, local=local))
    references.check_environment()
    _check_triggers(check, references, local)
    if scaled_job:
        for trigger in check.triggers:
            check_strategy(scaled_job, trigger, check)
    if check.scaled_job:
        check_pool(check.scaled_job, check.document, inventory, check, local=local)


def _check_scaled_object(check: Checked, references: ReferenceCheck, inventory: Inventory) -> None:
    scaled_object = check_scaled_object(check.document.manifest, check)
    check.scaled_object = None if check.errors else scaled_object
    _check_structure(check)
    _check_triggers(check, references, local=False)
    if scaled_object:
        check.warnings.extend(scaled_object.notes if check.scaled_object else ())
        check_activation(scaled_object, check.triggers, check)
        check_target(scaled_object, check.document, inventory, check)


def _check_triggers(check: Checked, references: ReferenceCheck, local: bool) -> None:
    for trigger in readable_triggers(check.document.manifest):
        errors, warnings = check_trigger(trigger, local=local)
        check.errors.extend(errors)
        check.warnings.extend(warnings)
        if not any(problem.field == f"{trigger.field}.type" for problem in errors):
            check.triggers.append(trigger)
            references.check_trigger(trigger)


def readable_triggers(manifest: Manifest) -> Iterator[TriggerSpec]:
    """Those that jobtide reads, each on its own, so that a fault elsewhere hides nothing in it."""
    given, scales = value_at(manifest, "spec.triggers"), manifest["kind"] == "ScaledObject"
    in_formula = scales and bool(value_at(manifest, "spec.advanced.scalingModifiers.formula"))
    for index, item in enumerate(given if isinstance(given, list) else ()):
        fields = Checker().convert(item, CommonTriggerFields, "")
        if fields and not (scales and fields.type in RESOURCES):
            yield replace(trigger_spec(index, fields, Checker()), in_formula=in_formula)
