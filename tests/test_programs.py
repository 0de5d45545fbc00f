import os

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from programs import Program

# `make fuzz` sets these for a long run.
COUNT = int(os.environ.get("FUZZ_PROGRAMS", "150"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


@seed(SEED)
@settings(max_examples=COUNT, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True).map(Program))
def test_random_programs_agree_with_numpy(program):
    program.check()
