"""Random programs that select, count, gather and search, with the sizes of their quick ways brought down to suit."""

import linecache
from contextlib import ExitStack
from unittest import mock

import numpy as np
from oracle import aliasing, assert_same, outcome

import jitk

AS_IF_LARGE = {
    "codegen.fuse.witnesses._FEWEST_WITNESSES": 4,
    "codegen.schedule.bands.FEWEST_BANDED_COLUMNS": 3,
    "numpy_api.counting._CHUNK": 8,
    "numpy_api.counting._ELEMENTS_PER_BIN": 1,
    "numpy_api.counting._WORTH_A_STOP": 4,
    "numpy_api.packing.SMALLEST_GATHERED": 4,
    "numpy_api.quantiles._FEWEST_NETWORKS": 2,
    "numpy_api.selection.SMALLEST_GATHERED": 4,
    "numpy_api.sorting._LONG": range(4, 1000),
    "backend.stored._edition": lambda: "irregular",
}
# All values are small whole numbers, so sums are exact in any order.
_FIELDS = {
    "x": ["x", "y", "(x + y)", "x[::-1]", "m[:, 1]", "table[i]", "table[i - 3]"],
    "i": ["i", "(i // 2)", "i[::-1]", "i.astype('i2')", "abs(y).astype(int)"],
    "k": ["k", "k", "~k", "(x > 0)", "(k & (y < 3))", "(i % 3 == 0)"],
}
_WRITES = """k[::3] = {k}[::3]; k = {k}; k &= y > -4; x[{k}] = 2; x[k] = {x}[k]; x += 1; y = {x} - 1
    y[k] -= 1; i[1] = 3; i = (i + 1) % 9; table[2] += 1; m[0] = m.sum(0) % 5; np.add.at(table, {i}, 1)
    x[:] = table[{i}]; m[k] = 1"""
_RESULTS = """{x}[{k}][::-1]; ({x}[k] * {x}[k]).cumsum(); m[{k}][1:]; m.T[:, {k}][::-1]; m[m > 0][::2]
    np.flatnonzero({k}); {x}[k][{x}[k] > 0][1:]; np.bincount({i}); np.bincount({i}, {x}); np.bincount({i}, {x}, 9)
    np.bincount({i}[k], None, 9); np.bincount({i}[k], {x}[k], 10); np.bincount({i}[{k}], {x}[{k}])
    np.histogram({x}[k], 5, (-4, 6), weights={x}[k])[0]; table[{i}] * {x}; m[{i}]; m[{i}, {i} % 3] + table[{i}]
    m[:, :3][{i}] * 2; np.searchsorted(np.sort(table), {x}, 'right'); np.searchsorted(np.sort({x}), table)
    {x} @ m; m.max(0); (m * m).sum(0); (m > 3).any(0); np.median(m, 1); np.argsort({x}, kind='stable')
    folded(np.add, {i}, {x}); folded(np.maximum, {i}, {i}); folded(np.add, {i} - 1, i)"""


def folded(ufunc, index, values):
    ufunc.at(totals := np.zeros(9, values.dtype), index, values)
    return totals


class IrregularProgram:
    def __init__(self, rng):
        self.rng, self.rows, self.columns = rng, rng.choice([17, 33, 64, 90]), rng.choice([3, 5, 9, 37])
        lines, names = [], [f"r{number}" for number in range(rng.randint(1, 4))]
        for name in names:
            lines += [self._line(_WRITES) for _ in range(rng.choice([0, 0, 1, 2]))]
            lines.append(f"{name} = {self._line(_RESULTS)}")
        if rng.random() < 0.4:
            lines += [f"if step % 2: {self._line(_WRITES)}", *(f"total += {name}.sum()" for name in names)]
            lines, names = ["total = 0.0", "for step in range(steps):", *(f"    {x}" for x in lines)], ["total"]
        lines.append(f"return {', '.join(names)},")
        self.source = "\n    ".join(["def program(x, y, i, k, m, table, steps):", *lines])

    def __repr__(self):
        return self.source

    def _line(self, choices):
        first, *parts = self.rng.choice(choices.replace("\n", ";").split(";")).strip().split("{")
        return first + "".join(self.rng.choice(_FIELDS[part[0]]) + part[2:] for part in parts)

    def _arguments(self, turn):
        rng, rows = np.random.default_rng([self.rows, turn]), self.rows + 3 * (turn > 2)
        x, y, m, table = (rng.integers(-5, 6, shape) * 1.0 for shape in (rows, rows, (rows, self.columns), 9))
        i = rng.integers(0, 9, rows)
        i[-1] = [8, 8, 11, 8, -1][turn]
        return x, y, i, rng.random(rows) < [0.6, 0.5, 0.9, 0, 0.4][turn], m, table, 40

    def check(self):
        name = f"<irregular {hash(self.source)}>"
        linecache.cache[name] = len(self.source), None, self.source.splitlines(True), name
        exec(compile(self.source, name, "exec"), scope := {"np": np, "folded": folded, "__name__": __name__})
        jitted = jitk.jit(scope["program"], strict=True)
        with ExitStack() as stack:
            for path, value in AS_IF_LARGE.items():
                stack.enter_context(mock.patch(f"jitk.{path}", value))
            for turn in range(5):
                ours, theirs = self._arguments(turn), self._arguments(turn)
                (got, raised), (want, expected) = outcome(jitted, *ours), outcome(scope["program"], *theirs)
                if isinstance(raised, jitk.UnsupportedError) and "fault" not in str(raised):
                    return False
                assert type(raised) is type(expected), f"{raised!r} where NumPy raises {expected!r}, in {self}"
                assert_same((got, ours), (want, theirs))
                assert aliasing(got, ours) == aliasing(want, theirs)
        return True
