"""Scalar loops that compilers are known to get wrong. Plain Python is the oracle.

Every make_args takes an optional length, so that the same trap can be tried at other sizes.
"""

import math

import numpy as np

CASES = {}
# These must be right, but may leave compiled code.
MAY_FALL_BACK = {
    "python_int_grows_past_64_bits",
    "math_errors_are_caught_per_trip",
    "power_changes_type",
    "list_grows_while_iterated",
}
inf, nan = np.inf, np.nan
f32 = np.float32


def case(make_args):
    def add(fn):
        CASES[fn.__name__] = (fn, make_args)
        return fn

    return add


def tiled(values, dtype=np.float64, n=67):
    return np.resize(np.array(values, dtype=dtype), n)


def ending(values, last, dtype=np.float64, n=67):
    """As tiled, but the last elements are `last`, so that a trap springs after work was done."""
    x = tiled(values, dtype, n)
    x[n - len(last) :] = last
    return x


@case(lambda n=67: (ending([1.0], [0.5], f32, n),))
def float32_accumulator_stays_narrow(x):
    """A Python float start is weak: the total becomes float32 and absorbs every 1.0, in order."""
    total = 16777216.0
    for v in x:
        total += v
    return total, total - 16777216.0


@case(lambda n=67: (tiled([-1.5, -2.0], f32, n), tiled([-1.5, 2.0], f32, n)))
def result_type_depends_on_data(a, b):
    """A variable stays a Python int unless a branch that depends on the data assigns a float32."""
    p = q = 0
    for i in range(len(a)):
        if a[i] > p:
            p = a[i]
        if b[i] > q:
            q = b[i]
    return p, q


@case(lambda n=67: (tiled([1, 2], np.int8, n), np.zeros(n, np.int64)))
def loop_counter_outgrows_int8(x, out):
    """int8 + Python int raises OverflowError once the int passes 127, after earlier stores."""
    for i in range(len(x)):
        out[i] = x[i] + 16 * i
    return out


@case(lambda n=67: (tiled([3, 7, 11], np.int64, n),))
def python_int_grows_past_64_bits(x):
    """A product of Python ints never wraps, while the one of int64 elements does."""
    exact = wrapped = 1
    for v in x[:60]:
        exact *= int(v)
        wrapped *= v
    return exact, exact % 1000003, wrapped


@case(lambda n=67: (tiled([2**63 + 1, 2**64 - 3], np.uint64, n), tiled([1, -1], np.int64, n)))
def uint64_meets_signed(u, s):
    """uint64 with a Python int stays uint64, with an int64 it is float64, and comparisons are exact."""
    h, mixed, above = np.uint64(0), 0, 0
    for i in range(len(u)):
        h = (h * 31 + u[i]) ^ (1 << (i % 64))
        mixed = u[i] + s[i]
        above += u[i] > s[i]
    return h, mixed, above


@case(lambda n=67: (np.arange(n) ** 2.0,))
def negative_index_wraps_once(x):
    """x[i - 2] wraps on the first two trips and reads what later trips will overwrite."""
    for i in range(len(x)):
        x[i] = x[i - 2] - x[i - 1] * 0.5 + x[-i]
    return x


@case(lambda n=67: (ending([0, -1, 2, -4], [1, -5, 3], np.int64, n), np.zeros(4), np.zeros(1, np.int64)))
def index_error_keeps_earlier_writes(idx, bins, trips):
    """Index -n is valid and -n-1 raises, after this trip's first store and before its last."""
    for k in idx:
        trips[0] += 1
        bins[k] += 1.0
        trips[0] += 1000
    return bins


@case(lambda n=67: (tiled([1.0, 2.0], n=n),))
def short_circuit_guards_the_read(x):
    """`and` must not evaluate x[i] at the end, and `or` returns an operand rather than a bool."""
    i = 0
    while i < len(x) and x[i] > 0:
        i += 1
    return i, (i - len(x)) or x[0], 0 <= i < len(x) < x[i]


@case(lambda n=67: (tiled([1.0, 2.0, 4.0], n=n),))
def loop_variable_rebound_and_kept(x):
    """Assigning the counter or the bound changes no trip, and the last value survives an empty loop."""
    n, total = len(x), 0.0
    for i in range(n):
        total += x[i]
        i += 10
        n -= 1
    for i in range(3, 2, 2):  # noqa: B007
        total = -1.0
    return i, n, total


@case(lambda n=67: (tiled([1.0, 2.0], n=n), np.zeros(1)))
def zero_trips_leave_name_unbound(x, out):
    """After a loop with no trips its variable is unbound: UnboundLocalError, once the store landed."""
    out[0] = 5.0
    for v in x[len(x) :]:
        out[0] += v
    return v


@case(lambda n=67: (tiled([nan, 1.0, 0.0, -0.0], n=n), tiled([1.0, nan, -0.0, 0.0], n=n)))
def builtin_min_max_keep_the_first(a, b):
    """With a NaN or a tie of zeros, min and max return their first argument: not fmax, not maximum."""
    out = np.empty((len(a), 3))
    for i in range(len(a)):
        out[i, 0] = max(a[i], b[i])
        out[i, 1] = min(a[i], b[i])
        out[i, 2] = math.copysign(1.0, max(a[i], b[i])) if a[i] == b[i] else not a[i] < b[i]
    return out


@case(lambda n=67: (ending([2.9, -2.9], [nan, 1.0], n=n), np.full(n, 7, np.int32)))
def storing_nan_in_int_array_raises(x, out):
    """A scalar store truncates a float, but raises ValueError for NaN where astype would not."""
    for i in range(len(x)):
        out[i] = x[i]
    return out


@case(lambda n=67: (tiled([-7, 7, -(2**63), 5], np.int64, n), tiled([2, -2, -1, 0], np.int64, n)))
def floor_division_of_elements(a, b):
    """Division floors, the remainder has the divisor's sign, and neither MIN // -1 nor // 0 traps."""
    q, r, f = np.empty_like(a), np.empty_like(a), np.empty(len(a))
    for i in range(len(a)):
        q[i], r[i] = a[i] // b[i], a[i] % b[i]
        f[i] = (a[i] * 1.0) // 0.1 + (-1.0 - i) % 2.5 if i % 4 < 2 else a[i] / b[i]
    return q, r, f


@case(lambda n=67: (tiled([4.0, -1.0, nan, 0.0, 800.0, inf], n=n),))
def math_errors_are_caught_per_trip(x):
    """math.log and math.exp raise where np.log and np.exp do not, but not for NaN or infinity."""
    out = np.empty(len(x))
    for i in range(len(x)):
        try:
            out[i] = math.log(x[i]) + math.exp(x[i])
        except ValueError:
            out[i] = -1.0
        except OverflowError:
            out[i] = -2.0
    return out


@case(lambda n=67: (tiled([-8.0, 4.0], n=n),))
def power_changes_type(x):
    """A negative float to the 0.5 is complex but NaN for np.float64, and int ** -1 is a float."""
    python = numpy = halves = 0
    for i in range(len(x)):
        python += float(x[i]) ** 0.5
        numpy += x[i] ** 0.5
        halves += 2 ** (3 - i % 8)
    return python, numpy, halves


@case(lambda n=67: (tiled([2, 0, 2, 2, 1], np.int64, n), np.arange(n) + 1.0))
def scatter_is_not_parallel(idx, w):
    """Repeated indices, a last writer and a counter that starts at 3 all depend on the order."""
    sums, last, packed, k = np.zeros(3), np.zeros(3), np.zeros(len(w) + 3), 3
    for i in range(len(idx)):
        sums[idx[i]] += w[i]
        last[idx[i]] = w[i]
        if idx[i] == 2:
            packed[k] = w[i]
            k += 1
    return sums, last, packed, k


@case(lambda n=67: (tiled([1.0, 2.0], n=n), np.arange(2.0 * n).reshape(n, 2)))
def elements_are_copies_rows_are_views(x, m):
    """Iteration sees stores ahead of it; += on an element leaves x alone, but on a row changes m."""
    for i, v in enumerate(x):
        v += 1.0
        if i + 1 < len(x):
            x[i + 1] = v
    for row in m:
        row += 1.0
    m[0], m[1] = m[1], m[0]
    return v, row


@case(lambda n=67: (tiled([9.0, 1.0, 4.0], n=n), []))
def list_grows_while_iterated(x, log):
    """A for loop reaches items appended during it, and a list keeps each item's own type."""
    work = [x[0], 3, x[2]]
    for v in work:
        if v > 1:
            work.append(v // 2)
        log.append(v)
    return work


@case(lambda n=67: (tiled([0.2, 0.9, 0.5], n=n), 11))
def random_draws_keep_their_order(p, seed):
    """Draws happen only on the branch taken, even when unused, and the stream goes on afterwards."""
    rng, total = np.random.default_rng(seed), 0.0
    for v in p:
        if v > 0.3 and rng.random() < v:
            total += rng.standard_normal()
        else:
            rng.integers(10)
    return total, rng.random()


@case(lambda n=67: (np.arange(n) + 1.0,))
def swapped_buffers_end_in_the_argument(x):
    """After an odd number of swaps the result is the scratch array, and x holds the step before."""
    old, new = x, np.zeros_like(x)
    for _ in range(3):
        for i in range(1, len(x) - 1):
            new[i] = old[i - 1] - 0.25 * old[i + 1]
        old, new = new, old
    return old, new is x
