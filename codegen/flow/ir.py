"""Defines the statements of a region.

A value is a 0-d node. Statements give the `local` ones their values, and all others are pure, so they belong to no
statement and are worked out where they are used. Where paths meet, each has moved its values into the same locals.

`Assign` and `Extract` hold whole arrays: the same nodes as outside a loop, with `memory` nodes for their leaves.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ..graph import ops
from ..graph.dtypes import DType
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node, Origin
from ..graph.primitive import Primitive
from ..graph.sizes import Size
from ..graph.strided import Shape, Strided

AGES = count()  # of memories and side exits, which tell the order in which they were made


@dataclass(eq=False)
class Memory:
    """Points to an input, to what an `Allocate` gave, or to whichever of its `targets` was moved into it last."""

    name: str
    dtype: DType
    slot: int | None = None  # of the input
    fixed_size: int | None = None  # then it lies on the stack
    targets: set[Memory] = field(default_factory=set)
    is_pointer: bool = False
    overlaps: Memory | None = None  # the first of the inputs that share its bytes
    shape: Shape | None = None  # of an input or an array; a list has none
    is_dense: bool = True  # otherwise it has gaps that are not ours to write
    is_seen: bool = False  # by the caller, and so perhaps by other threads
    is_contended: bool = False  # other threads or processes may write to the elements that the region does not
    has_pieces: bool = False  # a loop loads or stores numbers in it that take several of its elements each
    is_heap: bool = False  # it is one field of all the objects of a class, and a position in it is an address
    is_outside: bool = False  # some of those objects were there before the region
    is_loose: bool = False  # a `Point` sets this pointer
    age: int = field(default_factory=AGES.__next__)

    @property
    def size(self) -> int:
        return prod(self.shape or ())

    def pointees(self) -> set[Memory]:
        seen, pending = {self}, [self]
        while pending:
            pending += (new := pending.pop().targets - seen)
            seen |= new
        return {memory for memory in seen if not memory.is_pointer}

    def roots(self) -> set[Memory]:
        """Gives the memories that it may point into. Two pointers may meet only if they share one."""
        return {memory.overlaps or memory for memory in self.pointees()}


class Access(NamedTuple):
    """Stands for an element. Its position is also given as a size, for the analysis of dependences."""

    memory: Memory
    position: Node
    flat: int
    is_proven: bool = False  # to lie in the array in every iteration of the loops around it, whatever path is taken
    layout: Hashable = None  # in which no two subscripts meet, ...
    subscripts: tuple[int, ...] = ()  # ... and these are the element's


class Load(NamedTuple):
    target: Node
    access: Access


class Store(NamedTuple):
    access: Access
    value: Node


class Assign(NamedTuple):
    """Writes an array to some positions of a memory. All of it is read before any of it is written."""

    array: Node  # the `memory` node of the target
    at: Strided
    value: Node  # with the shape of `at`, or 0-d
    offsets: Node | None = None  # they are added to the positions, which are then written in order
    combine: Primitive | None = None  # with the old element
    only: Node | None = None  # the elements where this is false are not touched, since others may write them
    is_first: bool = False  # it fills memory that was just allocated, and that no pointer refers to
    sizes: tuple[Node, ...] = ()  # the values that its shapes and positions depend on
    origin: Origin | None = None


class Extract(NamedTuple):
    """Gives a local the one element of an array expression, such as a sum."""

    target: Node
    value: Node
    sizes: tuple[Node, ...] = ()
    origin: Origin | None = None


@dataclass(eq=False)
class Kernels:
    """Runs a graph, as the kernels that it would become outside a loop."""

    graph: Graph
    params: list[Node]  # by slot
    arrays: list[tuple[Memory, Node]]  # its inputs and then its results, each with the position where it starts
    written: list[Memory]
    marks: list[Mark]
    work: int  # in the units of a primitive's cost
    launcher: Node | None = None  # the address through which the executor finds its program


class Move(NamedTuple):
    """Assigns values to locals and memories to pointers, all at once."""

    values: list[tuple[Node, Node]]
    pointers: list[tuple[Memory, Memory]]


class Allocate(NamedTuple):
    """Gives memory that no pointer refers to any more; or, to a list that grows, more room for what it holds."""

    memory: Memory
    size: Node
    keeps_contents: bool = False


@dataclass(eq=False)
class SideExit:
    """Holds all that Python needs to go on from some point. Nothing is written between that and its checks."""

    values: list[Node | Memory]  # of a memory, its address
    obstacle: str = ""  # why Python could not go on from there after all
    number: int = 0  # from 1 on, among those that the region has kept
    first_word: int = 0  # of the record, where the values go
    age: int = field(default_factory=AGES.__next__)


class Check(NamedTuple):
    """Stops the region unless the condition holds: with an error, by a side exit, or so that Python begins anew."""

    condition: Node
    failure: int | None = None
    witness: Node | None = None
    origin: Origin | None = None
    exit: SideExit | None = None
    # Either of these makes it a watch, which fails once Python finds that another thread has changed what is read.
    is_optional: bool = False  # it is dropped if its loop is better run in parallel
    ends_loop: bool = False  # it stands for a `break`, so no loop around it runs in parallel

    @property
    def is_watch(self) -> bool:
        return self.is_optional or self.ends_loop


class Call(NamedTuple):
    """Calls a C function. It may have a state of its own, such as a random generator's, and be given addresses."""

    target: Node
    function: Node  # its address
    arguments: tuple[Node, ...]
    fills: bool = False  # it takes the target's address last, and returns nothing
    is_seen: bool = False  # the state is the caller's
    reads: tuple[Memory, ...] = ()
    writes: tuple[Memory, ...] = ()
    is_pure: bool = False  # it has no state, so that several threads may make the call at once
    obstacle: str = "it draws random numbers"  # to threads, unless it is pure
    is_back: bool = False  # into Python: `function` is the record's word that has the callable, and it gives the record
    cost: int = 20


class Address(NamedTuple):
    """Gives a local the address of some memory. If it `keeps` that, it lives on the heap while it is reached."""

    target: Node
    memory: Memory
    keeps: bool = False


class Point(NamedTuple):
    """Gives a pointer an address, which is that of one of its targets."""

    pointer: Memory
    address: Node


class New(NamedTuple):
    """Gives a local the address of a new object on the heap."""

    target: Node
    bytes: int
    fields: tuple[Memory, ...]  # all that belongs to the object, with the rows of a list


class Grow(NamedTuple):
    """Makes room for so many rows in a list on the heap."""

    owner: Node
    count: Node  # type: ignore[assignment]
    row_bytes: int
    holds_references: bool
    fields: tuple[Memory, ...]  # that move or change


@dataclass(eq=False)
class Routine:
    """Defines a function, which runs only where it is invoked. It shares no local with the rest of the region."""

    name: str
    parameters: list[Node]
    has_stack_left: Node  # one more local that has a value at its start
    body: Block
    results: list[Node] = field(default_factory=list)  # the values at the end of the body

    def statements(self) -> list[Statement]:
        """Gives all that may run during a call of it."""
        routines, found = [self], list[Statement]()
        for routine in routines:
            for statement in walk(routine.body):
                if isinstance(statement, Invoke):
                    routines += [statement.routine] * (statement.routine not in routines)
                else:
                    found.append(statement)
        return found


class Invoke(NamedTuple):
    """Calls a routine. If that takes a side exit, so does its caller, from the middle of this call."""

    routine: Routine
    arguments: tuple[Node, ...]
    targets: tuple[Node, ...]
    exit: SideExit | None = None


class Emit(NamedTuple):
    """Puts a value, or the address of some memory, into a word of the region's record."""

    word: int
    value: Node | Memory
    hands_over: bool = False  # the caller gets the memory or a copy, of as many elements as the word before says
    is_seen: bool = False  # Python stores it in an attribute while the region runs


class If(NamedTuple):
    condition: Node
    then: Block
    otherwise: Block


@dataclass(eq=False)
class Scope:
    """Holds a block that can be left early: a `Jump` to it goes on after its end."""

    name: str
    body: Block


class Jump(NamedTuple):
    scope: Scope


@dataclass(eq=False)
class Loop:
    """Repeats its body. Its counter goes from `start` by `step`, `count` times; without one, only a jump ends it."""

    body: Block
    origin: Origin | None
    counter: Node | None = None
    start: Node | None = None
    count: Node | None = None
    step: int = 1
    symbol: int = 0  # the counter as a size, with the lowest and the highest of its values
    span: tuple[int, int] = (0, 0)
    fold: tuple[Node, Primitive] | None = None  # the total of an array operation, whose terms may come in any order
    is_users: bool = False  # otherwise it is an array operation's
    is_atomic: bool = False  # it is brief, and Ctrl-C must not find it half done
    is_independent: bool = False  # it was made so, which the analysis need not prove
    exit: SideExit | None = None  # from before it, for a check that fails while its iterations run side by side
    # What the analysis found.
    totals: dict[Node, Primitive] = field(default_factory=dict)  # that lanes and threads may have parts of
    obstacle: str = ""  # to running its iterations side by side
    held_back_by: str = ""  # the obstacle of the loop whose independent part this is
    remark: str = ""  # why, with none, it lacks threads or lanes
    is_threaded: bool = False
    is_vectorised: bool = False
    cost: Node | None = None  # of an iteration of a threaded one
    is_unrolled: bool = False
    has_versions: bool = False  # its body is one branch, between a quick version and a general one
    interior: tuple[Node, Node] | None = None  # the counter's range in the quick one, if that is not all of it

    @property
    def rounds_by_order(self) -> bool:
        """Says whether it has a total of floats, whose bits depend on how its iterations are divided up."""
        return any(total.dtype.kind == "f" for total in self.totals)

    @property
    def extent(self) -> int:
        """Gives the length of the counter's span, which is no less than the number of iterations."""
        return self.span[1] - self.span[0] + 1


Plain: TypeAlias = Load | Store | Assign | Extract | Move | Allocate | Check | Emit | If | Scope | Jump | Loop
Statement: TypeAlias = Plain | Kernels | Call | Address | Point | New | Grow | Routine | Invoke
Block: TypeAlias = list[Statement]
T = TypeVar("T", bound=Statement)


class Note(NamedTuple):
    """Holds the tests for the floating-point conditions that a value may show. They run only on its suspicion."""

    suspicion: Node
    suspects_specials: bool  # the suspicion is that the value is infinite or NaN
    tests: list[tuple[Node, int]]  # each with the number of the note that it sets
    only_if: Node | None


class Traced(Protocol):
    """Describes what the tracer hands to the passes."""

    graph: Graph
    body: Block
    labels: dict[Node, str]  # the user's names
    references: set[Node]  # the locals that may hold an address on the heap
    nodes: dict[Size, Node]  # of the symbols that exist only within the region
    notes: dict[Node, Note]
    ranges: dict[Node, tuple[float, float]]  # of counters and int variables, on every path

    def op(self, op: Primitive | str, *given: Any) -> Node: ...
    def node_of(self, size: int) -> Node: ...
    def is_natural(self, size: int) -> bool: ...


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Scope | Loop | Routine) else ()


def walk(block: Block) -> Iterator[Statement]:
    """Goes through the statements and all those in them, in the order in which they are written."""
    pending = block[::-1]
    while pending:
        yield (statement := pending.pop())
        if isinstance(statement, (If, Scope, Loop, Routine)):
            for inner in reversed(blocks_of(statement)):
                pending += reversed(inner)


def rewrite(block: Block, replacement: Callable[[Statement], Block]) -> None:
    """Replaces each statement of the block in place, the inner statements first."""
    for inner in (inner for statement in block for inner in blocks_of(statement)):
        rewrite(inner, replacement)
    block[:] = [new for statement in block for new in replacement(statement)]


def copied(block: Block, replacement: Callable[[Statement], Block], new: Callable[[Node], Node] = lambda x: x) -> Block:
    """Gives a copy in which each statement without blocks is replaced, jumps apart, and has `new` of its operands."""
    scopes = {scope: Scope(scope.name, []) for scope in walk(block) if isinstance(scope, Scope)}

    def copy(statement: Statement) -> Block:
        inner = [[made for own in own_block for made in copy(own)] for own_block in blocks_of(statement)]
        match statement:
            case If(condition, _, _):
                return [If(new(condition), *inner)]
            case Loop():
                return [replace(with_operands(statement, new), body=inner[0])]
            case Routine():
                return [replace(statement, body=inner[0])]
            case Scope():
                scopes[statement].body = inner[0]
                return [scopes[statement]]
            case Jump(scope):
                return [Jump(scopes[scope])]
        return [with_operands(own, new) for own in replacement(statement)]

    return [made for statement in block for made in copy(statement)]


def has_kernels(block: Block) -> bool:
    return any(isinstance(statement, Kernels) for statement in walk(block))


def is_opaque(statement: Statement) -> bool:
    """Says whether it uses memory other than by loads and stores, so that passes on those must keep away."""
    is_given_memory = isinstance(statement, Call) and bool(statement.reads or statement.writes)
    return is_given_memory or isinstance(statement, Kernels | Address | Point | New | Grow | Invoke)


def is_innermost(loop: Loop) -> bool:
    return not any(isinstance(statement, Loop | Kernels | Invoke) for statement in walk(loop.body))


def jumps_out(block: Block) -> bool:
    scopes = {statement for statement in walk(block) if isinstance(statement, Scope)}
    return any(isinstance(statement, Jump) and statement.scope not in scopes for statement in walk(block))


def array_in(graph: Graph, memory: Memory, shape: Shape) -> Node:
    return graph.add(ops.MEMORY, (), (memory,), memory.dtype, shape)


def memory_in(node: Node | None) -> Memory | None:
    """Gives the memory that a `memory` node stands for, and None for any other node."""
    return node.params[0] if node and node.op is ops.MEMORY else None


def written_by(statement: Statement) -> list[Memory]:
    """Gives the memories and pointers through which the statement itself writes."""
    if isinstance(statement, Kernels):
        return statement.written
    if isinstance(statement, Call | Grow):
        return list(statement.writes if isinstance(statement, Call) else statement.fields)
    if isinstance(statement, Invoke):
        return [memory for inner in statement.routine.statements() for memory in written_by(inner)]
    if isinstance(statement, Assign):
        return [statement.array.params[0]]
    return [statement.access.memory] if isinstance(statement, Store) else []


def written_in(block: Block) -> set[Memory]:
    return {root for statement in walk(block) for memory in written_by(statement) for root in memory.pointees()}


def new_local(graph: Graph, dtype: DType) -> Node:
    return graph.add(ops.LOCAL, (), (len(graph.nodes),), dtype, ())


class Builder:
    """Writes statements into a block: as a loop is traced, or in a pass."""

    graph: Graph
    labels: dict[Node, str]
    block: Block

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def local(self, dtype: DType, label: str = "") -> Node:
        node = new_local(self.graph, dtype)
        if label:
            self.labels[node] = label
        return node


def uses(statement: Statement) -> list[Node]:
    """Gives the values that a statement needs itself, apart from the blocks in it."""
    return operands_of(statement) + [value for value in _handed_over(statement) if isinstance(value, Node)]


def _handed_over(statement: Statement) -> list[Node | Memory]:
    return statement.exit.values if isinstance(statement, Check | Loop | Invoke) and statement.exit else []


def operands_of(statement: Statement) -> list[Node]:
    """Gives the values that it needs when nothing fails."""
    match statement:
        case Load(_, access):
            return [access.position]
        case Store(access, value):
            return [access.position, value]
        case Assign(_, _, value, offsets, _, only):
            return [value, *filter(None, [offsets, only]), *statement.sizes]
        case Extract(_, value, sizes):
            return [value, *sizes]
        case Kernels(_, params, arrays):
            return [*params, *(start for _, start in arrays), *filter(None, [statement.launcher])]
        case Move(values, _):
            return [value for _, value in values]
        case Allocate(_, size, _) | If(size, _, _) | Emit(_, Node() as size, _):
            return [size]
        case Check(condition, _, witness, _):
            return [condition, witness] if witness else [condition]
        case Call(_, function, arguments, _):
            return [function, *arguments]
        case Point(_, address):
            return [address]
        case Grow(owner, count):
            return [owner, count]
        case Invoke(_, arguments):
            return list(arguments)
        case Routine():
            return statement.results
        case Loop():
            return [node for node in (statement.start, statement.count, statement.cost) if node]
    return []


def with_operands(statement: T, new: Callable[[Node], Node]) -> T:
    """Gives a scalar statement with other values for its own operands. It shares its blocks with the old one."""
    match statement:
        case Load(_, access):
            return statement._replace(access=access._replace(position=new(access.position)))
        case Store(access, value):
            return statement._replace(access=access._replace(position=new(access.position)), value=new(value))
        case Move(values, pointers):
            return statement._replace(values=[(target, new(x)) for target, x in values], pointers=list(pointers))
        case Allocate(_, size):
            return statement._replace(size=new(size))
        case Check(condition, _, witness):
            return statement._replace(condition=new(condition), witness=witness and new(witness))
        case Call(_, _, arguments):
            return statement._replace(arguments=tuple(map(new, arguments)))
        case Invoke(_, arguments):
            return statement._replace(arguments=tuple(map(new, arguments)))
        case Point(_, address):
            return statement._replace(address=new(address))
        case Grow(owner, count):
            return statement._replace(owner=new(owner), count=new(count))
        case Emit(_, Node() as value):
            return statement._replace(value=new(value))
        case If(condition):
            return statement._replace(condition=new(condition))
        case Loop(start=Node() as start, count=Node() as count):
            return replace(statement, start=new(start), count=new(count))
    return statement


def definitions(statement: Statement) -> list[Node]:
    match statement:
        case Load(target, _) | Extract(target) | Call(target, _, _, _) | Loop(counter=Node() as target):
            return [target]
        case Move(values, _):
            return [target for target, _ in values]
        case Address(target) | New(target):
            return [target]
        case Invoke(_, _, targets):
            return list(targets)
        case Routine():
            return [*statement.parameters, statement.has_stack_left]
    return []


def memories(statement: Statement) -> list[Memory]:
    match statement:
        case Load(_, access) | Store(access, _):
            return [access.memory]
        case Kernels(_, _, arrays):
            return [memory for memory, _ in arrays]
        case Assign() | Extract():
            return [*written_by(statement), *filter(None, map(memory_in, reached(operands_of(statement))))]
        case Move(_, pointers):
            return [memory for pair in pointers for memory in pair]
        case Allocate(memory, _, _) | Emit(_, Memory() as memory, _) | Address(_, memory) | Point(memory):
            return [memory]
        case Call(reads=reads, writes=writes):
            return [*reads, *writes]
        case New(fields=fields) | Grow(fields=fields):
            return list(fields)
    return [value for value in _handed_over(statement) if isinstance(value, Memory)]


def reached(roots: list[Node], known: Container[object] = ()) -> list[Node]:
    """Gives the roots and all that they are computed from, operands first, not looking past the known ones."""
    found, pending = set[Node](), list(roots)
    while pending:
        if (node := pending.pop()) not in found and node not in known:
            found.add(node)
            pending += node.operands
    return sorted(found, key=lambda node: node.time)
