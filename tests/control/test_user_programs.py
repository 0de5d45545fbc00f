import numpy as np
import pytest
from oracle import check
from user_programs import PROGRAMS


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_compiles_whole_and_gives_pythons_answer(name, target):
    function, make = PROGRAMS[name]
    jitted = check(function, lambda: make(np.random.default_rng(0), 3000))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)
