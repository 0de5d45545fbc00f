"""The GEMM primitive, its spellings and its epilogues. Small whole numbers make every order of addition exact."""

import numpy as np
import pytest
from oracle import assert_same, check, noise

import jitk


def whole(*shape, dtype="f4", seed=0):
    values = np.random.default_rng(seed).integers(1, 5, (2, *shape)) * np.where(noise(*shape, seed=seed) > 0, 1, -1)
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def exactly(function, *args):
    """A zero sum may have either sign."""
    return check(function, lambda: list(args), scale=1)


def kernels(function, *args):
    return jitk.jit(function, strict=True).explain(*args)


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sizes_around_tiles_and_blocks(dtype):
    product = jitk.jit(lambda a, b: (a @ b, np.maximum(a.T.copy().T @ b.T.copy().T + b[0], -3)), strict=True)
    sizes = [
        (5, 90, 5),
        (6, 16, 64),
        (7, 17, 65),
        (13, 385, 31),
        (50, 40, 129),
        (97, 800, 47),
        (300, 9, 1100),
        (1300, 70, 300),
    ]
    for m, k, n in sizes:
        a, b = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype, seed=1)
        assert_same(product(a, b), product.__wrapped__(a, b), scale=1)


LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, 1)[:, ::2],
    lambda x: x[::-1, ::-1],
    lambda x: np.broadcast_to(x[:1], x.shape),
]


@pytest.mark.parametrize("left", LAYOUTS)
def test_any_strides(left):
    exactly(
        lambda a, *rights: [a @ b for b in rights], left(whole(53, 41)), *(right(whole(41, 70)) for right in LAYOUTS)
    )


@pytest.mark.parametrize("dtypes", ["f4 f8", "f2 f2", "i1 i1", "i8 u4", "? ?", "c8 c8", "c16 f8", "i4 f4", ">f4 f4"])
def test_other_dtypes(dtypes):
    first, second = dtypes.split()
    exactly(lambda a, b: a @ b, whole(19, 23, dtype=first), whole(23, 37, dtype=second, seed=1))


@pytest.mark.parametrize(
    "shapes",
    [
        *[
            ((3, 20, 17), (17, 30)),
            ((2, 1, 9, 33), (3, 33, 21)),
            ((20, 17), (4, 17, 30)),
            ((700, 300), (300,)),
            ((300,), (300, 700)),
        ],
        *[
            ((900, 3, 3), (3, 3)),
            ((2, 300), (300, 90)),
            ((90, 300), (300, 3)),
            ((40, 2), (2, 50)),
            ((20, 0), (0, 30)),
            ((0, 9), (9, 30)),
        ],
    ],
    ids=str,
)
def test_batched_thin_and_empty(shapes):
    exactly(lambda a, b: (a @ b, a @ b * 2 + 1), *(whole(*shape) for shape in shapes))


@pytest.mark.parametrize(
    "expression",
    [
        "np.einsum('bij,bkj->bik', t, t), np.einsum('bij,bkj->kib', t, t)",
        "np.einsum('bij,jk', t, a.T), np.einsum('bij,bij->b', t, t)",
        "np.einsum('...j,kj', t, a), np.einsum(t, [0, 1, 2], a, [3, 2], [3, 0, 1])",
        "np.einsum('ij,ij', a, a), np.einsum('i,j', a[0], a[1])",
        "np.einsum('ij,kj,kl,bml->bim', a, a, a, t), np.einsum('ij,jk,kl', a, a.T, a[:, :2], optimize=True) * 1",
        "np.einsum(',ij', 2, a)",
        "np.einsum('ij->ji', a), np.einsum('ii->i', a[:, :20]), np.einsum('bij->j', t)",
        "np.einsum('ij,ij->ij', a, a[:1]), np.einsum('ii', a[:, :20])",
        "np.einsum('ij,kj->ik', a, a, dtype='f8', order='F'), np.einsum('ij->i', a > 0)",
        "np.einsum('ij,j', a, a[0], out=np.empty(20))",
        "np.dot(t, a.T), np.dot(t, t.mT), np.inner(t, a)",
        "np.tensordot(t, t, ([0, 2], [0, 2])), np.linalg.multi_dot([a, a.T, a])",
        "(a @ a.T).T.copy(), (a @ a.T)[::-1] + 1, (a @ a.T).reshape(100, 4) * a[0, :4]",
        "(a @ a.T).sum(0), a @ a.T + (a * 2) @ a.T",
        "np.matmul(t[None].repeat(2, 0).swapaxes(0, 1), a.T), np.ones((20, 20), 'f4') @ a",
        "np.empty_like(a).__imul__(0).shape",
    ],
)
def test_spellings(expression):
    exactly(eval(f"lambda a, t: ({expression})"), whole(20, 24), whole(3, 18, 24))


@pytest.mark.parametrize(
    "statement", ["a @= b", "a[1:] += a[:-1] @ b", "np.matmul(b, a, out=a)", "c = a @ b; a[0] = 0; b += c"]
)
def test_a_product_written_over_its_operand(statement):
    scope = {"np": np}
    exec(f"def function(a, b):\n {statement}", scope)
    check(scope["function"], whole(140, 140), whole(140, 140, seed=1), scale=1)


def test_a_long_sum_is_as_accurate_as_a_blas():
    a, b = abs(noise(8, 100_000, dtype="f4")), abs(noise(100_000, 8, dtype="f4"))
    assert_same(jitk.jit(np.matmul, strict=True)(a, b), (a.astype(float) @ b).astype("f4"), ulp=8)


def test_the_epilogue_is_part_of_the_kernel():
    x, w, b = jitk.Spec((256, 256), "f4"), jitk.Spec((256, 256), "f4"), jitk.Spec(256, "f4")
    explanation = kernels(lambda x, w, b: x + np.tanh(0.5 * (x @ w) + b), x, w, b)
    assert (len(explanation.kernels), explanation.temporary_bytes) == (1, 0)


def attention(q, k, v):
    scores = np.where(np.tri(q.shape[-2], dtype=bool), q @ k.mT * 0.125, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("shape", [(3, 517, 24), (1100, 16), (2, 2, 300, 64)], ids=str)
def test_attention_stores_no_scores(shape):
    q, k, v = (noise(*shape, dtype="f4", seed=seed) for seed in range(3))
    reaches = 4 * shape[-2] + 64  # how far the mask lets each row see
    assert check(attention, q, k, v, ulp=32, scale=1).explain(q, k, v).temporary_bytes <= reaches


@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize("bias_shape", [(), (30,), (20, 1), (20, 30)], ids=str)
def test_gemm(activation, bias_shape, monkeypatch):
    monkeypatch.setattr(jitk, "gemm", jitk.jit(jitk.gemm.__wrapped__))  # whose budget no other test has spent
    a, b, bias = noise(20, 40), noise(40, 30, seed=1), noise(*bias_shape, seed=2)
    y = 0.5 * a @ b - 2 * bias
    want = {
        None: y,
        "relu": np.maximum(y, 0),
        "gelu": y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))),
    }[activation]

    def call(a, b, bias):
        return jitk.gemm(a, b, bias, alpha=0.5, beta=-2, activation=activation)

    for function in (call, jitk.jit(call, strict=True)):
        assert_same(function(a, b, bias), want, ulp=64, scale=1)
    assert len(kernels(call, a, b, bias).kernels) == 1
    assert not jitk.gemm.stats.numpy_calls


@pytest.mark.parametrize("size", [3, 200])
def test_gemm_reads_neither_an_unused_bias_nor_old_contents(size):
    a, poison = whole(size, size), np.full((size, size), np.nan, "f4")
    assert np.isnan(jitk.gemm(a, a, poison)).all()  # its memory is handed out again below
    for arguments in [{}, {"bias": poison, "beta": 0}, {"bias": poison, "beta": 0.0}]:
        assert_same(jitk.gemm(a, a, **arguments), a @ a, scale=1)
    assert np.isnan(jitk.gemm(a, a, poison, beta=1e-30)).all()
    check(lambda a, out: np.matmul(a, a, out=out), a, poison, scale=1)
    assert np.isnan(jitk.jit(lambda a, c: 0 * c + a @ a, strict=True)(a, poison)).all()


def test_gemm_with_an_inner_size_of_zero():
    assert_same(
        jitk.gemm(np.ones((9, 0)), np.ones((0, 7)), np.arange(7.0), beta=2), np.tile(np.arange(7.0) * 2, (9, 1))
    )


def test_gemm_names_what_is_wrong():
    with pytest.raises(ValueError, match=r"activation.*'tanh'"):
        jitk.gemm(np.eye(2), np.eye(2), activation="tanh")
    with pytest.raises(ValueError, match="mismatch"):
        jitk.gemm(np.eye(2), np.eye(3))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_long_sums_with_a_small_result_are_shared_out(dtype):
    jitted = jitk.jit(lambda x, w: (x.T * w) @ x[:, 1:], strict=True)
    for terms in (9000, 3072, 4607, 4608, 20_001):
        x, w = (noise(terms, 12, dtype=dtype) * 4).round(), (noise(terms, seed=1) * 2).round().astype(dtype)
        assert_same(jitted(x, w) + 0, (x.T * w) @ x[:, 1:] + 0)  # small integers add exactly in any order
    assert jitted.stats.traces == 2 and any(
        k.is_threaded and k.operations.get("add", 0) > 10**6 for k in jitted.explain(x, w).kernels
    )


@pytest.mark.parametrize("rows", [4000, 4001])
def test_sums_of_rows_and_of_columns_share_a_pass_over_a_large_matrix(rows):
    def both(a, u, v):
        return a.T @ (np.maximum(a @ v, 0) - u), u * (a @ v), v * (u @ a)

    a, u, v = (np.rint(3 * x) for x in (noise(rows, 4400), noise(rows), noise(4400)))
    report = check(both, lambda: (a, u, v)).explain(a, u, v)
    assert any(kernel.in_strips and "a" in kernel.reads for kernel in report.kernels) == (rows == 4000)
