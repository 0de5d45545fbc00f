"""A function cannot tell a stand-in from the real object, and nothing that leaves a call refers to one."""

import abc
import bisect
import collections
import copy
import functools
import heapq
import io
import itertools
import numbers
import operator
import pickle
import random
import types
import typing
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracle import assert_same, check, noise
from scipy import signal, stats

import jitk

DEFAULT, AXES, WORDS, MISSING = 1.5, (1, 2), "two words", float("nan")
Pair = collections.namedtuple("Pair", "left right")
# The expressions below use these.
MODULES = abc, bisect, copy, functools, heapq, itertools, numbers, operator, pickle, types


class Layer:
    gain = 2.0

    def __init__(self, n=1):
        self.w, self.count = np.full(3, float(n)), n


class Other:
    pass


@typing.runtime_checkable
class HasWeights(typing.Protocol):
    w: typing.Any


def function_of(body, has_effect=False):
    """It has no source, so an effect cannot be split off, and the call cannot start again after it."""
    names = globals() | {"effect": io.StringIO().flush}
    exec(f"def f(x, a):\n {'effect(); ' * has_effect}y = x * 2 + 1\n {body}", names)
    return names["f"]


def in_step(body, values, strict=False, has_effect=False, afterwards=lambda result, a: result):
    """`values` is evaluated anew for each call, and gives the second argument of each in turn."""
    function = function_of(body, has_effect)
    jitted = jitk.jit(function, strict=strict)
    for turn in list(range(len(eval(values)))) * 2:
        outcomes = []
        for callee in (jitted, function):
            random.seed(turn)
            x, a = noise(4, seed=turn), eval(values)[turn]
            outcomes.append([afterwards(callee(x, a), a), x, a if type(a) in (list, dict, Layer) else None])
        assert_same(*outcomes)
    return jitted


QUESTIONS = [
    ("a is DEFAULT", "[DEFAULT, float('1.5'), 2.0]"),
    ("a is not np.pi", "[3.0, np.pi]"),
    ("a is np.nan, a in (None, np.nan)", "[3.0, np.nan, MISSING]"),
    ("a is AXES", "[tuple([1, 2]), AXES, (3, 4)]"),
    ("a is WORDS", "[WORDS, ' '.join(WORDS.split()), 'other']"),
    ("a is np.add", "[np.multiply, np.add, len]"),
    ("a is True, a is np.True_", "[True, 1, np.True_]"),
    ("a[0] is a[1]", "[(np.ones(2), np.ones(2)), (np.ones(2),) * 2, ([], []), ([],) * 2]"),
    ("a[0] is a[1]", "[(Other(), Other()), (Other(),) * 2, (s := pd.Series([1.0]), s.copy(False)), (s, s)]"),
    ("list(map(operator.is_, (x, y, a), (x, x, DEFAULT)))", "[2.0, DEFAULT]"),
    ("[t.__name__ for t in map(type, (x, y[0], a, x.shape[0], x.sum, x.flags, np))]", "[1, 1.0, Other()]"),
    ("a(x) is np.ndarray", "[type]"),
    ("type(a) is Layer, a.__class__ is Layer, a.__class__ == Other", "[Other(), Layer()]"),
    ("operator.attrgetter('__class__.__name__')(a)", "[Other(), Layer(), 1]"),
    ("isinstance(a, typing.Union[int, Layer]), isinstance(a, None | Layer)", "[Layer(), Other(), 1, None]"),
    ("isinstance(x, typing.Optional[np.ndarray]), isinstance(a, np.ndarray | pd.Series)", "[1, np.ones(1)]"),
    ("[isinstance(v, typing.Iterable | typing.Hashable) for v in (x, y[0], a)]", "[1.0]"),
    ("[isinstance(v, collections.abc.Sized) for v in (x, y[0], a)]", "[1.0, []]"),
    ("issubclass(a, numbers.Real), isinstance(a, type)", "[int, Layer]"),
    ("[hasattr(v, k) for v in (x, y[0], a) for k in ('__len__', '__array__', 'storage', 'label', 'base')]", "[1.0]"),
    ("operator.length_hint(iter(x)), x.__array_wrap__(y)", "[0]"),
    ("vars(a).update(w=y), a.w * 2, setattr(a, 'count', 5), a.__dict__['count']", "[Layer(1), Layer(2)]"),
]


@pytest.mark.parametrize(("question", "values"), QUESTIONS)
def test_a_question_is_answered_for_the_real_object_and_replayed(question, values):
    stats = in_step(f"return y, ({question})", values, strict=True).stats
    assert stats.traces <= stats.calls / 2 and not stats.numpy_calls
    in_step(f"return y, ({question})", values, has_effect=True)


FOR_PYTHON = [
    ("return x[1:].base is x, y.base is None, y[1:][1:].base is y, y.flags.owndata", "[0]"),
    ("y.dtype = np.float32; return y.shape, y + 1", "[0]"),
    ("setattr(x, 'shape', (2, -1)); return x.shape, x[0]", "[0]"),
    ("y.resize(a); return y + 1, y.shape", "[6, 2]"),
    ("x.flat; return np.frombuffer(y), np.from_dlpack(y)", "[0]"),
    ("vars(a).update(w=y); return a.w * 2", "[Layer(1), Layer(2)]"),
    ("d = a.__dict__; a.count += 1; d['count'] += 1; return a.count, sorted(d)", "[Layer(1), Layer(2)]"),
    ("a.count = 3; a.new = y; return list(vars(a).items()), a.__dict__.pop('new'), hasattr(a, 'new')", "[Layer()]"),
    ("s = types.SimpleNamespace(); vars(s)['v'] = y; return s.v", "[0]"),
    ("a[0].count = 5; a[1]['count'] += 1; return a[0].count", "[(layer := Layer(), vars(layer))]"),
    ("return isinstance(a, HasWeights)", "[Layer(), Other()]"),
    ("return operator.length_hint(a)", "[iter([1, 2]), iter([1])]"),
    ("return (0,) + a, a.count(2)", "[Pair(1, 2), Pair(2, 2)]"),
    ("return len([0] + a)", "[[1] * 2000]"),
    ("match a:\n  case (left, right): return left + right", "[Pair(1, 2), collections.deque([3, 4])]"),
    ("return bytes(np.arange(3) * a)", "[1, 2]"),
    ("return copy.deepcopy(a).w, pickle.loads(pickle.dumps((y, y[0])))", "[Layer(1), Layer(2)]"),
    ("random.shuffle(a); return y * a[0]", "[[1, 2, 3, 4, 5]]"),
    ("heapq.heapify(a); bisect.insort(a, y[0]); return heapq.heappop(a)", "[[5, 3.5, 4], [9, 8]]"),
    ("a.sort(key=operator.neg); return y * a[0]", "[[1.0, 3.0], [4.0, 2.0]]"),
    ("return list(a)", "[(s := set(range(100)), s.difference_update(range(1, 9), range(10, 16), range(17, 100)))[0]]"),
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize(("body", "values"), FOR_PYTHON)
def test_python_does_what_is_not_modelled(body, values, has_effect):
    in_step(body, values, has_effect=has_effect)


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("return np.ndarray.sum(y), float.is_integer(a)", "[1.0, 1.5]"),
        ("return '%s and %s' % a", "[Pair(1, 2)]"),
        ("return np.iinfo(a).bits", "[1]"),
        ("return a in [MISSING]", "[1.0, MISSING]"),
    ],
)
def test_the_plain_function_takes_a_call_where_c_code_meets_a_stand_in(body, values):
    assert in_step(body, values).stats.numpy_calls


def added_to(result, log):
    result(7)


def grown(result, a):
    a.update(z=1) if type(a) is dict else a.append(9)
    return list(result)


@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize(
    ("expression", "values", "afterwards"),
    [
        ("a.append", "[[1]]", added_to),
        ("functools.partial(list.append, a)", "[[1]]", added_to),
        ("functools.partial(a.insert, 0)", "[[1]]", added_to),
        ("a.keys()", "[{'k': 1}]", grown),
        ("a.items()", "[{'k': 1}]", grown),
        ("iter(a)", "[[1]]", grown),
        ("enumerate(a)", "[[1]]", grown),
        ("zip(a, y)", "[[1]]", grown),
        ("frozenset([a])", "[1.5]", lambda items, a: list(items)),
        ("y.sum", "[0]", lambda method, a: (method.__self__, method())),
        ("Layer(a).__init__", "[1]", lambda method, a: vars(method.__self__)),
        ("a", "[AXES]", operator.is_),
    ],
)
def test_what_leaves_the_call_refers_to_the_real_objects(expression, values, afterwards, has_effect):
    in_step(f"return {expression}", values, has_effect=has_effect, afterwards=afterwards)


@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize(
    "expression",
    [
        "(v * y[0] for v in a)",
        "itertools.chain(a, y)",
        "(a.append(y * n) for n in range(2))",
        "enumerate(a.pop() for _ in range(2))",
        "itertools.starmap(a.__setitem__, [(0, y)])",
    ],
)
def test_a_lazy_result_goes_over_the_real_list(expression, has_effect):
    in_step(f"return {expression}", "[[1]]", has_effect=has_effect, afterwards=grown)


def test_a_generator_that_outlives_the_call_can_be_sent_to_and_closed():
    def converse(generator, a):
        said = [generator.send(5), next(generator), len(a)]
        generator.close()
        return said

    talk = "def talk():\n  try:\n   while True: a.append((yield y * len(a)))\n  finally: a.append(0)"
    body = f"{talk}\n next(started := talk())\n return started"
    in_step(body, "[[1]]", has_effect=True, afterwards=converse)


def twins():
    first, second = Layer(), Layer()
    second.__dict__ = first.__dict__
    return first, second


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("body", "apart", "together"),
    [
        ("a[0].count = 5; return y * a[1]['count']", "(Layer(), vars(Layer()))", "(layer := Layer(), vars(layer))"),
        ("a[1]['count'] = 5; return y * a[0].count", "(Layer(), vars(Layer()))", "(layer := Layer(), vars(layer))"),
        ("a[0].count = 5; return y * a[1].count", "(Layer(), Layer())", "twins()"),
    ],
)
def test_a_store_shows_under_another_name_for_the_same_attributes(body, apart, together, order):
    assert not in_step(body, f"[{apart}, {together}][::{order}]", strict=True).stats.numpy_calls


@pytest.mark.parametrize("body", ["names['gain'] = 3.0; return x * gain", "gain = 3.0; return x * names['gain']"])
def test_a_store_shows_under_another_name_for_the_globals(body):
    exec(f"def f(x, names):\n global gain\n {body}", own := {})
    jitted, x = jitk.jit(own["f"], strict=True), noise(100)
    for names in (own, dict(own), own):
        names["gain"] = own["gain"] = 1.0
        assert_same(jitted(x, names), x * (3.0 if names is own else 1.0))


def test_a_class_attribute_is_guarded_when_it_is_read_through_an_instance(monkeypatch):
    scaled, layer, x = jitk.jit(lambda x, layer: x * layer.__class__.gain, strict=True), Layer(), noise(4)
    for gain in (2.0, 3.0, 4.0):
        monkeypatch.setattr(Layer, "gain", gain)
        assert_same(scaled(x, layer), x * gain)
    assert scaled.stats.traces == 1


def test_a_class_that_is_registered_later_is_seen():
    class Scalable(abc.ABC):  # noqa: B024
        pass

    scaled = jitk.jit(lambda x, layer: x * isinstance(layer, Scalable), strict=True)
    assert not scaled(np.ones(4), Other()).any()
    Scalable.register(Other)
    assert scaled(np.ones(4), Other()).all()


def test_a_frozen_distribution_draws_anew_at_each_call():
    jittered = jitk.jit(lambda x: x + stats.norm(0, 2).rvs(len(x)))
    assert len({jittered(np.zeros(50_000))[0] for _ in range(4)}) == 4


def test_a_loop_asks_about_the_real_objects():
    def total(x, op, axes):
        found = 0.0
        for i in range(len(x)):
            if op is np.add and not isinstance(x[i], collections.abc.Iterable):
                found += x[i]
        for i in range(len(x)):
            found += axes is AXES and i
        return found

    jitted, x = jitk.jit(total), noise(300)
    for args in [(np.multiply, tuple([1, 2])), (np.add, AXES)]:  # noqa: C409
        assert jitted(x, *args) == total(x, *args)


def test_a_loop_that_assigns_to_an_attribute_keeps_the_objects_dict_in_step():
    def counted(x, layer):
        members = vars(layer)
        for i in range(len(x)):
            layer.count += 1
            x[i] = members["count"]
        return members["count"]

    check(counted, lambda: (noise(300), Layer()), strict=False)


def test_an_array_of_a_list_that_stayed_empty_is_flat_and_of_floats():
    def peaks(x, limit):
        found = []
        for i in range(len(x)):
            if x[i] > limit:
                found.append((i, i + 1))
        return np.array(found)

    jitted, x = jitk.jit(peaks), noise(300)
    for limit in (0.5, 9.0):
        assert_same(jitted(x, limit), peaks(x, limit))


def test_the_end_of_a_sorted_array_has_the_strides_of_the_whole():
    def smallest(x):
        end = np.sort(x)[:, :2]
        end.ravel()[0] = end.reshape(-1)[1] = 9.0  # both are copies
        return end + 0, end.strides, end.flags.c_contiguous

    assert check(smallest, noise(3, 40)).stats.traces == 1


def test_the_constructor_of_arrays_is_traced():
    def doubled(x):
        out = np.ndarray(x.shape, x.dtype, order="F")
        out[...] = x * 2
        return out

    assert check(doubled, noise(3, 4)).stats.traces == 1


def test_labels_that_are_equal_but_not_alike_are_told_apart():
    doubled = jitk.jit(lambda t: t * 2, strict=True)
    for scale in (1, 1.0, True):
        array = xr.DataArray(noise(4), dims="time", attrs={"scale": scale})
        assert_same(doubled(array).attrs, (array * 2).attrs)
        assert_same(doubled(pd.Series(noise(4), name=(scale,))).name, (scale,))


def test_a_memory_map_keeps_its_class_and_its_methods(tmp_path):
    def saved(array):
        array += 1
        array.flush()
        return type(array), isinstance(array, np.memmap), array.mode

    assert jitk.jit(saved)(np.memmap(tmp_path / "data", float, "w+", shape=4)) == (np.memmap, True, "w+")
    assert np.fromfile(tmp_path / "data").tolist() == [1] * 4


@pytest.mark.parametrize("has_effect", [False, True])
@pytest.mark.parametrize("expression", ["(y + 1j).astype(float)", "y[:, :0].mean(axis=1)"])
def test_a_warning_from_a_method_names_the_users_line(expression, has_effect):
    jitted = jitk.jit(function_of(f"return {expression}", has_effect))
    for _ in range(3):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            jitted(noise(300, 200), None)
        assert {(w.filename, w.lineno) for w in caught if "numpy" not in w.filename} == {("<string>", 3)}


def test_explain_takes_a_filter_that_is_designed_inside_the_function():
    def spreads(x):
        sos = signal.butter(3, 0.1, output="sos")
        return signal.sosfiltfilt(sos, 2 * x).std()

    assert jitk.jit(spreads).explain(noise(200)).to_dict()["function"] == "spreads"


def test_explain_prints_a_slice_whose_ends_come_from_an_array():
    def window(x):
        ends = np.searchsorted(x, [0.2, 0.7])
        return 2 * np.exp(x[ends[0] : ends[1]])

    assert "750 exp" in str(jitk.jit(window).explain(np.linspace(0, 1, 1500)))


def test_a_plain_view_of_a_memory_map_is_no_map(tmp_path):
    def views(x):
        plain = np.asarray(x)
        return plain, plain[1:], np.asanyarray(x), plain * 2

    np.ones(50_000).tofile(path := tmp_path / "table")
    jitted, table = jitk.jit(views, strict=True), np.memmap(path, float)
    for _ in range(2):
        assert list(map(type, jitted(table))) == list(map(type, views(table)))
    assert jitted.stats.traces == 1


def test_a_slip_of_jitks_own_is_reported_and_not_taken_for_the_functions(monkeypatch):
    monkeypatch.setattr("jitk.trace.splitter.Splitter.cut_here", lambda self, *_: self.missing)
    with pytest.warns(RuntimeWarning, match="jitk has a fault"):
        assert jitk.jit(lambda x: str(x * 2))(np.ones(2)) == "[2. 2.]"
