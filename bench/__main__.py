"""Measure an operator on a real control plane and Redis. Exits with 1 if a target is missed."""

import argparse
import os
import shlex
import sys
from dataclasses import replace

from bench import (
    accuracy,
    faults,
    fleet,
    large,
    neighbours,
    objects,
    replicas,
    replies,
    speed,
    workers,
)
from bench.figures import show
from bench.stage import Subject
from tests.support.crd_files import crds_in

MEASURES = {
    measure.__name__: measure
    for measure in (
        speed.latency,
        speed.burst,
        speed.slots,
        fleet.fleet,
        faults.takeover,
        faults.quota,
        accuracy.waves,
        accuracy.stream,
        workers.workers,
        neighbours.neighbours,
        replies.replies,
        replicas.replicas,
        objects.objects,
        large.large,
        large.large_objects,
    )
}
GROUPS = ("jobtide.sh", "keda.sh")
_FLEETS = ("fleet", "objects")
_SCALED_OBJECTS = ("replicas", "objects")
_LARGE = ("large", "large_objects")


def main() -> int:
    options = _parse()
    subject = Subject(
        polling_interval_s=options.polling_interval,
        fleet_size=options.fleet_size,
        large_size=options.large_size,
        window_s=options.window,
        bare_pods=options.bare_pods,
    )
    parts = {"adapter": options.adapter, "crds": options.crds}
    other = options.beside and replace(subject, command=options.beside, group="keda.sh", **parts)
    subject = subject if other else replace(subject, command=options.operator, **parts)
    print(f"{os.cpu_count()} cores\n")
    missed = []
    for name in options.measures:
        measure, both = MEASURES[name], name in (*_FLEETS, *_SCALED_OBJECTS)
        theirs = measure(other) if other else ()
        for group in [options.group] if options.group else GROUPS if both else GROUPS[:1]:
            load = os.getloadavg()[0]
            figures = measure(replace(subject, group=group))
            polls = "" if name in _FLEETS + _LARGE else f", {subject.polling_interval_s} s polls"
            title = f"{name}: {measure.__doc__}\n{group}{polls}, load average {load:.1f} before"
            show(title, figures, other=theirs)
            missed += [f"{name}, {group}: {figure.what}" for figure in figures if not figure.met]
    print("\n  ".join(["Missed:", *missed]) if missed else "Every target is met.")
    return 1 if missed else 0


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="measures:\n" + "\n".join(f"  {n:13} {m.__doc__}" for n, m in MEASURES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help="by default, all but large_objects")
    command = {"type": shlex.split, "metavar": "COMMAND"}
    either = parser.add_mutually_exclusive_group().add_argument
    either("--operator", **command, help="another operator, to measure in place of jobtide")
    either("--beside", **command, help="another operator of keda.sh, to measure as well")
    add("--adapter", **command, help="its external metrics API, for ScaledObjects")
    add("--crds", type=crds_in, metavar="FOLDER", help="its CRDs, as *.yaml files")
    add("--group", choices=GROUPS, help="by default jobtide.sh; both for fleets and ScaledObjects")
    add("--polling-interval", type=positive, default=30, metavar="S", help="not for a fleet; 30")
    add("--fleet-size", type=positive, default=1000, metavar="N", help="1000")
    add("--large-size", type=positive, default=10_000, metavar="N", help="10000")
    add("--window", type=positive, default=30, metavar="S", help="how long to watch a fleet; 30")
    add("--bare-pods", action="store_true", help="write a fleet's pods in the controllers' place")
    options = parser.parse_args()
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"no measure is called {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    if options.window < 30:
        parser.error("--window must be at least 30, since writes are counted over 30 s")
    group = "keda.sh" if options.beside else options.group
    if options.crds and group not in {crd["spec"]["group"] for crd in options.crds}:
        parser.error("--crds must define the API group of --group, or keda.sh with --beside")
    is_other = bool(options.operator or options.beside)
    if options.adapter and not is_other:
        parser.error("--adapter is for another operator; give --operator or --beside")
    if set(options.measures) & set(_LARGE) and (is_other or group == "keda.sh"):
        parser.error("the large fleets are for jobtide and jobtide.sh; use fleet with --fleet-size")
    left_out = _LARGE if is_other or group == "keda.sh" else ("large_objects",)
    if is_other and not options.adapter and group != "jobtide.sh":
        if set(options.measures) & set(_SCALED_OBJECTS):
            parser.error("the HPAs of keda.sh ScaledObjects need a metrics API; give --adapter")
        left_out += _SCALED_OBJECTS
    options.measures = options.measures or [name for name in MEASURES if name not in left_out]
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
