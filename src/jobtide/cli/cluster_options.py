"""The flags with which `explain` and `top` find a cluster, as kubectl spells them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from jobtide.cli.options import RECURSION_LIMIT
from jobtide.cli.output import fail

if TYPE_CHECKING:
    from jobtide.tools.explain.survey import Survey

T = TypeVar("T")

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def checked_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        fail(f"{what}: {name[:80]!r} is not a Kubernetes name; use a-z, 0-9, - and .")
    return name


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
OperatorNamespace = Annotated[
    str,
    typer.Option(
        "--operator-namespace",
        envvar="JOBTIDE_OPERATOR_NAMESPACE",
        help="The namespace of the operator's pods. By default, jobtide searches for them.",
    ),
]
OperatorUrl = Annotated[
    str,
    typer.Option(
        "--operator-url",
        metavar="URL",
        envvar="JOBTIDE_OPERATOR_URL",
        help="The operator's metrics address, such as one from kubectl port-forward.",
    ),
]


def query_cluster(flags: Mapping[str, Any], work: Callable[[Survey], Awaitable[T]]) -> T:
    """Run `work` on the cluster that a command's flags name, or fail with the reason."""
    import asyncio

    from jobtide.tools.explain.survey import FAILURES, open_survey

    for flag in ("namespace", "operator_namespace"):
        if flags.get(flag):
            checked_name(flags[flag], f"--{flag.replace('_', '-')}")
    if flags.get("kubeconfig"):
        os.environ["KUBECONFIG"] = flags["kubeconfig"]

    async def run() -> T:
        async with open_survey(
            "" if flags.get("all_namespaces") else flags.get("namespace") or None,
            context=flags.get("context") or None,
            operator_namespace=flags.get("operator_namespace") or "",
            operator_url=flags.get("operator_url") or "",
        ) as survey:
            return await work(survey)

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(RECURSION_LIMIT)
    try:
        return asyncio.run(run())
    except FAILURES as error:
        fail(error)
    finally:
        sys.setrecursionlimit(usual)


def scope(survey: Survey) -> str:
    return f"namespace {survey.namespace}" if survey.namespace else "any namespace"
