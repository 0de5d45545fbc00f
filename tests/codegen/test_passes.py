"""The code generator's passes: what is simplified, what is fused, and what stays apart."""

import itertools

import numpy as np
import pytest
from oracle import assert_same, check, noise, special_values

import jitk
from bench.programs import workloads
from bench.programs.unfriendly import long_chain
from jitk.codegen.graph import ops
from jitk.codegen.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from jitk.codegen.graph.interpret import interpret
from jitk.codegen.graph.nodes import Graph, Ranking
from jitk.codegen.graph.strided import Strided
from jitk.codegen.simplify.rules import RULES, simplify


def explain(function, *args):
    return jitk.jit(function, strict=True).explain(*args)


def candidates(graph, dtype):
    """Operands that between them match every rule."""
    x, y = (graph.add(ops.INPUT, (), (slot, True), dtype, (special_values(dtype).size ** 2,)) for slot in (0, 1))
    unary = ["invert"] * (dtype.kind != "f") + ["negative", "absolute"] * (dtype.kind != "b")
    constants = [0, 1, -0.0, -1, 2, 4, 3, 0.125] if dtype.kind != "b" else [0, 1]
    return [
        x,
        y,
        *(graph.apply(op, x) for op in unary),
        *(graph.const(np.array(c).astype(dtype), dtype) for c in constants),
    ]


def test_the_rules_of_the_chain_product_keep_all_but_the_sign_of_zero():
    operands = candidates(graph := Graph(), FLOAT64)
    products = (graph.apply(ops.CHAIN, *pair) for pair in itertools.product(operands, repeat=2))
    graph.results = [graph.broadcast(product, operands[0].shape) for product in products]
    inputs = [grid.ravel() for grid in np.meshgrid(*[special_values(FLOAT64)] * 2)]
    np.testing.assert_array_equal(interpret(simplify(graph), inputs), interpret(graph, inputs))


@pytest.mark.parametrize("dtype", [*map(np.dtype, ["?", "i1", "u4", "i8", "f4", "f8"])], ids=str)
def test_every_rule_keeps_every_bit(dtype):
    graph = Graph()
    operands = candidates(graph, dtype)
    for op in (op.name for op in RULES if op not in (ops.WHERE, ops.CHAIN)):
        if f"{dtype.char * getattr(np, op).nin}->{dtype.char}" in getattr(np, op).types:
            for chosen in itertools.product(operands, repeat=getattr(np, op).nin):
                if dtype != BOOL or op.startswith(("bitwise", "invert")):
                    graph.results.append(graph.broadcast(graph.apply(op, *chosen), operands[0].shape))
    mask = graph.apply("equal", *operands[:2])
    for condition in (mask, graph.apply("invert", mask), graph.const(True, BOOL), graph.const(False, BOOL)):
        graph.results += [graph.apply("where", condition, operands[0], other) for other in operands[:2]]
    inputs, simplified = [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)], simplify(graph)
    assert_same(interpret(simplified, inputs), interpret(graph, inputs))
    assert len(simplified.live_nodes()) < len(graph.live_nodes())


def test_common_constant_and_dead_work_goes():
    def function(x):
        np.log(x)
        return np.exp(x * 1) + np.exp(x) * (np.ones_like(x) * 2 + 1)

    assert explain(function, noise(10)).kernels[0].operations == {"exp": 10, "multiply": 10, "add": 10}


@pytest.mark.parametrize(
    ("exponent", "needs_pow"), [(2, False), (3, False), (0.5, False), (-1.5, False), (2.4, True), (40, True)]
)
def test_constant_powers(exponent, needs_pow):
    assert ("power" in explain(eval(f"lambda x: x ** {exponent}"), noise(10)).kernels[0].operations) == needs_pow


@pytest.mark.parametrize(
    "name", ["black_scholes", "gelu", "haversine", "adamw", "srgb_decode", "softmax", "layer_norm"]
)
def test_one_kernel_and_no_temporary(name):
    function, make_args = workloads.WORKLOADS[name]
    explanation = explain(function, *make_args())
    assert (len(explanation.kernels), explanation.temporary_bytes, explanation.mode) == (1, 0, "replayed")


def test_no_broadcast_intermediate():
    a = jitk.Spec((3000, 64), "f4")
    assert explain(workloads.pairwise, a, a).temporary_bytes <= 3000 * 64 * 4


def test_a_thousand_steps_are_a_few_kernels():
    def sweep(a):
        for row in range(1, len(a)):
            a[row] -= 0.5 * a[row - 1]

    for function, args in [
        (workloads.heat, (noise(20, 30), 1000)),
        (sweep, (noise(1000, 9),)),
        (long_chain, (noise(9) / 9, 3000)),
    ]:
        assert len(check(function, *args).explain(*args).kernels) <= 4


def test_split_copies_nothing():
    x = noise(12, 10)
    for function in (
        lambda x: np.split(x, 3),
        lambda x: np.array_split(x, 4, 1),
        lambda x: np.split(x, [2, 7, 30], -1),
    ):
        assert not check(function, x).explain(x).kernels
    explanation = explain(lambda x: np.multiply(*np.split(x, 2, 1)), x)
    assert (len(explanation.kernels), explanation.temporary_bytes) == (1, 0)


def test_kernels_take_turns_on_strips():
    def function(x, w):
        hidden = np.maximum(x @ w, 0).cumsum(1)
        x[:, 0] = (hidden - hidden.max(1, keepdims=True)).min(1)
        return x * 2

    x, w = (noise(9001, 24) * 4).round(), (noise(24, 40) * 4).round()
    explanation = check(function, x, w, scale=1).explain(x, w)
    assert explanation.kernels[0].in_strips and explanation.temporary_bytes < 9001 * 40


def test_nodes_that_differ_in_one_parameter_stay_apart():
    """In one graph, and as the keys under which programs are found again."""
    square, ranking = Strided.dense((6, 6)), Ranking(2, False)
    builders = [
        lambda g, x, view=view: g.view(x, view)
        for view in (square.take_axes((1, 0)), Strided((6, 6), (6, 0)), Strided((6, 6), (6, 0), 1))
    ]
    builders += [
        lambda g, x, f=f, v=v: g.topk(x, ranking._replace(**{f: v + 1 if f == "k" else not v}))
        for f, v in ranking._asdict().items()
    ]
    builders += [
        lambda g, x: g.topk(x, ranking),
        lambda g, x: g.gemm(x, x),
        lambda g, x: g.gemm(x, g.transpose(x, (1, 0))),
    ]
    builders += [
        lambda g, x: g.gemm(g.transpose(x, (1, 0)), x),
        lambda g, x: g.cast(x, FLOAT64),
        lambda g, x: g.cast(x, INT64),
    ]
    for op, axis in itertools.product(["add", "maximum"], [0, 1]):
        builders += [
            lambda g, x, op=op, axis=axis: g.reduce(op, x, [axis]),
            lambda g, x, op=op, axis=axis: g.scan(op, x, axis),
        ]
        builders += [
            lambda g, x, op=op, axis=axis: g.scatter(x, square._replace(offset=axis), x, g.const(0, INT64), op)
        ]
    for n in (0, 1):
        builders += [lambda g, x, n=n: g.stack([x, x], n), lambda g, x, n=n: g.update(x, Strided((6, 6), (1, 1), n), x)]
        builders += [
            lambda g, x, n=n: g.gather(x, Strided((3,), (1,), n), g.const(0, INT64)),
            lambda g, x, n=n: g.iota(3 + n, INT64),
        ]
    builders += [lambda g, x, c=c: g.apply("power", x, g.const(c, FLOAT32)) for c in (0.0, -0.0, 2.4, 2.41)]

    def built(*chosen):
        graph = Graph()
        graph.results = [build(graph, graph.add(ops.INPUT, (), (0, True), FLOAT32, (6, 6))) for build in chosen]
        return graph

    assert len(set(built(*builders).results)) == len({built(build).structure() for build in builders}) == len(builders)


def test_calls_that_differ_in_one_parameter_share_no_wrong_entry(empty_cache):
    x, stats = noise(16, 16), (np.zeros(16), np.ones(16))
    families = [
        (
            lambda f, k=3, **o: f(x, k, **o),
            jitk.top_k,
            [{}, {"k": 4}, {"axis": 0}, {"mode": "smallest"}, {"sorted": False}],
        ),
        (
            lambda f, **o: f(x, x, x, **o),
            jitk.gemm,
            [{}, {"alpha": 2}, {"beta": 2}, {"beta": 0}, {"activation": "relu"}, {"activation": "gelu"}],
        ),
        (
            lambda f, **o: f(x, *map(np.copy, stats), **o),
            jitk.nn.batch_norm,
            [{}, {"eps": 1}, {"relu": True}, {"training": True}],
        ),
        (
            lambda f, at=2, axis=0: f(x, at, axis),
            jitk.jit(lambda *a: np.split(*a)[1] + 1),
            [{}, {"at": 4}, {"at": [2]}, {"axis": 1}],
        ),
    ]
    for call, function, variants in families:
        for options in variants:
            want = call(function.__wrapped__, **options)
            assert_same(call(function, **options), want, ulp=64, scale=1)
            together = jitk.jit(lambda: (call(function), call(function, **options)), strict=True)()  # noqa: B023
            assert_same(together, (call(function.__wrapped__), want), ulp=64, scale=1)


def test_columns_that_are_written_one_by_one_become_planes():
    def streamed(f):
        f = f.copy()
        for _ in range(2):
            for column, move in enumerate([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1)]):
                f[:, :, column] = np.roll(f[:, :, column], move, (1, 0))
            f += f[:, :, [0, 3, 4, 1, 2, -1]] * f.max(2, keepdims=True)
        return f

    f = noise(20, 24, 6)
    assert "strided" not in "".join(check(streamed, f).explain(f).stage("loops").split("kernel ")[2:-1])
