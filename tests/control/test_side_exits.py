"""A compiled loop that has written to the caller's arrays leaves to Python where it stands, and takes nothing back."""

import itertools
import math
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from oracle import aliasing, assert_same, outcome

import jitk
from jitk.trace import supervisor

Pair = namedtuple("Pair", "low high")
COUNT = 300


def squares(out, at):
    total = 0
    for i in range(len(at)):
        out[i] += 1
        total += int(at[i]) * int(at[i])
        out[i] *= 3
    return total


def nested(out, at):
    seen, product = [], 1
    for i, value in enumerate(at):
        for j in range(i % 7, 0, -2):
            out[j] += 1
            if j == 3:
                continue
            product = int(value) * int(value) * j
            seen.append(j)
        else:
            out[i] -= 1
        if i > 250:
            break
    return seen, product, i


def with_while(out, at):
    i, total = 0, 0.0
    while i < len(at):
        out[i] += 1
        if i % 2:
            total += float(int(at[i]) ** 2 % 1000)
        else:
            total -= int(at[i]) ** 3 % 7
        i += 1
    else:
        out[0] = -1
    return total


def bump(out, i, value):
    out[i] += 1
    wide = int(value) * int(value)
    out[i - 1] += wide % 5
    return wide


def through_a_helper(out, at):
    total = 0
    for i in range(len(at)):
        out[0] += bump(out, i, at[i]) % 3 + bump(out, 0, at[i]) % 2
        total = max(total, bump(out, i, at[i]) if i % 2 else 1)
    return total


def own_arrays(out, at):
    a, b = np.zeros(40), np.ones(40)
    for i in range(len(at)):
        scratch = np.zeros((2, 20))
        row, doubled = scratch[1], a * 2
        a, b = b, a
        out[i] += 1
        big = int(at[i]) * int(at[i]) % 11
        row[3] = big
        a[i % 40] = scratch[1, 3] + doubled[0]
    return a, b


def swapped(out, at):
    a, b = out, np.zeros(len(out))
    for i in range(len(at)):
        a[i] += 1
        b[i], a[0] = i, int(at[i]) * int(at[i]) % 9
        a, b = b, a
    return a, b


def over_objects(out, at):
    for i, (k, value) in enumerate(zip(reversed(range(len(at))), at, strict=True)):
        for name, pair in (("a", Pair(i, k)), ("b", Pair(k, i))):
            out[pair.low] += len(name)
            out[pair.high] += int(value) * int(value) % 3
    return out


def growing(out, at):
    queue = [0]
    for i in range(len(at)):
        queue.append(i)
        for node in queue:
            out[node] += int(at[node]) ** 2 % 7
            if at[node] > 2**31 and len(queue) < 210:
                queue.append(1)
    return queue


def in_a_block(out, at):
    total = 0
    try:
        if len(out) > 3:
            for i, j in itertools.product(range(len(at)), range(2)):
                out[i] += j
                total += int(at[i]) ** 2
    finally:
        out[0] = 7
    return total


def in_a_helper(out, at):
    return squares(out, at) + 1, out * 2


def in_a_closure(out, at):
    def inner(step=1):
        total = 0
        for i in range(0, len(at), step):
            out[i] += 1
            total += int(at[i]) ** 2
        return total

    return inner() - inner()


def with_an_inner_function(out, at):
    offset = len(at)

    def squared(i, scale=3):
        return scale * int(at[i]) * int(at[i]) + offset

    total = 0
    for i in range(len(at)):
        out[i] += 1
        total += squared(i)
    return total


def drawn(out, at, rng):
    total = 0
    for i in range(len(at)):
        total += int(rng.integers(3)) * int(at[i]) ** 2 + int(rng.integers(2))
        out[i] += sum(np.float64(rng.random()) * (int(at[i]) ** 2 % 5) for _ in range(9))
    return total


def counted(out, at, state):
    for i in range(len(at)):
        state.steps += 1
        state.total += int(at[i]) * int(at[i])
        out[i] = state.steps
    state.last = i


class State:
    def __init__(self):
        self.steps = self.total = self.last = 0


def arguments(function, wide_at=None):
    at = np.arange(COUNT)
    if wide_at is not None:
        at[wide_at] = 2**40
    extra = {drawn: [np.random.default_rng(0)], counted: [State()]}.get(function, [])
    return [np.zeros(COUNT), at, *extra]


@pytest.fixture
def exits(monkeypatch):
    """The side exits that have been taken."""
    taken, finish = [], supervisor.Supervisor.finish
    monkeypatch.setattr(supervisor.Supervisor, "finish", lambda *x, **k: taken.append(1) or finish(*x, **k))
    return taken


def agrees(jitted, make):
    ours, theirs = make(), make()
    (got, raised), (want, expected) = outcome(jitted, *ours), outcome(jitted.__wrapped__, *theirs)
    if type(raised) is not type(expected):
        raise AssertionError(f"raised {raised!r} where Python raises {expected!r}") from raised
    assert_same([got, ours], [want, theirs])
    assert aliasing(got, ours) == aliasing(want, theirs)


REPLAYED = [squares, nested, with_while, through_a_helper, own_arrays, swapped, over_objects, growing, in_a_block]
REPLAYED += [in_a_helper, in_a_closure, with_an_inner_function, drawn, counted]


@pytest.mark.parametrize("function", REPLAYED)
def test_a_replay_leaves_by_the_side(function, exits):
    jitted = jitk.jit(function, strict=True)
    for wide_at in (None, None, 200, 201, 0, COUNT - 1, None):
        agrees(jitted, lambda wide_at=wide_at: arguments(function, wide_at))
    assert jitted.stats.traces == 1 and exits


@pytest.mark.parametrize("function", REPLAYED)
def test_a_trace_leaves_by_the_side(function, exits):
    jitted = jitk.jit(function, strict=True)
    for wide_at in (200, None, 201):
        agrees(jitted, lambda wide_at=wide_at: arguments(function, wide_at))
    assert exits


def gather(out, x, at):
    for i in range(len(at)):
        out[i] += x[at[i]]


def roots(out, x, at):
    for i in range(len(at)):
        for j in range(8):
            out[i] += 1
            out[i] = math.sqrt(out[i] + at[i] - j + 8)


def logarithms(out, x, at):
    for i in range(len(at)):
        if x[i] > 0:
            out[i] = math.floor(math.log(at[i] + 2) + math.exp(math.sin(i)))


def signed(out, x, at):
    for i in range(len(at)):
        out[i] += at[i]
        if math.sqrt(out[i]) > 3:
            x[i] = 0


@pytest.mark.parametrize(
    ("function", "is_threaded"), [(gather, True), (roots, True), (logarithms, True), (signed, False)]
)
def test_a_loop_that_fails_has_made_the_earlier_writes_and_no_later_one(function, is_threaded):
    def make(bad=None):
        at = np.arange(100_000)
        at[bad or 0] = -(10**6) if bad else 0
        return [np.zeros(len(at)), np.ones(len(at)), at]

    jitted = jitk.jit(function, strict=True)
    for bad in (None, 70_001, None):  # a raised loop guesses that its checks hold, until one does not
        agrees(jitted, lambda bad=bad: make(bad))
    traces = jitted.stats.traces
    for bad in (70_001, None, 3):
        agrees(jitted, lambda bad=bad: make(bad))
    assert jitted.stats.traces == traces and jitted.explain(*make()).loops[0].is_threaded == is_threaded


def test_a_few_writes_copy_no_huge_array():
    jitted, out = jitk.jit(squares, strict=True), np.zeros(40_000_000)
    tracemalloc.start()
    for wide_at in (None, None, 5):
        jitted(out, arguments(squares, wide_at)[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 10 and out[0] == 39


def test_an_empty_row_stays_compiled():
    def totals(starts, at, weights, x):
        out = np.empty(len(starts) - 1)
        for i in range(len(out)):
            out[i] = weights[starts[i] : starts[i + 1]] @ x[at[starts[i] : starts[i + 1]]]
        return out

    rng, jitted = np.random.default_rng(0), jitk.jit(totals, strict=True)
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 5, 400))])
    args = starts, rng.integers(0, 400, starts[-1]), rng.random(starts[-1]), rng.random(400)
    for _ in range(3):
        assert_same(jitted(*args), totals(*args), ulp=4)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_a_view_of_all_of_an_array_is_a_view():
    def prefix(x, limit):
        head = x[:0]
        for i in range(len(x)):
            if x[i] > limit:
                break
            head = x[: i + 1]
        return head

    jitted, x = jitk.jit(prefix, strict=True), np.ones(COUNT)
    for _ in range(2):
        head = jitted(x, 2.0)
        assert head is not x and np.shares_memory(head, x) and len(head) == len(x)
    assert jitted.stats.traces == 1


@pytest.mark.parametrize("steps", [3, 4, 11])
def test_arrays_that_begin_at_one_address_are_told_apart(steps):
    def swapping(a, b, steps):
        c = b.copy()
        for t in range(steps):
            a, c = c, a
            c[t // 4] = c[t // 4 - 1] + 1
        return c - b, a, c

    def arguments():
        a = np.arange(98.0).reshape(7, 14)[:, ::-2]
        return a, a.T, steps

    assert_same(jitk.jit(swapping)(*arguments()), swapping(*arguments()))


def test_a_loop_returns_either_of_two_arguments_that_overlap():
    def take_turns(x, y, steps):
        for _ in range(steps):
            x[0] += 1
            x, y = y, x
        return y

    jitted, whole = jitk.jit(take_turns, strict=True), np.zeros(9)
    x, y = whole[:-1], whole[1:]
    assert [jitted(x, y, steps) is (x if steps % 2 else y) for steps in range(40, 44)] == [True] * 4
    assert (whole[:3].tolist(), jitted.stats.numpy_calls) == ([84, 82, 0], 0)
