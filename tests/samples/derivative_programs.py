"""Transforms the generators' programs: the modes must agree with each other, and a batch with a loop."""

from unittest import mock

import numpy as np
from loop_programs import LoopProgram, any_array_is_large, defined
from oracle import outcome
from programs import Program

import jitk
from jitk import trees
from jitk.codegen.procedure import adjoint


def _is_numeric(value):
    return isinstance(value, int | float | np.generic | np.ndarray)


def _total_of(function, args):
    """A scalar function of the real float arrays among the arguments, and those as float64."""
    chosen = [n for n, x in enumerate(args) if isinstance(x, np.ndarray) and x.dtype.kind == "f"]

    def total(*floats):
        given = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
        for n, x in zip(chosen, floats, strict=True):
            given[n] = x.copy()
        found = np.float64(0)
        for y in trees.leaves((function(*given), given)).values():
            if _is_numeric(y):
                found = found + np.sum(np.sin(np.real(z := y * np.float64(1)) + np.imag(z)))
        return found

    rng = np.random.default_rng(0)
    return total, tuple(np.array(rng.uniform(-3, 3, args[n].shape)) for n in chosen)


def _assert_close(got, want, program, scale=0.0):
    for ours, theirs in zip(got, want, strict=True):
        scale = max(scale, np.abs(theirs).max(initial=1))
        assert np.allclose(ours, theirs, 0, 2e-3 * scale), f"{ours}, not {theirs}, for {program}"


def _check(program, function, args):
    """Says whether the program could be used. NumPy sweeps an unrolled trace for the oracle."""
    total, point = _total_of(function, args)
    others = [tuple(x * factor for x in point) for factor in (1, -0.7, 1.3)]
    values, errors = zip(*(outcome(total, *other) for other in others), strict=True)
    if not all(x.ndim for x in point) or not point or any(errors) or not np.isfinite(values).all():
        return False
    gradient = jitk.grad(total, tuple(range(len(point))))
    want, refusal = outcome(gradient.__wrapped__, *point)
    assert refusal is None or isinstance(refusal, jitk.UnsupportedError), f"{refusal!r} for {program}"
    if refusal or not all(np.abs(x).max(initial=0) < 1e4 for x in want):
        return False
    with mock.patch.multiple(adjoint, SHORTEST_STRETCH=3, _STATES_IN_FIRST_STRETCH=0), np.errstate(all="ignore"):
        for _ in range(2):
            _assert_close(gradient(*point), want, program)
        terms = np.concatenate([(a * b).ravel() for a, b in zip(want, point, strict=True)])
        _assert_close(jitk.jvp(total, point, point), (values[0], terms.sum()), program, np.abs(terms).sum())
        _assert_close([jitk.vmap(total)(*map(np.stack, zip(*others, strict=True)))], [values], program)
    return True


class DifferentiatedProgram(Program):
    def check(self):
        scope = {"np": np}
        exec(self.source, scope)
        is_usable = not self.raises and "'f2'" not in self.source and all(np.size(x) < 5000 for x in self.arguments())
        return is_usable and _check(self, scope["program"], self.arguments())


class DifferentiatedLoops(LoopProgram):
    def check(self):
        self.dtypes, self.length, self.has_specials = (
            dict.fromkeys(self.dtypes, np.dtype("f8")),
            min(self.length, 13),
            False,
        )
        with self.limits(2):
            return _check(self, defined(self.source), self.arguments(1))


class DifferentiatedSteps:
    """A loop of statements on whole arrays, all of which count as large, so that kernels do its work."""

    VALUES = (
        *("{a}", "{a} * s", "np.roll({a}, 1, {axis})", "{a}[::-1]", "{a} @ w / 9", "table[:, t]", "table[:, {other}]"),
        *("{a}.mean({axis}, keepdims=True) + {b}", "{a} / (1 + np.abs({b}).max())", "np.cumsum({a}, {axis}) / 9"),
        *("np.where({a} > 0.1, {b}, s)", "{a}[:, at]", "{a}.astype('f4')", "{a} * w[t % 6]"),
    )
    STATEMENTS = (
        *["{a} = np.sin({x}) * 0.9 + {y} / 9"] * 3,
        *("{a}, {b} = {b}, {a}", "{a} = {b}", "{a} += np.tanh({x}) / 9", "{a}[1:] = np.sin({x})[:-1]"),
        *("{a}[:, t % 6] = np.cos({x}).mean(1)", "table[:, t] = np.sin({x})", "table[:, {other}] *= np.cos({x})"),
        *("s = np.sin(s + ({x}).mean())", "{a}[t % 5, 2] *= np.cos(s)", "np.add.at({a}, (1, at), np.sin({x})[0] / 9)"),
        "for i in range(1, 5): {a}[i] = np.sin({b}[i - 1] + s)",
        *("if ({x}).sum() > 0: {a} = np.cos({y})", "if s > 0.3: {a}[2:] *= s", "if t > 7 and s > 0: break"),
    )

    def __init__(self, rng):
        self.rng = rng
        lines = [self._filled(rng.choice(self.STATEMENTS)) for _ in range(rng.randint(2, 6))]
        head = ["def f(a, b, w, table, at):", "    s, c = w[0, 0], a", "    for t in range(11):"]
        self.source = "\n".join([*head, *(f"        {line}" for line in lines), "    return a * 1, c * s\n"])

    def __repr__(self):
        return self.source

    def _filled(self, text):
        rng, (a, b) = self.rng, self.rng.sample("abc", 2)
        values = {name: self._filled(rng.choice(self.VALUES)) for name in "xy" if f"{{{name}}}" in text}
        return text.format(a=a, b=b, axis=rng.choice("01"), other=rng.choice(["0", "10 - t", "t // 2"]), **values)

    def check(self):
        args = [*(np.empty(shape) for shape in [(5, 6), (5, 6), (6, 6), (5, 11, 6)]), np.array([3, 0, 3, 5, 1, 1])]
        with any_array_is_large():
            return _check(self, defined(self.source), args)
