"""Random programs that share a table, a generator and a counter with a second thread, and that leave by the side."""

from unittest import mock

import numpy as np
from loop_programs import LoopProgram
from mixed_programs import MixedProgram, _effects, _with_python
from oracle import aliasing, assert_same, outcome
from threads import meanwhile

import jitk
from jitk.codegen.flow import speculation

_EFFECTS = ["table[0] += 1", "table[0, 0] += 1", "shared.random()", "tally.count += 1"]
# No region can hold this number, so Python takes over wherever it is needed.
_HELPERS = """
def leaving(value, turn):
    table[0, 1] += 1
    if turn % 3 == 1:
        turn = 2**70 // (turn + 99)
    return value
"""


class Tally:
    def __init__(self):
        self.count = 0


def _sharing(source, name):
    function = _with_python(_HELPERS + source, name)
    function.__globals__.update(table=np.zeros((2, 4), np.int64), shared=np.random.default_rng(1), tally=Tally())
    return function


def _check_beside_a_thread(program, name, turns, compare):
    """The other thread adds to the table's second row, draws, and watches the first row, which may never go down."""
    plain, own = _sharing(program.source, name), _sharing(program.source, name)
    jitted, table, shared = jitk.jit(own), own.__globals__["table"], own.__globals__["shared"]
    drawn, seen = [], []

    def interfere():
        table[1] += 1
        drawn.append(shared.random())
        seen.append(table[0].copy())

    with meanwhile(interfere):
        for ours, theirs in turns:
            (got, raised), (want, expected) = outcome(jitted, *ours), outcome(plain, *theirs)
            assert type(raised) is type(expected), f"raised {raised!r}, not {expected!r}\n{program}"
            compare(got, want)
            assert_same([ours, _effects(own)], [theirs, _effects(plain)])
            assert aliasing(got, ours) == aliasing(want, theirs)
    expected = plain.__globals__
    expected["table"][1] += len(drawn)
    expected["shared"].random(len(drawn))
    assert_same([table, shared, own.__globals__["tally"]], [expected[key] for key in ("table", "shared", "tally")])
    assert len(set(drawn)) == len(drawn) and (np.diff(np.reshape(seen, (-1, 4)), axis=0) >= 0).all()
    assert not jitted._backend.has_reported_fault, program
    return jitted


class SharedLoops(LoopProgram):
    def line(self, text):
        if self.depth and not text.startswith(("el", "def")) and self.chance(0.15):
            super().line(self.rng.choice(_EFFECTS))
        super().line(text)

    def value(self, *args):
        text = super().value(*args)
        if not self.rows or not self.chance(0.06):
            return text
        return f"leaving({text}, {self.rng.choice(self.rows)} + {self.rng.choice(['n', 'n - 3', '0'])})"

    def check(self):
        """Says whether a loop was compiled."""
        turns = [turn for turn in (0, 1, 0) if not self.casts_out_of_range(_sharing(self.source, "f"), turn)]
        with self.limits(4), mock.patch.object(speculation, "_DRAFT_COST", self.seed % 3):
            pairs = [(self.arguments(turn), self.arguments(turn)) for turn in turns]
            return _check_beside_a_thread(self, "f", pairs, assert_same).stats.compiles > 0


class SharedCalls(MixedProgram):
    def _extend(self):
        if not self.raises and self.rng.random() < 0.3:
            self.lines.append(self.rng.choice(_EFFECTS))
        super()._extend()

    def check(self):
        def compare(got, want):
            for name, mine, right in zip(self.returned, got or (), want or (), strict=False):
                if name not in self.tolerances:
                    assert_same(mine, right)

        pairs = [(self.arguments(), self.arguments()) for _ in range(4)]
        for turn in (1, 2):  # other data, so that guards fail halfway through a replay
            for array in (arguments[0] for arguments in pairs[turn] if arguments[0].ndim):
                array[::turn] = array[:1]
        _check_beside_a_thread(self, "program", pairs, compare)
