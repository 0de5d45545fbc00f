"""Verifies regions: it follows every path, and knows at each statement which values and memories may be used."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitk.codegen.flow import ir
from jitk.codegen.graph import ops
from jitk.codegen.graph.dtypes import BOOL, INT64
from jitk.codegen.graph.sizes import at_hints, symbols_in

from .graphs import Malformed, require, verify_graph, verify_node


class _Known(NamedTuple):
    """What holds at a point, whichever path led there."""

    ready: frozenset = frozenset()  # the locals that have a value, and the memories that point somewhere
    computed: frozenset = frozenset()  # the formulas for which C has a variable, from the blocks that are open
    stale: frozenset = frozenset()  # those of them of which a local has been assigned since

    def met(self, other):
        """An array whose dtype depends on the path is allocated on only one, and its tag says on which."""
        allocated = [thing for thing in self.ready ^ other.ready if isinstance(thing, ir.Memory)]
        ready = (self.ready & other.ready).union(allocated)
        return _Known(ready, self.computed & other.computed, self.stale | other.stale)


@dataclass
class Verified:
    """What has been found of one region, so that the next pass costs only as much as it has changed."""

    is_scalar: bool  # no statement may hold a whole array
    leaves: dict = field(default_factory=dict)  # of each node: the locals and memories that it reads
    statements: list = field(default_factory=list)
    exempt: set = field(default_factory=set)  # a pass may drop the last path that gives a variable one of its types


def verify_region(traced, verified):
    statements = list(map(_as_it_stands, ir.walk(traced.body)))
    if statements != verified.statements:
        verified.exempt |= _set_on_some_paths(traced)
        _Verifier(traced, verified).block(traced.body, _Known())
    verified.statements = statements


def _as_it_stands(statement):
    """Gives all that the verifier reads of a statement, as something that compares without a guard on any size."""
    flags = (statement.obstacle, _is_parallel(statement)) if isinstance(statement, ir.Loop) else ()
    scope = (
        statement.scope if isinstance(statement, ir.Jump) else statement if isinstance(statement, ir.Scope) else None
    )
    parts = ir.uses(statement), ir.definitions(statement), ir.memories(statement)
    return type(statement), *parts, list(map(len, ir.blocks_of(statement))), scope, flags


def _met(states):
    """None stands for a point that no path reaches."""
    first, *others = [state for state in states if state] or [None]
    for other in others:
        first = first.met(other)
    return first


def _is_parallel(loop):
    return loop.is_threaded or loop.is_vectorised


def _is_scalar(node, dtype):
    return node.dtype == dtype and node.shape == ()


def _set_on_some_paths(traced):
    """Gives the locals and memories for which only the region's values can say whether a use is sound."""
    statements = list(ir.walk(traced.body))
    allocations = [statement for statement in statements if isinstance(statement, ir.Allocate)]
    moved = {node for statement in statements if isinstance(statement, ir.Move) for node in ir.definitions(statement)}
    # A variable has a local for each of its types, and a tag says which has a value. A stack grows at its first push.
    found = (moved & traced.labels.keys()) | {own.memory for own in allocations if own.keeps_contents}
    if traced.trace.tape:  # a transformed loop gets the arrays for its results, and its pointers' tags, after tracing
        found |= ir.written_in(traced.body) - {own.memory for own in allocations}
        found |= traced.labels.keys() - {node for statement in statements for node in ir.definitions(statement)}
    return found


class _Verifier:
    def __init__(self, traced, verified):
        self.traced, self.is_scalar = traced, verified.is_scalar
        self.leaves, self.exempt = verified.leaves, verified.exempt
        self.open = []  # the scopes and loops around the statement at hand
        self.arrivals = {}  # for each open scope, what is known at the jumps to it

    def fixed(self, sizes):
        return at_hints(sizes) if symbols_in(sizes).isdisjoint(self.traced.nodes) else None

    def block(self, statements, known):
        after = self.sequence(statements, known)
        return after and self.closed(statements, known, after)

    def sequence(self, statements, known):
        for statement in statements:
            if not known:
                break
            try:
                known = self.statement(statement, known)
            except Malformed as error:
                where = "" if ir.blocks_of(statement) else f"in a {type(statement).__name__}, "
                raise Malformed(f"{where}{error}") from None
        return known

    def closed(self, statements, before, known):
        """C declares a load's value and a formula in their block, so they end with it."""
        loaded = [statement.target for statement in statements if isinstance(statement, ir.Load)]
        return _Known(known.ready.difference(loaded), before.computed, known.stale & before.computed)

    def use(self, roots, known):
        for node in ir.reached(roots, self.leaves):
            verify_node(self.traced.graph, node, self.fixed)
            require(not self.is_scalar or not (node.shape or ir.memory_in(node)), "arrays have been taken apart")
            require(node.op not in (ops.INPUT, ops.UPDATE) and not node.op.is_effect, f"no {node.op} in a region")
            own = [node] if node.op is ops.LOCAL else [m for m in [ir.memory_in(node)] if m and m.slot is None]
            self.leaves[node] = frozenset(own).union(*(self.leaves[operand] for operand in node.operands))
        for root in roots:
            self.require_ready(self.leaves[root], known)
        if not (roots := [root for root in roots if root.operands]):
            return known
        new = ir.reached(roots, known.computed)
        is_stale = known.stale and not known.stale.isdisjoint([*roots, *(x for node in new for x in node.operands)])
        require(not is_stale, "a formula is not used again after one of its locals has been assigned")
        new = [node for node in new if node.operands and not node.shape and not node.op.folds]
        return known._replace(computed=known.computed.union(new)) if new else known

    def require_ready(self, things, known):
        for thing in things - known.ready - self.exempt:
            require(not isinstance(thing, ir.Memory), f"`{getattr(thing, 'name', '')}` is allocated before its use")
            raise Malformed(f"`{self.traced.labels.get(thing, 'a local')}` has a value on every path to its use")

    def assigned(self, targets, known):
        again = known.ready.intersection(targets)
        stale = [node for node in known.computed if not again.isdisjoint(self.leaves[node])] if again else []
        return _Known(known.ready.union(targets), known.computed, known.stale.union(stale))

    def statement(self, statement, known):
        self.verify_types(statement)
        if isinstance(statement, ir.Routine):
            after = self.sequence(statement.body, _Known(frozenset(ir.definitions(statement))))
            self.use(statement.results if after else [], after)
            return known
        known = self.use(ir.operands_of(statement), known)
        if isinstance(statement, ir.Check | ir.Loop | ir.Invoke) and statement.exit:
            self.use([value for value in statement.exit.values if not isinstance(value, ir.Memory)], known)
        targets, memories = ir.definitions(statement), ir.memories(statement)
        require(all(target.op is ops.LOCAL for target in targets), "only locals are assigned")
        match statement:
            case ir.Move(_, pointers):
                targets, memories = targets + [target for target, _ in pointers], [source for _, source in pointers]
            case ir.Allocate(memory) | ir.Point(memory):
                targets, memories = [memory], []
        self.require_ready({memory for memory in memories if memory.slot is None and not memory.is_heap}, known)
        match statement:
            case ir.If(_, then, otherwise):
                return _met([self.block(then, known), self.block(otherwise, known)])
            case ir.Scope():
                return self.scope(statement, known)
            case ir.Jump(scope):
                require(scope in self.open, "it goes to a scope around it")
                left = [x for x in self.open[self.open.index(scope) :] if isinstance(x, ir.Loop)]
                require(not any(map(_is_parallel, left)), "it leaves no parallel loop")
                return self.arrivals[scope].append(known)
            case ir.Loop():
                return self.loop(statement, known)
            case ir.Check(condition) if condition.op is ops.CONST and not condition.value and not statement.is_watch:
                return None
        return self.assigned(targets, known)

    def scope(self, scope, known):
        require(scope not in self.arrivals, "a scope stands in one place")
        self.arrivals[scope] = []
        self.open.append(scope)
        after = _met([self.sequence(scope.body, known), *self.arrivals[scope]])
        self.open.pop()
        if not self.arrivals[scope]:  # it is dropped with the dead code
            return after
        loaded = [statement for statement in ir.walk(scope.body) if isinstance(statement, ir.Load)]
        return after and self.closed(loaded, known, after)

    def loop(self, loop, known):
        carried = [node for statement in ir.walk(loop.body) for node in ir.definitions(statement)]
        known = self.assigned(known.ready.intersection(carried), known)
        moves = [statement for statement in ir.walk(loop.body) if isinstance(statement, ir.Move)]
        known = self.assigned([pointer for move in moves for pointer, _ in move.pointers], known)  # by an earlier turn
        self.open.append(loop)
        after = self.block(loop.body, self.assigned(ir.definitions(loop), known))
        self.open.pop()
        if after and loop.counter:  # whether it has any iteration is for the interpreter to find out
            return known._replace(ready=after.ready.difference(ir.definitions(loop)))
        return known if loop.counter else None

    def verify_arguments(self, graph, params, arrays, written):
        given = {ops.INPUT: arrays, ops.PARAM: params}
        leaves = [(node, given[node.op][node.params[0]]) for node in graph.live_nodes() if node.op in given]
        results = list(zip(graph.results[::-1], arrays[::-1], strict=False))
        require(all(node.dtype == own.dtype for node, own in leaves + results), "it is given what its graph takes")
        changed = [arrays[node.params[0]] for node in graph.effects if node.op is ops.COMMIT]
        require({*changed, *(memory for _, memory in results)} <= set(written), "it lists all that it writes")

    def verify_types(self, statement):
        match statement:
            case ir.Load(value, access) | ir.Store(access, value):
                require(_is_scalar(access.position, INT64), "a position is an int64")
                require(_is_scalar(value, access.memory.dtype), "the value has the dtype of the memory")
            case ir.Kernels(graph, params, arrays, written):
                verify_graph(graph, self.fixed)
                self.verify_arguments(graph, params, [memory for memory, _ in arrays], written)
            case ir.Assign(array, at, value, offsets, _, only):
                require(not self.is_scalar, "arrays have been taken apart")
                require(ir.memory_in(array) and value.dtype == array.dtype, "the value has the dtype of the memory")
                require(not only or (only.dtype == BOOL and not offsets), "a mask is of truths, and for a plain view")
                shapes = self.fixed((at.shape, *(node.shape for node in (value, offsets, only) if node)))
                require(not shapes or set(shapes) <= {shapes[0], ()}, "the value has the shape of the place, or none")
            case ir.Extract(target, value):
                require(not self.is_scalar, "arrays have been taken apart")
                require(_is_scalar(value, target.dtype), "the value is one element of the local's dtype")
            case ir.Move(values, pointers):
                require(all(_is_scalar(value, target.dtype) for target, value in values), "dtypes agree")
                require(len(dict(values + pointers)) == len(values + pointers), "each target gets one value")
                for pointer, source in pointers:
                    require(
                        pointer.is_pointer and pointer.dtype == source.dtype, "the target is a pointer of that dtype"
                    )
                    require(source.pointees() <= pointer.pointees(), "a pointer lists all that it may point to")
            case ir.Allocate(memory, size):
                require(memory.slot is None and not memory.is_pointer, "it allocates neither an input nor a pointer")
                require(_is_scalar(size, INT64), "a size is an int64")
            case ir.If(condition) | ir.Check(condition):
                require(_is_scalar(condition, BOOL), "a condition is a truth")
            case ir.Call(is_pure=False) | ir.Emit():
                require(not any(isinstance(x, ir.Loop) and _is_parallel(x) for x in self.open), "its loop is serial")
            case ir.Loop(counter=counter):
                bounds = [node for node in (counter, statement.start, statement.count) if node]
                require(len(bounds) in (0, 3) and all(_is_scalar(x, INT64) for x in bounds), "a loop counts in int64")
                require(not _is_parallel(statement) or (counter and not statement.obstacle), "a parallel loop is free")
