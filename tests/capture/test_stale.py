"""A value that no guard can cover prevents a replay."""

import array
import collections
import datetime
import enum
import fractions
import functools
import time
import types

import numpy as np
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from oracle import assert_same, noise

import jitk

X = noise(9)
RECORD = np.dtype([("gain", "f8"), ("calls", "i8")])

# For each kind of holder: how to make one for the number n, how to read that, and how to change it in place.
HOLDERS = {
    "int": ("n", "h", None),
    "float": ("n / 2", "h", None),
    "zero": ("0.0 * (-1) ** n", "np.copysign(1, h)", None),
    "bool": ("n % 2 == 1", "(2 if h else 3)", None),
    "scalar": ("np.float32(n)", "h", None),
    "str": ("'a' * n", "len(h)", None),
    "range": ("range(n)", "sum(h)", None),
    "slice": ("slice(n)", "X[h].size", None),
    "dtype": ("np.dtype(f'u{1 << n % 4}')", "h.itemsize", None),
    "date": ("np.datetime64(n, 'D')", "h.astype(int)", None),
    "python date": ("datetime.date(2020, 1, n)", "h.day", None),
    "fraction": ("fractions.Fraction(n, 7)", "float(h)", None),
    "frozenset": ("frozenset(range(n))", "len(h)", None),
    "nested": ("(1, [n])", "h[1][0]", "h[1][0] = n"),
    "list": ("[1.0] * n", "sum(h)", "h[:] = [1.0] * n"),
    "long list": ("[n] * 2000", "h[1500]", "h[1500] = n"),
    "dict": ("{'k': n}", "h.get('j', h['k'])", "h['j'] = n"),
    "set": ("{n}", "max(h)", "h.add(n + 9)"),
    "deque": ("collections.deque([n])", "h[-1]", "h.append(n)"),
    "counter": ("collections.Counter(k=n)", "h['k']", "h['k'] = n"),
    "bytearray": ("bytearray([n])", "h[0]", "h[0] = n"),
    "array.array": ("array.array('d', [n])", "h[0]", "h[0] = n"),
    "array": ("np.full(9, n)", "h", "h[3] = n"),
    "index array": ("np.array([n])", "X[: h[0]].size", "h[0] = n"),
    "strings": ("np.array(['a' * n], 'U9')", "len(h[0])", "h[0] = 'a' * n"),
    "objects": ("np.array([n, None])", "h[0]", "h[0] = n"),
    "row": ("np.array([(n, 0)], RECORD)[0]", "h['gain']", "h['gain'] = n"),
    "bound method": ("np.full(2, n).sum", "h()", "h.__self__[0] = n"),
    "bound lookup": ("{'k': n}.get", "h('k')", "h.__self__['k'] = n"),
    "enum": ("enum.Enum('Preset', {'SOFT': [n]}).SOFT", "h.value[0]", "h.value[0] = n"),
    "namespace": ("types.SimpleNamespace(k=n)", "h.k", "h.k = n"),
    "class": ("type('C', (), {'k': n})", "h.k", "h.k = n"),
    "instance": ("type('C', (), {'k': n})()", "h.k", "type(h).k = n"),
    "default": ("lambda k=n: k", "h()", "h.__defaults__ = (n,)"),
    "cell": ("(lambda k: lambda: k)(n)", "h()", "h.__closure__[0].cell_contents = n"),
    "partial": ("functools.partial(lambda k: k, k=n)", "h()", "h.keywords['k'] = n"),
    "polynomial": ("np.poly1d([n, 1])", "h(2)", "h.coeffs[0] = n"),
}
# For each place: a function that finds its holder there, and how to put one there.
PLACES = {
    "global": ("def f(x, given): h = G; return x * {}", "G = h"),
    "argument": ("def f(x, given): h = given[0]; return x * {}", "GIVEN[0] = h"),
    "attribute": ("def f(x, given): h = BOX.item; return x * {}", "BOX.item = h"),
    "item": ("def f(x, given): h = TABLE['item']; return x * {}", "TABLE['item'] = h"),
    "default": ("def f(x, given, h=None): return x * {}", "f.__defaults__ = (h,)"),
    "cell": ("f = (lambda h: lambda x, given: x * [h, {}][1])(None)", "f.__closure__[0].cell_contents = h"),
}
MODULES = (array, collections, datetime, enum, fractions, functools, types)


class World:
    def __init__(self, kind, place):
        self.make, read, self.change = HOLDERS[kind]
        function, self.put = PLACES[place]
        self.scope = {module.__name__: module for module in MODULES} | {"np": np, "X": X, "RECORD": RECORD}
        self.scope |= {"__name__": "users_module", "GIVEN": [None], "BOX": types.SimpleNamespace(), "TABLE": {}}
        exec(function.format(read), self.scope)
        self.jitted = jitk.jit(self.scope["f"])
        self.replace(1)

    def _run(self, statement, n):
        exec(statement, self.scope | {"n": n}, made := {"h": self.scope.get("held")})
        return made

    def replace(self, n):
        self.scope["held"] = self._run(f"h = {self.make}", n)["h"]
        exec(self.put.replace("= h", "= held").replace("(h,)", "(held,)"), self.scope)

    def mutate(self, n):
        return self._run(self.change, n) if self.change else self.replace(n)

    def agrees(self):
        assert_same(self.jitted(X, self.scope["GIVEN"]), self.scope["f"](X, self.scope["GIVEN"]))


@pytest.mark.parametrize("kind", HOLDERS)
def test_each_kind_of_value_in_each_place(kind):
    for place in PLACES:
        world = World(kind, place)
        for step in (world.mutate, world.replace, world.mutate):
            for n in (2, 2, 5):
                step(n)
                world.agrees()


class Changes(RuleBasedStateMachine):
    @initialize(chosen=st.lists(st.tuples(st.sampled_from(list(HOLDERS)), st.sampled_from(list(PLACES))), min_size=3))
    def begin(self, chosen):
        self.worlds = [World(*pair) for pair in chosen[:3]]
        parts = [(world.scope["f"], world.scope["GIVEN"]) for world in self.worlds]
        self.plain = lambda x: [function(x, given) for function, given in parts]
        self.jitted = jitk.jit(self.plain)

    @rule(which=st.integers(0, 2), n=st.integers(1, 4))
    def replace(self, which, n):
        self.worlds[which].replace(n)

    @rule(which=st.integers(0, 2), n=st.integers(1, 4))
    def mutate(self, which, n):
        self.worlds[which].mutate(n)

    @rule(which=st.integers(0, 2))
    def call_one(self, which):
        self.worlds[which].agrees()

    @invariant()
    def all_agree(self):
        assert_same(self.jitted(X), self.plain(X))


def test_any_sequence_of_changes():
    options = settings(max_examples=60, stateful_step_count=15, deadline=None, database=None)
    run_state_machine_as_test(seed(0)(Changes), settings=options)


def test_a_write_to_a_row_of_a_record_array():
    def counted(x, row):
        row["calls"] += 1
        return x * 2

    table, jitted = np.zeros(1, RECORD), jitk.jit(counted)
    for _ in range(3):
        jitted(X, table[0])
    assert table["calls"][0] == 3


def test_numpys_clock():
    stamp = jitk.jit(lambda x: x * 2 + np.datetime64("now").astype(np.int64))
    first = stamp(np.zeros(9))[0]
    time.sleep(1.1)
    assert stamp(np.zeros(9))[0] > first
