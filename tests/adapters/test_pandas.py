"""Tests pandas' rules against the installed pandas."""

import operator
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from labelled import agrees, agrees_on_all, assert_identical, gappy, is_replayed
from oracle import noise
from scipy import special

import jitk
from jitk.adapters import missing
from jitk.dispatch.skeletons import Skeleton

IS_VERSION_2 = pd.__version__.startswith("2.")
SINGLE = float(np.finfo("f4").eps)


@pytest.fixture(autouse=True, params=[True, False] if IS_VERSION_2 else [True], ids=lambda x: "shares" * x or "copies")
def copies_on_write(request):
    if IS_VERSION_2:
        with pd.option_context("mode.copy_on_write", request.param):
            yield request.param
    else:
        yield True


def usual(seed, size=40):
    """A frame and a number, with other values and labels for each seed."""
    columns = {name: gappy(size, seed=seed * 9 + at) for at, name in enumerate("abc")}
    columns |= {"n": noise(size, dtype="i8", seed=seed), "text": [f"w{(at + seed) % 3}" for at in range(size)]}
    return pd.DataFrame(columns, pd.date_range("2020", periods=size, name="day").shift(seed)), 0.3 + seed / 7


def numbers(seed):
    frame, k = usual(seed)
    return frame[["a", "b", "c", "n"]].copy(), k


def generated(seed, has_text=True):
    """A frame with the same columns, but any dtypes, blocks, index, length and share of gaps."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    size, share = pick(0, 1, 2, 9, 40, 40, 40, 40), pick(0, 0.2, 0.2, 0.9, 1)
    dtypes = [pick(*["f8"] * 7, "f4", "f4", "i8", "i8", "i4", "u1", "?") for _ in "abc"] + [
        pick("i8", "i8", "i2", "f8")
    ]
    columns = {x: gappy(size, dtype=dtypes[at], seed=seed + 7 * at, share=share) for at, x in enumerate("abcn")}
    for values in columns.values():
        if size and rng.random() < 0.3:
            values[rng.integers(size)] = pick(0, np.inf, -np.inf) if values.dtype.kind == "f" else 0
    index = pick(
        None,
        pd.RangeIndex(3, 3 + 2 * size, 2, name="row"),
        rng.permutation(size),
        rng.integers(0, 5, size),
        np.arange(size) / 2,
        [f"r{at}" for at in range(size)],
        pd.date_range("2021", periods=size, freq="h", tz="UTC"),
        pd.MultiIndex.from_arrays([np.arange(size) // 3, np.arange(size) % 3]),
    )
    frame = pd.DataFrame(columns, index, copy=pick(True, False))
    if rng.random() < 0.15:
        frame = pd.DataFrame(gappy(size, 4, seed=seed), index, list("abcn"), copy=False)
    if rng.random() < 0.1:
        frame["b"] = frame["b"].astype("Float64")
    if has_text:
        frame["text"] = pd.array([f"w{at % 3}" for at in range(size)], dtype=pick("category", object, "string"))
    frame.columns.name = pick(None, None, "field")
    frame.attrs = pick(*[{}] * 9, {"source": "survey"})
    return frame, pick(0.5, 0.1, 2, 0, -1, np.float64(0.25), np.float32(1.5), np.int64(3), float("nan"))


def assigns(df, k):
    df["d"] = df.a * k
    df["a"] = df["d"] + df.n
    df["e"], df["f"], df["g"] = k, np.where(df.b > 0, 1, 2), df.c
    df["b"] = df["b"] + 1


def assigns_to_a_copy(df, k):
    out = df.copy()
    out.loc[out.a > 0, "b"] = k
    out.loc[out.n < 0, "c"] = out.a * 2
    out.loc[out.b.isna(), "new"] = 1.0
    return out


def changes_a_series(df, k):
    s = df.a * 2
    s[s > k] = 0
    s.loc[df.b < 0] = k
    s *= df.c
    s.name = "changed"
    return s


def builds(df, k):
    out = pd.DataFrame(index=df.index)
    out["x"] = df.a + k
    return out, pd.DataFrame({"p": df.a, "q": df.b.to_numpy() * k}), pd.Series(df.c.to_numpy() + 1, df.index, name="s")


def goes_over_columns(df, k):
    out = df.copy()
    for name in df.columns:
        if name != "text":
            out[f"{name}_z"] = (df[name] - df[name].mean()) / k
    return out, "a" in df, list(df), len(df), df.shape, df.empty


def repeats(df, k):
    a = df.a
    for _ in range(40):
        a = a * 0.5 + df.b * k
    return a


ON_COLUMNS = {
    "arithmetic": lambda df, k: (
        df.a + df["b"] * k,
        k - df.a / df.n,
        -(df.a**2),
        abs(df.n) * 2,
        df.a % df.b,
        df.n // 7,
    ),
    "comparisons": lambda df, k: ((df.a > k) & ~(df.b <= df.c) | (df.n == 3), df.a.ne(df.b), df.a.between(-1, k)),
    "methods": lambda df, k: (df.a.add(df.b), df.a.rsub(k), df.n.div(df.a), df.a.abs().pow(k), df.a.round(2)),
    "ufuncs": lambda df, k: (np.exp(df.a), np.maximum(df.a, df.b), np.arctan2(df.a, k), np.isfinite(df.c)),
    "arrays": lambda df, k: (df.a.values * df.b, np.where(df.a > k, df.b, 0), np.select([df.a > 0], [df.n], -1)),
    "where": lambda df, k: (
        df.a.where(df.b > 0),
        df.a.where(df.n > 0, df.c),
        df.a.mask(df.b > k, k),
        df.n.mask(df.a > 0, 0),
    ),
    "clip": lambda df, k: (df.a.clip(-1, k), df.a.clip(upper=df.b), df.n.clip(0), np.clip(df.c, 0, 1)),
    "gaps": lambda df, k: (
        df.a.fillna(k),
        df.a.fillna(df.b),
        df.a.isna(),
        pd.notna(df.n),
        df.a.replace([np.inf, np.nan], k),
    ),
    "shift": lambda df, k: (df.a.shift(), df.n.shift(-2), df.n.shift(1, fill_value=0), df.a.diff(), df.n.diff(-3)),
    "changes": lambda df, k: (df.a.pct_change(fill_method=None), df.n.pct_change(2, fill_method=None)),
    "folds": lambda df, k: (
        df.a.sum(),
        df.n.sum(),
        df.a.mean(),
        df.n.mean(),
        df.b.min(),
        df.n.max(),
        df.c.count(),
        df.a.prod(),
    ),
    "spreads": lambda df, k: (df.a.std(), df.n.var(), df.b.var(ddof=0), np.std(df.c), np.sum(df.a), (df.a > k).mean()),
    "truths": lambda df, k: ((df.a > k).any(), (df.n > -200).all(), (df.a > 0).sum()),
    "scans": lambda df, k: (
        df.a.cumsum(),
        df.n.cumsum(),
        df.b.cumprod(),
        df.c.cummax(),
        df.n.cummin(),
        (df.a > 0).cumsum(),
    ),
    "astype": lambda df, k: (
        df.n.astype(float),
        (df.a > 0).astype(int),
        df.a.astype("float32"),
        df.a.fillna(0).astype(int),
    ),
    "rows": lambda df, k: (
        df.a[df.b > 0],
        df.a.iloc[2:-1] * k,
        df.a.iloc[-1],
        df.b.dropna(),
        df.loc[df.n > 0, "a"].mean(),
    ),
    "assign": lambda df, k: (
        df.assign(d=df.a * k, e=lambda t: t.d + t.n, a=1).rename(columns={"b": "B"}).drop(columns="c")
    ),
    "pipe": lambda df, k: df.pipe(lambda t, by: t.a * by, k).rename("piped"),
    **{x.__name__: x for x in (assigns, assigns_to_a_copy, changes_a_series, builds, goes_over_columns, repeats)},
}
ON_FRAMES = {
    "standardise": lambda df, k: (df - df.mean()) / df.std(),
    "elementwise": lambda df, k: (
        np.tanh(df * k),
        df + df,
        df.sub(df.a, axis=0),
        df > 0,
        df * np.arange(4),
        df.round(1),
    ),
    "cleaning": lambda df, k: (df.fillna(df.mean()), df.where(df > 0, 0), df.clip(-1, 1), df.isna().sum()),
    "down": lambda df, k: (df.sum(), df.min(), df.var(), df.count(), df.cumsum(), df.shift(1), df.diff(2)),
    "across": lambda df, k: (df.sum(axis=1), df.mean(axis=1), df.max(axis=1), df.std(axis=1), (df > k).any(axis=1)),
    "matrix": lambda df, k: (df.to_numpy() * k, df.values.sum(), np.asarray(df + 1)),
}
# Without copy-on-write pandas takes these parts itself, since it keeps a note by which it warns of an assignment.
PARTS = {
    "columns": lambda df, k: (df[["c", "a"]] * k, df[["text", "n"]], df.loc[:, ["b"]], df.iloc[:, 1]),
    "masks": lambda df, k: (df[df.a * 2 > k], df.loc[df.n > 0, ["a", "text"]], df.iloc[1:-1:2]),
    "dropna": lambda df, k: (df.assign(d=df.a * k).dropna(), df.dropna(subset=["b"]).a.sum()),
}


def updates_rows(df, k):
    out = df.copy()
    out.loc[out.n > 0, "a"] *= k
    out["label"] = "x"
    out["hour"] = out.text.str.len() * out.a
    return out


WITH_PANDAS = {
    "windows": lambda df, k: (df.a * k).rolling(3).mean() / np.exp(df.b).ewm(span=4).std() + df.c.expanding().max(),
    "groups": lambda df, k: df.assign(d=df.a * k).groupby("text").d.agg(["mean", "sum"]) * 2,
    "transform": lambda df, k: df.a * k - df.groupby("text")["a"].transform("mean"),
    "text": lambda df, k: (df.a * k).where(df.text == "w1", 0) + df.text.str.endswith("2"),
    "dates": lambda df, k: (np.sin(df.a * df.index.day.to_numpy()) * k).resample("W").mean() + 1,
    "joins": lambda df, k: df.assign(d=df.a * k).join((df.b + 1).rename("e")).eval("d + e") * 2,
    "order": lambda df, k: (df.assign(d=df.a * k).sort_values("d").d.cumsum(), df.a - df.a.median(), df.b.ffill() * 2),
    "aligns": lambda df, k: (df.a.iloc[1:] * k + df.b.iloc[:-1]) * 2,
    "options": lambda df, k: (
        df.a.sum(skipna=False),
        (df.a * k).add(df.b, fill_value=0),
        df.n // df.n,
        special.erf(df.a),
    ),
    "updates_rows": updates_rows,
}


def each(functions):
    return pytest.mark.parametrize("function", functions.values(), ids=functions)


@each(ON_COLUMNS)
def test_work_on_columns_is_compiled(function):
    is_replayed(function, usual)


@each(ON_FRAMES)
def test_work_on_whole_frames_is_compiled(function):
    is_replayed(function, numbers)


@each(PARTS)
def test_parts_of_frames_are_compiled(function, copies_on_write):
    is_replayed(function, usual, by_rules=copies_on_write)


@each(WITH_PANDAS)
def test_pandas_does_the_rest_within_one_replay(function):
    is_replayed(function, usual, by_rules=False)


EVERYTHING = ON_COLUMNS | ON_FRAMES | PARTS | WITH_PANDAS


@pytest.mark.parametrize("name", EVERYTHING)
def test_generated_frames_give_pandas_answer(name, is_thorough):
    first = 100 * list(EVERYTHING).index(name)
    seeds = range(first, first + (12 if is_thorough else 1))
    agrees_on_all(EVERYTHING[name], [partial(generated, seed, name not in ON_FRAMES) for seed in seeds], SINGLE)


def writes_to_a_column(df, k):
    column = df["a"]
    column[column > 0] = k
    return column, df.a * 2


def writes_to_the_frame_later(df, k):
    column, values, part = df["a"], df.b.to_numpy(), df.iloc[:5]
    df.loc[df.n > 0, "a"] = k
    df.loc[df.n > 0, "b"] = k
    return column * 2, values * 2, part


def writes_to_values(df, k):
    doubled = df.a * 2
    df["d"] = doubled
    df.a.values[0] = k
    doubled.values[1] = k
    return doubled, df.a + df.d


def writes_to_the_source(df, k):
    values = df.a.to_numpy() * 2
    series, frame = pd.Series(values), pd.DataFrame({"x": values})
    df["d"] = values
    values[0] = k
    return series, frame


def changes_what_is_grouped(df, k):
    out = df.assign(d=df.a * k)
    groups = out.groupby("text")
    out["d"] = out.d + 1
    return groups["d"].sum()


def works_in_place(df, k):
    df["d"] = df.a * k
    df.dropna(inplace=True)
    df.index.name = "renamed"
    del df["b"]
    df.insert(0, "first", df.d + 1)
    return df.d * df.pop("c")


def has_two_names(df, k):
    total = df.a * 2
    same, frame = total, df
    total += k
    frame["d"] = same
    return same, df.d * 2, same is total


def fails_halfway(df, k):
    df["d"] = df.a * k
    df["e"] = df.a.astype(int)
    df["f"] = 1.0


def catches(df, k):
    try:
        return df["absent"] * k
    except KeyError:
        return df.assign(d=lambda t: t.a * k, e=lambda t: t["absent"])


def loops_over_rows(df, k):
    level, levels = 0.0, np.empty(len(df))
    for i in range(len(df)):
        level = 0.9 * level + k * df["n"].iloc[i]
        levels[i] = level
    df["level"] = levels
    return sum(row.n for row in df.itertuples())


def branches(df, k):
    df["d"] = df.a * k
    if df.d.mean() > 0:
        df["e"] = -df.d
    return df.a if df.a > 0 else df.b


def relabels(df, k):
    out = df[["a", "b"]] * k
    before = out.a + 1
    out.index, out.columns = range(len(out)), ["p", "q"]
    out.attrs["unit"] = "m"
    return before, out.p + out.q, f"{out.p.sum():.3f}"


@pytest.mark.parametrize(
    "function",
    [
        *(
            writes_to_a_column,
            writes_to_the_frame_later,
            writes_to_values,
            writes_to_the_source,
            changes_what_is_grouped,
        ),
        *(works_in_place, has_two_names, fails_halfway, catches, loops_over_rows, branches, relabels),
    ],
)
def test_changes_and_errors_are_seen_where_pandas_shows_them(function):
    agrees_on_all(function, [partial(usual, seed) for seed in range(2)])


def test_later_writes_go_where_they_would_without_jit():
    def function(df, k):
        df["d"] = df.a * k
        df["e"] = df.d
        return df.a, df.d, df.assign(f=df.b + 1), df.c.iloc[1:], df.copy()

    def written(function):
        df, k = usual(0)
        results = function(df, k)
        df.iloc[1, [0, 1, 2, 5]] = 100.0
        for at, result in enumerate(results):
            result.iloc[(2 + at, 1) if result.ndim == 2 else 2 + at] = -100.0
        results[2].index.name = "other"
        return df, results

    jitted = jitk.jit(function, strict=True)
    with pd.option_context(*["mode.chained_assignment", None] if IS_VERSION_2 else ["display.width", 80]):
        for _ in range(2):
            assert_identical(written(jitted), written(function))
    assert jitted.stats.traces == 1


def test_a_column_is_updated_in_place(copies_on_write):
    def function(df, k):
        df["b"] += k

    if copies_on_write:
        is_replayed(function, usual)
    else:  # it is then a write to the caller's memory, which pandas makes
        agrees_on_all(function, [partial(usual, 0)])


def test_an_attribute_in_the_name_of_a_callee_is_split_off_once():
    jitted = jitk.jit(lambda df, k: df.a * k + df.index.day.to_numpy())
    with mock.patch.object(Skeleton, "__init__", autospec=True, side_effect=Skeleton.__init__) as made:
        agrees(jitted, lambda: (usual(0)[0].reset_index(), 2.0))  # whose index has no days
    assert 0 < made.call_count < 5


def test_a_frame_from_outside_is_never_stale():
    df, _ = usual(0)
    jitted = jitk.jit(lambda: df.a * df["b"], strict=True)
    for change in [
        lambda: None,
        lambda: operator.setitem(df.iloc, (0, 0), 5.0),
        lambda: operator.setitem(df, "b", df.n),
        lambda: setattr(df, "columns", ["c", "b", "a", "n", "text"]),
        lambda: setattr(df, "index", range(40)),
        lambda: df.insert(0, "z", 1.0),
        lambda: operator.setitem(df.loc, 40, df.loc[0]),
    ]:
        change()
        agrees(jitted, tuple)


def test_one_frame_may_be_given_twice():
    def function(first, second):
        first["a"] = first.a * 2
        return second.a + 1

    agrees_on_all(function, [lambda: (usual(0)[0], usual(1)[0]), lambda: (usual(0)[0],) * 2])


def test_new_lengths_do_not_keep_tracing():
    jitted = jitk.jit(lambda df, k: df.assign(d=df.a.shift() * k).dropna().d.cumsum() / df.n.std(), strict=True)
    for size in range(40, 50):
        agrees(jitted, partial(usual, size, size))
    assert jitted.stats.traces <= 3


def test_a_report_changes_no_frame():
    df, k = usual(0)
    jitted = jitk.jit(assigns, strict=True)
    assert "assigns" in str(jitted.explain(df, k)) and "assigns" in str(jitted.profile(df, k))
    assert_identical(df, usual(0)[0])


def test_a_fault_in_a_rule_gives_a_warning_and_pandas_answer(monkeypatch):
    monkeypatch.setattr(missing, "shifted", lambda *_: {}["fault"])
    df, _ = usual(0, 80_000)
    with pytest.warns(RuntimeWarning, match="jitk has a fault"):
        assert_identical(jitk.jit(lambda df: df.a.shift() * 2)(df), df.a.shift() * 2)


def test_only_what_can_be_called_says_so():
    def function(df):
        return callable(df), callable(df.a), callable(df.loc), df.loc(axis=1)["a"] * 2

    jitted = jitk.jit(function)
    for _ in range(2):
        agrees(jitted, lambda: (pd.DataFrame({"a": np.arange(50_000.0)}),))
