import os
import random

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from programs import Program

# `make fuzz` asks for more. Each batch has its own seed, so that workers can share them.
COUNT = int(os.environ.get("FUZZ_PROGRAMS", "100"))
BATCH = 50


@pytest.mark.parametrize("batch", range(COUNT // BATCH))
def test_random_programs_agree_with_numpy(batch):
    @seed(batch)
    @settings(
        max_examples=BATCH,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers().map(lambda number: Program(random.Random(f"{batch} {number}"))))
    def agrees(program):
        program.check()

    agrees()
