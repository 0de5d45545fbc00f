"""Decides which nodes are stored, and which kernel computes each of the others.

    before: t = exp(x); s = sum(t, axis 1); y = t / s
    after:  one kernel reads x and stores y; t and s get no buffer

The walk runs from the last node to the first, so all uses of a node are known when its turn comes. It is then
computed in place at each use, or stored: by its first user's kernel, by the next kernel, or by a new one.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import heuristic, larger
from ..graph.strided import Strided
from ..machine import Machine
from .group import Group, Index, Member, Nest, Output, domain_of, is_tiny_reduction
from .lifetimes import Holdings, has_many_outputs
from .sweeps import sweep_of
from .versions import deadlines

# Writing a vector and reading it back, in the units of a primitive's cost.
_STORE_COST = 16
# The C compiler's time grows faster than a kernel does. Past the first weight, a kernel ends where the user's loop
# began its step, so that the pieces come out equal; at the second, it ends anywhere.
_COMFORTABLE_WEIGHT = 120
_LARGEST_WEIGHT = 400
_MOST_FILLS = 64
_NEAR = 4

Uses = dict[tuple[Group, Index], list[Nest]]
Task = Group | Node  # a kernel or a commit


class _Recompute(NamedTuple):
    """Holds what it takes to compute a node from memory."""

    cost: int
    reduces: bool


def partition(graph: Graph, machine: Machine) -> list[Task]:
    return _Partition(graph, machine).steps[::-1]


def _viewed(node: Node) -> Node:
    return node.operands[0] if node.op is ops.VIEW else node


def _shares_work(node: Node, group: Group) -> bool:
    """Says whether the group reads an array that `node` is, or is nearly, computed from."""
    near = {node}
    for _ in range(_NEAR):
        near |= {x for reader in near if reader is node or not reader.op.is_memory for x in reader.operands if x.shape}
    return any(x in group.demanded for x in near if _viewed(x).shape) or not node.shape


class _Partition:
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self.machine = machine
        nodes = graph.live_nodes()
        self.steps: list[Task] = []
        self.step_of: dict[Node, int] = {}
        self.uses: defaultdict[Node, Uses] = defaultdict(dict)
        self.deadline = deadlines(nodes)
        self.addressed = {node.operands[0] for node in nodes if node.op.overwrites}
        self.addressed |= {node for node in nodes if node.op is ops.KEPT}
        self.addressed |= {_viewed(x) for node in nodes if node.op.is_routine for x in node.operands}
        # For what a gather reads, the kernels that do so.
        self.gathered_at = {node.operands[0]: set[int]() for node in nodes if node.op is ops.GATHER}
        self.stored = self.addressed.union(graph.results, self.gathered_at)
        readers = Counter(operand for node in nodes for operand in node.operands)
        # Updates that overwrite a version that nothing else reads, as in filling an array part by part.
        self.fills = {node for node in nodes if node.op is ops.UPDATE and readers[node.operands[0]] == 1}
        self.results = set(graph.results)
        self.holdings = Holdings(nodes)
        self.joins_strangers = not has_many_outputs(graph)
        self.recompute: dict[Node, _Recompute] = {}
        for node in nodes:
            self.recompute[node] = self._estimate(node)
        for node in reversed(nodes):
            uses = self.uses.pop(node, {})
            steps = {group.step for group, _ in uses}.union(self.gathered_at.get(node, ()))
            if self._place(node, uses) and steps and node not in self.results:
                self.holdings.add_stored(node, min(steps))

    def _estimate(self, node: Node) -> _Recompute:
        cost = node.op.cost
        reduces = node.op is ops.REDUCE and not is_tiny_reduction(node)
        repeats = int(node.operands[0].size // node.size) if node.op is ops.REDUCE and not reduces else 1
        for operand in dict.fromkeys(node.operands):
            is_at_hand = operand.op.is_memory or operand.op.needs_own_kernel or operand in self.stored
            if is_at_hand or (node.op is not ops.STACK and operand.size < node.size):
                cost += repeats * (operand.op is not ops.CONST)
            else:
                cost += repeats * self.recompute[operand].cost
                reduces |= self.recompute[operand].reduces
        return _Recompute(min(cost, 1 << 20), reduces)

    def _place(self, node: Node, uses: Uses) -> bool:
        """Decides where the node is computed, and says whether it is stored."""
        if node.op is ops.COMMIT:
            self.step_of[node] = len(self.steps)
            self._add_step(node, node)
            return False
        if node.op.is_given or (node.op is ops.CONST and node not in self.stored):
            return False
        may_fuse = not node.op.needs_own_kernel and node.op not in (ops.UPDATE, ops.CHECK, ops.CONST)
        if self._as_epilogue(node, uses) if node.op is ops.GEMM else may_fuse and self._inline(node, uses):
            return False
        if node.op is ops.GEMM or not (may_fuse and self._tap(node, uses)):
            self._add_root(node)
        return True

    def _add_step(self, step: Task, root: Node) -> None:
        self.steps.append(step)
        self.holdings.add_step(root)

    def _as_epilogue(self, product: Node, uses: Uses) -> bool:
        """Makes the product's one user the epilogue of its kernel."""
        if len(uses) != 1 or product in self.stored:
            return False
        ((group, index),) = uses
        if not group.can_be_epilogue(product, index) or not self._may_compute(product, group):
            return False
        if member := group.expand(product, index):
            self._admit(group, member, [group.nest])
        return member is not None

    def _inline(self, node: Node, uses: Uses) -> bool:
        if node in self.stored or not all(self._may_compute(node, group) for group, _ in uses):
            return False
        if node.op is not ops.VIEW and not self._is_worth_recomputing(node, uses):
            return False
        members = [group.expand(node, index) for group, index in uses]
        if None in members:
            return False
        for member, ((group, index), nests) in zip(members, uses.items(), strict=True):
            assert member
            if node.op is not ops.VIEW and self.recompute[node].reduces:
                nests = [group.hoist(group.looped(index), nest) for nest in nests]
            self._admit(group, member, nests)
        return True

    def _tap(self, node: Node, uses: Uses) -> bool:
        """Lets the first kernel that uses `node` store it in passing."""
        group = max((group for group, _ in uses), key=lambda group: group.step, default=None)
        if group is None or node in self.addressed or max(self.gathered_at.get(node, ()), default=-1) >= group.step:
            return False
        own = [(index, nests) for (user, index), nests in uses.items() if user is group]
        index, nests = own[0]
        axes = group.looped(index)
        if len(own) > 1 or group.is_sequential or not self._may_compute(node, group):
            return False
        if not group.strided(index).covers(node.size) or not all(group.can_hoist(axes, nest) for nest in nests):
            return False
        if (member := group.expand(node, index)) is None:
            return False
        group.outputs.append(Output(node, index, ((node, index),)))
        self._admit(group, member, [group.hoist(axes, nest) for nest in nests])
        return True

    def _add_root(self, node: Node) -> None:
        group = self.steps[-1] if self.steps else None
        if not (isinstance(group, Group) and self._can_join(node, group)):
            group = Group(node, len(self.steps), self.machine)
            self._add_step(group, node)
        self.step_of[node] = group.step
        index = group.index_of(Strided.dense(domain_of(node)))
        if node.op is ops.UPDATE:
            operands = tuple((operand, index if operand.shape else Index()) for operand in node.operands[1:])
            group.outputs.append(Output(node, group.index_of(node.params[0]), operands))
            group.demanded.update(node.operands)
            for operand, at in operands:
                self._use(operand, group, at, [group.nest])
        else:
            index = group.index_of(Strided.dense(node.shape).take_axes(range(len(domain_of(node)))))
            group.outputs.append(Output(node, index, ((node, index),)))
            if node.op is not ops.CONST:
                member = group.expand(node, index)
                assert member
                self._admit(group, member, [group.nest])

    def _can_join(self, node: Node, group: Group) -> bool:
        if (
            (node in group.demanded and not self._fills_beside(node, group))
            or group.is_full
            or group.is_sequential
            or group.has_product
            or group.root.op is ops.CHECK
        ):
            return False
        if node.op.needs_own_kernel or node.op is ops.CHECK or (node.op is ops.UPDATE and len(node.operands) == 3):
            return False
        if self._crosses(node, group):
            return False
        own, other = ([extent for extent in domain_of(root) if extent != 1] for root in (node, group.root))
        is_welcome = self.joins_strangers or _shares_work(node, group)
        return own == other and group.weight < _COMFORTABLE_WEIGHT and is_welcome

    def _crosses(self, node: Node, group: Group) -> bool:
        """Says whether the node sums the rows of a large matrix and the group its columns, or the other way round."""
        if not (own := sweep_of(node)):
            return False
        return any(sweep_of(other) == (own.matrix, not own.is_along_rows) for other, _ in group.reduced_axes)

    def _fills_beside(self, node: Node, group: Group) -> bool:
        """Says whether the group only fills in other parts of the array that `node` fills."""
        later = {output.node.operands[0]: output.node for output in group.outputs if output.node.op is ops.UPDATE}
        chain = [node]
        while chain[-1] in later:
            chain.append(later[chain[-1]])
        is_filling = 1 < len(chain) <= _MOST_FILLS and self.fills.issuperset(chain)
        return is_filling and all(node.params[0].is_disjoint(other.params[0]) for other in chain[1:])

    def _may_compute(self, node: Node, group: Group) -> bool:
        """Says whether the memory that `node` reads is still intact when `group` runs, and the group has room."""
        if node in self.deadline:
            overwrite = self.step_of[self.deadline[node]]
            if overwrite > group.step or (overwrite == group.step and group.in_order):
                return False
        if not self.holdings.may_put_off(node, group.step):
            return False
        if node.op is ops.VIEW:
            return True
        is_nest = node.op is ops.REDUCE and not is_tiny_reduction(node)
        if is_nest and (group.has_product or not group.has_room_for(node) or self._crosses(node, group)):
            return False
        is_next_step = node.origin == group.root.origin and node.op is group.root.op
        group.is_full |= group.weight > (_COMFORTABLE_WEIGHT if is_next_step else _LARGEST_WEIGHT)
        return not group.is_full

    def _is_worth_recomputing(self, node: Node, uses: Uses) -> bool:
        if self.recompute[node].reduces:
            # Never twice: two orders of addition would give one node two values, and break `x == x.max()`.
            (group, index), nests = next(iter(uses.items()))
            return len(uses) == 1 and all(group.can_hoist(group.looped(index), nest) for nest in nests)
        cost = self.recompute[node].cost
        return (cost <= 2 and len(uses) <= _STORE_COST) or self._is_seldom_repeated(node, uses, cost)

    @heuristic
    def _is_seldom_repeated(self, node: Node, uses: Uses, cost: int) -> bool:
        evaluations = 0
        for (group, index), nests in uses.items():
            axes = group.looped(index)
            loops = (axes if sorted(axes) == sorted(nest.axes)[: len(axes)] else nest.axes for nest in nests)
            evaluations += larger(*map(group.size, loops)) * group.copies(index)
        return (evaluations - node.size) * cost <= _STORE_COST * node.size

    def _admit(self, group: Group, member: Member, nests: list[Nest]) -> None:
        admitted, nest = group.admit(member, nests[0])
        if member.node.op is ops.GATHER:
            self.gathered_at[member.node.operands[0]].add(group.step)
        for operand, index in admitted.operands:
            self._use(operand, group, index, nests if nest is nests[0] else [nest])

    def _use(self, node: Node, group: Group, index: Index, nests: list[Nest]) -> None:
        known = self.uses[node].setdefault((group, index), [])
        known += [nest for nest in nests if nest not in known]
