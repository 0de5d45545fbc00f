"""Structured arrays, their fields and their rows compile, in loops and outside them."""

import numpy as np
import pytest
from loop_programs import defined
from oracle import assert_same, check, outcome

import jitk

MIXED = [("id", "i4"), ("on", "?"), ("x", "f8"), ("v", "f4", (3,)), ("in", [("a", "i2"), ("z", "c16")]), ("tag", "S3")]
DTYPES = {
    "packed": np.dtype(MIXED),
    "aligned": np.dtype(MIXED, align=True),
    "swapped": np.dtype(MIXED).newbyteorder(),
    "wide": np.dtype([("id", "i8"), ("on", "i4"), ("x", "f8"), ("v", "f4", (3,)), ("in", [("a", "i4"), ("z", "c16")])]),
}


def records(dtype, seed=0, length=40):
    rng, made = np.random.default_rng(seed), np.zeros(length, dtype)
    made["id"], made["on"], made["x"] = rng.permutation(length), rng.random(length) < 0.5, rng.standard_normal(length)
    made["v"], made["in"]["a"], made["in"]["z"] = rng.random((length, 3)), made["id"] - 9, made["x"] + 2j
    if "tag" in made.dtype.names:
        made["tag"] = made["id"]
    return made


def assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif isinstance(want, np.ndarray | np.void) and want.dtype.names:
        assert (got.dtype, got.dtype.type, got.shape) == (want.dtype, want.dtype.type, want.shape)
        assert np.array_equal(got, want)
    else:
        assert_same(got, want)


def shared(result, given):
    items = result if type(result) is tuple else [result]
    return [np.shares_memory(np.asarray(item), given) for item in items if isinstance(item, np.ndarray | np.void)]


def check_records(function, make, is_compiled=True):
    """Calls it on three new arrays. All calls but the first are to be replays."""
    jitted = jitk.jit(function, strict=is_compiled)
    for seed in range(3):
        ours, theirs = make(seed), make(seed)
        (got, raised), (want, expected) = outcome(jitted, ours), outcome(function, theirs)
        assert repr(raised) == repr(expected)
        assert_alike([got, ours], [want, theirs])
        assert shared(got, np.asarray(ours)) == shared(want, np.asarray(theirs))
        if not seed:
            traces = jitted.stats.traces
    assert not is_compiled or (jitted.stats.traces, jitted.stats.numpy_calls) == (traces, 0)
    return jitted


def reads(a):
    total = 0.0
    for i, row in enumerate(a):
        if row["on"]:
            total += row["x"] * a["v"][i, 1] + a[row["id"]]["v"][2] + row["in"]["a"] + a["in"][i]["z"].imag + row[0]
    return total, len(a), a.shape, a["x"] * 2


def nudge(row, by):
    row["x"] += by
    row["v"] *= 2
    row["in"]["z"] = by


def writes(a):
    for i in range(1, len(a)):
        nudge(a[i], a[i - 1]["x"])
        a["id"][i] = a[i]["on"] = i % 3
        a[i]["in"] = (i, 1j)


def moves_rows(a):
    for i in range(len(a) - 3):
        if a[i]["x"] < a[i + 1]["x"]:
            a[i] = a[i + 1]
        else:
            a[i + 1 : i + 3] = a[i : i + 2]


def carries_a_row(a):
    best = a[0]
    for row in a[1:]:
        if row["x"] > best["x"]:
            best = row
    best["id"] = -1
    return best


def without_a_loop(a):
    a["x"] = a["v"].sum(1) + a[3]["x"]
    a[0], a[1]["id"] = a[-1], 7
    return a["in"]["a"][::2] + a["id"][:20], a[2:9:3], a["v"], a.copy()


@pytest.mark.parametrize("layout", DTYPES)
@pytest.mark.parametrize("function", [reads, writes, moves_rows, carries_a_row, without_a_loop])
def test_fields_and_rows(function, layout, is_thorough):
    if layout != "packed" and function is not writes and not is_thorough:
        pytest.skip("one function covers the other layouts")
    check_records(function, lambda seed: records(DTYPES[layout], seed))


@pytest.mark.parametrize("view", [lambda a: a[::-2], lambda a: a[["x", "id"]], lambda a: a.view(np.recarray)])
def test_views_as_arguments(view):
    check_records(moves_rows, lambda seed: view(records(DTYPES["aligned"], seed)))


def test_an_assignment_to_a_view_of_some_fields_leaves_the_others():
    whole = records(DTYPES["packed"])
    jitk.jit(moves_rows, strict=True)(whole[["id", "x"]])
    assert_same(whole["on"], records(DTYPES["packed"])["on"])


def test_the_attributes_of_a_recarray():
    def f(a):
        a.x += 1
        for i, row in enumerate(a):
            row.x += a.v[i, 0] * a[i - 1].id
            a[i].on = row.size == 1 and isinstance(a, np.recarray)
        return a[1:], a.x

    check_records(f, lambda seed: records(DTYPES["packed"], seed).view(np.recarray))


EVENT = np.dtype([("at", "u2"), ("size", "f8")])
TABLE = np.array([(3, 0.5), (4, 1.5)], EVENT)


def test_records_that_are_global_or_made_by_the_function():
    def events(x):
        found, count = np.zeros(len(x), EVENT), 0
        for i in range(len(x)):
            scratch = np.empty(2, dtype=[("p", "i1"), ("q", "f4")])
            scratch[1] = (1, x[i])
            if x[i] > 0:
                found[count] = (i, scratch[1]["q"] * TABLE[i % 2]["size"])
                count += 1
        return found[:count]

    check_records(events, lambda seed: np.random.default_rng(seed).standard_normal(50))


def test_a_row_as_an_argument():
    def decay(row):
        for _ in range(100):
            row["x"] *= 1 - row["v"][0]
        return row["x"] + len(row)

    check_records(decay, lambda seed: records(DTYPES["packed"], seed)[seed])


def test_python_gets_rows_at_a_side_exit():
    def f(a):
        big, last = 1, a[0]
        for row in a:
            row["id"] += 1
            big *= 1000
            last["x"], last = big % 7, row
        return big, last

    check_records(f, lambda seed: records(DTYPES["packed"], seed), is_compiled=False)


@pytest.mark.parametrize(
    "statement",
    [
        "a[i]['none'] = 1",
        "a[i]['in'] = (i, 1, 2)",
        "a[i]['in'] = (5, 1j) if i < 9 else (2**20, 2j)",
        "a[2 * i]['id'] = 0",
        "a[i]['x'] = len(a[i]['tag'])",
        "a[i]['x'] = a[i].x",
        "a[i]['x'] = a[i] == a[3]",
        "a[i]['x'], a[i]['id'] = a[i]['in'][0], a[i][-6]",
        "a[i], a[i - 1] = a[i - 1], a[i]",
        "a[i]['in'] = (a[i]['in']['z'].real, a[i]['in']['a'])",
    ],
)
def test_errors_and_oddities_are_numpys(statement):
    function = defined(f"def f(a):\n    for i in range(len(a)):\n        a[i]['on'] = 1\n        {statement}\n")
    check_records(function, lambda seed: records(DTYPES["packed"], seed), is_compiled=False)


@pytest.mark.parametrize(
    "expression",
    [
        "np.sort(a, order='x')['id'] + 1",
        "a[a['on']]",
        "a[['id', 'x']]",
        "a + 1",
        "a == a[0]",
        "a[1], tuple(a[1]['in'])",
    ],
)
def test_what_has_no_rule_is_left_to_numpy(expression):
    function = defined(f"def f(a):\n    a['x'] *= 2\n    return {expression}\n")
    check_records(function, lambda seed: records(DTYPES["packed"], seed, 3000), is_compiled=False)


def test_new_names_and_a_new_alignment_are_seen():
    total = jitk.jit(lambda a: a["p"] * 2 + a["q"], strict=True)
    bytes_ = np.arange(801, dtype=np.uint8)
    for first in (0, 1, 0):
        a = bytes_[first : first + 800].view([("p", "i4"), ("q", "i4")])
        assert_same(total(a), total.__wrapped__(a))
        a.dtype.names = ("q", "p")
        assert_same(total(a), total.__wrapped__(a))


def test_a_packed_field_is_one_load_and_one_store():
    def f(a):
        for row in a:
            row["x"] += 1

    a = records(DTYPES["packed"])
    assert jitk.jit(f, strict=True).source(a).count("UNALIGNED(u64, ") == 2
    assert "load_unaligned_u64" in jitk.jit(lambda a: a["x"] * 2, strict=True).source(a)


@pytest.mark.parametrize("count", [15, 300])
@pytest.mark.parametrize("dtype", ["f8", "c16", "i4"])
def test_an_unaligned_field_that_a_kernel_reads_many_times(dtype, count):
    def f(x):
        windows = np.lib.stride_tricks.sliding_window_view(x, 3)
        return windows @ windows.T, (x[:, None] - x).sum(axis=0)

    rows = np.zeros(count, [("x", dtype), ("tag", "i2")])
    rows["x"] = np.arange(count) % 17
    check(f, rows["x"])
