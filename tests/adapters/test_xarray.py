"""Tests xarray's rules against the installed xarray."""

import operator
from functools import partial

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from labelled import agrees, agrees_on_all, assert_identical, gappy, is_replayed
from oracle import noise

import jitk

SINGLE = float(np.finfo("f4").eps)


def usual(seed, steps=6):
    """A dataset and a number, with other values, labels and attributes for each seed."""
    coords = {
        "time": pd.date_range("2020", periods=steps, freq="10D").shift(seed),
        "lat": ("lat", np.linspace(-60, 60, 5) + seed, {"units": "degrees"}),
        "lon": np.arange(7) * 10.0,
        "height": 2.0 + seed,
    }
    variables = {
        "a": (("time", "lat", "lon"), gappy(steps, 5, 7, seed=seed), {"units": f"K{seed}", "name": "a"}),
        "b": (("lon", "time", "lat"), gappy(7, steps, 5, seed=seed + 10), {"units": f"K{seed}"}),
        "w": (("lat", "lon"), abs(noise(5, 7, seed=seed + 20))),
        "n": (("time", "lon"), noise(steps, 7, dtype="i8", seed=seed)),
    }
    return xr.Dataset(variables, coords, {"title": f"run {seed}"}), 0.3 + seed / 7


def generated(seed):
    """A dataset with the same variables, but any dtypes, order of dimensions, extents, coordinates and gaps."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    sizes = {dim: pick(0, 1, 1, 2, 2, *[5] * 6, *[6] * 6) for dim in ("time", "lat", "lon")}
    share, variables = pick(0, 0.2, 0.2, 0.9, 1), {}
    for at, (name, rank) in enumerate({"a": 3, "b": pick(3, 3, 2), "w": pick(1, 2), "n": pick(0, 2, 2)}.items()):
        dims, dtype = (
            [str(x) for x in rng.permutation(list(sizes))[:rank]],
            pick(*["f8"] * 5, "f4", "f4", "i8", "i2", "u1", "?"),
        )
        values = np.asarray(gappy(*(sizes[dim] for dim in dims), dtype=dtype, seed=seed + at, share=share * (at < 2)))
        if values.size and values.dtype.kind == "f" and at < 2 and rng.random() < 0.3:
            values.flat[rng.integers(values.size)] = pick(0, np.inf, -np.inf)
        attrs = pick({}, {"units": "K"}, {"units": "m", "range": [0, 1]})
        variables[name] = xr.Variable(dims, abs(values) if name == "w" else values, attrs, pick(None, {"dtype": "i2"}))
    coords = {
        "time": pd.date_range("2020", periods=sizes["time"], freq="10D"),
        "lat": np.linspace(*pick((-60, 60), (60, -60)), sizes["lat"], dtype=pick("f8", "f4")),
        "lon": np.arange(sizes["lon"]) * 10,
        "zone": ("lat", np.array([f"z{at}" for at in range(sizes["lat"])], str)),
        "area": (("lat", "lon"), noise(sizes["lat"], sizes["lon"])),
        "height": 2.0,
    }
    dataset = xr.Dataset(variables, {name: x for name, x in coords.items() if rng.random() < 0.8}, pick({}, {"id": 1}))
    return dataset, pick(0.5, 0.1, 2, 0, -1, np.float64(0.25), np.float32(1.5), np.int64(3), float("nan"))


def assigns(ds, k):
    ds["c"] = ds.a * k
    ds["a"] = ds.c + ds["w"]
    return ds.a - 1


def describes(ds, k):
    speed = np.hypot(ds.a, ds.b)
    speed.name = "speed"
    speed.attrs["units"] = ds.a.attrs.get("units", "none")
    speed *= k
    out = xr.Dataset({"speed": speed, "mean": speed.mean("time")})
    out.attrs = {"scale": k}
    out["mean"].attrs["long_name"] = "mean speed"
    return out, speed.dims, ds.sizes["lat"], list(ds.data_vars), "a" in ds, len(ds.a)


def repeats(ds, k):
    a = ds.a
    for _ in range(12):
        a = a * 0.5 + ds.w * k
    return a


COMPILED = {
    "arithmetic": lambda ds, k: (ds.a + ds.b * k, ds.w / ds.n, k - ds.b**2, -abs(ds.a), ds.n // 7, ds.a % ds.w),
    "comparisons": lambda ds, k: ((ds.a > k) & ~(ds.w <= ds.b) | (ds.n == 3), ds.a.isnull(), ds.b.notnull()),
    "ufuncs": lambda ds, k: (np.exp(ds.a), np.maximum(ds.w, ds.b), np.cos(np.deg2rad(ds.lat)) * ds.a, ds.a.round(1)),
    "where": lambda ds, k: (
        ds.a.where(ds.w > k),
        ds.n.where(ds.a > 0),
        ds.a.where(ds.b > 0, k),
        xr.where(ds.n > 0, ds.w, 1),
    ),
    "cleaning": lambda ds, k: (
        ds.a.clip(-1, k),
        ds.a.clip(max=ds.w),
        ds.a.fillna(ds.w),
        ds.n.astype("f4"),
        ds.b.fillna(0),
    ),
    "sums": lambda ds, k: (
        ds.a.sum("time"),
        ds.a.mean(("lat", "lon")),
        ds.n.mean(),
        ds.a.prod("lon"),
        (ds.a > k).sum("lat"),
    ),
    "extremes": lambda ds, k: (
        ds.a.min("lat"),
        ds.b.max(),
        ds.a.count("time"),
        (ds.a > k).any("lon"),
        (ds.a < k).all(),
    ),
    "spreads": lambda ds, k: (ds.a.std("time"), ds.a.var(["lat", "time"], ddof=1), ds.a.mean("lon", skipna=False)),
    "calculus": lambda ds, k: ((ds.a * k).differentiate("lat"), ds.b.integrate("lat"), ds[["a", "w"]].integrate("lat")),
    "scans": lambda ds, k: (ds.a.cumsum("time"), ds.a.cumprod("lat"), ds.a.shift(time=2), ds.a.shift({"lon": -1}) * k),
    "weighted": lambda ds, k: (
        (ds.a * k).weighted(ds.w).mean(("lat", "lon")),
        ds.a.weighted(ds.w).sum(["lon", "lat"]),
        ds.a.weighted(ds.w).std(),
    ),
    "isel": lambda ds, k: ((c := ds.a * k).isel(time=-1), c.isel(lat=slice(1, None), lon=[0, 0]) + 1, c[::-1, 0]),
    "sel": lambda ds, k: (
        (c := ds.a * k).sel(lon=slice(5, 45)).mean("lon"),
        c.sel(lat=3, method="nearest"),
        c.sel(lon=0),
    ),
    "datasets": lambda ds, k: (ds * k, (ds - ds.mean("time")) / ds.w, ds.where(ds.w > k), np.sin(ds[["a", "n"]]).max()),
    "members": lambda ds, k: (
        ds.assign(c=ds.a * k).drop_vars("b"),
        (ds.a + 1).rename("c").T,
        (ds.w * k).to_dataset(name="v"),
    ),
    "arrays": lambda ds, k: ((ds.a * k).values.sum(), np.where(ds.a > 0, 1, 2), float(ds.a.max()) * k, ds.a.copy()),
    "filled": lambda ds, k: (xr.zeros_like(ds.a) + ds.w, xr.full_like(ds.w, k), ds.a.pipe(lambda x, by: x * by, k)),
    **{x.__name__: x for x in (assigns, repeats)},
}
WITH_XARRAY = {
    "groups": lambda ds, k: (c := ds.a * k).groupby("time.month") - c.groupby("time.month").mean("time") + 1,
    "windows": lambda ds, k: (ds.a * k).rolling(time=2).mean() * ds.w + ds.b.cumulative("lon").sum(),
    "aligns": lambda ds, k: (ds.a.isel(lon=slice(1, None)) * k + ds.w.isel(lon=slice(-1))) * 2,
    "joins": lambda ds, k: xr.concat([ds.a * k, ds.a + 1], "member").mean("member") - ds.a.fillna(0).median("time"),
    "options": lambda ds, k: ((ds.a * k).sum("time", min_count=2), ds.a.where(ds.lon > 10, drop=True) * 2),
}


def each(functions):
    return pytest.mark.parametrize("function", functions.values(), ids=functions)


@each(COMPILED)
def test_work_on_arrays_is_compiled(function):
    is_replayed(function, usual)


@each(WITH_XARRAY)
def test_xarray_does_the_rest_within_one_replay(function):
    is_replayed(function, usual, by_rules=False)


def test_names_and_attributes_are_read_and_set_in_a_replay():
    is_replayed(describes, lambda seed: (usual(0)[0], seed + 0.5))


EVERYTHING = COMPILED | WITH_XARRAY | {"describes": describes}


@pytest.mark.parametrize("name", EVERYTHING)
def test_generated_datasets_give_xarrays_answer(name, is_thorough):
    first = 100 * list(EVERYTHING).index(name)
    seeds = range(first, first + (12 if is_thorough else 1))
    agrees_on_all(EVERYTHING[name], [partial(generated, seed) for seed in seeds], SINGLE)


def writes_through_views(ds, k):
    part, turned, doubled = ds.a.isel(time=0), ds.a.T, ds.a * 2
    row = doubled.isel(lat=1)
    part += k
    doubled.values[0] = k
    ds.w.data[1] *= 2
    return turned + 1, row * ds.w


def assigns_items(ds, k):
    c = ds.a * k
    c[0] = 1
    c.loc[{"lon": 10}] = 2
    c.coords["lon"] = c.lon + 1
    ds["a"].attrs["seen"] = True
    ds.attrs["k"] = k
    return c * 2, ds.a + 1


def has_missing_weights(ds, k):
    ds["c"] = ds.a * k
    return ds.c.weighted(ds.b).mean()


def catches(ds, k):
    try:
        return (ds.a * k).sel(lon=11)
    except KeyError:
        return ds.a.mean("absent")


def loops_over_steps(ds, k):
    level, levels = xr.zeros_like(ds.w), []
    for step in range(ds.sizes["time"]):
        level = 0.9 * level + k * ds.a.isel(time=step).fillna(0)
        levels.append(float(level.mean()))
    return level, levels


def branches(ds, k):
    c = ds.a * k
    if c.mean() > 0:
        c = -c
    return c, f"{c.sum().item():.3f}"


@pytest.mark.parametrize(
    "function", [writes_through_views, assigns_items, has_missing_weights, catches, loops_over_steps, branches]
)
def test_changes_and_errors_are_seen_where_xarray_shows_them(function):
    agrees_on_all(function, [partial(usual, seed) for seed in range(2)])


def test_later_changes_go_where_they_would_without_jit():
    def function(ds, k):
        return ds.a, (c := ds.a * k), c.rename("c"), c.isel(time=0), ds.assign(c=c), ds.b.T

    def changed(function):
        ds, k = usual(0)
        results = function(ds, k)
        for at, result in enumerate(results):
            array = result.c if type(result) is xr.Dataset else result
            array.values[..., at % 5] = 100.0 + at
            array.attrs[f"note{at}"] = at
        return ds, results

    jitted = jitk.jit(function, strict=True)
    for _ in range(2):
        assert_identical(changed(jitted), changed(function))
    assert jitted.stats.traces == 1


def test_a_dataset_from_outside_is_never_stale():
    ds, _ = usual(0)
    jitted = jitk.jit(lambda: (ds.a * ds.b).sel(lon=slice(5, 35)), strict=True)
    for change in [
        lambda: None,
        lambda: operator.setitem(ds.a.values, 0, 5.0),
        lambda: operator.setitem(ds.a.attrs, "units", "other"),
        lambda: operator.setitem(ds.coords, "lon", ds.lon.values / 2),
        lambda: operator.setitem(ds, "b", ds.n),
    ]:
        change()
        agrees(jitted, tuple)


def test_options_are_followed():
    jitted = jitk.jit(lambda ds, k: (ds.a * k + ds.b).mean("time"), strict=True)
    for keeps in (True, False, "default"):
        with xr.set_options(keep_attrs=keeps):
            agrees(jitted, partial(usual, 0))


def test_new_extents_do_not_keep_tracing():
    jitted = jitk.jit(lambda ds, k: (ds.a * k - ds.b.mean("time")).isel(time=slice(1, None)).std("time"), strict=True)
    for steps in range(8, 16):
        agrees(jitted, partial(usual, steps, steps))
    assert jitted.stats.traces <= 3


def test_dask_arrays_stay_lazy():
    def function(ds, k):
        return (ds.a * k - ds.b).mean("time")

    jitted, (ds, k) = jitk.jit(function), usual(0)
    for given in (ds, ds.chunk(time=2), ds.chunk(time=2)):
        result = jitted(given, k)
        assert isinstance(result.data, dask.array.Array) == (given is not ds)
        assert_identical(result.compute(), function(given, k).compute())


def test_a_report_changes_no_dataset():
    ds, k = usual(0)
    jitted = jitk.jit(assigns, strict=True)
    assert "assigns" in str(jitted.explain(ds, k)) and "assigns" in str(jitted.profile(ds, k))
    assert_identical(ds, usual(0)[0])


@pytest.mark.parametrize("dtype", ["u1", "i2", "?"])
def test_narrow_weights_wrap_as_in_xarray(dtype):
    def make():
        return xr.DataArray(np.arange(400.0), dims="x"), xr.DataArray(np.full(400, 100).astype(dtype), dims="x")

    agrees_on_all(lambda x, w: (x.weighted(w).mean(), x.astype("i2").weighted(w).sum()), [make])
