"""`jobtide run`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobtide.cli.options import FILES, LogFormat, LogLevel
from jobtide.cli.output import counted, echo_findings, fail
from jobtide.cli.signals import INTERRUPTED, LAST_SIGNAL, Signals

if TYPE_CHECKING:
    from jobtide.api.policy import Policy
    from jobtide.manifests.files import Finding, SourceFile
    from jobtide.scaledjob.local.runner import Runner


def run(
    paths: Annotated[list[str], FILES],
    until_idle: Annotated[
        bool,
        typer.Option(
            "--until-idle", help="Exit when no work is left. The status is 1 if anything failed."
        ),
    ] = False,
    state_dir: Annotated[
        Path | None,
        typer.Option(help="Where to keep Jobs and their output, if not ~/.local/state/jobtide."),
    ] = None,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Run ScaledJobs as processes on this machine.

    Saving a file rolls out the change. The first Ctrl-C waits for running Jobs to finish, and the
    second terminates them. ScaledObjects need a cluster, and are ignored.
    """
    import asyncio

    from jobtide.api.policy import load_policy
    from jobtide.cli import logs
    from jobtide.scaledjob.local.manifests import Manifests
    from jobtide.scaledjob.local.runner import Runner
    from jobtide.scaledjob.local.state import StateError, private_folder
    from jobtide.tools.local.live import describe

    as_json = log_format == "json"
    streams, signals = logs.configure(log_level, json=as_json), Signals()
    streams.wait_at_exit(signals)
    output = streams.output
    try:
        manifests = Manifests(paths, functools.partial(_check, as_json=as_json))
        manifests.read()
        if not manifests.scaled_jobs:
            fail("there is no valid ScaledJob to run")
        root = private_folder(state_dir)
        runner = Runner(manifests, root, output.write_output, output.is_behind, describe)
        code = asyncio.run(_run(runner, load_policy().trusting(), signals, until_idle=until_idle))
    except StateError as error:
        fail(error)
    except KeyboardInterrupt:  # It came before anything listened.
        signals.received += 1
        raise
    raise typer.Exit(code)


def _check(sources: Sequence[SourceFile], *, as_json: bool) -> list[Finding]:
    import structlog

    from jobtide.scaledjob.local.cluster import ignored_objects
    from jobtide.tools.validate.report import validate_sources

    findings = validate_sources(sources, namespace="default", local=True).findings()
    findings += ignored_objects(document for source in sources for document in source.documents)
    if as_json:
        log = structlog.get_logger()
        levels = {"error": log.error, "warning": log.warning, "note": log.info}
        for finding in findings:
            levels[finding.severity](str(finding))
    else:
        echo_findings(findings)
    return findings


async def _run(runner: Runner, policy: Policy, signals: Signals, *, until_idle: bool) -> int:
    import asyncio

    import structlog

    log = structlog.get_logger()
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    signals.listen(lambda: loop.is_closed() or loop.call_soon_threadsafe(signalled.set))
    async with runner.running(policy):
        while not (signals.handled and runner.is_done()):
            if until_idle and not signals.handled:
                if (faults := runner.faults_once_idle()) is not None:
                    for fault in faults:
                        log.error(fault)
                    return 1 if faults else 0
            elif signals.handled > 1:
                # Each time round, for a Job that had not been listed yet.
                await runner.terminate()
            if not signals.unhandled:
                signalled.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(signalled.wait(), 0.1)
            if not signals.unhandled:
                continue
            if signals.handled + 1 == LAST_SIGNAL:
                break
            signals.handled += 1
            jobs = counted(len(runner.in_use() or ()), "Job")
            if signals.handled == 1:
                runner.drain()
                log.info(f"draining: waiting for {jobs}; Ctrl-C again to terminate")
            else:
                log.info(f"terminating {jobs}; Ctrl-C again to exit without waiting")
    return INTERRUPTED if signals.handled > 1 or until_idle else 0
