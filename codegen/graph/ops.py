"""The element-wise primitives, under NumPy's names, and the dtypes they work on."""

from typing import Any

import numpy as np

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

# The price of one vector of results, in simple vector instructions.
COST = {
    **dict.fromkeys(["copy", "fresh", "bitcast"], 0),
    **dict.fromkeys(["add", "subtract", "multiply", "fma", "negative", "absolute", "copysign", "cast"], 1),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor", "invert"], 1),
    **dict.fromkeys(["less", "less_equal", "equal", "not_equal"], 1),
    **dict.fromkeys(["where", "maximum", "minimum", "floor", "ceil", "trunc", "rint"], 2),
    **dict.fromkeys(["left_shift", "right_shift", "multiply_high"], 3),
    **dict.fromkeys(["divide", "sqrt", "byteswap", "bitwise_count"], 12),
    **dict.fromkeys(["exp", "exp2", "expm1", "sin", "cos"], 20),
    **dict.fromkeys(["log", "log1p", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "hypot"], 35),
    **dict.fromkeys(["log2", "log10", "arctan2", "arcsinh", "arccosh", "arctanh", "erf"], 55),
    **dict.fromkeys(["power", "cbrt", "floor_divide", "remainder", "fmod", "ldexp", "gcd"], 80),
}

# The parts of a complex function that the C library computes, from the parts of its arguments.
COMPLEX_FUNCTIONS = {"csqrt": "sqrt", "clog": "log", "cpow": "power"}
COMPLEX_FUNCTIONS |= {
    f"c{arc[:1]}{name}{h}": f"{arc}{name}{h}"
    for arc in ("", "arc")
    for name in ("sin", "cos", "tan")
    for h in ("", "h")
}
COST |= {f"{part}_{name}": 400 for name in COMPLEX_FUNCTIONS for part in ("real", "imag")}

COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})

# Operands may be swapped without changing a bit of the result.
COMMUTATIVE = frozenset({"add", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor", "equal", "not_equal"})

REDUCIBLE = frozenset({"add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"})


def identity(op: str, dtype: DType) -> Any:
    """The value that a reduction with `op` starts from."""
    if op == "bitwise_and":
        return ~dtype.type(0)
    if op in ("maximum", "minimum"):
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return dtype.type(low if op == "maximum" else high)
    return dtype.type(op == "multiply")


def short_name(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
