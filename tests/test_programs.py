import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from programs import Program

# `make fuzz` asks for more. Each batch has its own seed, so that workers can share them.
COUNT = int(os.environ.get("FUZZ_PROGRAMS", "100"))
BATCH = 50
# The programs' arrays are small. With these limits they get the schedules of large ones.
AS_IF_LARGE = {
    "fuse.pieces._SMALLEST_ARRAY": 2,
    "launches._PAST_CACHE": 1,
    "schedule.threads._SMALLEST_PIECE": 10,
    "schedule.threads._WORTH_THREADS": 10,
    "schedule.transpose._FEWEST_ELEMENTS": 1,
    "strips._LEAST_MOVED": 1,
    "strips._WORTH_STRIPS": 1,
    "trapezoids._BAND_BYTES": 2048,
    "trapezoids._WORTH_BANDS": 1,
}


@pytest.mark.parametrize("batch", range(COUNT // BATCH))
def test_random_programs_agree_with_numpy(batch, monkeypatch):
    for name, limit in AS_IF_LARGE.items() if batch % 2 else ():
        monkeypatch.setattr(f"jitk.codegen.{name}", limit)

    @seed(batch)
    @settings(
        max_examples=BATCH,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True).map(Program))
    def agrees(program):
        program.check()

    agrees()
