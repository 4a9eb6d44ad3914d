"""Migrate a set of files together, since objects in one may depend on those in another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from jobtide.api.cloudevents import SOURCE_KINDS, main_group
from jobtide.api.crds import SPEC_TYPES, groups_of
from jobtide.api.groups import KEDA, KEDA_V1
from jobtide.manifests.fields import nearest, shown
from jobtide.manifests.files import Finding, SourceFile
from jobtide.manifests.problems import Problem, SpecError
from jobtide.tools.migrate.authentications import AuthenticationUses, is_authentication
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.edits import rewrite
from jobtide.tools.migrate.grants import tell_hosts
from jobtide.tools.migrate.kustomize.builds import Builds
from jobtide.tools.migrate.leftovers import old_groups, old_hpas, old_labels
from jobtide.tools.migrate.objects import convert_authentication, convert_scaled_job
from jobtide.tools.migrate.scaled_objects import convert_scaled_object
from jobtide.tools.validate.report import runs_jobs

_MOST_PLACES = 3
_SOURCE_STAYS = (
    "while KEDA serves this, it hears nothing of migrated objects; for those, add a copy under"
    " eventing.jobtide.sh/v1alpha1, and make it a ClusterCloudEventSource to hear of all namespaces"
)
_NOT_NAMED = "is not among the files named, but changes too, since Kustomize builds it with them"
_TANGLED = (
    "cannot be rewritten without changing something else, as happens when an anchor shares the"
    " text; write out the aliases, and migrate again"
)


class Rewritten(msgspec.Struct, frozen=True):
    source: SourceFile
    text: str | None
    """None if the file could not be read or safely rewritten."""
    migrated: int
    findings: list[Finding]
    is_named: bool = True
    steers_build: bool = False
    """Whether it is a kustomization, or a patch or other setting of one."""


def migrate(given: Sequence[SourceFile]) -> list[Rewritten]:
    """An object that jobtide could not run is left as it is, with an error.

    The result also has the other files that Kustomize builds with these, where they matter.
    """
    builds = Builds(given)
    sources = [source for source in (*given, *builds.reached) if source not in builds.config_files]
    changes = {source: [Change(document) for document in source.documents] for source in sources}
    old = [
        c
        for each in changes.values()
        for c in each
        if main_group(c.document.group) in (KEDA.name, KEDA_V1)
    ]
    patched = builds.with_patched_scaling()
    for change in old:
        change.has_patched_scaling = change.document in patched
        _convert(change)
    uses = AuthenticationUses(old, builds)
    uses.keep_resolvable()
    uses.tell_grants()
    tell_hosts([change for each in changes.values() for change in each])
    files = {source: _rewritten(source, changes[source]) for source in sources}
    moved = {change.document for change in old if change.edits}
    texts, findings = builds.rewrite(moved)
    others = [*(builds.deployers() if moved else ()), *builds.config_files]
    any_job_moves = any(c.edits and c.manifest["kind"] == "ScaledJob" for c in old)
    lost_hpas = {change.lost_hpa for change in old if change.edits} - {""}
    for source in dict.fromkeys((*given, *sources, *sorted(others, key=lambda s: s.name))):
        own = [finding for finding in findings if finding.file == source.name]
        if source not in files:
            own += [f for f in source.findings if source in given and f not in source.not_objects]
            is_sound = not any(finding.severity == "error" for finding in own)
            text = texts.get(source, source.text) if is_sound else None
            files[source] = Rewritten(
                source, text, 0, [], steers_build=source in builds.config_files
            )
        if moved and source not in builds.config_files:
            own += (*old_groups(source), *old_hpas(source, lost_hpas))
        if any_job_moves:
            own += old_labels(source)
        if source not in given and files[source].text not in (None, source.text):
            own.append(source.finding(1, _NOT_NAMED, "warning"))
        by_line = sorted(files[source].findings + own, key=lambda finding: finding.line)
        files[source] = replace(files[source], findings=by_line, is_named=source in given)
    listed = (files[source] for source in dict.fromkeys((*given, *files)))
    return [file for file in listed if file.is_named or file.findings]


def summary(files: Sequence[Rewritten]) -> list[Finding]:
    """Errors, then warnings, then notes. A note that fits several places is given once."""
    findings = [finding for file in files for finding in file.findings]
    notes: dict[str, list[Finding]] = {}
    for note in (finding for finding in findings if finding.severity == "note"):
        notes.setdefault(note.message, []).append(note)
    urgent = [f for severity in ("error", "warning") for f in findings if f.severity == severity]
    return urgent + [_merged(*same) for same in notes.values()]


def _merged(first: Finding, *others: Finding) -> Finding:
    if not others:
        return first
    places = ", ".join(f"{other.file}:{other.line}" for other in others[:_MOST_PLACES])
    more = f" and {len(others) - _MOST_PLACES} more" if len(others) > _MOST_PLACES else ""
    return replace(first, message=f"{first.message} (also at {places}{more})")


def joined(files: Sequence[Rewritten]) -> str:
    """One stream that kubectl can read. A folder's other YAML files are left out."""
    files = [file for file in files if file.is_named or file.migrated]
    if len(files) == 1:
        return files[0].text or ""
    kept = [file for file in files if file.source.documents]
    # kubectl reads a stream as JSON if it starts with a brace.
    separator = "" if all(file.source.is_json for file in kept) else "---\n"
    texts = ((file.text or "").removeprefix("\ufeff").removesuffix("\n") for file in kept)
    return "".join(f"{separator}{text}\n" for text in texts)


def _convert(change: Change) -> None:
    document = change.document
    has_job = runs_jobs(document.manifest)
    try:
        if document.kind == "ScaledJob" or (document.group == KEDA_V1 and has_job):
            convert_scaled_job(change)
        elif is_authentication(document):
            convert_authentication(change)
        elif document.kind == "ScaledObject" and not has_job:
            convert_scaled_object(change)
        elif document.kind in SOURCE_KINDS:
            change.skip([Problem("apiVersion", _SOURCE_STAYS)], "warning")
        else:
            kinds = [kind for kind in SPEC_TYPES if KEDA.name in groups_of(kind)]
            fix = nearest(document.kind, kinds) or f"; use one of {', '.join(kinds)}"
            change.skip([Problem("kind", f"got {shown(document.kind)}{fix}")])
    except SpecError as error:
        change.skip(list(error.problems))


def _rewritten(source: SourceFile, changes: list[Change]) -> Rewritten:
    if any(finding.severity == "error" for finding in source.findings):
        return Rewritten(source, None, 0, source.findings)
    text = rewrite(source, ((c.document.node, edit) for c in changes for edit in c.edits))
    if wrong := _misread(source, text, changes):
        return Rewritten(
            source, None, 0, [c.document.finding(Problem("", _TANGLED)) for c in wrong]
        )
    findings = source.findings + [finding for change in changes for finding in change.findings]
    migrated = sum(bool(change.edits) for change in changes)
    return Rewritten(source, text, migrated, findings)


def _misread(source: SourceFile, text: str, changes: list[Change]) -> list[Change]:
    """The objects that do not read back from the new text as they were meant to."""
    again = SourceFile(source.name, text.encode(), is_template=True)
    is_whole = not any(finding.severity == "error" for finding in again.findings)
    if not is_whole or len(again.documents) != len(changes) or again.is_json != source.is_json:
        return [change for change in changes if change.edits]
    pairs = zip(changes, again.documents, strict=True)
    return [change for change, read in pairs if not _same(change.manifest, read.manifest)]


def _same(meant: Any, read: Any) -> bool:
    """A mapping whose only key became a comment reads as null, which means the same."""
    if isinstance(meant, dict) and isinstance(read, dict):
        return meant.keys() == read.keys() and all(_same(meant[key], read[key]) for key in meant)
    if isinstance(meant, list) and isinstance(read, list):
        return len(meant) == len(read) and all(map(_same, meant, read))
    return bool(meant == read or (meant == {} and read is None))
