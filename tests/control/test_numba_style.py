"""Loops compile in the shapes that libraries written for Numba give them."""

import copy

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk


def check_replayed(function, *calls):
    """Holds the results and the arguments of each call against Python's, with no trace after the first call."""
    jitted, traces = jitk.jit(function, strict=True), set()
    for args in (*calls, calls[0]):
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        assert_same((jitted(*ours), ours), (function(*theirs), theirs))
        traces.add(jitted.stats.traces)
    assert (len(traces), jitted.stats.numpy_calls) == (1, 0)
    assert all(loop.is_compiled for loop in jitted.explain(*calls[0]).loops)
    return jitted


def keeps_an_order(x):
    order = x.argsort()
    for turn in range(40):
        worst = order[-1]
        order[turn % 5 + 1 :] = order[turn % 5 : -1]
        order[turn % 5] = worst
    return order


def reads_sorted_values(x):
    values, out = np.sort(x), np.zeros(len(x))
    for i in range(len(x)):
        out[i] = values[i] + (values * i).max() + np.max(values[: i + 1]) + np.argmax(values)
        values += 1
    return out, values


def changes_an_end(x):
    order = np.argsort(x)
    best, total = order[:4], 0.0
    for turn in range(40):
        total += x[best[turn % 4]]
        best[turn % 4] = turn
    return total, best.copy(), order.copy()


@pytest.mark.parametrize("function", [keeps_an_order, reads_sorted_values, changes_an_end])
def test_a_loop_uses_an_array_that_was_sorted_before_it(function):
    check_replayed(function, (noise(50, dtype="f8"),), (noise(50, dtype="f8", seed=1),))


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_a_counter_is_looked_up_in_a_table(dtype):
    def places(table):
        out = np.zeros((300, 2))
        for i in range(300):
            out[i] = np.searchsorted(table, i, side="right"), np.interp(i, table, table)
        return out

    check_replayed(places, (np.arange(0, 120, 3).astype(dtype),))


def test_numbas_containers_are_pythons_while_it_is_off(monkeypatch):
    numba, typed = pytest.importorskip("numba"), pytest.importorskip("numba.typed")
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)

    def distinct_in_rows(x):
        total = 0
        for row in x:
            firsts, others = typed.List.empty_list(numba.int64), typed.List()
            seen = typed.Dict.empty(numba.int64, numba.int64)
            for item in row:
                if item in seen:
                    others.append(item)
                else:
                    firsts.append(item)
                seen[item] = 1
            total += 100 * len(firsts) + len(typed.List(others))
        return total

    check_replayed(distinct_in_rows, (np.arange(600).reshape(30, 20) ** 2 % 17,))


@pytest.mark.parametrize("side", ["left", "right"])
def test_one_key_at_a_time_is_looked_up_among_nans_and_ties(side):
    def places(table, keys):
        out = np.zeros(len(keys) + 1, int)
        for i, key in enumerate(keys):
            out[i + 1] = out[i] + np.searchsorted(table, key, side=side)
        return out

    table = np.array([-np.inf, -1, 0, 0, 0, 2, np.inf, np.inf, np.nan, np.nan, np.nan])
    check_replayed(places, (table, np.tile([*table, -3, -0.0, 1, 9], 5)))


def test_a_set_of_traced_numbers_keeps_its_order_when_it_leaves_the_call():
    def made(x):
        kept = set(range(0, 45, 9))
        for key in (9, 18, 27):
            kept.remove(key)
        kept.add(int(x.sum()))
        return kept, x + 1

    x = np.array([4.0, 5.0])
    assert list(jitk.jit(made)(x)[0]) == list(made(x)[0])


def test_sets_keep_their_order_as_they_grow_shrink_and_are_copied():
    def orders(rows):
        out = []
        for row in rows:
            own = set(row[:30])
            for key in row[: row[0] % 32]:
                own.discard(key)
            copied = own.copy()
            for key in row[30:]:
                own.add(key)
            for result in (own, copied, own & copied):
                for key in result:
                    out.append(key)
        return np.array(out)

    check_replayed(orders, *((np.random.default_rng(seed).integers(0, 500, (60, 80)),) for seed in range(2)))
