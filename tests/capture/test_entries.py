"""The registry of other people's objects, with an entry for a diagonal matrix of its own."""

import operator
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from jitk.capture import entries
from jitk.trace.compound import Assembly, Compound, Structure, structure_of


class Diagonal:
    __module__ = "diagonals"

    def __init__(self, data):
        self.data = data

    def __matmul__(self, vector):
        return self.data * vector

    def inverse(self):
        return Diagonal(1 / self.data)

    def clear(self):
        self.data = np.zeros_like(self.data)


class TracedDiagonal(Structure):
    def __init__(self, trace, data, given=None):
        super().__init__(trace, Diagonal, given)
        self.data = data

    def assemble(self):
        return Assembly(Diagonal, self.data)


def taken_apart(trace, given, name):
    data = trace.capture.enter(given.value.data, trace.script.attribute(given.source, "data"), name)
    return TracedDiagonal(trace, data, given)


def traced(trace, call):
    matrix, *others = call.args
    data = structure_of(matrix).data
    if call.function is operator.matmul:
        return data * others[0]
    if call.function is Diagonal.inverse:
        return Compound(TracedDiagonal(trace, 1 / data))
    return data if call.function is getattr and others == ["data"] else NotImplemented


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    entry = SimpleNamespace(accepts=lambda _: True, claims=lambda _: False, taken_apart=taken_apart, traced=traced)
    monkeypatch.setitem(sys.modules, "diagonals_entry", entry)
    monkeypatch.setitem(entries.ENTRIES, "diagonals", "diagonals_entry")


def relaxed(matrix, x):
    while np.abs(x).max() > 1e-3:
        x = x - 0.5 * (matrix.inverse() @ (matrix @ x)) + 0 * matrix.data[0]
    return x, matrix.inverse(), matrix


def test_an_entrys_objects_are_taken_apart_used_in_loops_and_put_together():
    jitted = jitk.jit(relaxed, strict=True)
    for seed in range(3):
        matrix, x = Diagonal(noise(8, seed=seed)), noise(8, seed=9) * 10**seed
        assert_same(got := jitted(matrix, x), relaxed(matrix, x))
        assert got[2] is matrix
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def cleared(matrix, x):
    inverse = matrix.inverse()
    before = inverse @ x
    inverse.clear()
    return before, inverse @ x


def test_what_the_entry_refuses_is_done_on_the_real_object():
    jitted, matrix, x = jitk.jit(cleared), Diagonal(noise(5000)), noise(5000, seed=1)
    for _ in range(3):
        assert_same(jitted(matrix, x), cleared(matrix, x))
