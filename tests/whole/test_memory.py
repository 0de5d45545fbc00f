"""Long programs at random, whose planned temporaries are held against the memory that NumPy needs."""

import os
import random
import tracemalloc

import numpy as np
import pytest
from programs import Program

import jitk
from jitk.codegen.fuse import lifetimes
from jitk.codegen.graph import nodes

COUNT = max(int(os.environ.get("FUZZ_PROGRAMS", "0")) // 40, 25)
WITH_ROLLS = [38, 46, 50, 228, 356]  # long chains of work on arrays that are put together from parts
SIDE, SCALE = 128, 8  # NumPy runs on arrays that are this much shorter along each axis
STEPS = [
    "{0} = np.cumsum({1} * i, {3})",
    "{0} = {1} + np.sin({2})",
    "{0} += np.cumsum({1} + {2} * i, {3})",
    "{0} = {1} @ {2}",
    "{0} -= {1}.T * i",
    "{0} = {1} / ({2} * {2} + 1).sum({3}, keepdims=True)",
    "{0} = np.roll({1}, i, {3}) - {2}",
    "{0} = np.where({1} > i, {2}, np.exp({0}))",
    "{0}[1:] = {1}[:-1] * 0.5",
    "t += ({1} @ ({2} + i)).sum()",
    "{0} = np.maximum({0}, np.cumsum(x * i, {3}))",
]
EXCERPTS = [
    "y[-1]",
    "y[-5:].copy()",
    "y[-1] * 2 + 1",
    "y[np.array([1, 5, 7])]",
    "(y + 1j).cumsum()[-1]",
    "moved(y)[-1]",
]


def moved(y):
    y[1:] += y[:-1] * 2
    return y


def program(rng):
    lines = ["def f(x):", "    a, b, c, t = x + 1, x * 2, x - 3, 0.0"]
    for _ in range(rng.randint(1, 2)):
        lines.append(f"    for i in range({rng.randint(2, 40)}):")
        for step in rng.choices(STEPS, k=rng.randint(1, 4)):
            lines.append("        " + step.format(rng.choice("abc"), *rng.choices("abcx", k=2), rng.randrange(2)))
    return "\n".join([*lines, f"    return {rng.choice(['a', 'a + b + c', 'a.sum() + b.sum()'])}, t"])


@pytest.mark.parametrize("number", sorted({*range(COUNT), *WITH_ROLLS}))
def test_temporaries_stay_within_the_stated_bound(number):
    source, scope, x = program(random.Random(number)), {"np": np}, np.zeros((SIDE, SIDE))
    exec(source, scope)
    tracemalloc.start()
    with np.errstate(all="ignore"):
        scope["f"](x)
    numpys = tracemalloc.get_traced_memory()[1] * SCALE**2
    tracemalloc.stop()
    report = jitk.jit(scope["f"], strict=True).explain(jitk.Spec((SIDE * SCALE,) * 2, float))
    assert report.temporary_bytes <= 2 * numpys + (64 << 20), source


@pytest.mark.parametrize("join", [np.array, np.hstack, sum])
@pytest.mark.parametrize("excerpt", EXCERPTS)
def test_a_small_part_does_not_keep_its_array(excerpt, join):
    part = eval(f"lambda y: {excerpt}")

    def collect(x):
        return join([part(np.cumsum(x * k)) for k in tuple(range(2, 27))])

    report = jitk.jit(collect, strict=True).explain(jitk.Spec((2_000_000,), float))
    assert report.temporary_bytes <= 6 * 16_000_000


@pytest.mark.parametrize("number", range(COUNT))
def test_saving_memory_changes_no_result(number, monkeypatch):
    """Small arrays are taken for large ones."""
    monkeypatch.setattr(lifetimes, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(nodes, "_LARGE_BYTES", 0)
    monkeypatch.setattr(nodes, "_RECENT", number % 3)
    drawn = Program(random.Random(f"memory {number}"))
    with drawn.limits():
        drawn.check()
