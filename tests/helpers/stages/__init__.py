"""Checks the IR after each pass: `Verifier` in every test, and `comparing.py` by running it on a call's arrays."""

from weakref import WeakKeyDictionary, WeakSet

import pytest

from jitk.codegen.flow.text import format_region
from jitk.codegen.graph.nodes import Graph
from jitk.codegen.graph.text import format_graph
from jitk.trace.region import Region

from .graphs import Malformed, verify_graph
from .regions import Verified, verify_region


def text_of(ir):
    return format_graph(ir) if isinstance(ir, Graph) else format_region(ir)


def dump(name, ir):
    """An observer of the passes, for `pytest -s --dump-passes`."""
    if isinstance(ir, Graph | Region):
        print(f"# After {name}\n{text_of(ir)}")


class Verifier:
    """An observer of the passes. It fails the test, where an ordinary exception would only make jitk use NumPy."""

    def __init__(self):
        self.graphs, self.regions = WeakSet(), WeakKeyDictionary()

    def __call__(self, name, ir):
        try:
            if isinstance(ir, Region):
                key = ir.marked  # which a copy of the region shares
                if name in ("tracing", "scalarise") or key not in self.regions:
                    self.regions[key] = Verified(is_scalar=name != "tracing")
                verify_region(ir, self.regions[key])
            elif isinstance(ir, Graph) and ir not in self.graphs:  # a pass with nothing to do returns its graph
                self.graphs.add(ir)
                verify_graph(ir)
        except Malformed as error:
            pytest.fail(f"after {name}, this does not hold: {error}\n{text_of(ir)}")
