"""Make each kustomization select the objects that it selected before they moved."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from jobtide.api.groups import JOBTIDE, KEDA, KEDA_V1
from jobtide.manifests.files import Document, Finding, SourceFile
from jobtide.manifests.yaml_tree import YamlNode
from jobtide.tools.migrate.edits import spliced
from jobtide.tools.migrate.kustomize.fragments import OLD_WORD, Fragment, child, text
from jobtide.tools.migrate.kustomize.patches import changes_scaling, hazards
from jobtide.tools.migrate.kustomize.project import Kustomization, Project
from jobtide.tools.migrate.kustomize.transformers import Patch, Selector, Transformers

_NEW_WORD = "jobtide"
_EITHER = f"({OLD_WORD}|{_NEW_WORD})"
_UNREADABLE = f"cannot be read; if it names {KEDA.name}, change that by hand"


class _Scope(msgspec.Struct, frozen=True):
    """KEDA's objects that a transformer acts on."""

    documents: Sequence[Document]
    has_unseen: bool

    def select(self, selector: Selector) -> list[Document]:
        """Rather too many than too few: labels are not compared, and a build may rename."""
        kind, fits = text(selector.node, "kind"), selector.fits
        fit = [d for d in self.documents if fits(selector.group, d.group) and fits(kind, d.kind)]
        return (
            [document for document in fit if fits(selector.name, document.name)]
            or [document for document in fit if document.name in selector.name]
            or ([] if self.has_unseen else fit)
        )

    def may_select_unseen(self, selector: Selector) -> bool:
        return self.has_unseen and not any(d.name in selector.name for d in self.select(selector))


class _Mention(msgspec.Struct):
    """One place that names KEDA's group. Several kustomizations may share it."""

    selector: Selector
    objects: set[Document] = msgspec.field(default_factory=set)
    may_select_unseen: bool = False


class Builds:
    """The kustomizations around some files."""

    def __init__(self, given: Sequence[SourceFile]) -> None:
        self._project = project = Project(given)
        self._keda_objects = functools.cache(self._read_keda_objects)
        self._mentions: dict[object, _Mention] = {}
        self._patches: list[tuple[Patch, list[Document]]] = []
        self._unread: list[tuple[Fragment, YamlNode, _Scope]] = []
        self._far_patches: list[Patch] = []
        self._built: set[Document] = set()
        self.renamed: set[Document] = set()
        self.relocated: set[Document] = set()
        """Those that some build puts in another namespace than their file does."""
        self._trees = {each: each.tree() for each in project.kustomizations.values()}
        self.config_files: set[SourceFile] = set()
        """The files that steer a build, and are not built themselves."""
        for kustomization in self._trees:
            self._add(kustomization)
        self.config_files -= {document.source for document in self._built}
        reached = [s for path in project.chosen if (s := project.source(path, OLD_WORD))]
        self.reached = [s for s in reached if s not in given and self._built & {*s.documents}]
        """Files of KEDA's objects that were not named, but that a named kustomization builds."""

    def other_files(self, *words: str) -> list[SourceFile]:
        """Those with one of the words that are not migrated, and do not steer a build."""
        built = (file for each in self._trees for file in each.files)
        paths = sorted({*self._project.nearby, *built} - {*self._project.chosen})
        found = (self._project.source(path, *words) for path in paths)
        return [source for source in found if source and source not in self.config_files]

    def patched(self) -> Iterator[tuple[Patch, Document | None]]:
        """Each patch with each of KEDA's objects that it fits, or None for one not seen here."""
        yield from ((patch, document) for patch, objects in self._patches for document in objects)
        yield from ((patch, None) for patch in self._far_patches)

    def with_patched_scaling(self) -> set[Document]:
        return {d for patch, objects in self._patches if changes_scaling(patch) for d in objects}

    def deployers(self) -> list[SourceFile]:
        """Nearby files of Flux and Argo CD, which patch and select objects in their own ways."""
        found = (self._project.source(p, "fluxcd.io", "argoproj.io") for p in self._project.nearby)
        return [
            source
            for source in filter(None, found)
            if any(d.group.endswith(("fluxcd.io", "argoproj.io")) for d in source.documents)
        ]

    def rewrite(self, moved: set[Document]) -> tuple[dict[SourceFile, str], list[Finding]]:
        """The new text of each file that changes. After an error, none of it is to be used."""
        findings = list(self._cautions(moved))
        words: dict[SourceFile, dict[int, str]] = defaultdict(dict)
        for mention in self._mentions.values():
            selector = mention.selector
            if moved.isdisjoint(mention.objects) or selector.fits(selector.group, JOBTIDE.name):
                continue
            fragment, node = selector.fragment, selector.group_node or selector.node
            is_split = mention.may_select_unseen or not moved >= mention.objects
            word, offset = _EITHER if is_split else _NEW_WORD, fragment.word_offset(node)
            group = selector.group.replace(OLD_WORD, word)
            if is_split and not selector.is_pattern:
                findings.append(fragment.finding(node, _split(mention, moved), "error"))
            elif offset is None or not selector.fits(group, JOBTIDE.name):
                message = f"would no longer select what is migrated; write it as {KEDA.name}"
                findings.append(fragment.finding(node, message, "error"))
            else:
                words[fragment.source][offset] = word
                message = f"the group becomes {group}, to select the same objects as before"
                findings.append(fragment.finding(node, message, "note"))
        for patch, objects in self._patches:
            for label in patch.labels if moved.intersection(objects) else ():
                offset = patch.fragment.word_offset(label)
                if offset is not None and label.value == KEDA.api_version:
                    words[patch.fragment.source][offset] = _NEW_WORD
        texts = {
            source: spliced(source.text, ((at, at + len(OLD_WORD), w) for at, w in found.items()))
            for source, found in words.items()
        }
        return texts, list(dict.fromkeys(findings))

    def _cautions(self, moved: set[Document]) -> Iterator[Finding]:
        for patch, objects in self._patches:
            for document in filter(moved.__contains__, objects):
                for message, severity in hazards(patch, document):
                    yield patch.fragment.finding(patch.node, message, severity)
        for fragment, node, scope in self._unread:
            if moved.intersection(scope.documents):
                yield fragment.finding(node, _UNREADABLE, "warning")
        for each in self._trees:
            if each.root is None and OLD_WORD in each.fragment.source.text and moved:
                yield each.fragment.source.finding(1, _UNREADABLE, "warning")
        if built := sorted(moved & self._built, key=lambda d: (d.file, d.line())):
            places = ", ".join(map(os.path.realpath, self._project.searched))
            message = (
                f"Kustomize builds this, and overlays were looked for only in {places}."
                f" A patch elsewhere that names {KEDA.name} will stop matching; name it too"
            )
            yield built[0].source.finding(built[0].line(), message, "warning")

    def _add(self, kustomization: Kustomization) -> None:
        transformers = Transformers(kustomization, self._project)
        self.config_files.update(transformers.sources)
        scope = wide = self._scope([kustomization])
        if kustomization.is_component or transformers.configurations:
            wide = self._scope(each for each, tree in self._trees.items() if kustomization in tree)
        if kustomization.is_component:
            # It acts on the objects of whoever includes it.
            scope = wide
        self._built.update(scope.documents)
        self._patches += [(patch, scope.select(patch.target)) for patch in transformers.patches]
        self._far_patches += [p for p in transformers.patches if scope.may_select_unseen(p.target)]
        if _sets(kustomization, "namePrefix", "nameSuffix", "transformers"):
            self.renamed.update(scope.documents)
        if _sets(kustomization, "namespace", "transformers"):
            self.relocated.update(scope.documents)
        self._unread += [(fragment, node, scope) for fragment, node in transformers.unread]
        for selector in transformers.selectors:
            self._mention(selector, scope)
        for selector in transformers.configurations:
            self._mention(selector, wide)

    def _mention(self, selector: Selector, scope: _Scope) -> None:
        if (node := selector.group_node) and selector.group and (objects := scope.select(selector)):
            place = selector.fragment.source, selector.fragment.word_offset(node) or node
            mention = self._mentions.setdefault(place, _Mention(selector))
            mention.objects.update(objects)
            mention.may_select_unseen |= scope.may_select_unseen(selector)
            if not selector.is_pattern:
                mention.selector = selector

    def _scope(self, tops: Iterable[Kustomization]) -> _Scope:
        members = list(dict.fromkeys(each for top in tops for each in self._trees[top]))
        files = dict.fromkeys(file for each in members for file in each.files)
        documents = [document for file in files for document in self._keda_objects(file)]
        return _Scope(documents, any(each.has_unseen_objects for each in members))

    def _read_keda_objects(self, file: Path) -> list[Document]:
        source = self._project.source(file, OLD_WORD)
        return [d for d in source.documents if d.group in (KEDA.name, KEDA_V1)] if source else []


def _sets(kustomization: Kustomization, *keys: str) -> bool:
    return any(child(kustomization.root, key) for key in keys)


def _split(mention: _Mention, moved: set[Document]) -> str:
    going = min(map(str, mention.objects & moved))
    rest = min(
        (f"{d} ({d.file})" for d in mention.objects - moved), default="a remote base or chart"
    )
    return (
        f"applies to {going}, which moves to {JOBTIDE.name}, and may apply to {rest}, which does"
        " not; migrate them together, or select by kind with no group (for a patch, under target)"
    )
