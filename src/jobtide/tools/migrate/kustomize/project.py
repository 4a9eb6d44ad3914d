"""Find the kustomizations around some files, and the files that each of them builds."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from jobtide.manifests.files import SourceFile, is_manifest_name, read_bytes
from jobtide.tools.migrate.kustomize.fragments import Fragment, child, items, text

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_NEVER = (".git", "node_modules")


class Kustomization:
    def __init__(self, path: Path, source: SourceFile) -> None:
        self.folder = path.parent
        self.fragment = Fragment(source)
        self.root = next(iter(source.roots), None)
        self.is_component = text(self.root, "kind") == "Component"
        self.files: list[Path] = []
        self.children: list[Kustomization] = []
        self.has_unseen_objects = bool(child(self.root, "helmCharts"))
        """Whether it also builds what is in no file here, such as a remote base."""

    def tree(self) -> list[Kustomization]:
        """This one, and all that it includes at any depth."""
        found: dict[Kustomization, None] = {}
        pending = [self]
        while pending:
            if (each := pending.pop()) not in found:
                found[each] = None
                pending += each.children
        return list(found)

    def all_files(self) -> list[Path]:
        return list(dict.fromkeys(file for each in self.tree() for file in each.files))


class Project:
    """Every path in it is a real one, with no links left."""

    def __init__(self, given: Sequence[SourceFile]) -> None:
        named = {_real(Path(s.name)): s for s in given if os.path.isfile(s.name)}  # noqa: PTH113
        self._sources: dict[Path, SourceFile | None] = dict(named)
        self.kustomizations: dict[Path, Kustomization] = {}
        tops = [self.kustomization(path.parent) for path in named if path.name in _NAMES]
        self.chosen = list(dict.fromkeys([*named, *(f for k in tops if k for f in k.all_files())]))
        """The files that were named, and those that a named kustomization builds."""
        folders = {_search_root(folder) for folder in {path.parent for path in self.chosen}}
        self.searched = sorted(f for f in folders if f and folders.isdisjoint(f.parents))
        found = [path for root in self.searched for path in _manifests(root, self.chosen)]
        self.nearby = list(dict.fromkeys(map(_real, found)))
        for path in found:
            if path.name in _NAMES:
                self.kustomization(path.parent)

    def source(self, path: Path, *words: str) -> SourceFile | None:
        """None if it cannot be read. With `words`, a file that has none of them may be left out."""
        path = _real(path)
        if path not in self._sources:
            data = _read(path)
            if data is not None and words and not any(word.encode() in data for word in words):
                return None
            self._sources[path] = (
                None
                if data is None
                else SourceFile(os.path.relpath(path), data, in_folder=True, is_template=True)
            )
        return self._sources[path]

    def kustomization(self, folder: Path) -> Kustomization | None:
        folder = _real(folder)
        path = _file_in(folder)
        if folder not in self.kustomizations and path and (source := self.source(path)):
            self.kustomizations[folder] = found = Kustomization(path, source)
            for entry in items(found.root, "resources", "bases", "components"):
                target = _real(folder / str(entry.value))
                if os.path.isfile(target):  # noqa: PTH113
                    found.files.append(target)
                elif included := self.kustomization(target):
                    found.children.append(included)
                else:
                    found.has_unseen_objects = True
        return self.kustomizations.get(folder)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(str(path).replace("\0", "")))


def _read(path: Path) -> bytes | None:
    try:
        return read_bytes(path) if path.is_file() else None
    except OSError:
        return None


def _file_in(folder: Path) -> Path | None:
    # Unlike Path.is_file, this takes a name that is too long, or not ours to see, for no file.
    return next(filter(os.path.isfile, (folder / name for name in _NAMES)), None)


def _search_root(folder: Path) -> Path | None:
    """Where overlays may be: in the Git repository, or with none, beside the kustomization."""
    above = [folder, *folder.parents]
    if repository := next((each for each in above if (each / ".git").exists()), None):
        return repository
    outermost = next(filter(_file_in, reversed(above)), None)
    if outermost is None:
        return None
    wider = (each for each in (Path.cwd(), outermost.parent) if each in outermost.parents)
    return next((each for each in wider if each != each.parent), outermost)


def _manifests(root: Path, chosen: list[Path]) -> Iterator[Path]:
    """A hidden folder that Git ignores is a tool's cache, unless a chosen file is in it."""
    caches = {path for path in _ignored(root) if path.name.startswith(".")}
    caches -= {parent for path in chosen for parent in path.parents}
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(n for n in inner if n not in _NEVER and Path(folder, n) not in caches)
        yield from (Path(folder, name) for name in sorted(names) if is_manifest_name(name))


def _ignored(root: Path) -> list[Path]:
    """Nothing outside a repository, or without Git."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    # A repository's own settings could name a program to run for this.
    command = ["git", "-c", "core.fsmonitor=", "ls-files", *options]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    except OSError:
        return []
    return [root / name for name in os.fsdecode(listed).split("\0") if name]
