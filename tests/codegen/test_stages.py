"""The text of a region at each stage, and that the checks after each pass catch a pass that is wrong."""

import re
from unittest import mock

import numpy as np
import pytest
from oracle import check
from stages.comparing import comparing_stages
from stages.graphs import Malformed, verify_graph

import jitk
from jitk.codegen import passes
from jitk.codegen.flow import ir
from jitk.codegen.graph import ops
from jitk.codegen.graph.dtypes import FLOAT32, FLOAT64
from jitk.codegen.graph.nodes import Graph
from jitk.codegen.graph.strided import Strided


def decay(rows, at, rate):
    for i in range(1, len(rows)):
        earlier = rows[i - 1] * rate
        rows[i] = earlier[::-1]
        if rows[i, at[i]] < 0:
            break


def arguments():
    return np.arange(600.0).reshape(30, 20), np.arange(30) % 20, 0.5


def test_each_stage_reads_like_the_loop():
    explanation = jitk.jit(decay, strict=True).explain(*arguments())
    graph, simplified, loops = map(explanation.stage, ("graph", "simplified", "loops"))
    for text in (graph, simplified):
        assert re.search(r"for i in 1\.\.30:\n", text) and re.search(r"f64\[20\] = multiply\(%\d+, rate\)", text)
        assert re.search(r"rows\[shape=\(20,\), strides=\(1,\), offset=20\*i\] = %\d+", text)
        assert re.search(r"= at\[i\]\n +check .* < 20, or raise error 0\n", text) and "leave " in text
    assert re.search(r"for i in 1\.\.30:  # in order, because \w", loops) and "for k in 0..20:" in loops
    assert "f64[20] = " not in loops and ": for i in range(1, len(rows)):" in loops


def test_a_loop_that_is_raised_shows_as_a_loop_only_as_traced():
    def transposed(a, out):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[j, i] = a[i, j] * 2

    explanation = jitk.jit(transposed, strict=True).explain(np.ones((300, 200)), np.ones((200, 300)))
    assert "for j in 0..200:" in explanation.stage("graph") and "for j in 0..200:" not in explanation.stage(
        "simplified"
    )
    assert "= multiply(" in explanation.stage("simplified")


def first(kind, region):
    return next(statement for statement in ir.walk(region.body) if isinstance(statement, kind))


def replaced(kind, replacement):
    def spoil(region):
        ir.rewrite(region.body, lambda old: replacement(old, region) if isinstance(old, kind) else [old])

    return spoil


def spoiled_after(name, spoil):
    """As if the pass of this name had done that too."""
    return mock.patch.object(passes, "OBSERVERS", [lambda own, made: own == name and spoil(made), *passes.OBSERVERS])


def single(store, region):
    return [store._replace(value=region.graph.cast(store.value, FLOAT32))]


def doubled(store, region):
    return [store._replace(value=region.graph.apply(ops.ADD, store.value, store.value))]


MALFORMED = {
    "has a value on every path": replaced(ir.Load, lambda *_: []),
    "`tmp` is allocated before": replaced(ir.Allocate, lambda *_: []),
    "a scope around it": replaced(ir.Jump, lambda *_: [ir.Jump(ir.Scope("elsewhere", []))]),
    "the dtype of the memory": replaced(ir.Store, single),
    "leaves no parallel loop": lambda region: setattr(first(ir.Loop, region), "is_threaded", True),
}


@pytest.mark.parametrize("rule", MALFORMED)
def test_a_malformed_region_fails_its_test(rule):
    with spoiled_after("scalarise", MALFORMED[rule]), pytest.raises(pytest.fail.Exception, match=f"scalarise.*{rule}"):
        jitk.jit(decay, strict=True).explain(*map(jitk.Spec, [(30, 20), (30,)], "dl"), 0.5)


def test_a_pass_that_changes_a_result_fails_its_test():
    with comparing_stages() as compared:
        check(decay, *arguments())
    assert compared["scalarise"] and compared["print_region"]
    with (
        comparing_stages(),
        spoiled_after("scalarise", replaced(ir.Store, doubled)),
        pytest.raises(pytest.fail.Exception, match="scalarise changes what this does"),
    ):
        jitk.jit(decay, strict=True)(*arguments())


MALFORMED_NODES = {
    "one dtype": lambda g, x: [g.apply(ops.ADD, x, g.const(1, FLOAT32))],
    "its shape, or none": lambda g, x: [g.apply(ops.ADD, x, g.view(x, Strided((3,), (1,))))],
    "positions fit": lambda g, x: [g.view(x, Strided((4,), (2,)))],
    "come before it in the graph": lambda g, x: [g.apply(ops.ADD, x, Graph().const(1, FLOAT64))],
    "overwritten only once": lambda g, x: [g.update(x, Strided((), (), n), g.const(1, FLOAT64)) for n in (0, 1)],
}


@pytest.mark.parametrize("rule", MALFORMED_NODES)
def test_a_malformed_graph_is_found(rule):
    graph = Graph()
    graph.results = MALFORMED_NODES[rule](graph, graph.add(ops.INPUT, (), (0, True), FLOAT64, (6,)))
    with pytest.raises(Malformed, match=rule):
        verify_graph(graph)
