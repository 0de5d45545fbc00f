"""Checks the passes against the interpreters: on the arrays of a traced call, each stage must do as the one before."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from oracle import assert_same

from jitk.codegen import passes
from jitk.codegen.flow.ir import copied
from jitk.codegen.flow.text import format_region
from jitk.codegen.graph.interpret import CheckFailed, interpret
from jitk.codegen.graph.nodes import Graph
from jitk.codegen.graph.sizes import hint
from jitk.codegen.graph.text import format_graph
from jitk.trace.region import Region
from jitk.trace.runner import Runner

from .graphs import Malformed
from .interpreter import Outcome, Undecided, interpret_region

# They may round otherwise, as the contract allows, so their graphs are held against NumPy's result alone.
_ROUNDING = {"expand", "take_moments_together", "attend_in_stretches", "split_deep_products", "spread_long_rows"}


class _Stage(NamedTuple):
    name: str
    text: str
    ir: object


def _copies(storages):
    """Gives copies of their flat memories, which overlap where those do."""
    flats = [storage.flat() for storage in storages]
    copies, group = [None] * len(flats), []
    spans = sorted((flat.ctypes.data, flat.ctypes.data + flat.nbytes, slot) for slot, flat in enumerate(flats))
    for span, following in zip(spans, [*spans[1:], (np.inf,)], strict=False):
        group.append(span)
        if following[0] >= (end := max(stop for _, stop, _ in group)):
            room = np.zeros(end - group[0][0], np.uint8)
            for start, stop, slot in group:
                copies[slot] = room[start - group[0][0] : stop - group[0][0]].view(flats[slot].dtype)
                copies[slot][:] = flats[slot]
            group = []
    return copies


def _graph_outcome(graph, inputs, params):
    try:
        return Outcome("done", record=dict(enumerate(interpret(graph.bound(hint), inputs, params))))
    except CheckFailed as failed:
        return Outcome("raise", (failed.number, failed.witness))


def _require_alike(before, after):
    """Each is an outcome and the inputs after it. A pass may leave to Python what would not have ended well anyway."""
    (old, old_inputs), (new, new_inputs) = before, after
    if old.ending != "done" and new.ending in ("miss", "side exit"):
        return
    assert (new.ending, new.error) == (old.ending, old.error)
    assert_same([new.record, new_inputs], [old.record, old_inputs])


class _Comparer:
    def __init__(self):
        self.graphs, self.regions = [], defaultdict(list)
        self.compared = Counter()  # the stages that were run, by the name of the pass

    def __call__(self, name, ir):
        if isinstance(ir, Graph) and not (self.graphs and self.graphs[-1].ir is ir):
            self.graphs.append(_Stage(name, "", ir))
        elif isinstance(ir, Region):
            stages, text = self.regions[ir.marked], format_region(ir)  # a copy of it shares that key
            if not (stages and stages[-1].text == text):
                stages.append(_Stage(name, text, copied(ir.body, lambda statement: [statement])))

    def compare(self, stages, segment, run):
        """Gives the last stage's outcome and inputs."""
        params, before, earlier = [value for _, value in segment.params], None, None
        for stage in stages:
            inputs = _copies(segment.inputs)
            try:
                after = run(stage, inputs, params), inputs
                if before and stage.name not in _ROUNDING:
                    _require_alike(before, after)
            except (AssertionError, Malformed) as error:
                texts = [own.text or format_graph(own.ir) for own in (earlier, stage) if own]
                pytest.fail(f"{stage.name} changes what this does: {error!r}\n" + "\nbecomes\n".join(texts))
            before, earlier = after, stage
            self.compared[stage.name] += 1
        return before

    def planned(self, plan, runner, segment, work):
        self.graphs.clear()
        program = plan(runner, segment, work)
        if runner.is_on_cpu:
            self.compare(list(self.graphs), segment, lambda stage, *given: _graph_outcome(stage.ir, *given))
        return program

    def compiled(self, compile, runner, region):
        def run(stage, inputs, params):
            is_unanalysed = stage.name in ("tracing", "scalarise")
            return interpret_region(region, stage.ir, inputs, params, is_unanalysed, stage is stages[-1])

        compiled, program = compile(runner, region)
        stages = self.regions.pop(region.marked)
        if not (program and runner.is_on_cpu):
            return compiled, program
        for storage in region.inputs:
            runner.trace.arrays.memory_of(storage)
        try:
            expected = [self.compare(stages, region, run)]
        except Undecided:
            return compiled, program

        def run_and_compare(*arguments):
            status = program.run(*arguments)
            if expected:
                self.compare_with_c(*expected.pop(), status, arguments[-1], region, stages[-1].text)
            return status

        return compiled, program._replace(run=run_and_compare)

    def compare_with_c(self, outcome, inputs, status, record, region, text):
        try:
            assert (outcome.ending == "done") == (status == 0)
            if outcome.ending in ("done", "raise"):
                assert_same([storage.flat() for storage in region.inputs], inputs)
            for word, value in (outcome.record or {}).items():
                if isinstance(value, np.ndarray):
                    assert_same(record[word:].view(value.dtype)[0], value[()])
        except AssertionError as error:
            pytest.fail(f"the C does not do what its region says: {error!r}\n{text}")
        self.compared["print_region"] += 1


@contextmanager
def comparing_stages():
    """For programs whose operations are all exact. It gives the counts of the stages that have been run."""
    comparer, plan, compile = _Comparer(), Runner._program, Runner.region_program
    with (
        mock.patch.object(passes, "OBSERVERS", [*passes.OBSERVERS, comparer]),
        mock.patch.object(Runner, "_program", lambda *args: comparer.planned(plan, *args)),
        mock.patch.object(Runner, "region_program", lambda *args: comparer.compiled(compile, *args)),
    ):
        yield comparer.compared
