"""What is read from the host, and plans for machines other than this one."""

import pytest

from bench.measurements.scaling import modelled_speed_up
from bench.programs.catalogue import GROUPS, program
from jitk.runtime.build.processor import cache_sizes


def test_cache_sizes_are_one_threads_share(tmp_path):
    rows = [
        "Data 1 48K 11",
        "Instruction 1 32K 11",
        "Unified 2 2048K 00000001,00000001",
        "Unified 3 ? ff",
        "Unified 4 9K 1",
    ]
    for number, row in enumerate(rows):
        (folder := tmp_path / f"index{number}").mkdir()
        for name, text in zip(["type", "level", "size", "shared_cpu_map"], row.split(), strict=True):
            (folder / name).write_text(text + "\n")
    assert cache_sizes(tmp_path) == {"l1": 48 << 10, "l2": 1 << 20}
    assert cache_sizes(tmp_path / "absent") == {}


@pytest.mark.parametrize("name", sorted({*GROUPS["workloads"], *GROUPS["awkward"]} - {"lorenz_step"}))
def test_each_kind_of_kernel_has_work_for_64_cores(name):
    assert modelled_speed_up(*program(name), cores=64) > 32
