"""Generates work on sparse matrices, which have empty rows, and indices that are unsorted and repeated."""

import numpy as np
from filter_calls import pick
from oracle import noise
from scipy import sparse

KINDS = [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array]
# Each takes the matrix, a dense array that fits on its right, and one that fits on the right of its transpose.
CALLS = {
    "product": lambda a, x, y: a @ x,
    "dot": lambda a, x, y: a.dot(x),
    "transposed": lambda a, x, y: (a.T @ y, a.transpose().T @ x),
    "reflected": lambda a, x, y: y.T @ a,
    "scaled": lambda a, x, y: ((2.0 * a) @ x, -(a * 0.5) @ x),
    "diagonal": lambda a, x, y: (a.diagonal(), a.T.diagonal()),
    "attributes": lambda a, x, y: (a.shape, a.nnz, a.T.format, a.dtype, a.data * 2, a.indices + 1, np.diff(a.indptr)),
}
NAMES = list(CALLS)


def whole_numbers(*shape, dtype=np.float64, seed=0):
    """Gives values whose sums of products are exact in any order."""
    values = noise(*shape, dtype=dtype, seed=seed)
    return np.round(4 * values) + 0 if values.dtype.kind in "fc" else values


def random_matrix(kind, shape, per_line, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    lines, others = shape if "csr" in kind.__name__ else shape[::-1]
    counts = rng.integers(0, 2 * per_line + 1, lines) * (rng.random(lines) < 0.8)
    starts, indices = np.append(0, np.cumsum(counts)), rng.integers(0, others, counts.sum())
    parts = whole_numbers(len(indices), dtype=dtype, seed=seed), indices.astype("i4"), starts.astype("i4")
    return kind(parts, shape)


def random_call(name, seed):
    """Gives a function, its arguments, and whether its result must have SciPy's very bits."""
    rng = np.random.default_rng([seed, NAMES.index(name)])
    shape = pick(rng, 1, 2, 13, 700), pick(rng, 1, 5, 13, 900)
    dtypes = [pick(rng, "f8", "f8", "f8", "f4", "i8", "i1", "u2", "c16") for _ in range(2)]
    matrix = random_matrix(pick(rng, *KINDS), shape, pick(rng, 0, 1, 3, 3, 40, 40), dtypes[0], seed)
    if rng.random() < 0.3:
        matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    width = pick(rng, (), (), (), (1,), (3,), (20,))
    dense = [whole_numbers(length, *width, dtype=dtypes[1], seed=seed + 1) for length in shape[::-1]]
    for array in dense if dtypes[1][0] == "f" and "c16" not in dtypes and rng.random() < 0.3 else ():
        array.flat[rng.integers(array.size)] = pick(rng, np.nan, np.inf)
    return CALLS[name], [matrix, *(pick(rng, x, x, np.asfortranarray(x), x[::-1]) for x in dense)], True
