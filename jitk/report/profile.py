"""Shows where the time of a call goes, in a terminal and as a picture."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

from .explanation import Step
from .shown import ShownExplanation
from .terminal import duration, opening, printed, quoted

if TYPE_CHECKING:
    from .peaks import Peaks

_MOST_STEPS = 12
_COLOURS = {"kernel": "#4c78a8", "loop": "#54a24b", "numpy": "#f58518", "python": "#9d9d9d"}
_BAR_PIXELS = 240


class Profile:
    def __init__(self, explanation: ShownExplanation, plain_seconds: float, peaks: Peaks | None) -> None:
        self._explanation, self._peaks = explanation, peaks
        self.steps, self.seconds, self.plain_seconds = explanation.steps, explanation.seconds, plain_seconds

    def _summary(self) -> str:
        lead = self.plain_seconds / self.seconds
        times = f"{duration(self.seconds)}, and {duration(self.plain_seconds)} without jitk: {lead:.2f}x"
        return f"{self._explanation.function} takes {times}."

    def _rates(self, step: Step) -> str:
        if not (self._peaks and step.bytes and step.seconds):
            return ""
        moved, computed = step.bytes / step.seconds, step.operations / step.seconds
        of_memory = moved / self._peaks.bytes_per_second
        of_arithmetic = computed / (2 * step.lanes * self._peaks.vectors_per_second)
        rates = f"{moved / 1e9:.3g} GB/s ({of_memory:.0%} of memory's)"
        return rates + f", {computed / 1e9:.3g} GFLOP/s ({of_arithmetic:.0%} of peak)" * bool(computed)

    def _title(self, step: Step) -> str:
        return step.name + (f", {step.calls:,.0f} times" if step.calls > 1 and step.kind != "python" else "")

    def to_dict(self) -> dict[str, Any]:
        steps = [step._asdict() | {"lines": [line._asdict() for line in step.lines]} for step in self.steps]
        return self._explanation.to_dict() | {
            "seconds": self.seconds,
            "plain_seconds": self.plain_seconds,
            "steps": steps,
        }

    def breakdown(self) -> str:
        lines = [*printed(opening(self._explanation)), ""]
        for step in self.steps[:_MOST_STEPS]:
            lines.append(f"{duration(step.seconds):>9} {step.seconds / self.seconds:>4.0%}  {self._title(step)}")
            lines += [
                *([f"{'':16}{rates}"] if (rates := self._rates(step)) else []),
                *(f"{'':8}{x}" for x in quoted(step.lines)),
            ]
        if others := self.steps[_MOST_STEPS:]:
            lines.append(f"{duration(sum(step.seconds for step in others)):>9}       {len(others)} shorter steps")
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self._summary()}\n{self.breakdown()}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from .notebook import cells_of, source_lines, table  # which imports Pygments

        rows = []
        for step in self.steps[:_MOST_STEPS]:
            width = max(_BAR_PIXELS * step.seconds / self.seconds, 1)
            filled = f'<rect width="{width:.0f}" height="14" fill="{_COLOURS[step.kind]}"/>'
            bar = f'<svg width="{_BAR_PIXELS}" height="14">{filled}</svg>'
            title = f"{escape(self._title(step))}<br>{escape(self._rates(step))}"
            rows.append([bar, duration(step.seconds), title, source_lines(step.lines)])
        limits = table(map(cells_of, opening(self._explanation)))
        return f"<div><p><b>{escape(self._summary())}</b></p>{limits}{table(rows)}</div>"
