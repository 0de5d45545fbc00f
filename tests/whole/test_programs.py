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
        with program.limits():
            program.check()

    agrees()


@pytest.mark.parametrize("batch", range(COUNT // 100))
def test_random_programs_on_the_emulated_gpu(batch, emulated):
    for number in range(3):
        program = Program(random.Random(f"gpu {batch} {number}"))
        try:
            with program.limits():
                program.check("cuda")
        except AssertionError as error:
            assert "of complex numbers on a GPU" in str(error), program


@pytest.mark.parametrize("number", range(COUNT // 5))
def test_random_programs_at_changing_sizes(number):
    program = Program(random.Random(f"sizes {number}"))
    with program.limits():
        program.check_at_other_sizes()
