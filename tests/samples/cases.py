"""Small programs of kinds that array compilers are known to get wrong."""

import numpy as np

CASES = {}
inf, nan = np.inf, np.nan
f32 = np.float32


def case(make_args):
    def add(fn):
        CASES[fn.__name__] = (fn, make_args)
        return fn

    return add


def tiled(values, dtype=np.float64, n=67):
    """Repeat to an odd length, so a SIMD body and a scalar tail both see the values."""
    return np.resize(np.array(values, dtype=dtype), n)


def noise(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@case(lambda: (tiled([-0.0, -inf, 0.0, 6.25, -9.0, inf]), tiled([0.5])))
def pow_half_special_values(x, e):
    # NumPy takes sqrt for a scalar 0.5 but pow for an array of 0.5 and for -0.5.
    return 1 / x**0.5, 1 / x**e, x**-0.5


@case(lambda: (tiled([4, -5, 10], np.int32),))
def int_base_float_exponent(n):
    return n**-3.0, n**2.0


@case(lambda: (tiled([5, 0, 2], np.int64), np.r_[np.full(66, 2), -3]))
def int_pow_negative_exponent_raises(b, e):
    return b**e + 1


@case(lambda: (tiled([1.5, nan, inf, -inf]), tiled([2.0])))
def times_zero_keeps_nan(x, y):
    return y + 0 * x, y + (x - x)


@case(lambda: (tiled([-900.0, -2.0, 3.0, 900.0]),))
def exp_log_round_trips(x):
    return np.log(np.exp(x)), np.exp(np.log(x))


@case(lambda: (tiled([0.1, 2.0, 500.0]), tiled([3.0])))
def decay_must_not_overflow(t, rate):
    return rate * (1 - np.exp(-t * (rate + 1)))


@case(lambda: (tiled([-0.0, 0.0, 4.0]),))
def signed_zero_identities(x):
    return 3 / (x + 0.0), 3 / (0.0 - x), 3 / -x


@case(lambda: (tiled([0.25, 1.75, -3.0], f32), tiled([1, 1, 0], f32)))
def big_penalty_not_distributed(logit, keep):
    return logit + (keep - 1) * 1e25


@case(lambda: (noise(6, 37, dtype=f32), f32(7.3e11)))
def scaled_softmax_no_fma(x, gain):
    z = x * gain
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@case(lambda: (tiled([0.1 + 0.2, 0.3]), tiled([1 / 7, 0.1], f32)))
def literals_round_trip(d, s):
    return d == 0.1 + 0.2, s == 1 / 7, s == 0.1


@case(lambda: (tiled([-(2**63), -7, 7, 9, -7], np.int64), tiled([-1, 2, -2, 0, -2], np.int64)))
def int_floordiv_mod_edges(p, q):
    return p // q, p % q


@case(lambda: (tiled([3, -3], np.int32), tiled([1, 31, 32, 33, -1], np.int32)))
def shift_count_out_of_range(v, k):
    return v << k, v >> k


@case(lambda: (tiled([250, 9, 130], np.uint8), tiled([20, 30, 140], np.uint8), tiled([2**31 - 1, 0], np.int32)))
def intermediates_wrap(a, b, w):
    return (a + b) // 2, (a - b) * 0.5, w + 1 > w


@case(lambda: (tiled([100, -100], np.int8), tiled([1.5], f32), 0.1, np.float64(0.1)))
def weak_and_strong_scalars(i, x, py, strong):
    return i + 100, i * py, x * py, x * strong


@case(lambda: (tiled([90, 120, 2], np.int8), tiled([240, 0, 17], np.uint8)))
def small_int_result_types(i, u):
    return i.sum(), u.sum(), i.cumsum(), i * i, i / i, np.sqrt(u), u.any(), u.mean()


@case(lambda: (tiled([-1.0, 0.5, 3.0]),))
def bool_arithmetic_stays_bool(x):
    lo, hi = x > 0, x > 1
    return ~(lo + hi), (lo + hi) * 10, ~(lo * hi), (lo + hi).sum()


@case(lambda: (np.ones((3, 0, 2), f32),))
def reduce_empty(x):
    y = x + 1
    return y.sum(axis=1), y.prod(axis=1), y.max(axis=2), y.mean()


@case(lambda: (noise(14, 33)[::-2, ::-3], noise(11, 7, seed=1).T))
def negative_strides(a, b):
    return a * b + 2, (a * b).sum(axis=0), a @ b.T


@case(lambda: (np.broadcast_to(np.arange(1.0, 7.0), (4, 6)), np.broadcast_to(2.5, (6,))))
def zero_strides(m, v):
    return m @ v, m * v - 1


@case(lambda: (tiled([1.5, -8.0], ">f4"), tiled([1, 300], ">i2")))
def big_endian_input(x, n):
    return x * n + 1, n.sum()


@case(lambda: (np.ma.masked_less(tiled([4.0, -999.0, 6.0]), 0),))
def masked_array_input(m):
    return (m * 2).mean()


@case(lambda: (np.arange(67.0) ** 2,))
def overlapping_slice_assignment(v):
    v[1:] = v[:-1] + 1
    v[:40] = v[39::-1]
    return v.sum()


@case(lambda: (np.ones(9), np.ones(4)))
def inplace_shape_mismatch_raises(acc, step):
    acc += 2 * step
    return acc


@case(lambda: (noise(67),))
def identity_result_is_a_new_array(x):
    y = x * 1
    y += 5
    return y, x


@case(lambda: (tiled([3.0, 8.0, 8.0, 1.0]),))
def topk_stable_ties(x):
    # Only kind="stable" fixes the tie order. The two spellings pick different indices.
    return np.argsort(-x, kind="stable")[:5], np.argsort(x, kind="stable")[::-1][:5]


@case(lambda: (np.array([2.0, nan, -inf, 7.0, inf, 5.0, nan, -1.0]),))
def topk_with_nan(x):
    # NaN sorts last whatever the sign, so the first two spellings differ.
    return np.sort(x)[::-1][:3], -np.sort(-x)[:3], np.sort(x)[:3]


@case(lambda: (np.r_[np.arange(1.0, 41), -1, np.arange(50.0, 70), -2, 99],))
def argmax_returns_first_nan(x):
    r = np.sqrt(x)
    return r.argmax(), r.argmin(), r.max()


@case(lambda: (noise(3, 4), noise(4, 5, seed=1), np.array([1, nan, inf, 2, 3]), 0.0))
def addmm_beta_zero_keeps_nan(a, b, c, beta):
    # The NumPy spelling must give NaN here; BLAS with beta=0 would skip c.
    return beta * c + a @ b, 0.0 * c + a @ b


@case(lambda: (noise(5, 3), noise(3, seed=1), np.full(5, nan)))
def matmul_no_bias_ignores_old_output(a, v, out):
    np.matmul(a, v, out=out)
    return out


@case(lambda: (noise(4, 6), noise(6, 3, seed=1), noise(3, seed=2)))
def addmm_scales_survive_epilogue(a, b, c):
    return np.tanh(0.2 * (a @ b) - 3 * c)


@case(lambda: (tiled([1.0, 2.0]), tiled([4.0, 0.0])))
def errstate_raise_is_honoured(a, b):
    with np.errstate(divide="raise"):
        return a / b + 1


@case(lambda: (tiled([0.3, -0.9, 0.999]),))
def chain_deeper_than_recursion_limit(x):
    acc = x
    for i in range(1500):
        acc = acc * x + 1 / (i + 2)
    return acc
