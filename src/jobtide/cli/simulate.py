"""`jobtide simulate`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobtide.cli.output import echo_findings, fail

if TYPE_CHECKING:
    from jobtide.api.scaledjob.model import ScaledJob
    from jobtide.api.triggers import TriggerSpec
    from jobtide.manifests.files import Document
    from jobtide.tools.simulate.queue import Gauge
    from jobtide.tools.simulate.world import Span

_CHART_SUFFIXES = (".png", ".svg", ".pdf")
_LONGEST_S = 86_400


class EvidenceKind(StrEnum):
    total = "total"
    length = "length"
    tracked = "tracked"
    apart = "split"
    counter = "counter"
    named = "named"


class Style(StrEnum):
    pop = "pop"
    keep = "keep"


def _time(text: str) -> Any:
    return typer.Option(metavar="TIME", help=text)


def simulate(
    file: Annotated[str, typer.Argument(help="A file with a ScaledJob, or - for standard input.")],
    name: Annotated[str, typer.Option(help="The ScaledJob, if there are several.")] = "",
    trigger: Annotated[str, typer.Option(help="The trigger's name or type; else the first.")] = "",
    burst: Annotated[int | None, typer.Option(min=1, help="Messages that arrive at once.")] = None,
    waves: Annotated[int, typer.Option(min=1, help="How many bursts.")] = 1,
    every: Annotated[str, _time("Between bursts.")] = "15s",
    rate: Annotated[
        float | None,
        typer.Option(help="Messages a second, at random. By default, few enough for the maximum."),
    ] = None,
    duration: Annotated[str, _time("How long the stream lasts.")] = "5m",
    arrivals: Annotated[
        Path | None, typer.Option(metavar="CSV", help="One message a row: seconds or ISO times.")
    ] = None,
    pending: Annotated[str, _time("Until a pod runs; a time, or a range such as 3s-5s.")] = "2s",
    boot: Annotated[str, _time("From then until it takes a message.")] = "3s-5s",
    work: Annotated[str, _time("To do what it took.")] = "60s",
    failure_rate: Annotated[float, typer.Option(help="The share of takes that fail, 0 to 1.")] = 0,
    worker: Annotated[
        Style | None,
        typer.Option(
            help="Remove a message when taken, or keep it until done. By default, as suits the"
            " trigger."
        ),
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(min=1, help="Messages that a worker takes at once. By default, its share."),
    ] = None,
    loop: Annotated[
        bool, typer.Option("--loop", help="Workers go on until the queue is empty.")
    ] = False,
    evidence: Annotated[
        EvidenceKind | None,
        typer.Option(
            help="What the trigger sees. total: waiting plus held; length: waiting; tracked: that,"
            " at each change; split: waiting and held; counter: also takes; named: also which pods"
            " hold work. By default, what this trigger sees."
        ),
    ] = None,
    target: Annotated[
        float | None, typer.Option(help="Messages for one Job, in place of the trigger's.")
    ] = None,
    lag: Annotated[
        str | None, _time("How far the count lags. By default, its staleness, or 0.")
    ] = None,
    poll: Annotated[
        int | None,
        typer.Option(min=1, max=_LONGEST_S, help="Seconds, in place of pollingInterval."),
    ] = None,
    maximum: Annotated[
        int | None, typer.Option("--max", min=1, max=10**6, help="In place of maxReplicaCount.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Compare the five strategies on a made-up workload, with the real planner.

    Needs no cluster and no queue. The limits are 200,000 messages and 31 days.
    """
    from msgspec.structs import replace

    from jobtide.cli.simulate_view import print_json, print_table, title
    from jobtide.tools.simulate import arrivals as make
    from jobtide.tools.simulate.comparison import compare
    from jobtide.tools.simulate.scenario import Scenario, easy_rate, suited
    from jobtide.tools.simulate.world import Workers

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
        pending_s=_span("--pending", pending),
        boot_s=_span("--boot", boot),
        work_s=_span("--work", work),
        failure_rate=failure_rate,
        loops=loop,
    )

    scaled_job, gauges = _load(file, name, trigger, evidence)
    gauge = gauges[scaled_job.scaling.strategy]
    scaling = replace(
        scaled_job.scaling,
        polling_interval_s=poll or scaled_job.scaling.polling_interval_s,
        max_replicas=maximum or scaled_job.scaling.max_replicas,
    )
    scaled_job = replace(scaled_job, scaling=scaling)
    lag_s = gauge.lag_s if lag is None else _seconds("--lag", lag)
    gauge = replace(gauge, target=target or gauge.target, lag_s=lag_s)
    try:
        keeps = worker == "keep" if worker else None
        workers = suited(workers, scaled_job, gauge, batch=batch, keeps=keeps)
        if arrivals:
            times = make.read_csv(arrivals)
        elif burst:
            times = make.bursts(burst, waves, every_s)
        else:
            rate = rate or easy_rate(scaled_job, workers, duration_s)
            times = make.stream(rate, duration_s, seed)
    except make.WorkloadError as error:
        fail(error)

    scenario = Scenario(scaled_job, gauge, workers, times, seed)
    runs = compare(scenario, {name: each.includes_held for name, each in gauges.items()})
    (print_json if json else print_table)(scenario, [run.outcome for run in runs])
    if chart:
        from jobtide.tools.simulate.chart import draw

        try:
            draw(runs, title(scenario), chart)
        except OSError as error:
            fail(f"{chart}: {error.strerror}")


def _check_chart(path: Path) -> None:
    """Before the simulation, so that nobody waits for a refusal."""
    from importlib.util import find_spec

    if path.suffix.lower() not in _CHART_SUFFIXES:
        fail(f"--chart: {path} must end in one of {', '.join(_CHART_SUFFIXES)}")
    if not path.parent.is_dir():
        fail(f"--chart: there is no folder {path.parent}; create it")
    if find_spec("matplotlib") is None:
        fail("--chart needs matplotlib; pip install 'jobtide[plot]'")


def _load(
    file: str, name: str, trigger: str, evidence: EvidenceKind | None
) -> tuple[ScaledJob, dict[str, Gauge]]:
    """With a gauge for each strategy, since what a trigger counts may depend on it."""
    from msgspec.structs import replace

    from jobtide.api.scaledjob.parse import parse_scaled_job
    from jobtide.manifests.problems import SpecError
    from jobtide.scaledjob.usage import spec_under
    from jobtide.tools.simulate.comparison import STRATEGIES, under
    from jobtide.tools.simulate.gauges import gauge_of

    document = _document(file, name)
    try:
        scaled_job = parse_scaled_job(document.manifest)
        spec = _trigger(scaled_job, trigger)
        gauges: dict[str, Gauge] = {
            strategy: gauge_of(
                spec_under(spec, under(scaled_job, strategy).scaling),
                evidence.value if evidence else None,
            )
            for strategy in STRATEGIES
        }
    except SpecError as error:
        echo_findings(map(document.finding, error.problems))
        raise typer.Exit(2) from None
    # The gauge now carries both settings.
    spec = replace(spec, includes_held=None, stale_s=None)
    return replace(scaled_job, triggers=(spec,)), gauges


def _document(file: str, name: str) -> Document:
    from jobtide.manifests.files import ReadError, read_sources

    try:
        sources = read_sources([file])
    except ReadError as error:
        fail(error)
    findings = [finding for source in sources for finding in source.findings]
    echo_findings(findings)
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(2)
    found = [d for source in sources for d in source.documents if d.kind == "ScaledJob"]
    if not found:
        fail(f"{file}: holds no ScaledJob")
    chosen = [d for d in found if name in ("", d.name, f"{d.namespace}/{d.name}")]
    if len(chosen) != 1:
        names = ", ".join("/".join(filter(None, (d.namespace, d.name))) for d in found)
        fail(f"{file}: choose one ScaledJob with --name: {names}")
    return chosen[0]


def _trigger(scaled_job: ScaledJob, wanted: str) -> TriggerSpec:
    found = [spec for spec in scaled_job.triggers if wanted in ("", spec.label, spec.type)]
    if not found:
        labels = ", ".join(spec.label for spec in scaled_job.triggers)
        fail(f"--trigger: there is no {wanted}; use one of {labels}")
    return found[0]


def _seconds(option: str, text: str, most_s: float = _LONGEST_S) -> float:
    from jobtide.api.durations import parse_duration

    try:
        seconds = parse_duration(f"{text.strip()}s" if text.strip()[-1:].isdigit() else text)
    except ValueError:
        fail(f'{option}: got "{text}"; use seconds, or a duration such as 90s, 5m or 24h')
    if seconds > most_s:
        fail(f"{option}: {text} is above the limit of {most_s / 3600:g}h")
    return seconds


def _span(option: str, text: str) -> Span:
    first, _, second = text.partition("-")
    ends = (first, second) if first and second else (text, text)
    low, high = (_seconds(option, end) for end in ends)
    if low > high:
        fail(f"{option}: got {text}; put the shorter time first")
    return low, high
