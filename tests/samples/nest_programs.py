"""Generates rectangular nests and time-step loops at random. Many can be raised to kernels, and many nearly can."""

import warnings
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
from loop_programs import any_array_is_large, defined
from oracle import aliasing, assert_same, outcome, special_values
from reports import assert_reports_agree, random_setting, reported

import jitk
from jitk.codegen.raising import triangles
from jitk.control.inlining import Inliner

VECTORS, MATRICES = ["x", "y", "p"], ["a", "b", "c"]


class NestProgram:
    def __init__(self, rng):
        self.rng, self.lines, self.depth, self.names = rng, [], 1, 0
        self.side, self.seed = rng.choice([4, 5, 7, 9, 11, 17, 19, 22]), rng.randrange(1 << 30)
        self.dtypes = rng.choice([["f8"], ["f8"], ["f8"], ["f4"], ["f4", "f8"], ["i8"], ["i2", "i4"]])
        self.layout, self.alias = rng.choice(["C", "C", "C", "F", "strided"]), rng.random() < 0.06
        self.has_specials, self.is_large = rng.random() < 0.15, rng.random() < 0.6
        self.counters, self.scalars = [], ["s"]  # counters run from 1 to n - 2, so their neighbours are in range
        self.lines += ["def f(x, y, a, b, s, steps):", "    n, total = len(x), 0.0"]
        self.line(f"p = {rng.choice(['np.zeros(n)', 'x * 2', 'y.copy()', 'np.ones_like(x)'])}")
        self.line(f"c = {rng.choice(['np.zeros((n, n))', 'a + 1', 'b.copy()', 'np.zeros_like(a)'])}")
        for _ in range(rng.choice([1, 1, 2])):
            rng.choice([*[self.nest] * 6, *[self.time_loop] * 3, self.comprehension, self.triangle])()
        self.line(f"return {', '.join(rng.sample(['p', 'c', 'x', 'a', 'total', 'p * 2', 'c - b'], rng.randint(1, 3)))}")
        self.source = "\n".join(self.lines) + "\n"

    def __repr__(self):
        return f"{self.side} {self.dtypes} {self.layout} large={self.is_large} alias={self.alias}\n{self.source}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    @contextmanager
    def suite(self, head, counters=()):
        self.line(head)
        before = self.counters, self.scalars
        self.counters, self.scalars, self.depth = [*self.counters, *counters], [*self.scalars], self.depth + 1
        yield
        (self.counters, self.scalars), self.depth = before, self.depth - 1

    def index(self):
        if not self.counters or self.chance(0.08):
            return self.rng.choice(["0", "1", "-1", "n - 2"])
        i = self.rng.choice([*self.counters, self.counters[-1]])
        return i if self.chance(0.8) else self.rng.choice([f"{i} - 1", f"{i} + 1", f"n - 1 - {i}"])

    def element(self):
        if self.chance(0.6):
            return f"{self.rng.choice(MATRICES)}[{self.index()}, {self.index()}]"
        return f"{self.rng.choice(VECTORS)}[{self.index()}]"

    def row(self):
        matrix = self.rng.choice(MATRICES)
        rows = [f"{matrix}[{self.index()}]", f"{matrix}[:, {self.index()}]", f"{matrix}[{self.index()}, ::-1]"]
        return self.rng.choice([*rows, *rows, *VECTORS])

    def value(self, depth=2):
        rng = self.rng
        if not depth or self.chance(0.2):
            others = [*self.scalars, *self.counters, "0.5", "2", f"{self.row()}.max()"]
            return self.element() if self.chance(0.7) else rng.choice(others)
        a, b = self.value(depth - 1), self.value(depth - 1)
        forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} * {b})", f"({self.element()} / {b})", f"-{a}"]
        forms += [f"np.sqrt(np.abs({a}))", f"({a} if {self.test()} else {b})", f"np.maximum({self.element()}, {a})"]
        forms += [f"math.sqrt({rng.choice(['abs', 'abs', 'abs', '9 + '])}({a}))", f"(float({a}) / s)"]
        return rng.choice([*forms, f"max({self.element()}, {self.element()})"])

    def test(self):
        if self.counters and self.chance(0.25):
            return f"{self.rng.choice(self.counters)} {self.rng.choice(['>', '!=', '=='])} {self.index()}"
        return f"{self.element()} > {self.rng.choice(['0', '0.5', 's', self.element()])}"

    def own_place(self):
        """An element that no other iteration is likely to write."""
        own = self.rng.sample(self.counters, min(len(self.counters), 2))
        if self.chance(0.15) or not own:
            return self.element()
        if len(own) == 2 and self.chance(0.85):
            return f"{self.rng.choice('ccca')}[{own[0]}, {own[1]}]"
        return self.rng.choice([f"p[{own[0]}]", f"p[{own[0]}]", f"x[{own[0]}]", f"c[{own[0]}, 0]"])

    def store(self):
        place = self.own_place()
        for _ in range(self.rng.choice([1, 1, 1, 1, 2, 3])):
            self.line(f"{place} {self.rng.choice(['=', '=', '+=', '+=', '+=', '-='])} {self.value()}")

    def local(self):
        name = self.fresh("t")
        self.line(f"{name} = {self.value()}")
        self.scalars.append(name)

    def inner_total(self):
        name, k, start = self.fresh("t"), self.fresh("k"), self.rng.choice(["0.0", "0.0", self.element(), "-0.0"])
        self.line(f"{name} = {start}")
        with self.suite(f"for {k} in range({self.span()}):", [k]), ExitStack() as inner:
            if self.chance(0.2):
                inner.enter_context(self.suite(f"for {k}_ in range({self.span()}):", [f"{k}_"]))
            if self.chance(0.25):
                inner.enter_context(self.suite(f"if {self.test()}:"))
            term = f"{self.element()} * {self.element()}" if self.chance(0.5) else self.value(1)
            forms = ["{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} = {1} + {0}", "{0} = np.maximum({0}, {1})"]
            forms += ["{0} = max({0}, {1})", "{0} = min({1}, {0})", "{0} = {0} * 0.5 + {1}", "{0} = {1}"]
            self.line(self.rng.choice(forms).format(name, term))
            if self.chance(0.25):
                self.line(self.rng.choice(forms[:5]).format(name, self.rng.choice([term, self.value(1)])))
        self.scalars.append(name)

    def on_rows(self):
        i, name = self.counters[-1] if self.counters else "0", self.fresh("r")
        forms = [f"c[{i}] = {self.row()} * {self.value(1)}", f"c[:, {i}] += {self.row()}", f"p += {self.row()}"]
        forms += [f"{name} = {self.row()} + 1; {name}[0] = {self.value(1)}; c[{i}] = {name}[::-1]"]
        forms += [
            f"a[{i}, 1:] = a[{i}, :-1] * 2",
            f"c[{i}][{self.row()} > 0] = 3",
            f"c[{i}] = np.roll({self.row()}, 1)",
        ]
        self.line(self.rng.choice([*forms, f"c[{i}] = np.maximum.accumulate({self.row()})"]))

    def branch(self):
        if self.counters and self.chance(0.2):
            with self.suite(f"if {self.test()}:"):
                return self.line("continue")
        for head in [f"if {self.test()}:", *[f"elif {self.test()}:"] * self.chance(0.2), *["else:"] * self.chance(0.6)]:
            with self.suite(head):
                self.store()
        return None

    def comprehension(self):
        i, before = self.fresh("i"), self.counters
        self.counters = [*before, i]
        item = self.rng.choice([self.value(), f"{self.row()} * {self.value(1)}", self.row()])
        self.counters, joined = before, self.rng.choice(["np.array", "np.stack"])
        self.line(f"p[1:-1] = {joined}([{item} for {i} in range(1, n - 1)]).reshape(n - 2, -1)[:, -1]")

    def triangle(self):
        rng, i, j, k = self.rng, self.fresh("i"), self.fresh("j"), self.fresh("k")
        span = rng.choice(
            [f"{i}, n - 1", f"{i} + 1, n - 1", f"1, {i}", f"1, {i} + 1", f"{i} + 1, n - 2", f"{i} - 1, n - 1"]
        )
        with self.suite(f"for {i} in range(1, n - 1):", [i]), self.suite(f"for {j} in range({span}):", [j]):
            total = rng.choice([f"c[{i}, {j}]", f"c[{j}, {i}]", "u", "u"])
            self.line(f"u = {rng.choice(['0.0', self.element()])}")
            with self.suite(f"for {k} in range({self.span()}):", [k]):
                self.line(f"{total} += a[{k}, {i}] * {rng.choice('abbc')}[{rng.choice([j, j, f'{j} - {i}'])}, {k}]")
            places = [f"c[{i}, {j}]", f"c[{j}, {i}]", f"c[{j}, {i} - 1]", f"p[{j}]", f"b[{i}, {j}]", "total"]
            for place in rng.choices(places, [5, 5, 1, 1, 2, 1], k=rng.randint(1, 3)):
                self.line(f"{place} {rng.choice(['=', '=', '+='])} {rng.choice([total, f'{total} / {self.value(0)}'])}")

    def running_total(self):
        self.line(f"total += {self.value(1)}")

    def span(self):
        return self.rng.choice(["1, n - 1"] * 6 + ["n - 2, 0, -1", "1, n - 1, 2", "1, 3"])

    def nest(self):
        i, is_roomy = self.fresh("i"), len(self.counters) < 2
        kinds = {self.store: 4, self.local: 1.5, self.branch: 1.2, self.on_rows: 1.5 * (not self.counters)}
        kinds |= {self.nest: 4 * is_roomy, self.inner_total: 2 * is_roomy, self.running_total: 0.2}
        heads = [(f"for {i} in range({self.span()}):", [i])] * 9
        heads += [(f"for {i}, {i}_ in np.ndindex(n - 1, n - 2):", [i, f"{i}_"])] * is_roomy
        with self.suite(*self.rng.choice(heads)):
            for kind in self.rng.choices(list(kinds), list(kinds.values()), k=self.rng.choice([1, 1, 2])):
                kind()
            if not self.lines[-1].strip().startswith(tuple("acpx")):
                self.store()

    def time_loop(self):
        rng, t = self.rng, self.fresh("t")
        forms = ["a[1:-1] += 0.25 * (a[2:] - a[:-2])", "c = c * 0.5 + np.roll(a, 1, 0)", "a, c = c, a", "x, p = p, x"]
        forms += [
            f"p[{t} % n] = c[1, 1]",
            "c[1:] = c[:-1] + s",
            f"c = c + s * {t}",
            "total += a[0, 0]",
            "b[b > 1] = 0.5",
        ]
        forms += [
            "p = p + c.max(axis=0)",
            f"c[0, 0] += 1 / (s + {t})",
            "s = s * 0.5",
            f"c[{t} // 4] = c[{t} // 4 - 1] + x",
        ]
        with self.suite(f"for {t} in range({rng.choice(['steps', 'steps', '3', '1, steps', 'steps, 0, -2', '9'])}):"):
            for _ in range(rng.randint(1, 3)):
                self.nest() if self.chance(0.25) else self.line(rng.choice(forms))
            if self.chance(0.15):
                self.line("if np.abs(c).max() > 50: break")

    def arguments(self, turn):
        rng, side = np.random.default_rng([self.seed, turn]), self.side + (turn > 1) * turn

        def array(number, *shape):
            dtype = self.dtypes[number % len(self.dtypes)]
            values = (rng.integers(-3, 5, shape) * rng.random(shape)).astype(dtype)
            if self.has_specials and dtype[0] == "i":
                values <<= 4 * values.itemsize
            elif self.has_specials:
                values = np.where(rng.random(shape) < 0.1, rng.choice(special_values(dtype), shape), values)
            is_strided = self.layout == "strided"
            return np.repeat(values, 2, -1)[..., ::-2] if is_strided else np.asarray(values, order=self.layout)

        a = array(2, side, side)
        b = a.T if self.alias else array(3, side, side)
        return [array(0, side), array(1, side), a, b, 0.25 + turn, [11, 11, 14, 2][turn]]

    def check(self, device=None):
        """Says whether some loop was raised as a whole."""
        function = defined(self.source)
        with ExitStack() as patches, warnings.catch_warnings():
            inlined = patches.enter_context(
                mock.patch.object(Inliner, "inline", autospec=True, side_effect=Inliner.inline)
            )
            patches.enter_context(mock.patch.multiple(triangles, _FEWEST_TERMS=2, _FEWEST_COLUMNS=2))
            if self.is_large:
                patches.enter_context(any_array_is_large())
            jitted = jitk.jit(function, device=device)
            for turn in range(4 if self.seed % 3 == 0 else 2):
                ours, theirs = self.arguments(turn), self.arguments(turn)
                (got, raised), (want, expected) = outcome(jitted, *ours), outcome(function, *theirs)
                assert type(raised) is type(expected), f"raised {raised!r}, not {expected!r}\n{self}"
                assert_same((got, ours), (want, theirs))
                assert [pair[1:] for pair in aliasing(got, ours)] == [pair[1:] for pair in aliasing(want, theirs)]
            if not device:
                setting, ours, theirs = random_setting(self.rng), self.arguments(0), self.arguments(0)
                report, expected_report = reported(setting, jitted, *ours), reported(setting, function, *theirs)
                # Once a loop has written to an argument, only the CPU's flags say which operation met a condition.
                is_written = any(
                    np.asarray(x).tobytes() != np.asarray(y).tobytes()
                    for x, y in zip(theirs, self.arguments(0), strict=True)
                )
                assert_reports_agree(report._replace(warnings=[]) if is_written else report, expected_report)
                assert_same(ours, theirs)
        assert not jitted._backend.has_reported_fault, self
        return inlined.called
