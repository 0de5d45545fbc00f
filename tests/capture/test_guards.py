"""Never stale: whatever a function reads may change between calls, and whatever it changes is changed once."""

import dataclasses
import functools
import math
import pickle
import types
from collections import OrderedDict, namedtuple
from typing import NamedTuple

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk

strict = jitk.jit(strict=True)
X = noise(9)


def module(source):
    made = types.ModuleType("users_module")
    exec(f"import numpy as np\n{source}", vars(made))
    return made


def follows(function, *changes, args=(X,), traces=None):
    """After each change, a call must give what the plain function now gives."""
    jitted = strict(function)
    for change in [lambda: None, *changes]:
        change()
        for _ in range(2):
            assert_same(jitted(*args), function(*args))
    assert jitted.stats.traces <= (traces or 1 + len(changes)), "it was not replayed"


def test_globals():
    m = module("SCALE = 2.0\nW = np.ones(9)\nMODE = 'a'\ndef f(x): return x * SCALE + W * 2 if MODE == 'a' else -x")
    follows(m.f, lambda: setattr(m, "SCALE", 3.0), lambda: m.W.fill(5), lambda: setattr(m, "W", X), traces=1)
    follows(m.f, lambda: setattr(m, "SCALE", 3), lambda: setattr(m, "W", X[:1]), lambda: setattr(m, "MODE", "b"))


def test_helpers_builtins_and_other_modules():
    other = module("K = 1\ndef helper(x, by=2, *, plus=0): return abs(x) * by + plus + K")
    m = module("def f(x): return other.helper(x) + other.K")
    m.other = other
    follows(
        m.f,
        lambda: setattr(other, "K", 4),
        lambda: setattr(other.helper, "__defaults__", (7,)),
        lambda: other.helper.__kwdefaults__.update(plus=X),
        lambda: setattr(other, "abs", np.negative),
        lambda: setattr(other.helper, "__code__", (lambda x, by, *, plus: x - by).__code__),
        lambda: setattr(other, "helper", np.square),
    )


def test_closures_and_containers():
    scale, table = 2.0, {"w": [X, 1.0], "op": np.add}

    def rescale():
        nonlocal scale
        scale = -0.0

    follows(
        lambda x: table["op"](x * scale, sum(table["w"])) * table.get("extra", 1),
        rescale,
        lambda: table["w"].append(X * 3),
        lambda: table.update(op=np.multiply),
        lambda: table.update(extra=5),
    )


def test_attributes_properties_and_inheritance():
    class Base:
        offset = 1.0

        def apply(self, x):
            return x * self.weight + self.offset

        @staticmethod
        def twice(x):
            return 2 * x

    class Layer(Base):
        def __init__(self):
            self._weight, self.inner = X.copy(), types.SimpleNamespace(bias=0.5)

        @property
        def weight(self):
            return self._weight * 2

        def __call__(self, x):
            return self.twice(super().apply(x)) + self.inner.bias + getattr(self, "extra", 0) + type(self).offset

    layer = Layer()
    follows(
        lambda x: layer(x),
        lambda: layer._weight.fill(3),
        lambda: setattr(Base, "offset", 2.0),
        lambda: setattr(layer, "offset", 9),
        lambda: setattr(layer.inner, "bias", X),
        lambda: setattr(layer, "extra", 4),
        lambda: setattr(Layer, "weight", property(lambda self: 7)),
        lambda: setattr(Base, "apply", lambda self, x: -x),
    )


def test_numbers_are_told_apart_where_it_matters():
    function = strict(lambda x, n: (x * n, n * 2, 1 / (x * 0 + math.copysign(1, n))))
    for n in [1, 1.0, True, 0.0, -0.0, np.float32(1), 2, 2.5]:
        assert_same(function(np.arange(5), n), function.__wrapped__(np.arange(5), n))


def test_new_numbers_and_sizes_reuse_kernels(empty_cache):
    function = strict(lambda x, rate, step: (x - x.mean(1, keepdims=True)) * math.exp(-rate) / (1 - 0.9**step) + len(x))
    for step in range(1, 30):
        function(noise(20, 100), step / 7, step)
    assert (function.stats.traces, function.stats.compiles) == (1, 1)
    for shape in [(5, 70), (300, 64), (1000, 1001)]:
        assert_same(function(noise(*shape), 0.5, 3), function.__wrapped__(noise(*shape), 0.5, 3), 16, 1)
    assert function.stats.compiles == 1


@pytest.mark.parametrize("method", ["ravel()", "reshape(1, 1)", "repeat(3)", "take([0, 0])", "cumsum()", "clip(x, 9)"])
def test_an_array_made_from_a_numpy_scalar_is_traced(method):
    function = module(f"def f(x, s):\n    y = s.{method}\n    y[y > x[0]] = x[1]\n    return y").f
    jitted = strict(function)
    for scalar in np.array([2.5, -9.0, 7.0]):
        assert_same(jitted(X, scalar), function(X, scalar))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_numbers_that_steer_are_pinned():
    function = strict(lambda x, n: [x[:n].sum() if n > 2 else -x, [0] * n, {2: "a"}.get(n), np.zeros(n), f"{n}"])
    for n in [1, 2, 3, 4, 2]:
        assert_same(function(np.arange(5), n), function.__wrapped__(np.arange(5), n))


def test_a_number_that_raises_on_replay():
    function = strict(lambda x, n: x * (1 / n) + x.astype("i1") * n)
    function(X, 2)
    for n, error in [(0, ZeroDivisionError), (300, OverflowError)]:
        with pytest.raises(error):
            function(X, n)


def test_identity_of_arguments():
    function = strict(lambda a, b: a + 1 if a is b else a - b)
    for a, b in [(X, X.copy()), (X, X), (X, X * 2)]:
        assert_same(function(a, b), function.__wrapped__(a, b))


def test_overlap_and_writeability_are_guarded():
    def shift(a, b):
        a += b
        return b * 2

    jitted = strict(shift)
    for cut in [(np.s_[:9], np.s_[9:]), (np.s_[1:10], np.s_[:9]), (np.s_[:9], np.s_[:9]), (np.s_[:9], np.s_[9:])]:
        ours, theirs = np.arange(18.0), np.arange(18.0)
        assert_same((jitted(ours[cut[0]], ours[cut[1]]), ours), (shift(theirs[cut[0]], theirs[cut[1]]), theirs))
    frozen = X.copy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(frozen, X)


Point = namedtuple("Point", "x y")


class Pair(NamedTuple):
    first: np.ndarray
    second: float

    def total(self):
        return self.first + self.second


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: np.ndarray
    scale: float = 2.0


@dataclasses.dataclass(slots=True)
class State:
    value: np.ndarray
    steps: int = 0

    def __post_init__(self):
        self.value = self.value + 0


def test_nested_arguments_and_results():
    def function(point, pair, frozen, state, nested):
        x, y = point
        assert isinstance(pair, Pair) and isinstance(pair, tuple) and type(nested) is OrderedDict
        made = [
            Point(x + 1, y),
            Pair(pair.total(), 1.5),
            Frozen(frozen.value * frozen.scale),
            State(state.value, 3).value,
        ]
        return {"made": made, "same": nested["a"][0], "parts": (slice(1, y), None, "text")}

    jitted = strict(function)
    args = Point(X, 2), Pair(X, 0.5), Frozen(X), State(X), OrderedDict(a=(X,))
    for _ in range(3):
        assert_same(jitted(*args), function(*args))
    assert jitted.stats.traces == 1


def test_stores_are_replayed_and_real():
    m = module("""
TOTAL = np.zeros(9)
class Optimizer:
    def __init__(self): self.mean, self.steps, self.slots = np.zeros(9), 0, {"last": np.zeros(9)}
    def step(self, g):
        global TOTAL
        self.steps += 1
        self.mean = 0.9 * self.mean + g / self.steps
        self.slots["last"] = self.mean * 2
        TOTAL = TOTAL + self.slots["last"]
""")
    plain, ours = m.Optimizer(), m.Optimizer()
    for _ in range(5):
        plain.step(X)
    expected, m.TOTAL, m.Optimizer.step = m.TOTAL, np.zeros(9), strict(m.Optimizer.step)
    for _ in range(5):
        ours.step(X)
    assert_same((ours, m.TOTAL), (plain, expected))
    assert ours.step.stats.traces == 1


@pytest.mark.parametrize("is_strict", [True, False])
def test_side_effects_happen_once_a_call(capsys, is_strict):
    log, calls = [], 0

    @jitk.jit(strict=is_strict)
    def function(x):
        nonlocal calls
        calls += 1
        log.append(x * calls)
        print("sum", (x * 0).sum(), len(log))
        return log[-1] + 1

    for call in (1, 2, 3):
        assert_same(function(X), X * call + 1)
    assert_same(log, [X, X * 2, X * 3])
    assert capsys.readouterr().out == "sum 0.0 1\nsum 0.0 2\nsum 0.0 3\n"


def test_what_was_stored_is_real_after_an_exception():
    holder = types.SimpleNamespace(items=[])

    @strict
    def function(x, holder):
        x += 1
        holder.latest = {"doubled": [x * 2]}
        holder.items.append(x[0])
        raise KeyError(x[1])

    x = X.copy()
    with pytest.raises(KeyError) as raised:
        function(x, holder)
    assert_same(
        (x, holder.latest, holder.items, raised.value.args), (X + 1, {"doubled": [(X + 1) * 2]}, [x[0]], (x[1],))
    )


def test_events_keep_their_order_around_a_bad_index():
    def function(x, index, log):
        x[:2] = 7
        x[index]
        x[2:] = 8
        log["reached"] = True

    jitted = strict(function)
    for index, is_bad in [(0, False), (9, True), (1, False), (-10, True)]:
        for call in (jitted, strict(function)):
            x, log = X.copy(), {"reached": False}
            try:
                call(x, np.array([index]), log)
            except IndexError as error:
                assert str(error) == f"index {index} is out of bounds for axis 0 with size 9"
            assert_same((x, log), (np.r_[7, 7, X[2:] if is_bad else [8.0] * 7], {"reached": not is_bad}))


def test_try_catches_an_error_in_the_data():
    def function(x, index):
        try:
            y = x[index]
        except IndexError:
            y = -x
        return y * 2

    jitted = strict(function)
    for index in ([1, 2], [1, 20], [3, 4]):
        assert_same(jitted(X, np.array(index)), function(X, np.array(index)))


def test_an_escaped_stand_in_acts_as_its_array():
    steps = strict(lambda x: (row * 2 for y in [x + 1] for row in (y, x * 3)))(X)
    closure = strict(lambda x: (lambda doubled: lambda: doubled)(x * 2))(X)
    assert_same([*steps, closure()], [(X + 1) * 2, X * 3 * 2, X * 2])
    kept = strict(lambda x: iter([x * 2]))(X)
    escaped = next(kept)
    assert_same((np.asarray(escaped), escaped + 1, strict(lambda y: -y)(escaped)), (X * 2, X * 2 + 1, -X * 2))


def test_methods_partials_nesting_and_imports():
    inner = strict(lambda x, by: x * by)

    def outer(x, *rest, scale=1.0, **more):
        from numpy import zeros

        total = zeros(9)
        total += inner(x, scale) + functools.reduce(np.add, rest) + more["last"]
        return total

    follows(functools.partial(outer, scale=3.0, last=X), args=(X, X, 2.0))


@strict
def decorated(x):
    """Its docstring."""
    return x + 1


def test_the_decorator_keeps_the_functions_face():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its docstring.")
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    with pytest.raises(TypeError, match="missing 1 required"):
        decorated()
    with pytest.raises(TypeError, match="takes a function"):
        jitk.jit(True)
    with pytest.raises(ValueError, match="device"):
        jitk.jit(device="tpu")


def test_structures_that_contain_themselves():
    loop = [X]
    loop.append(loop)
    follows(lambda items: items[1][1][0] * 2, lambda: loop.__setitem__(0, X * 2), args=(loop,))


def test_an_equal_dtype_is_replayed_and_another_of_its_size_is_not():
    doubled, unpickled = strict(lambda x: x * 2), pickle.loads(pickle.dumps(X))
    assert unpickled.dtype is not X.dtype
    for x, traces in [(X, 1), (unpickled, 1), (X.view(f"i{X.itemsize}"), 2)]:
        assert_same(doubled(x), x * 2)
        assert doubled.stats.traces == traces
