"""Functions that need Python for some statements run as a skeleton with jitted pieces."""

import contextlib
import io
import logging
import traceback
import warnings
from collections import deque
from copy import copy

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from oracle import assert_same, noise, outcome
from tqdm import tqdm

import jitk

EVENTS = deque()
SETTINGS = {"scale": 2.0}
SCALE = 1.0


def note(*values):
    EVENTS.append(repr(values))
    return values[0]


def agrees(function, *calls, strict=True):
    jitted = jitk.jit(function, strict=strict)
    for args in calls:
        outcomes = []
        for run in (jitted, function):
            EVENTS.clear()
            SETTINGS["scale"] = globals()["SCALE"] = 2.0
            given = [copy(arg) for arg in args]
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                result, error = outcome(run, *given)
            outcomes.append([result, type(error).__name__, given, list(EVENTS), printed.getvalue()])
        assert_same(*outcomes)
    return jitted


def prints(x, n):
    y = x * 2 + 1
    print("largest", (y * y).max(), sep=": ")
    z = y - x[::-1]
    print(f"{z.min():.3f} of {n}")
    return z * n


def converges(x, n):
    history = []
    for step in tqdm(range(n * 40), disable=True):
        new = (x + np.roll(x, 1)) / 2
        error, x = abs(new - x).max(), new
        history.append(error)
        if step % 7 == 0:
            print(step, error)
        if error < 0.01:
            break
    else:
        x = -x
    return x, np.array(history)


def in_order(x, n):
    return (x * 2)[note(n) :] + note(x + 1, "second")[n:] * (x - note(x[0] * 3))[n:]


def changes_a_global(x, n):
    before = x * SCALE * SETTINGS["scale"]
    SETTINGS.update({"scale": float(len(str(n * 5)))})
    return before + SCALE * bump(x) + x * SCALE * SETTINGS["scale"]


def bump(x):
    global SCALE
    SCALE += len(repr(x[0])) % 2 + 1
    return x + 1


def changes_an_array(x, n):
    return x * 2 + copy(x.__imul__)(n).sum().round(3) * 0 + x


def may_be_unbound(x, n):
    for _ in range(n - 1):
        last = x * 2 + 1
    print("done")
    return last + x


def catches(x, n):
    stage = 0
    try:
        y = x * 2
        stage = 1
        print(stage)
        stage = 2
        y = y[np.arange(3) * 20 * n] + 1
        stage = 3
    except IndexError:
        y = y * stage
    finally:
        note(stage)
    return y + stage


@contextlib.contextmanager
def noted(name):
    note(name)
    try:
        yield
    finally:
        note(name)


@contextlib.contextmanager
def forgiving():
    try:  # noqa: SIM105
        yield
    except IndexError:
        pass


def under_managers(x, n):
    with noted("loop"), warnings.catch_warnings():
        for _ in range(n * 50):
            x = (x + np.roll(x, 1)) / 2
    return x


def swallows(x, n):
    for manager in (forgiving(), contextlib.suppress(IndexError)):
        with manager:
            print(n)
            x = x * 2 + 1
            x = x[np.arange(3) * 20 * n] + 1
    return x


def names_an_error(x, n):
    print("first")
    for k in range(n):
        try:
            x = x * 2
            print(k)
        except ValueError as error:
            print(error)
            continue
    return x


def resizes(x, n):
    y = x * 2 + 1
    print(n)
    y.resize(10)
    return y


def closes_over(x, n):
    k = x * n

    def shifted(v):
        return v + k

    first = shifted(x) * 2
    print(n)
    k = k + 1
    return first + shifted(x), [row * n for row in (x, k)]


def returns_early(x, n):
    print(n)
    for i in range(len(x)):
        if x[i] > n:
            return i
    x += 1
    print(x[0])
    return x * 2


def by_table(x, n):
    rates = {step: 1 / (step + 1) for step in range(400)}
    for step in range(300 + n):
        x = x * rates[step] + np.sort(x)
    return x


PROGRAMS = [
    prints,
    converges,
    in_order,
    changes_a_global,
    may_be_unbound,
    catches,
    closes_over,
    returns_early,
    under_managers,
    swallows,
    names_an_error,
    resizes,
    by_table,
]


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("function", [*PROGRAMS, changes_an_array])
def test_the_same_events_in_the_same_order(function, strict):
    calls = [(noise(50, seed=n), n) for n in (2, 1, 3, 2, 1)]
    agrees(function, *calls, strict=strict and function is not changes_an_array)


@pytest.mark.parametrize("function", [prints, converges, in_order, closes_over, under_managers])
def test_later_calls_are_not_traced(function):
    jitted = agrees(function, *[(noise(50), 2)] * 3)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)
    with contextlib.redirect_stdout(io.StringIO()):
        report = jitted.explain(noise(50), 2).to_dict()
    assert report["mode"] == "replayed" and report["callbacks"] and (report["kernels"] or report["loops"])


def test_a_callback_may_return_another_type_or_rank():
    def function(x, value):
        return (x * 2 + 1) * copy(value) - x

    x = noise(100_000)
    agrees(
        function, *((x, value) for value in (2.0, x, 3, x[:, None][:2], np.float32(2), "text", None, 2.5)), strict=False
    )


def test_foreign_array_calls():
    def function(x, matrix):
        y = matrix @ (x * x + 1)
        return scipy.linalg.solve_triangular(np.eye(3) * 2, y[:3] - 1)[0] * y + x

    jitted, args = jitk.jit(function), (noise(100_000), scipy.sparse.eye(100_000).tocsr())
    for _ in range(3):
        assert_same(jitted(*args), function(*args))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 3)


def test_logs_and_warnings_name_the_users_line(caplog):
    def function(x):
        y = x * 2 + 1
        logging.getLogger("user").warning("%s", y.max())
        warnings.warn("careful", stacklevel=1)
        return y - x

    jitted, first = jitk.jit(function, strict=True), function.__code__.co_firstlineno
    for _ in range(2):
        with pytest.warns(UserWarning) as caught:
            jitted(np.ones(3))
        assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, first + 3)]
    assert [(x.funcName, x.lineno, x.message) for x in caplog.records] == [("function", first + 2, "3.0")] * 2


@pytest.mark.parametrize("index", [np.array([9]), 9])
def test_a_traceback_has_one_frame_for_the_function(index):
    def function(x, index):
        print(end="")
        y = x * 2
        return y[index]

    jitted = jitk.jit(function, strict=True)
    for size in (3, 10, 3):
        if error := outcome(jitted, np.ones(size), index)[1]:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "function"]
            assert [frame.line for frame in frames] == ["return y[index]"]


class Model:
    def __init__(self):
        self.weights, self.losses = np.ones(20), []

    def step(self, x):
        self.weights = self.weights * 0.5 + x
        self.losses.append((self.weights**2).max())
        return self.weights - x / len(self.losses)


def test_a_method_that_adds_to_a_list():
    ours, theirs = Model(), Model()
    step = jitk.jit(ours.step, strict=True)
    for seed in range(40):
        assert_same([step(noise(20, seed=seed)), ours], [theirs.step(noise(20, seed=seed)), theirs])
    assert step.stats.traces == 1


def test_new_defaults_are_seen():
    def function(x, scale=2.0):
        print(end="")
        return x * scale + 1

    jitted = jitk.jit(function, strict=True)
    for scale in (2.0, 3.0, 4):
        function.__defaults__ = (scale,)
        assert_same(jitted(np.arange(3)), function(np.arange(3)))


def test_a_list_that_foreign_code_keeps_holds_real_arrays():
    function = eval("lambda x, queue: queue.append([x * 2, (x > 0).tolist()])")  # with no source, it is not split
    jitk.jit(function, strict=True)(x := noise(2, 2000), queue := deque())
    assert_same(queue.pop(), [x * 2, (x > 0).tolist()])


def test_a_numpy_scalar_can_be_indexed():
    agrees(lambda x, s: (x * s[()], s[None] + 1, s[...]), (noise(3), np.float32(2)))


def test_an_error_state_holds_after_a_callback():
    def function(x, n):
        with np.errstate(divide="raise" if n else "ignore"):
            print(end="")
            return 1 / x + 1

    jitted = jitk.jit(function)
    for n in (0, 1, 0, 1):
        assert type(outcome(jitted, np.zeros(100_000), n)[1]) is (FloatingPointError if n else type(None))


def test_a_helper_that_names_its_caller():
    def complain(x):
        warnings.warn("careful", stacklevel=2)
        return x + 1

    function = jitk.jit(lambda x: complain(x * 2) * x, strict=True)
    for _ in range(2):
        with pytest.warns(UserWarning) as caught:
            function(np.ones(3))
        assert [warning.filename for warning in caught] == [__file__]
