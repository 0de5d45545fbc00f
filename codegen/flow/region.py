"""Runs the passes of a region, in order."""

from functools import partial
from typing import NamedTuple

from ..c.emit import symbol_for
from ..c.library import definitions_for, header
from ..c.source import KernelSource
from ..graph import ops
from ..graph.nodes import Node
from ..passes import run_pass, show
from ..plan.records import Address, Launch, Plan
from ..schedule.target import Target
from .ir import Block, Check, Invoke, Loop, Memory, Traced, blocks_of, has_kernels, walk, written_in
from .parallel import Chooser
from .printer import print_region
from .speculation import make_speculation_safe
from .tidy import forward_stores, hoist_loads, promote_elements, remove_dead_code
from .versions import with_versions
from .writer import Unit

_SURE_TO_BE_LONG = 10**9


class CompiledRegion(NamedTuple):
    plan: Plan  # of one launch, whose one result is the record
    loops: list[Loop]  # the user's
    may_miss: bool
    written: set[Memory]
    work: int  # that Python would interpret
    has_library_turns: bool  # its record counts the turns of loops that are not the user's too
    flags: tuple[str, ...]  # for the C compiler

    @property
    def counts_all_turns(self) -> bool:
        """Says whether the turns in its record stand for all its work. Those of threads and kernels are not there."""
        return not any(loop.is_threaded or has_kernels(loop.body) for loop in self.loops)


def compile_region(name: str, target: Target, traced: Traced, fastmath: bool) -> CompiledRegion:
    body, lanes = traced.body, max(target.vector_bytes // 8, 2)
    run = partial(run_pass, changes=traced)
    run(remove_dead_code, body)
    chooser = Chooser(traced, lanes, fastmath)
    run(chooser.choose)
    run(make_speculation_safe, traced, chooser.work)
    run(promote_elements, traced.graph, body)
    run(hoist_loads, body)
    run(forward_stores, traced)

    printed = with_versions(traced)
    show("with_versions", traced, printed)
    unit = Unit(traced, printed, lanes, has_fwrapv=not target.is_standalone)
    text = print_region(unit, printed, "region", traced.notes)
    symbol = symbol_for(name, text)
    own = text.replace("void region(", f"void {symbol}(")
    for prefix in ("piece_", "routine_"):
        own = own.replace(prefix, f"{symbol}_{prefix}")
    prelude, *definitions = definitions_for(text, target)
    headers = [header("flow"), *[header("heap")] * unit.heap.is_needed]
    source = KernelSource(symbol, own, (prelude, *headers, *definitions), text)
    record = Address("result", 0, 0)
    launch = Launch(0, (record, Address("runtime", 0, 0), *map(argument_of, unit.numbers)), (), (), 0, (0, record))
    written = written_in(body)
    loops = [statement for statement in walk(body) if isinstance(statement, Loop) and statement.is_users]
    plan = Plan([source], [launch], 0, 0, _SURE_TO_BE_LONG)
    work, has_library_turns = chooser.interpreted_work(body), sum(isinstance(x, Loop) for x in walk(body)) > len(loops)
    return CompiledRegion(plan, loops, may_miss(body, False), written, work, has_library_turns, _flags(traced))


def _flags(traced: Traced) -> tuple[str, ...]:
    """Gives the C flags. Told that nothing traps, GCC 12 makes `(double)(long)x` a `trunc`: -0.0 for -0.5."""
    casts = (node for node in traced.graph.nodes if node.op is ops.CAST)
    truncates = any(node.dtype.kind in "iu" and node.operands[0].dtype.kind == "f" for node in casts)
    return ("-fwrapv",) if truncates else ("-fwrapv", "-fno-trapping-math")


def argument_of(thing: Node | Memory) -> Address | int:
    if isinstance(thing, Memory):
        assert thing.slot is not None
        return Address("input", thing.slot, 0)
    return Address("param", thing.params[0], 0) if thing.op is ops.PARAM else thing.params[0]


def may_miss(block: Block, is_parallel: bool) -> bool:
    """Says whether a check may fail in such a way that Python has to begin anew."""
    for statement in block:
        if isinstance(statement, Check) and not statement.exit and (is_parallel or statement.failure is None):
            return True
        if isinstance(statement, Invoke) and is_parallel:
            return True
        if isinstance(statement, Loop) and statement.exit:
            continue
        is_inside = is_parallel or (isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised))
        if any(may_miss(inner, is_inside) for inner in blocks_of(statement)):
            return True
    return False
