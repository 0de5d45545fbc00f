"""Generates programs with containers, inner functions, generators, recursion and `try`."""

import copy
import linecache
from collections import deque

import numpy as np
from oracle import assert_same, outcome

import jitk

HEAD = """
import bisect, heapq
from collections import Counter, defaultdict, deque

def evens(items, most):
    for item in items:
        if item % 2 == 0:
            most -= 1
            if most < 0:
                return
            yield item

def split_up(items, depth):
    if depth <= 0 or len(items) < 2:
        return sum(items) % 97
    half = len(items) // 2
    return (split_up(items[:half], depth - 1) * 3 + split_up(items[half:], depth - 2)) % 97

def descend(n, log, out):
    out[n % len(out)] += 1
    if n <= 0:
        return 1
    log.append(n)
    return n * descend(n - 2, log, out) + 1
"""
MAKERS = {
    "list": ["[]", "[1, 2]", "[0] * n", "list(range(n))", "x.tolist()"],
    "dict": ["{}", "{1: 2}", "defaultdict(int)", "Counter()", "{k: k * k for k in range(n)}"],
    "set": ["set()", "{3}", "set(range(0, 9 * n, 9))"],
    "deque": ["deque()", "deque([1], 4)"],
    "nest": ["[[] for _ in range(4)]", "[[1], [2, 3]]"],
    "groups": ["{}", "defaultdict(list)"],
    "heap": ["[]", "[(0, 0.5)]"],
    "rows": ["[]"],
}
GIVEN = {"list": "given_list", "dict": "given_dict", "set": "given_set"}
NUMBERS = {
    "list": ["len(@)", "@[# % len(@)] if @ else 0", "sum(@) % 50", "@.count(#)", "max(@, default=0)", "split_up(@, 3)"],
    "dict": ["len(@)", "@.get(#, 1)", "int(# in @)", "sum(@.values()) % 50", "min(@, key=@.get, default=3)"],
    "set": ["len(@)", "int(# in @)", "next(iter(@)) if @ else 0", "len(@ & $)"],
    "deque": ["len(@)", "@[0] if @ else 0", "@[-1] if @ else 1"],
    "nest": ["len(@[# % len(@)])", "sum(len(own) for own in @) % 50"],
    "groups": ["len(@.get(# % 5, ()))"],
    "heap": ["@[0][0] if @ else 0"],
    "rows": ["int(@[-1][0]) if @ else 0"],
}
STEPS = {
    "list": [
        *["@.append(#)", "if @: @.pop()", "@.insert(#, #)", "@.sort(key=lambda v: -v % 7)", "@.reverse()"],
        *["del @[5:]", "if @: @[# % len(@)] = #", "bisect.insort(@, #)", "@.extend(evens($[:4], 2))"],
        *["total += descend(# % 9, @, out) % 5", "@ = $[-4:] + [#]", "@ = [v + 1 for v in $ if v % 3][:9]", "@ = $"],
    ],
    "dict": ["@[#] = #", "@.pop(#, None)", "@[# % 7] = @.get(# % 7, 0) + 1", "@.setdefault(#, #)", "@ = dict($)"],
    "set": ["@.add(#)", "@.add(# * 8)", "@.discard(#)", "if @: total += @.pop()", "@ |= {#, #}", "@ = $ - {#}"],
    "deque": ["@.append(#)", "@.appendleft(#)", "if @: total += @.popleft()", "@.rotate(#)"],
    "nest": ["@[# % len(@)].append(#)", "@[# % len(@)] = [#]", "@[0] = @[-1]", "@.append(@[0][:2]); del @[0]"],
    "groups": ["@.setdefault(# % 5, []).append(#)", "@.pop(# % 5, None)"],
    "heap": ["heapq.heappush(@, (#, x[i] / 2))", "if @: total += heapq.heappop(@)[0]"],
    "rows": ["@.append(x[i : i + 2] + #)", "@.append(out[:3])", "if @: @[0][0] += 1", "del @[:-3]"],
}
RISKS = {"list": ["total += @[#]", "@.remove(#)"], "dict": ["total += @[#]", "del @[#]"], "set": ["@.remove(#)"]}


def in_order(value, met):
    """Spells out each container with its type, the order of its items, and whether it has been met before."""
    if not isinstance(value, dict | list | set | deque | tuple):
        return value
    if not isinstance(value, tuple) and met.setdefault(id(value), number := len(met)) != number:
        return met[id(value)]
    items = [[*value], [*value.values()]] if isinstance(value, dict) else [value]
    return type(value).__name__, [[in_order(item, met) for item in own] for own in items]


class ContainerProgram:
    def __init__(self, rng):
        self.rng, kinds = rng, rng.choices(list(MAKERS), k=rng.randint(1, 3))
        self.kinds = {f"c{at}": kind for at, kind in enumerate([*kinds, kinds[0]][: len(kinds) + rng.randrange(2)])}
        self.numbers, lines = ["i", "value", "total % 11"], ["total, big = 0, 1"]
        self.length, self.given = rng.choice([9, 17, 40]), rng.choices(range(9), k=rng.randint(1, 5))
        for name, kind in self.kinds.items():
            lines.append(
                f"{name} = {GIVEN[kind] if kind in GIVEN and rng.random() < 0.25 else rng.choice(MAKERS[kind])}"
            )
        if rng.random() < 0.3:
            lines += ["def bump(by):", "    nonlocal total", "    total += by % 3", "    return total % 7"]
            self.numbers.append("bump(value)")
        lines += ["for i in range(len(x)):", *self.indented(["value = int(x[i])", *self.block(2)])]
        lines.append(f"return total, big, {', '.join(rng.sample(list(self.kinds), rng.randint(1, len(self.kinds))))}")
        self.text = "\n".join([HEAD, "def f(x, n, out, given_list, given_dict, given_set):", *self.indented(lines)])

    def __repr__(self):
        return self.text.removeprefix(HEAD)

    def indented(self, lines):
        return [f"    {line}" for line in lines]

    def filled(self, table, depth):
        """Fills in a pattern: `@` and `$` are containers of one kind, and each `#` is a number."""
        name = self.rng.choice(list(self.kinds))
        other = self.rng.choice([own for own, kind in self.kinds.items() if kind == self.kinds[name]])
        first, *rest = self.rng.choice(table.get(self.kinds[name], ["total += 9 // (# % 4)"])).split("#")
        return (first + "".join(self.number(depth) + part for part in rest)).replace("@", name).replace("$", other)

    def number(self, depth=1):
        if depth and self.rng.random() < 0.3:
            return f"({self.filled(NUMBERS, depth - 1)})"
        return f"({self.rng.choice([*self.numbers, str(self.rng.randrange(6))])})"

    def block(self, depth):
        return [line for _ in range(self.rng.randint(1, 2 + (depth == 2))) for line in self.statement(depth)]

    def statement(self, depth):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.15 and depth:
            test = f"if {self.number()} % 3 == 1:"
            return [test, *self.indented(self.block(depth - 1)), "else:", *self.indented(self.block(depth - 1))]
        if roll < 0.25 and depth:
            handler = f"except {rng.choice(['LookupError', 'ValueError', '(ArithmeticError, KeyError)'])}:"
            return ["try:", *self.indented([self.filled(RISKS, 1)]), handler, *self.indented(self.block(depth - 1))]
        if roll < 0.35 and depth:
            flat = [name for name, kind in self.kinds.items() if kind in ("list", "dict", "set", "deque")] or ["(1, 2)"]
            items = rng.choice(["evens(@, 3)", "sorted(@)[:3]", "list(@)[:4]", "evens(range(value), 2)"])
            self.numbers.append(item := f"k{depth}")
            body = [*self.block(depth - 1), *[f"if {item} > 6: break"] * rng.randrange(2)]
            self.numbers.remove(item)
            return [f"for {item} in {items.replace('@', rng.choice(flat))}:", *self.indented(body)]
        if roll < 0.5:
            return [
                rng.choice([f"out[{self.number()} % 5] += 1", f"total += {self.number()}", "big = big * 9 + value"])
            ]
        return [self.filled(STEPS, 1)]

    def arguments(self):
        x, given = np.array([self.rng.randrange(14) for _ in range(self.length)]), list(self.given)
        return x, 5, np.zeros(5, np.int64), given, dict(enumerate(given)), set(given)

    def check(self):
        """Compares three calls with Python's, and says whether the last of them was replayed."""
        name, scope = f"<containers {hash(self.text)}>", {}
        linecache.cache[name] = len(self.text), None, self.text.splitlines(keepends=True), name
        exec(compile(self.text, name, "exec"), scope)
        jitted = jitk.jit(scope["f"])
        for _ in range(3):
            ours, traces, numpy_calls = self.arguments(), jitted.stats.traces, jitted.stats.numpy_calls
            theirs = (*copy.deepcopy(ours[:-1]), set(ours[3]))
            (got, raised), (want, expected) = outcome(jitted, *ours), outcome(scope["f"], *theirs)
            assert repr(raised) == repr(expected), self
            assert_same(in_order([got, ours], {}), in_order([want, theirs], {}))
        return (traces, numpy_calls) == (jitted.stats.traces, jitted.stats.numpy_calls)
