"""A result beside its floor and its target, and the table that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table

TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str = ""
    floor: float | None = None
    most: float | None = None
    least: float | None = None
    relative: bool = False
    """The target is a multiple of the floor."""

    @property
    def judged(self) -> float:
        return self.value / self.floor if self.relative and self.floor else self.value

    @property
    def met(self) -> bool:
        too_high = self.most is not None and self.judged > self.most
        return not too_high and (self.least is None or self.judged >= self.least)

    @property
    def result(self) -> str:
        ratio = f" = {_amount(self.judged, TIMES)}" if self.relative else ""
        return _amount(self.value, self.unit) + ratio

    def cells(self) -> list[str]:
        unit = TIMES if self.relative else self.unit
        bounds = [("≥", self.least), ("≤", self.most)]
        if self.least == self.most:
            bounds = [("=", self.most)]
        target = ", ".join(f"{sign} {_amount(at, unit)}" for sign, at in bounds if at is not None)
        floor = "" if self.floor is None else _amount(self.floor, self.unit)
        verdict = ("met" if self.met else "MISSED") if target else ""
        return [self.what, self.result, floor, target, verdict]


def show(
    title: str, figures: Sequence[Figure], *, floor: str = "Floor", other: Sequence[Figure] = ()
) -> None:
    """`other` are another operator's figures, which get a column of their own."""
    table = Table("", "Result", floor, "Target", "", *["Other"] * bool(other), box=box.SIMPLE_HEAD)
    theirs = {figure.what: [figure.result] for figure in other}
    for figure in figures:
        cells = figure.cells() + theirs.get(figure.what, [])
        table.add_row(*cells, style=None if figure.met else "red")
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    console.print(title, style="bold")
    console.print(table)


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit in ("", "%", TIMES) else f"{number} {unit}"
