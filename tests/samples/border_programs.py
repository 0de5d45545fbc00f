"""Random loops whose indices wrap, clip or are guarded near the ends, and which may keep totals on the way."""

import numpy as np
from loop_programs import LoopProgram

INDICES = ["i", "i", "i - 1", "i - 2", "(i + 1) % n", "(i - k) % n", "max(i - 1, 0)", "min(i + k, n - 1)", "i - h[0]"]
INDICES += ["n - 1 - i", "-i", "i - k", "i // 2", "h[1]", "i - 1 if i > 0 else n - 1", "min(2 * i, n - 1)"]
RISKY_INDICES = ["i + 1", "i + h[1]", "2 * i - 3", "i + k", "i - n - 1"]
TESTS = ["i > 0", "i == 0", "i != n - 1", "0 < i < n - 1", "i >= h[0]", "i + k < n", "i < 2 or i > n - 3", "2 * i < n"]
TESTS += ["i == h[1]", "y[i] > 1", "h[0] > 2", "i + 1 < n and y[i + 1] > 0", "not i", "i - k >= 0", "k < i <= n - k"]
TOTALS = ["count += 1", "count -= 2", "count += 1 if {test} else 0", "count += bool(x[{index}] > 2)", "is_seen = True"]
TOTALS += ["most = max(most, {index})", "most = min(most, {index})", "is_odd = not is_odd", "is_seen |= bool({test})"]
TOTALS += ["count, most = most, count", "out[i] += count", "count = 0"]  # these are none
RANGES = ["n", "n", "n", "1, n - 1", "n - 1, -1, -1", "0, n, 2", "h[0], n", "n - 2, h[1], -3", "k, n"]


class BorderProgram(LoopProgram):
    def _write(self):
        rng = self.rng
        self.length, self.alias = rng.choice([5, 17, 66, 71, 130]), None
        self.dtypes = dict.fromkeys(self.dtypes, np.dtype(rng.choice(["f8", "f8", "f4", "i8", "i2"])))
        self.is_serial, self.has_totals = self.chance(0.3), self.chance(0.5)
        self.lines = [
            "def f(x, y, m, out, h, k, s):",
            "    n, a, count, most, is_seen, is_odd = len(x), 0, 3, -5, False, False",
            *["    out = out * 2"] * self.chance(0.6),
        ]
        self.lines += [
            f"    for i in range({rng.choice(RANGES)}):",
            *self.statements(2),
            "    return out, a, count, most, is_seen, is_odd",
        ]

    def picked_index(self):
        return self.rng.choice(RISKY_INDICES if self.rng.random() < 0.08 else INDICES)

    def terms(self):
        forms = ["x[{}]", "x[{}]", "y[{}]", "m[{}, 1]", "({})", *["out[{}]"] * self.is_serial]
        return " + ".join(self.rng.choice(forms).format(self.picked_index()) for _ in range(self.rng.randint(1, 3)))

    def statements(self, depth):
        rng, lines, indent = self.rng, [], "    " * depth
        for _ in range(rng.randint(1, 2)):
            kind, test = rng.randrange(4 if depth > 3 else 10), rng.choice(TESTS)
            if self.has_totals and self.chance(0.4):
                lines += [indent + rng.choice(TOTALS).format(test=test, index=self.picked_index())]
            elif kind < 2:
                lines += [f"{indent}out[i] {rng.choice(['=', '+='])} {self.terms()}"]
            elif kind == 2:
                lines += [f"{indent}{'a' if self.is_serial else 'out[i]'} += {self.terms()} if {test} else x[i]"]
            elif kind == 3:
                lines += [
                    f"{indent}if {test}:",
                    f"{indent}    {'break' if rng.random() < 0.1 + 0.5 * self.is_serial else 'continue'}",
                ]
                lines += [f"{indent}out[{self.picked_index() if self.is_serial else 'i'}] -= {self.terms()}"]
            elif kind < 8:
                lines += [f"{indent}if {test}:", *self.statements(depth + 1)]
                lines += [f"{indent}else:", *self.statements(depth + 1)] * (kind < 6)
            elif kind == 8:
                lines += [f"{indent}for d in range(-k, k + 1):", f"{indent}    if 0 <= i + d < n:"]
                lines += [f"{indent}        out[i] += x[i + d] * y[d]"]
            else:
                lines += [f"{indent}for j in range(max(i - k, 0), min(i + 2, n)):", f"{indent}    out[i] += x[j]"]
        return lines
