"""Generates time loops whose state is in instances, dictionaries and lists of arrays, with many aliases."""

import linecache

import numpy as np
from oracle import assert_same, outcome

import jitk

HEAD = """
from dataclasses import dataclass
import numpy as np

class Cell:
    def __init__(self, u, v):
        self.u, self.v, self.t = u, v, 0

    @property
    def gap(self):
        return self.u - self.v

    @gap.setter
    def gap(self, value):
        self.v = self.u - value

    def step(self, by):
        self.u = (self.u + self.gap * by) % 16
        self.t += 1
        return self

    def swap(self):
        self.u, self.v = self.v, self.u

@dataclass
class Pair:
    u: np.ndarray
    v: np.ndarray
    t: int = 0

def advanced(state, by):
    return {name: (value + by) % 16 for name, value in state.items()}
"""
MAKERS = {
    "a": ["Cell(x.copy(), x + 1)", "Cell(x * 2, x * 3)", "given_cell"],
    "b": ["Cell(x + 2, x + 3)", "a", "Cell(a.u, a.u)"],
    "c": ["Pair(x + 4, x + 5)"],
    "d": ["{'u': x + 1, 'v': x * 2}", "dict(u=x.copy(), v=a.v)", "given_dict", "dict(given_dict)"],
    "e": ["{'u': x + 6, 'v': x + 7}", "d"],
    "row": ["[x + 1, x + 2]"],
    "p": ["x + 8", "a.u", "d['u']"],
    "log": ["[]"],
}
PLACES = ["a.u", "a.v", "b.u", "c.u", "c.v", "d['u']", "d['v']", "e['u']", "row[0]", "row[-1]", "p"]
# `@` is a place that holds an array, `$` an array, and `#` a number.
STEPS = [
    *["@ = ($ + #) % 16", "@ = ($ - $) % 16", "@ += #", "@ = $"] * 2,
    "@[i % 3] = #",
    "a.step(#)",
    "b.step(1).swap()",
    "a.gap = $",
    "a.t += #",
    "a, b = b, a",
    "b = Cell($ + 1, $)",
    "c = Pair($ + 1, $ % 5, c.t + 1)",
    "d = advanced(d, #)",
    "d = {'u': $ + 1, 'v': d['u']}",
    "d = {**d, 'v': $ % 7}",
    "d, e = e, d",
    "e = d",
    "e = dict(d)",
    "row = [part + 1 for part in row]",
    "for cell in (a, b): cell.step(1)",
    "for name in d: d[name] = d[name] % 9 + 1",
    "log.append({'i': i, 'mass': $.sum()})",
    "log.append({'i': i, 'mass': $[0]})",
    "total += $.sum()",
    "total += (d is e) + 2 * (a is b)",
    "total += $[i]",
    "big = big * 4099 + #",
]
NUMBERS = ["1", "2", "i", "a.t", "b.t % 3", "c.t"]
TESTS = ["i % 3 == 1", "$[0] > 7", "a.t > 2", "total % 2 == 0"]


def spelt_out(value, seen):
    """Gives the value with a number for each object and each array's memory, which shows what is the same as what."""
    if isinstance(value, int | float | np.generic | str):
        return value
    if isinstance(value, tuple):
        return [spelt_out(item, seen) for item in value]
    if isinstance(value, np.ndarray):
        return seen.setdefault(value.ctypes.data, len(seen)), value
    contents = value if isinstance(value, list) else (value if isinstance(value, dict) else vars(value)).items()
    return type(value).__name__, seen.setdefault(id(value), len(seen)), [spelt_out(item, seen) for item in contents]


class ObjectProgram:
    def __init__(self, rng):
        self.rng, self.length = rng, rng.choice([3, 8, 40, 20_000])
        lines = [f"{name} = {rng.choice([own[0], *own])}" for name, own in MAKERS.items()]
        lines += ["total, big = 0, 1", "for i in range(n):", *self.indented(self.block(2))]
        lines.append(f"return total, big, {', '.join(rng.sample([*MAKERS, *PLACES], rng.randint(1, 8)))}")
        self.text = "\n".join([HEAD, "def f(x, n, given_cell, given_dict):", *self.indented(lines)])

    def __repr__(self):
        return f"{self.length} elements in {self.text.removeprefix(HEAD)}"

    def indented(self, lines):
        return [f"    {line}" for line in lines]

    def filled(self, patterns):
        choices = {"@": PLACES, "$": [*PLACES, "a.gap", "x"], "#": NUMBERS}
        return "".join(self.rng.choice(choices.get(letter, [letter])) for letter in self.rng.choice(patterns))

    def block(self, depth):
        return [line for _ in range(self.rng.randint(1, 1 + depth + depth // 2)) for line in self.statement(depth)]

    def statement(self, depth):
        roll = self.rng.random() if depth else 1
        if roll < 0.15:
            other = ["else:", *self.indented(self.block(depth - 1))] * self.rng.randrange(2)
            return [f"if {self.filled(TESTS)}:", *self.indented(self.block(depth - 1)), *other]
        if roll < 0.2:
            return [f"if {self.filled(TESTS)}: {self.rng.choice(['break', 'continue'])}"]
        if roll < 0.27:
            return ["for _ in range(i % 3):", *self.indented(self.block(depth - 1))]
        return [self.filled(STEPS)]

    def check(self):
        """Compares calls with Python's, and says whether the last of them was replayed."""
        name, scope = f"<objects {hash(self.text)}>", {"__name__": __name__}
        linecache.cache[name] = len(self.text), None, self.text.splitlines(keepends=True), name
        exec(compile(self.text, name, "exec"), scope)
        jitted = jitk.jit(scope["f"])

        def arguments(steps):
            x = np.arange(self.length) * 5.0 % 11
            return x, steps, scope["Cell"](x + 1, x + 2), {"u": x + 3, "v": x + 4}

        for steps in (40, 0, 1, 7, 40):
            ours, theirs, before = arguments(steps), arguments(steps), (jitted.stats.traces, jitted.stats.numpy_calls)
            (got, raised), (want, expected) = outcome(jitted, *ours), outcome(scope["f"], *theirs)
            assert repr(raised) == repr(expected), self
            assert_same(spelt_out((got or (), ours), {}), spelt_out((want or (), theirs), {}), ulp=64)
        return before == (jitted.stats.traces, jitted.stats.numpy_calls)
