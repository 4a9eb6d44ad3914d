"""Find the objects that a command names, each with its namesake in the other API group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from jobtide.api.groups import GROUPS, JOBTIDE, KEDA
from jobtide.api.ref import Ref, ref_of
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import get, list_all
from jobtide.manifests.values import Manifest, entries, mapping_at
from jobtide.tools.explain.kinds import Kind


class Declined(Exception):
    """What was asked cannot be done for one object. The message says why, and what would help."""


@dataclass(eq=False)
class Found:
    manifest: Manifest
    """As it was last read or written."""
    by_name: bool = False
    by_group: bool = False
    """Its API group was named too."""
    namesake: Found | None = field(default=None, repr=False)

    @property
    def ref(self) -> Ref:
        return ref_of(self.manifest)

    @property
    def annotations(self) -> Mapping[str, str]:
        return mapping_at(self.manifest, "metadata.annotations")

    @property
    def status(self) -> Manifest:
        return mapping_at(self.manifest, "status")

    @property
    def successor(self) -> Found | None:
        """The `jobtide.sh` namesake of a `keda.sh` object, which waits until that is paused."""
        return self.namesake if self.ref.group == KEDA.name else None

    def __str__(self) -> str:
        """As `kubectl get -o name` prints it."""
        ref = self.ref
        return f"{ref.kind.lower()}.{ref.group}/{ref.name}"


async def named(
    api: ApiClient, namespace: str, name: str, kinds: Sequence[Kind], groups: Sequence[str]
) -> list[Found]:
    """One object, or the namesakes of one kind with that of `jobtide.sh` first. Raises Declined."""
    chosen: list[Found] = []
    forbidden = []
    for kind in kinds:
        found = []
        for group in GROUPS.values():
            path = path_of(group.api_version, kind.plural, namespace, name)
            try:
                if manifest := await get(api, path, Manifest):
                    found.append(Found(manifest, by_name=True, by_group=len(groups) == 1))
            except ApiError as error:
                if error.status != 403:
                    raise
                if group.name in groups and await _is_installed(api, group.name, kind):
                    forbidden.append(f"{kind.plural}.{group.name}")
        _pair(found)
        chosen += [each for each in found if each.ref.group in groups]
    if len({each.ref.kind for each in chosen}) > 1:
        both = f"a ScaledJob and a ScaledObject are both named {name}"
        raise Declined(f"{both}; write sj/{name} or so/{name}")
    if chosen:
        return chosen
    where = f"{name} in namespace {namespace}"
    if forbidden:
        raise Declined(f"cannot find {where}: you may not get {' or '.join(forbidden)}")
    what = " or ".join(kind.name for kind in kinds)
    in_group = f" of {groups[0]}" if len(groups) == 1 else ""
    raise Declined(f"no {what}{in_group} named {where}; `jobtide top -A` lists them")


async def matching(
    api: ApiClient, namespace: str, selector: str, kind: Kind, groups: Sequence[str]
) -> tuple[list[Found], list[str]]:
    """Those that the label selector picks, and why any others could not be looked for."""
    listed: list[Found] = []
    chosen: list[Found] = []
    errors = []
    for group in GROUPS.values():
        path = path_of(group.api_version, kind.plural, namespace)
        try:
            # A namesake matters though it lacks the labels.
            everything = picked = await list_all(api, path, Manifest, {})
            if selector:
                picked = await list_all(api, path, Manifest, {"labelSelector": selector})
        except ApiError as error:
            if error.status == 400:
                raise ApiError(400, f"--selector: {error}; write one like team=media") from None
            if error.status not in (403, 404):
                raise
            if group.name in groups and await _is_installed(api, group.name, kind):
                errors.append(str(error))
            continue
        found = {ref_of(manifest): Found(manifest) for manifest in (*everything, *picked)}
        listed += found.values()
        chosen += [found[ref_of(manifest)] for manifest in picked if group.name in groups]
    _pair(listed)
    return sorted(chosen, key=lambda each: (each.ref.namespace, each.ref.name)), errors


def _pair(of_one_kind: Iterable[Found]) -> None:
    by_ref = {(each.ref.group, str(each.ref)): each for each in of_one_kind}
    for (group, name), each in by_ref.items():
        each.namesake = by_ref.get((KEDA.name if group == JOBTIDE.name else JOBTIDE.name, name))


async def _is_installed(api: ApiClient, group: str, kind: Kind) -> bool:
    """The server refuses a request for lack of rights before it looks for the CRD."""
    served = await get(api, f"/apis/{GROUPS[group].api_version}", Manifest)
    return any(each.get("name") == kind.plural for _, each in entries(served, "", "resources"))
