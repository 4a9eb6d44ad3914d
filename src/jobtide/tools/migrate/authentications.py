"""Keep each authentication object where all its users can find it.

A jobtide.sh object can use KEDA's authentication objects, but not the other way round. So one that
may still have a user under KEDA stays.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from jobtide.api.cloudevents import SOURCE_KINDS, main_group
from jobtide.api.groups import JOBTIDE, KEDA, KEDA_V1
from jobtide.manifests.files import Document, SourceFile
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import entries, mapping_at
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.grants import UNSEEN
from jobtide.tools.migrate.kustomize.builds import Builds
from jobtide.tools.migrate.kustomize.patches import written_references

_KEY = "authenticationRef"
_NEAR = 200  # characters, in text that is not read as one of KEDA's objects
_KINDS = ("TriggerAuthentication", "ClusterTriggerAuthentication")


class _Reference(msgspec.Struct, frozen=True):
    """A `kind` or `name` that is empty may be any."""

    user: Document | None
    """None for an object that the files do not show, as in a remote base."""
    field: str
    kind: str
    name: str
    place: str = ""
    """The file that holds the reference, if that is not among those named."""


def is_authentication(document: Document) -> bool:
    return document.kind in _KINDS


class AuthenticationUses:
    def __init__(self, changes: Sequence[Change], builds: Builds) -> None:
        self._changes = {change.document: change for change in changes}
        self._builds = builds
        self._authentications = [d for d in self._changes if is_authentication(d)]
        self._named = _by_name(self._authentications)
        self._renamed = [
            d for d in self._authentications if d in builds.renamed or has_placeholder(d.name)
        ]
        self._references = [ref for document in self._changes for ref in _references(document)]
        self._references += (
            _Reference(user, "spec.triggers", kind, name, patch.fragment.source.name)
            for patch, user in builds.patched()
            for kind, name in written_references(patch)
        )

    def keep_resolvable(self) -> None:
        """Leave objects with KEDA until every reference finds what it found before."""
        for user, ref, used in list(self._moving_uses()):
            if not used.edits:
                user.skip([Problem(ref.field, f"jobtide cannot use {used.document}")])
        for ref in self._references:
            if not self._moving_user(ref):
                self._keep_for(ref)
        if any(self._changes[each].edits for each in self._authentications):
            self._keep_for_others(self._builds.other_files(_KEY, _KINDS[0]))

    def tell_grants(self) -> None:
        """An authentication object that stays with KEDA needs its grants once jobtide uses it."""
        in_use = {used for _, _, used in self._moving_uses()}
        for change in self._changes.values():
            if change.edits or change in in_use:
                for need in change.grants:
                    change.tell(need.field, need.message, "warning")
            for ref in _references(change.document) if change.edits else ():
                if not self._find(ref, self._named):
                    change.tell(ref.field, f"{ref.name} is not in these files; {UNSEEN}")

    def _moving_user(self, ref: _Reference) -> Change | None:
        change = self._changes.get(ref.user) if ref.user else None
        return change if change and change.edits else None

    def _moving_uses(self) -> Iterator[tuple[Change, _Reference, Change]]:
        for ref in self._references:
            if user := self._moving_user(ref):
                yield from ((user, ref, self._changes[d]) for d in self._find(ref, self._named))

    def _keep_for_others(self, sources: list[SourceFile]) -> None:
        documents = [d for s in sources for d in s.documents if d.group in (KEDA.name, KEDA_V1)]
        theirs = _by_name(filter(is_authentication, documents))
        for document in documents:
            for ref in _references(document, document.file):
                folders = {Path(own.file).parent for own in self._find(ref, theirs)}
                if Path(document.file).parent not in folders:
                    self._keep_for(ref)
        for source in sources:
            for name in self._named.keys() & _words_near_key(_unread_text(source)):
                self._keep_for(_Reference(None, "", "", name, source.name))

    def _keep_for(self, ref: _Reference) -> None:
        if found := self._find(ref, self._named):
            verb = "uses" if ref.user else "may use"
        else:
            is_open = not ref.name or has_placeholder(ref.name)
            renamed = (d for d in self._renamed if d.name in ref.name or has_placeholder(d.name))
            found = [
                d for d in (self._authentications if is_open else renamed) if self._may_see(ref, d)
            ]
            verb = "may use"
        who = f"{ref.user or 'an object'}{f' in {ref.place}' if ref.place else ''}"
        why = f"{who} stays with KEDA and {verb} it"
        for used in (self._changes[document] for document in found):
            if used.edits and used.document.group == KEDA_V1:
                fix = f"for jobtide, add a copy under {JOBTIDE.api_version}"
                used.skip([Problem("", f"{why}; {fix}")], "warning")
            elif used.edits:
                used.skip([Problem("", f"{why}; jobtide can use it where it is")], "note")

    def _find(self, ref: _Reference, named: dict[str, list[Document]]) -> list[Document]:
        return [document for document in named.get(ref.name, ()) if self._may_see(ref, document)]

    def _may_see(self, ref: _Reference, target: Document) -> bool:
        if ref.kind not in ("", target.kind) or (
            ref.user and main_group(ref.user.group) != target.group
        ):
            return False
        namespaces = {
            each.namespace
            for each in (ref.user, target)
            if each and not has_placeholder(each.namespace) and each not in self._builds.relocated
        }
        return len(namespaces - {""}) < 2 or target.kind.startswith("Cluster")


def _references(user: Document, place: str = "") -> Iterator[_Reference]:
    spec = mapping_at(user.manifest, "spec")
    is_source = user.kind in SOURCE_KINDS
    for field, holder in [("spec", spec)] if is_source else entries(spec, "spec", "triggers"):
        if ref := mapping_at(holder, _KEY):
            kind, name = str(ref.get("kind") or _KINDS[0]), str(ref.get("name"))
            yield _Reference(user, f"{field}.{_KEY}", kind, name, place)


def _by_name(documents: Iterable[Document]) -> dict[str, list[Document]]:
    named = defaultdict(list)
    for document in documents:
        named[document.name].append(document)
    return named


def _words_near_key(text: str) -> Iterator[str]:
    for found in re.finditer(_KEY, text):
        yield from re.findall(r"[\w.-]+", text[max(found.start() - _NEAR, 0) : found.end() + _NEAR])


def _unread_text(source: SourceFile) -> str:
    """All but KEDA's objects, jobtide's and CRDs: a template, Helm's values, or Flux's patches."""
    parts, start = [], 0
    for each in source.documents:
        if each.group in (KEDA.name, KEDA_V1, JOBTIDE.name, "apiextensions.k8s.io"):
            parts.append(source.text[start : each.node.start])
            start = each.node.end
    return "".join((*parts, source.text[start:]))
