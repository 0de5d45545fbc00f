"""Nothing that others can see is taken back or done twice, and nothing that another thread does is lost."""

import functools
import itertools
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from oracle import assert_same, noise, outcome
from threads import meanwhile

import jitk

N = 100_000


def jittered(x, rng, limit):
    y = np.tanh(x + rng.standard_normal(len(x))) * 2
    return y / 2 if y.max() > limit else y + 1


def jittered_in_a_loop(x, rng, limit):
    y = np.empty(len(x))
    for i in range(len(x)):
        y[i] = rng.standard_normal()
    return np.tanh(y) if np.sort(y)[-1] > limit else y + 1


@pytest.mark.parametrize("function", [jittered, jittered_in_a_loop, functools.partial(jittered)])
def test_each_number_of_a_shared_generator_is_drawn_once(function):
    jitted, rng, drawn = jitk.jit(function), np.random.default_rng(0), []
    with meanwhile(lambda: drawn.append(rng.standard_normal())):
        for limit in [0.0, 10.0] * 5:
            jitted(np.zeros(N), rng, limit)
    (alone := np.random.default_rng(0)).standard_normal(10 * N + len(drawn))
    assert rng.bit_generator.state == alone.bit_generator.state and len(set(drawn)) == len(drawn)


def by_slice(table, x, limit):
    table[0] += 1
    y = np.sort(np.tanh(x) * 2)
    return y / 2 if y.max() > limit else y + 1


def by_call(table, x, limit):
    np.add.at(table[0], np.arange(table.shape[1]), 1)
    table[0].sort()
    return np.tanh(x)[x > limit]


def by_loop(table, x, limit):
    total = 0
    for j in range(table.shape[1]):
        table[0, j] += 1
        total += int(limit * 1e17) * j
    return np.tanh(x) * (total % 7)


def by_steps(table, x, limit):
    table[0] += 1
    for _ in range(40):
        x[1:] = 0.5 * (x[1:] + x[:-1])
        if x.max() > limit:
            break
    return x


def by_helper(table, x, limit):
    return by_slice(table, x, limit) * 2


@pytest.mark.parametrize("function", [by_slice, by_call, by_loop, by_steps, by_helper])
def test_another_threads_row_keeps_its_writes_and_ours_never_goes_back(function):
    jitted, table, steps, seen = jitk.jit(function, strict=True), np.zeros((2, 1000)), [], []

    def count():
        table[1] += 1
        steps.append(None)
        seen.append(table[0, 0])

    with meanwhile(count):
        for limit in [0.0, 10.0] * 5:
            assert_same(jitted(table, noise(N), limit), function(np.zeros((2, 1000)), noise(N), limit), ulp=16, scale=1)
    assert table[:, 0].tolist() == [10, len(steps)] and seen == sorted(seen)
    assert jitted.stats.traces <= 5


def test_a_write_before_a_branch_copies_no_huge_array():
    @jitk.jit(strict=True)
    def record(history, step, x):
        history[step] = x * 2 + 1
        return x * 3 if x.max() > 5 else np.tanh(x)

    history, x = np.zeros((200, N)), noise(N)
    tracemalloc.start()
    for step in range(5):
        record(history, step, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < history.nbytes / 4 and record.stats.traces <= 2


def test_a_function_that_cannot_be_split_is_replayed_with_its_draws():
    def noisy(x, rng, out):
        out[:] = x + rng.normal(0, 2, len(x)) * rng.random()

    jitted, ours, theirs = jitk.jit(functools.partial(noisy), strict=True), *map(np.random.default_rng, (1, 1))
    for is_overlapping in (False, False, False, True):
        x, y = noise(N + 1), noise(N + 1)
        got, want = (x[1:], y[1:]) if is_overlapping else np.empty((2, N))
        jitted(x[:-1], ours, got)
        noisy(y[:-1], theirs, want)
        assert_same([got, ours], [want, theirs])
        assert jitted.stats.traces == 1 + is_overlapping


def test_a_librarys_warning_comes_once():
    summary = jitk.jit(lambda x, a: (np.nanmedian(x * 2, axis=1), np.linalg.eigvals(a)))
    whole, gappy, turning = noise(1000, 100), noise(1000, 100), np.roll(np.eye(8), 1, 0)
    gappy[0] = np.nan
    for x, a in [(whole, np.eye(8)), (whole, np.eye(8)), (gappy, turning), (gappy, np.eye(8)), (gappy, turning)]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            before = list(warnings.filters)
            summary(x, a)
            assert warnings.filters == before
        assert [str(warning.message) for warning in caught] == ["All-NaN slice encountered"] * (x is gappy)


@pytest.mark.parametrize(
    "shuffle",
    [lambda rng, x: rng.shuffle(x), lambda rng, x: rng.shuffle(x=x), lambda rng, x: rng.permuted(x, out=x)],
    ids=["position", "keyword", "out"],
)
@pytest.mark.parametrize(
    "make", [lambda x: list(range(8)), lambda x: [x * n for n in range(8)]], ids=["ints", "arrays"]
)
def test_a_draw_changes_the_list_that_it_is_given(shuffle, make):
    def pick(x, rng):
        shuffle(rng, order := make(x))
        return order, x * order[0]

    jitted = jitk.jit(pick)
    for seed in range(3):
        got, want = (outcome(f, noise(N), np.random.default_rng(seed)) for f in (jitted, pick))
        assert_same(got[0], want[0])
        assert type(got[1]) is type(want[1])


CALLS = 0


class Tally:
    __slots__ = ("calls",)


def test_threads_lose_no_count():
    cell, tally, by_key, by_position = 0, Tally(), {"calls": 0}, [0]
    tally.calls = globals()["CALLS"] = 0

    @jitk.jit(strict=True)
    def counted(x):
        global CALLS
        nonlocal cell
        by_key["calls"] += 1
        by_position[0] -= 1
        tally.calls = tally.calls + 1
        CALLS += 1
        cell += 1
        return np.tanh(x) * 2

    x = noise(N)
    counted(x)
    threads = [threading.Thread(target=lambda: [counted(x) for _ in range(100)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [by_key["calls"], -by_position[0], tally.calls, CALLS, cell] == [401] * 5 and counted.stats.traces == 1


def test_a_traced_call_keeps_what_was_counted_while_it_compiled(monkeypatch):
    @jitk.jit(strict=True)
    def counted(x, counts):
        counts["calls"] += 1
        return np.tanh(x) * 2

    counts, program = {"calls": 0}, counted._backend.program
    monkeypatch.setattr(counted._backend, "program", lambda *x: counts.update(calls=10) or program(*x))
    counted(noise(N), counts)
    assert counts == {"calls": 11}


def masked(table, mask):
    table[mask] = 1
    table[mask & (table > 0)] += 1


def by_keyword(table, mask):
    np.add(table, table, out=table, where=mask)


def masked_with_gaps(table, mask):
    np.copyto(table[::-3], 1, where=mask[::-3], casting="unsafe")


def masked_from_itself(table, mask):
    np.copyto(table[1:], table[:-1] + 1, where=mask[1:])


def masked_by_itself(table, mask):
    table[mask & (table[::-1] == 1)] = 3


def masked_after_a_shift(table, mask):
    table[: N // 2 + 1] = table[1 : N // 2 + 2]
    table[mask] = 2


def masked_and_read(table, mask):
    before = table.copy()
    table[mask] = np.exp(table[mask] * 0.0) + table.size % 3
    return before + 1, np.roll(table, 1) * table


def masked_in_a_loop(table, mask):
    for i in range(len(table)):
        if mask[i]:
            table[i] = 1 - table[i]


def one_half(table, mask):
    for _ in range(3):
        table[1 : N // 2 + 8] = table[: N // 2 + 7] + table[2 : N // 2 + 9]
        table[0] = 1


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        *itertools.product([masked, by_keyword, masked_with_gaps, masked_in_a_loop, one_half], ["u1", "f4", "i8"]),
        *itertools.product([masked_from_itself, masked_by_itself, masked_after_a_shift, masked_and_read], ["u1", "c8"]),
        *[(by_keyword, dtype) for dtype in (">f8", "c16", "f2", "?")],
    ],
)
def test_elements_that_a_write_leaves_out_are_not_touched(function, dtype, target, tmp_path):
    """A store to a page of a private mapping would cut that page off from the file, and hide later changes."""
    mask = (np.arange(N) < N // 2) & (noise(N) > 0)
    (want := np.ones(N, dtype)).tofile(path := tmp_path / "table")
    table, jitted = np.asarray(np.memmap(path, dtype, "c")), jitk.jit(function, strict=True)
    for _ in range(2):
        jitted(table, mask)
        function(want, mask)
    np.memmap(path, dtype, "r+")[-N // 4 :] = want[-N // 4 :] = 7
    assert_same(table, want)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_a_loop_that_python_runs_sees_a_flag_in_a_dictionary():
    def work(state, x, log):
        while True:
            x += 1
            log["last"] = {"x": x}
            if state["stop"]:
                break

    state, x = {"stop": False}, np.zeros(N)
    with meanwhile(lambda: state.update(stop=bool(x[-1] > 3))):
        jitk.jit(work)(state, x, {"last": None})
    assert 3 < x[0] == x[-1]


def test_a_loop_of_kernels_shows_its_count_as_it_goes():
    class Model:
        def __init__(self):
            self.w, self.steps, self.is_seen = np.zeros((64, 64)), 0, False

    def train(model, x):
        while not model.is_seen:
            model.w += np.sign(np.abs(x @ model.w) + 1)
            model.steps += 1

    model = Model()
    with meanwhile(lambda: setattr(model, "is_seen", model.steps > 3)):
        jitk.jit(train, strict=True)(model, noise(64, 64))
    assert 3 < model.steps == model.w[0, 0]
