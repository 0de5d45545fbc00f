import numpy as np
import pytest
from cases import CASES
from oracle import assert_same, check

import jitk
from bench.programs.workloads import WORKLOADS
from bench.small import shrunk

LEFT_TO_NUMPY = {"masked_array_input", "errstate_raise_is_honoured"}
# In ULP, and of what magnitude at least. All other cases are bit for bit.
TOLERANCES = {
    "pow_half_special_values": (4, 0),
    "int_base_float_exponent": (4, 0),
    "exp_log_round_trips": (4, 0),
    "decay_must_not_overflow": (8, 0),
    "negative_strides": (16, 1),
    "matmul_no_bias_ignores_old_output": (8, 1),
    "addmm_beta_zero_keeps_nan": (8, 1),
    "addmm_scales_survive_epilogue": (8, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_known_traps(name):
    ulp, scale = TOLERANCES.get(name, (0, 0))
    check(*CASES[name], ulp=ulp, scale=scale, strict=name not in LEFT_TO_NUMPY)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_compile_whole(name):
    function, make_args = WORKLOADS[name]

    args = shrunk(make_args(), True)
    scale = max(np.abs(function(*shrunk(args, True))).max(), 1)
    check(function, *args, ulp=32, scale=scale)


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full(20_000_000, 0.7, np.float32)
    got = jitk.jit(lambda x: (x.sum(), x.mean()), strict=True)(x)
    assert_same(got, (np.float32(float(x[0]) * x.size), x[0]), ulp=4)


def test_an_element_of_a_byte_swapped_array_is_native():
    x = np.arange(5.0).astype(np.dtype("f8").newbyteorder())
    check(lambda x: [np.array(element) for element in (x[2], x[x.argmax()], x.take(x.argmin()))], x)
