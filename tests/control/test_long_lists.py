"""A long list of constants, which a compiled loop fills from a table."""

import numpy as np
import pytest
from oracle import assert_same

import jitk


def over_a_list(x):
    for step in [*range(-1, 3000)]:
        x = x * 0.5 + 1 / (step + 2)
    return x, step


def that_changes(x):
    items = [*range(300)]
    for i in range(len(x)):
        items[i] += x[i]
        items.append(x[i])
    return items


@pytest.mark.parametrize("function", [over_a_list, that_changes])
def test_its_code_does_not_grow_with_it(function):
    jitted, x = jitk.jit(function, strict=True), np.arange(100.0)
    for _ in range(2):
        assert_same(jitted(x), function(x))
    assert jitted.stats.traces == 1 and jitted.source(x).count("\n") < 1500
