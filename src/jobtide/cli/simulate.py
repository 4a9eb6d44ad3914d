"""`jobtide simulate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from jobtide.cli.output import echo_findings, fail

if TYPE_CHECKING:
    from jobtide.cli.simulate_view import Result
    from jobtide.manifests.values import Manifest
    from jobtide.tools.simulate.choices import Choices
    from jobtide.tools.simulate.traffic import TimeRange

_CHART_SUFFIXES = (".png", ".svg", ".pdf")
_LONGEST_S = 86_400
_GRACE = "30s"


def _time(text: str) -> Any:
    return typer.Option(metavar="TIME", help=text)


def _count(text: str, *names: str, most: int | None = None) -> Any:
    return typer.Option(*names, metavar="N", min=1, max=most, help=text)


def simulate(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A file with a ScaledJob or ScaledObject, or - for standard input."
        ),
    ],
    name: Annotated[str, typer.Option(help="Which object, if there are several.")] = "",
    trigger: Annotated[
        str, typer.Option(help="Which trigger, by name or type.", show_default="the first")
    ] = "",
    burst: Annotated[int | None, _count("Send this many messages at once.")] = None,
    waves: Annotated[int, _count("How many bursts to send.")] = 1,
    every: Annotated[str, _time("The time between bursts.")] = "15s",
    rate: Annotated[
        float | None,
        typer.Option(
            help="Send a stream of this many messages a second, at random times.",
            show_default="few enough to stay below maxReplicaCount",
        ),
    ] = None,
    duration: Annotated[str, _time("How long the stream lasts.")] = "5m",
    arrivals: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Send one message for each row, in seconds or ISO time."),
    ] = None,
    pending: Annotated[str, _time("How long a pod is pending: a time, or a range.")] = "2s",
    boot: Annotated[str, _time("How long a worker runs before it takes a message.")] = "3s-5s",
    work: Annotated[str, _time("How long a worker needs for what it took.")] = "60s",
    grace: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="How long a ScaledObject's pod has to finish its work once it is removed.",
            show_default=_GRACE,
        ),
    ] = None,
    failure_rate: Annotated[
        float, typer.Option(help="The chance that a worker fails at its work, from 0 to 1.")
    ] = 0,
    worker: Annotated[
        Literal["pop", "keep"] | None,
        typer.Option(
            help="pop removes a message as the worker takes it; keep holds it until it is done.",
            show_default="what is usual for the trigger",
        ),
    ] = None,
    batch: Annotated[
        int | None,
        _count("Messages that a worker takes at once, if not a Job's target or a replica's one."),
    ] = None,
    loop: Annotated[
        bool, typer.Option("--loop", help="A Job's workers go on until the queue is empty.")
    ] = False,
    evidence: Annotated[
        Literal["total", "length", "tracked", "split", "counter", "named"] | None,
        typer.Option(
            help="What the trigger can count. total: waiting and running work as one number."
            " length: waiting work only. tracked: waiting work, at every change. split: waiting"
            " and running work apart. counter: those, and how many messages were ever taken."
            " named: those, and which pods are working.",
            show_default="what the real trigger counts",
        ),
    ] = None,
    target: Annotated[
        float | None,
        typer.Option(help="Messages for each Job or replica, in place of the manifest's target."),
    ] = None,
    lag: Annotated[
        str | None, _time("How late the count is. By default, the trigger's `staleness`, or 0.")
    ] = None,
    poll: Annotated[
        int | None, _count("Seconds between polls, in place of pollingInterval.", most=_LONGEST_S)
    ] = None,
    maximum: Annotated[
        int | None,
        _count("The most Jobs or replicas, in place of maxReplicaCount.", "--max", most=10**6),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a chart, as .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Compare the ways to scale on a made-up workload.

    It runs the operator's own scaling rules, with no cluster and no queue: a ScaledJob under each
    strategy, and a ScaledObject in each API group, with and without the busy label. The limits are
    200,000 messages and 31 days.
    """
    from jobtide.cli import simulate_view as view
    from jobtide.manifests.files import read_sources
    from jobtide.manifests.problems import SpecError
    from jobtide.tools.simulate import arrivals as make
    from jobtide.tools.simulate.choices import Choices, choose
    from jobtide.tools.simulate.traffic import Workers

    if sum(given is not None for given in (burst, rate, arrivals)) > 1:
        fail("give only one of --burst, --rate and --arrivals")
    if waves > 1 and burst is None:
        fail("--waves repeats a burst; add --burst")
    if not 0 <= failure_rate <= 1:
        fail(f"--failure-rate: got {failure_rate:g}; use a share from 0 to 1, such as 0.05")
    for option, value in (("--rate", rate), ("--target", target)):
        if value is not None and not 0.001 <= value <= 1e9:
            fail(f"{option}: got {value:g}; use a number from 0.001 to 1,000,000,000")
    if chart:
        _check_chart(chart)
    every_s = _seconds("--every", every, make.MAX_S)
    duration_s = _seconds("--duration", duration, make.MAX_S)
    workers = Workers(
        pending_s=_time_range("--pending", pending),
        boot_s=_time_range("--boot", boot),
        work_s=_time_range("--work", work),
        failure_rate=failure_rate,
        loops=loop,
    )
    grace_s = _seconds("--grace", _GRACE if grace is None else grace)
    times = make.bursts(burst, waves, every_s) if burst else None
    choices = Choices(
        trigger=trigger,
        poll_s=poll,
        maximum=maximum,
        evidence=evidence,
        target=target,
        lag_s=None if lag is None else _seconds("--lag", lag),
        workers=workers,
        batch=batch,
        keeps=worker == "keep" if worker else None,
        times=make.read_csv(arrivals) if arrivals else times,
        rate=rate,
        duration_s=duration_s,
        seed=seed,
    )

    sources = read_sources([file])
    findings = [finding for source in sources for finding in source.findings]
    echo_findings(findings)
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(2)
    document = choose((d for source in sources for d in source.documents), name, file)
    if grace is not None and document.kind == "ScaledJob":
        fail("--grace is for a ScaledObject, since scaling removes no Job; leave it out")
    try:
        if document.kind == "ScaledJob":
            result = _simulate_job(document.manifest, choices)
        else:
            result = _simulate_object(document.manifest, choices, grace_s)
    except SpecError as error:
        echo_findings(map(document.finding, error.problems))
        raise typer.Exit(2) from None

    (view.print_as_json if json else view.print_table)(result)
    if chart:
        from jobtide.tools.simulate.chart import draw

        try:
            draw(result.panels, result.title, result.line, chart)
        except OSError as error:
            fail(f"{chart}: {error.strerror}")


def _simulate_job(manifest: Manifest, choices: Choices) -> Result:
    from jobtide.cli.simulate_view import job_result
    from jobtide.tools.simulate.scaledjob.comparison import compare
    from jobtide.tools.simulate.scaledjob.scenario import scenario_of

    scenario = scenario_of(manifest, choices)
    return job_result(scenario, compare(scenario, choices.evidence))


def _simulate_object(manifest: Manifest, choices: Choices, grace_s: float) -> Result:
    from jobtide.cli.simulate_view import object_result
    from jobtide.tools.simulate.scaledobject.comparison import compare
    from jobtide.tools.simulate.scaledobject.scenario import scenario_of

    scenario = scenario_of(manifest, choices, grace_s)
    return object_result(scenario, compare(scenario))


def _check_chart(path: Path) -> None:
    """Before the simulation, so that nobody waits for a refusal."""
    from importlib.util import find_spec

    if path.suffix.lower() not in _CHART_SUFFIXES:
        fail(f"--chart: {path} must end in one of {', '.join(_CHART_SUFFIXES)}")
    if not path.parent.is_dir():
        fail(f"--chart: there is no folder {path.parent}; create it")
    if find_spec("matplotlib") is None:
        fail("--chart needs matplotlib; pip install 'jobtide[plot]'")


def _seconds(option: str, text: str, most_s: float = _LONGEST_S) -> float:
    from jobtide.api.durations import parse_duration

    try:
        seconds = parse_duration(f"{text.strip()}s" if text.strip()[-1:].isdigit() else text)
    except ValueError:
        fail(f'{option}: got "{text}"; use seconds, or a duration such as 90s, 5m or 24h')
    if seconds > most_s:
        fail(f"{option}: {text} is above the limit of {most_s / 3600:g}h")
    return seconds


def _time_range(option: str, text: str) -> TimeRange:
    first, _, second = text.partition("-")
    ends = (first, second) if first and second else (text, text)
    low, high = (_seconds(option, end) for end in ends)
    if low > high:
        fail(f"{option}: got {text}; put the shorter time first")
    return low, high
