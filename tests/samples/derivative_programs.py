"""Transforms the generators' programs: the modes must agree with each other, and a batch with a loop."""

from unittest import mock

import numpy as np
from loop_programs import LoopProgram, defined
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
