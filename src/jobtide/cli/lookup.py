"""How a command finds its objects: in a cluster by kubectl's flags, or in a state folder."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shlex
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from jobtide.cli.options import RECURSION_LIMIT
from jobtide.cli.output import fail

if TYPE_CHECKING:
    from jobtide.tools.explain.kinds import Kind
    from jobtide.tools.explain.survey import Survey
    from jobtide.tools.local.folders import Place

T = TypeVar("T")

_COMPLETION_S = 5
_ONLY_FOR_CLUSTERS = ("context", "kubeconfig", "container", "since", "timestamps")
_MEAN_A_CLUSTER = (*_ONLY_FOR_CLUSTERS, "namespace", "all_namespaces", "operator_url")
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")

Namespace = Annotated[
    str, typer.Option("--namespace", "-n", help="The namespace, if not that of the context.")
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
Context = Annotated[str, typer.Option("--context", help="The kubeconfig context to use.")]
Kubeconfig = Annotated[
    str, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig file to use.")
]
Local = Annotated[
    bool,
    typer.Option(
        "--local",
        help="Look at jobtide run and not at a cluster, as is the default in a runner's folder.",
    ),
]
StateDir = Annotated[
    Path | None, typer.Option(help="As --local, for a runner that was given this --state-dir.")
]


def on_cluster(flags: Mapping[str, Any], work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Check a command's flags and run `work` under its `--kubeconfig`, or fail with the reason."""
    import asyncio

    from jobtide.scaledjob.local.state import StateError
    from jobtide.tools.explain.survey import FAILURES

    for flag in ("namespace", "operator_namespace"):
        if flags.get(flag):
            _checked_name(flags[flag], f"--{flag.replace('_', '-')}")
    if flags.get("kubeconfig"):
        os.environ["KUBECONFIG"] = flags["kubeconfig"]
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(RECURSION_LIMIT)
    try:
        return asyncio.run(work())
    except (*FAILURES, StateError) as error:
        fail(error)
    finally:
        sys.setrecursionlimit(usual)


def local_place(flags: Mapping[str, Any], kinds: Sequence[Kind], name: str = "") -> Place | None:
    """The state folder that a command means, or None if it means a cluster."""
    from jobtide.scaledjob.local.state import state_folder
    from jobtide.tools.local.folders import Place
    from jobtide.tools.local.place import implied_place

    has_jobs, given = "ScaledJob" in (kind.name for kind in kinds), flags.get("state_dir")
    if not (flags.get("local") or given):
        is_open = has_jobs and not any(map(flags.get, _MEAN_A_CLUSTER))
        return implied_place(name) if is_open else None
    for flag in _ONLY_FOR_CLUSTERS:
        if flags.get(flag):
            fail(f"--{flag} is for a cluster; leave it out with --local or --state-dir")
    if not has_jobs:
        fail("ScaledObjects need a cluster; leave out --local and --state-dir")
    if given:
        return Place(state_folder(Path(given)), f"--state-dir {shlex.quote(str(given))}")
    return Place(state_folder(None), "--local")


def require_cluster(flags: Mapping[str, Any], kinds: Sequence[Kind], name: str) -> None:
    """Where `top` would show a runner, a command must not change a cluster unasked."""
    if local_place(flags, kinds, name):
        fail(
            f"`jobtide run` has {name or 'ScaledJobs'} here, and takes changes only from its files;"
            " edit those, or for a cluster add -n or --context"
        )


def fail_to_find(what: str, name: str, where: str, place: Place | None, *notes: str) -> NoReturn:
    from jobtide.tools.local.place import has_been_run

    hint = f"`jobtide top {place.flag if place else '-A'}` lists them"
    if not place and has_been_run(name):
        hint = "for the one of `jobtide run`, add --local"
    fail("; ".join([f"no {what} {name} {where}", *notes, hint]), 1)


def query(
    flags: Mapping[str, Any],
    kinds: Sequence[Kind],
    place: Place | None,
    work: Callable[[Survey], Awaitable[T]],
) -> T:
    """Run `work` on the survey that a command's flags name, or fail with the reason."""
    from jobtide.tools.explain.survey import open_survey

    async def run() -> T:
        if place:
            from jobtide.tools.local.survey import local_survey

            namespace = "" if flags.get("all_namespaces") else flags.get("namespace") or ""
            return await work(local_survey(place, namespace))
        async with open_survey(
            "" if flags.get("all_namespaces") else flags.get("namespace") or None,
            context=flags.get("context") or None,
            operator_namespace=flags.get("operator_namespace") or "",
            operator_url=flags.get("operator_url") or "",
            kinds=kinds,
        ) as survey:
            return await work(survey)

    return on_cluster(flags, run)


def complete_name(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    # A shell has no place for an error in the middle of a line.
    with contextlib.suppress(typer.Exit, TimeoutError), contextlib.redirect_stderr(io.StringIO()):
        resource, slash, start = incomplete.rpartition("/")
        kinds = kinds_named(resource.partition(".")[0])
        place = local_place(ctx.params, kinds)
        names = query(
            ctx.params, kinds, place, lambda s: asyncio.wait_for(s.names(), _COMPLETION_S)
        )
        return sorted({resource + slash + name for name in names if name.startswith(start)})
    return []


Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="The name of a ScaledJob or a ScaledObject. For one kind only, write sj/NAME or"
        " so/NAME, and for one API group, so.keda.sh/NAME.",
        autocompletion=complete_name,
    ),
]


def parse_name(given: str) -> tuple[str, list[Kind], tuple[str, ...]]:
    """`NAME`, or `KIND[.GROUP]/NAME` as `kubectl get -o name` prints it."""
    word, _, name = given.rpartition("/")
    if not (resource := parse_resource(word)):
        forms = "NAME, sj/NAME, so/NAME or so.GROUP/NAME"
        fail(f"got {given[:80]!r}; write {forms}, and give the namespace with -n")
    return _checked_name(name, "NAME"), *resource


def parse_resource(word: str) -> tuple[list[Kind], tuple[str, ...]] | None:
    """The kinds and API groups of `KIND[.GROUP]`, or None if it is no such word."""
    from jobtide.api.groups import GROUPS

    kind, _, group = word.lower().partition(".")
    if not (kinds := kinds_named(kind)) or group not in ("", *GROUPS):
        return None
    return kinds, (group,) if group else tuple(GROUPS)


def kinds_named(word: str) -> list[Kind]:
    """Those that it names in any of kubectl's spellings. No word names all."""
    from jobtide.tools.explain.kinds import KINDS

    return [k for k in KINDS if word.lower() in ("", k.short, k.name.lower(), k.plural)]


def _checked_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        fail(f"{what}: {name[:80]!r} is not a Kubernetes name; use a-z, 0-9, - and .")
    return name
