"""Generates programs of loops at random. All their operations are exact, so Python's answer is owed bit for bit."""

import linecache
import math
import warnings
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from unittest import mock

import numpy as np
from oracle import aliasing, assert_same, outcome, special_values
from reports import assert_reports_agree, random_setting, reported

import jitk
from jitk.codegen.flow.parallel import Chooser
from jitk.control import loops  # noqa: F401 - or it would be imported under a patch, and keep the patched limit

DTYPES = ["?", "i1", "u1", "i2", "i4", "u4", "i8", "i8", "i8", "u8", "f2", "f4", "f4", "f8", "f8", "f8", "f8"]
LENGTHS = [1, 2, 3, 5, 8, 9, 13, 16, 17, 23, 33]
NUMBERS = ["0", "1", "1", "2", "3", "7", "0.0", "0.5", "-1.5", "2.0", "True", "s", "n", "np.float32(0.1)"]
RARE_NUMBERS = ["-1", "-0.0", "200", "2**40", "math.inf", "math.nan", "np.int8(3)", "np.uint64(5)"]
SCALARS = ["a", "b", "c"]


def defined(source, name="f"):
    """As in a notebook, its text is in no file."""
    file, scope = f"<cell {hash(source)}>", {"np": np, "math": math}
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), scope)
    return scope[name]


@contextmanager
def any_array_is_large():
    """All that can be raised becomes kernels, and time steps run in batches."""
    with (
        mock.patch.multiple("jitk.codegen.raising.attempts", LARGE_WORK=2, _FEW_STEPS=0, _MOST_UNROLLED_SWEEPS=0),
        mock.patch.multiple("jitk.codegen.raising.outline", LARGE_WORK=2, _BATCHES=(4, 2)),
        mock.patch("jitk.codegen.raising.totals._FEWEST_ORDERED_SUMS", 2),
    ):
        yield


class LoopProgram:
    def __init__(self, rng):
        self.rng, self.lines, self.names = rng, [], 0
        self.length, self.width = rng.choice(LENGTHS), rng.choice([2, 3, 4, 6, 11])
        dtypes = rng.choice([DTYPES, ["f8"], ["f4", "f8"], ["i8", "i4"], ["i8", "f8"]])
        self.dtypes = {name: np.dtype(rng.choice(dtypes)) for name in ("x", "y", "m", "out")}
        self.alias = rng.choice([None] * 8 + ["same", "shifted", "reversed"])
        self.layout, self.seed = rng.choice(["C", "C", "C", "F", "strided"]), rng.randrange(1 << 30)
        self.has_specials, self.is_forced = rng.random() < 0.15, rng.random() < 0.6
        # What may be read and written where the generator stands.
        self.rows, self.columns, self.integers = [], [], ["n"]
        self.scalars, self.targets, self.stores = list(SCALARS), list(SCALARS), None
        self.depth, self.in_helper = 0, False
        self.has_helper = self.has_list = False
        self._write()
        self.source = "\n".join(self.lines) + "\n"

    def __repr__(self):
        facts = {name: getattr(self, name) for name in ("length", "width", "dtypes", "alias", "layout", "is_forced")}
        return f"{facts}\n{self.source}"

    def chance(self, probability):
        return self.rng.random() < probability

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    @contextmanager
    def suite(self, head, **more):
        """`more` is added to what can be read inside."""
        self.line(head)
        before = {name: getattr(self, name) for name in ("rows", "columns", "integers", "scalars", "targets", "stores")}
        vars(self).update({name: before[name] + items for name, items in more.items()})
        self.depth += 1
        yield
        self.depth -= 1
        vars(self).update(before)

    # Expressions

    def index(self, counters, extent):
        counter = self.rng.choice(counters) if counters else str(self.rng.randint(-1, 0))
        if self.chance(0.012):
            return self.rng.choice([f"{counter} + 1", f"{counter} * 2", f"-{counter} - 2", "n", "picks[0] * 3"])
        others = [
            f"{counter} - 1" if counters else "0",
            f"({self.integer(1)}) % {extent}",
            f"picks[{counter} % 2] % {extent}",
        ]
        return counter if self.chance(0.7) else self.rng.choice([*others, f"-{counter}" if counters else "-1"])

    def row(self):
        return self.index(self.rows, "len(x)")

    def element(self):
        if self.chance(0.3):
            return f"m[{self.row()}, {self.index(self.columns, 'm.shape[1]')}]"
        return f"{self.rng.choice('xy')}[{self.row()}]"

    def integer(self, depth):
        rng = self.rng
        if not depth or self.chance(0.3):
            return rng.choice([*self.rows, *self.columns, *self.integers, "3", "int(picks[1])"])
        a, b, small = self.integer(depth - 1), self.integer(depth - 1), rng.choice([2, 3, 5, -3, 8])
        forms = [
            f"{a} + {b}",
            f"{a} - {b}",
            f"{a} * {b}",
            f"{a} // {small}",
            f"{a} % {small}",
            f"{a} & {b}",
            f"{a} ^ {b}",
        ]
        forms += [f"{a} >> 1", f"{a} << {b} % 9", f"min({a}, {b})", f"abs({a})", f"-{a}", f"{a} | {b}"]
        return f"({rng.choice(forms)})"

    def leaf(self):
        if self.chance(0.55):
            return self.element()
        return self.rng.choice(RARE_NUMBERS if self.chance(0.06) else [*NUMBERS, self.integer(1), self.integer(2)])

    def value(self, depth=2):
        rng = self.rng
        if not depth or self.chance(0.15):
            return rng.choice(self.scalars) if self.scalars and self.chance(0.4) else self.leaf()
        a = self.value(depth - 1)
        forms = [
            (8, lambda: f"({a} {rng.choice('++-')} {self.value(depth - 1)})"),
            (4, lambda: f"({a} * {self.leaf()})"),  # never two variables, whose digits would double each time
            (2, lambda: f"({a} {rng.choice(['/', '//', '%'])} {rng.choice(['3', '-2', '0.75', self.leaf()])})"),
            (2, lambda: f"{rng.choice(['min', 'max'])}({a}, {self.value(depth - 1)})"),
            (2, lambda: f"({a} if {self.test(depth - 1)} else {self.value(depth - 1)})"),
            (2, lambda: f"{rng.choice(['abs', 'float', 'float', 'bool', 'np.float32', 'np.abs'])}({a})"),
            (0.7, lambda: f"{rng.choice(['int', 'round', 'math.floor', 'math.ceil'])}(float({a}))"),
            (0.7, lambda: f"math.sqrt(abs({a}))"),
            (0.5, lambda: f"({a} {rng.choice(['and', 'or'])} {self.value(depth - 1)})"),
            (0.5, lambda: f"({self.test(depth - 1)})"),
            (0.4, lambda: f"m[{self.row()}, {rng.choice([':', '1:', ':2', '::-1'])}].{rng.choice(['max', 'min'])}()"),
            (0.4, lambda: f"(x[{self.integer(1)} : {self.integer(1)}] > 0).sum()"),
            (0.3, lambda: f"{rng.choice(['max', 'any', 'all'])}(v * {self.leaf()} for v in m[{self.row()}])"),
            (self.has_helper, lambda: f"helper(x, y, m, picks, n, s, {a})"),
        ]
        return rng.choices([form for _, form in forms], [weight for weight, _ in forms])[0]()

    def test(self, depth=1):
        rng = self.rng
        if depth and self.chance(0.25):
            return f"({rng.choice(['', '', 'not '])}{self.test(depth - 1)} {rng.choice(['and', 'or'])} {self.test(0)})"
        if self.chance(0.25):
            return f"{self.integer(1)} % {rng.choice([2, 3, 7])} == 1"
        chain = f" < {self.leaf()}" * self.chance(0.1)
        return f"{self.value(depth)} {rng.choice(['<', '>', '<=', '>=', '>', '!=', '=='])} {self.value(0)}{chain}"

    # Statements

    def block(self, in_loop, may_leave, most=3):
        for _ in range(self.rng.randint(1, most)):
            self.statement(in_loop, may_leave)

    def statement(self, in_loop, may_leave):
        """`may_leave` is off directly within a loop that is meant to be independent."""
        is_roomy, is_free = self.depth < 4 and len(self.lines) < 22, self.stores is None
        kinds = [
            (4, self.assignment),
            (3 * (not self.in_helper), self.store),
            (2 * is_roomy, lambda: self.branch(in_loop, may_leave)),
            (1.5 * is_roomy, self.loop),
            (1.2 * in_loop, lambda: self.exit(may_leave)),
            (0.8 * (is_free and not self.in_helper), self.on_arrays),
            (1.5 * (is_free and self.has_list), self.on_list),
        ]
        self.rng.choices([kind for _, kind in kinds], [weight for weight, _ in kinds])[0]()

    def assignment(self):
        rng, target = self.rng, self.rng.choice(self.targets)
        if self.chance(0.12):
            self.line(f"{target}, {rng.choice(self.targets)} = {self.value(1)}, {target}")
        elif self.chance(0.12) and "h" in self.integers and self.stores is None:
            step = rng.choice(["h * 6364136223846793005 + {}", "h ^ (h << 13) ^ {}", "(h >> 7) * 31 - {}", "~h + {}"])
            mask = rng.choice(["& 0xFFFFFFFF", "& (2**64 - 1)", "% 2**64", "% 1000003"])
            self.line(f"h = ({step.format(self.integer(1))}) {mask}")
        else:
            self.line(f"{target} {rng.choice(['=', '=', '+=', '+=', '-='])} {self.value()}")

    def store(self):
        place = self.rng.choice(self.stores or [self.element(), f"out[{self.row()}]"])
        self.line(f"{place} {self.rng.choice(['=', '=', '+='])} {self.value()}")

    def on_arrays(self):
        first, second = self.row(), self.row()
        forms = [
            f"m[{first}] = m[{second}][::-1]",
            f"m[{first}, 1:] = m[{second}, :-1] * 2",
            "x, y = y, x",
            "x = x[::-1]",
        ]
        forms += [f"out[: {self.integer(1)}] = {self.leaf()}", f"m[:, 0] = np.maximum(m[:, 1], m[{first}, 0])"]
        forms += [f"t = m[{first}].copy(); m[{first}] = m[{second}]; m[0] = t", "y = np.where(y > 1, y, y[::-1])"]
        self.line(self.rng.choice(forms))

    def on_list(self):
        target = self.rng.choice(self.targets)
        forms = [f"if len(kept) < 99: kept.append({self.value(1)})"] * 2
        self.line(
            self.rng.choice([*forms, f"if kept: {target} = kept.pop()", f"if len(kept) > 1: {target} = kept[-2]"])
        )

    def branch(self, in_loop, may_leave):
        for head in [f"if {self.test()}:", *[f"elif {self.test()}:"] * self.chance(0.2), *["else:"] * self.chance(0.5)]:
            with self.suite(head):
                self.block(in_loop, may_leave, 2)

    def exit(self, may_leave):
        ways = ["continue"] * 3 + ["break"] * 4 * may_leave + [f"return {self.value(1)}"] * (self.stores is None)
        with self.suite(f"if {self.test()}:"):
            self.line("raise ValueError('no')" if self.chance(0.04) else self.rng.choice(ways))

    def loop(self):
        rng, i, v = self.rng, self.fresh("i"), self.fresh("v")
        spans = [
            "range(len(x))",
            "range(len(x))",
            "range(1, len(x))",
            "range(len(x) - 1, -1, -2)",
            "reversed(range(len(y)))",
        ]
        spans += [f"range({row})" for row in self.rows] + [f"range({row}, len(x), 3)" for row in self.rows]
        heads = [(f"for {i} in {rng.choice(spans)}:", {"rows": [i]})] * 4
        heads += [(f"for {i} in range(m.shape[1]):", {"columns": [i]})] * 2
        heads += [(f"for {i}, {v} in enumerate({rng.choice(['x', 'y', 'm[:, 0]'])}):", {"rows": [i], "scalars": [v]})]
        heads += [(f"for {i}, {v} in np.ndindex(m.shape):", {"rows": [i], "columns": [v]})]
        heads += [(f"for {i}, {v} in zip(x, y[1:]):", {"scalars": [i, v]}), (f"for {v} in (1, 0.5):", {"scalars": [v]})]
        heads += [(f"for {i} in range({self.integer(1)} % 6):", {"integers": [i]}), *[(None, {"integers": [i]})] * 2]
        head, more = rng.choice(heads)
        if not head:
            self.line(f"{i} = 0")
        with self.suite(head or f"while {i} < 6{f' and {self.test()}' * self.chance(0.7)}:", **more):
            if not head:
                self.line(f"{i} += 1")
            self.block(True, True)
        if self.chance(0.1):
            with self.suite("else:"):
                self.assignment()

    def independent_loop(self):
        i, own = self.fresh("i"), [self.fresh("t"), self.fresh("t")]
        span = self.rng.choice(["len(x)", "len(x)", "1, len(x)", "len(x) - 1, -1, -1", "0, len(x), 2"])
        with self.suite(f"for {i} in range({span}):", rows=[i]):
            self.targets, self.stores = own, [f"out[{i}]"]
            for name in own:
                self.line(f"{name} = {self.value(1)}")
            self.scalars = [*self.scalars, *own, *own]
            if self.chance(0.2):
                self.line(f"own = m[{i}] * 2")
                self.stores = [*self.stores, f"own[{i} % 2]"]
                self.scalars += ["own[0]", f"own[{i} % 2]", "own[-1]"]
            self.block(True, False, 4)
            self.line(f"out[{i}] {self.rng.choice(['=', '+='])} {own[0]} + {self.value(1)}")

    def _write(self):
        rng = self.rng
        if self.chance(0.25):
            with self.suite("def helper(x, y, m, picks, n, s, a):"):
                self.scalars, self.targets, self.in_helper = ["a"], ["a"], True
                self.block(False, False, 2)
                self.line(f"return {self.value(1)}")
            self.has_helper, self.in_helper = True, False
        with self.suite("def f(x, y, m, out, picks, n, s):", integers=["h"] * self.chance(0.2)):
            self.line(f"a, b, c, h = {', '.join(rng.choice([*NUMBERS, 'x[0]']) for _ in SCALARS)}, 1")
            self.line("kept = []")
            self.has_list = self.chance(0.15)
            for _ in range(rng.choice([1, 1, 1, 2])):
                rng.choices([self.loop, self.independent_loop, lambda: self.branch(False, False)], [5, 5, 0.7])[0]()
            results = rng.sample([*SCALARS, "h", "x", "y", "out", *["kept"] * self.has_list], rng.randint(1, 4))
            self.line(f"return {', '.join(results)}")

    # Running it

    def arguments(self, turn):
        rng = np.random.default_rng([self.seed, turn])

        def array(name, *shape):
            dtype = self.dtypes[name]
            values = rng.integers(0 if dtype.kind in "ub" else -4, 2 if dtype.kind == "b" else 9, shape)
            values = (values * rng.random(shape) if dtype.kind == "f" and turn else values).astype(dtype)
            if self.has_specials:
                values = np.where(rng.random(shape) < 0.2, rng.choice(special_values(dtype), shape), values)
            if self.layout == "strided":
                return np.repeat(values, 2, -1)[..., ::-2]
            return np.asarray(values, order=self.layout)

        whole, length = array("x", self.length + 1), self.length
        x, views = whole[:length], {"shifted": whole[1:], "reversed": whole[:length][::-1]}
        y = x if self.alias == "same" else views[self.alias] if self.alias else array("y", length)
        return [
            x,
            y,
            array("m", length, self.width),
            array("out", length),
            rng.integers(0, 5, 2),
            3 + turn,
            0.25 + turn,
        ]

    def casts_out_of_range(self, function, turn):
        with warnings.catch_warnings(record=True) as caught, suppress(Exception):
            warnings.simplefilter("always")
            function(*self.arguments(turn))
        return any("invalid value encountered in cast" in str(warning.message) for warning in caught)

    @contextmanager
    def limits(self, threads):
        """Any work is shared; and in many programs, lanes and fission are used wherever they may be."""
        in_lanes = Chooser._in_lanes
        with ExitStack() as patches:
            patches.enter_context(mock.patch("jitk.runtime.native.program.thread_count", lambda: threads))
            patches.enter_context(mock.patch.object(Chooser, "work", lambda *_: 10**6))
            if self.is_forced:
                patches.enter_context(mock.patch.object(Chooser, "_in_lanes", lambda *args: in_lanes(*args) / 100))
            if self.is_forced and self.seed % 2:
                patches.enter_context(mock.patch.object(Chooser, "_pays", lambda *_: True))
                patches.enter_context(mock.patch("jitk.codegen.flow.fission._BLOCK", 11))
            if self.seed % 8 == 0:
                patches.enter_context(any_array_is_large())
            yield

    def check_conditions(self, jitted, function):
        if not self.casts_out_of_range(function, 0):
            setting, ours, theirs = random_setting(self.rng), self.arguments(0), self.arguments(0)
            assert_reports_agree(reported(setting, jitted, *ours), reported(setting, function, *theirs))
            assert_same(ours, theirs)

    def check(self, device=None):
        """Says whether compiled code did all the work of some call."""
        function, was_compiled = defined(self.source), False
        for threads in (1,) if device else (1, 4):
            with nullcontext() if device else self.limits(threads):
                jitted = jitk.jit(function, device=device)
                for turn in range(2):
                    ours, theirs, before = self.arguments(turn), self.arguments(turn), jitted.stats.numpy_calls
                    (got, raised), (want, expected) = outcome(jitted, *ours), outcome(function, *theirs)
                    if self.casts_out_of_range(function, turn):
                        continue  # what that gives is unspecified
                    assert type(raised) is type(expected), f"raised {raised!r}, not {expected!r}\n{self}"
                    assert_same(got, want)
                    assert_same(ours, theirs)
                    # A view of all of an array comes back as that array, as docs/loops.md says.
                    assert [pair[1:] for pair in aliasing(got, ours)] == [pair[1:] for pair in aliasing(want, theirs)]
                    was_compiled |= jitted.stats.numpy_calls == before and not raised
                if not device and threads > 1:
                    self.check_conditions(jitted, function)
            assert not jitted._backend.has_reported_fault, self
        return was_compiled
