"""Whatever is worked out on sizes holds at all values that pass the guards."""

import operator
import random
from itertools import product

import pytest

from jitk.codegen.graph.sizes import Binding, Sizes, bounds, larger, smaller

STEPS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, larger, smaller, max]
STEPS += [lambda a, b: abs(a) + (a == b), lambda a, b: a if a < b else -b, lambda a, b: int(a) if b > 9 else bool(a)]


def run(rng, values):
    for _ in range(7):
        values.append(rng.choice(STEPS)(rng.choice(values), rng.choice([*values, 1, 2, 6, -3])))
    return values


@pytest.mark.parametrize("seed", range(10))
def test_random_arithmetic(seed, is_thorough):
    for number in range(seed * 60, seed * 60 + (60 if is_thorough else 20)):
        sizes, rng = Sizes(), random.Random(number)
        try:
            results = run(
                random.Random(number), [sizes.symbol(rng.randint(2, 12), 2), sizes.symbol(rng.randint(-5, 9))]
            )
        except ZeroDivisionError:
            continue
        for point in product(range(2, 14), range(-6, 11)):
            value_of = Binding(point.__getitem__)
            guards = sizes.guards.values()
            try:
                if not all(g.low <= value_of(g.size) <= g.high and value_of(g.size) not in g.excluded for g in guards):
                    continue
            except ZeroDivisionError:
                continue
            wanted = run(random.Random(number), list(point))
            assert list(map(value_of, results)) == wanted, (number, point)
            assert all(bounds(size)[0] <= value <= bounds(size)[1] for size, value in zip(results, wanted, strict=True))


def test_what_cancels_leaves_no_guard():
    sizes = Sizes()
    n, m = sizes.symbol(7, 2), sizes.symbol(5, 2)
    assert (n * m + 3 * m) // m - n == 3 and (m - 1) % m is m - 1 and n * m > m and larger(n * m, n) is n * m
    assert not sizes.guards
