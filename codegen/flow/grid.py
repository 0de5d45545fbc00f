"""Compiles a region for a GPU: a nest of independent loops becomes a grid of threads.

    before: for i in 0..n: y[i] = f(x[i])
    after:  each thread runs y[i] = f(x[i]) for its own i

Each thread repeats all that lies around the nest.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..c.emit import symbol_for
from ..c.library import definitions_for, header
from ..c.printer import cuda_signature
from ..c.source import KernelSource
from ..graph.nodes import Node
from ..graph.sizes import hint, symbols_in
from ..passes import run_pass
from ..plan.records import Address, Launch, Plan
from ..schedule.target import BLOCK_THREADS, Target
from ..schedule.threads import Cut
from .dependence import Dependences
from .ir import Allocate, Block, Call, Emit, Load, Loop, Memory, Store, Traced, blocks_of, memories, walk, written_in
from .mentions import Mentions
from .operators import scalar_text
from .parallel import Chooser
from .printer import Function, stepped
from .record import STATUS_WORD
from .region import CompiledRegion, argument_of, may_miss
from .tidy import forward_stores, promote_elements, remove_dead_code
from .writer import Unit

_MOST_THREADS = 1 << 24  # past that, each takes several iterations
_WORTH_A_LAUNCH = 1 << 14  # in the units of a primitive's cost


def refusal_of(traced: Traced) -> str:
    """Says why the region is no kernel, or would be a slower one than its parts are; nothing if neither holds."""
    remove_dead_code(traced.body)
    for statement in walk(traced.body):
        if isinstance(statement, Call):
            return "a loop cannot draw random numbers, or call a library"
        if isinstance(statement, Allocate) and statement.memory.fixed_size is None:
            return "a loop cannot make lists or large arrays"
        if isinstance(statement, Emit) and isinstance(statement.value, Memory):
            return "a loop cannot pass on an array"
    nest, chooser = _nest(traced), Chooser(traced, 1)
    left = (x for x in _loops(traced.body) if not (x.obstacle or x in nest or (nest and x.is_users)))
    if any(hint(chooser.work([loop])) > _WORTH_A_LAUNCH for loop in left):
        return "the work inside it is faster as kernels of its own"
    return ""


def has_overlaps(traced: Traced) -> bool:
    return any(memory.overlaps for statement in walk(traced.body) for memory in memories(statement))


def _loops(block: Block) -> list[Loop]:
    return [statement for statement in walk(block) if isinstance(statement, Loop)]


def _outermost(block: Block) -> Iterator[Loop]:
    for statement in block:
        inner = (loop for own in blocks_of(statement) for loop in _outermost(own))
        yield from [statement] if isinstance(statement, Loop) else inner


def _nest(traced: Traced) -> list[Loop]:
    """Gives the nested loops that threads can share, the outermost first. It also sets every loop's obstacle."""
    whole, block, nest = Mentions(traced.body), traced.body, []
    for loop in _loops(block):
        loop.obstacle = Dependences(loop, whole, traced).obstacle()
    while found := next((loop for loop in _outermost(block) if _can_be_shared(loop, block)), None):
        nest.append(found)
        block = found.body
    return nest


def _can_be_shared(loop: Loop, around: Block) -> bool:
    """Says whether threads can share a loop. None waits, so code around it must not see its writes or make any."""
    written, inside = written_in(loop.body), set(map(id, walk(loop.body)))
    if loop.obstacle or loop.fold or all(memory.slot is None for memory in written):
        return False
    others = [x for x in walk(around) if isinstance(x, Load | Store) and id(x) not in inside]
    is_seen = any(not written.isdisjoint(x.access.memory.pointees()) for x in others)
    return not is_seen and all(memory.slot is None for memory in written_in(list(others)))


class _DeviceFunction(Function):
    def __init__(self, unit: Unit, nest: list[Loop]) -> None:
        super().__init__(unit, is_shared=False)
        self.nest, self.raises, self.depth = nest, not nest, 2

    def operation(self, node: Node, operands: list[str]) -> str:
        """Gives an operation's C for NVRTC, which has no -fwrapv, and knows math functions by their plain names."""
        text = scalar_text(node, operands, has_fwrapv=False)
        return text.replace("__builtin_popcountll", "__popcll").removeprefix("__builtin_")

    def poll(self, loop: Loop, count: str = "1") -> None:
        """Prints no poll, since nothing stops a kernel."""

    @contextmanager
    def stretches(self, loop: Loop, first: str, stop: str) -> Iterator[tuple[str, str]]:
        yield first, stop

    def share(self, loop: Loop) -> None:
        assert loop.counter and loop.start and loop.count
        level, turn, start = self.nest.index(loop), self.unit.fresh("turn"), self.value(loop.start)
        steps = f"{turn} < {self.value(loop.count)}; {turn} += width_of<{len(self.nest)}>(arg, {level})"
        with self.braces(f"for (i64 {turn} = range[{2 * level}]; {steps})"):
            self.line(f"const i64 {self.local(loop.counter)} = {stepped(start, turn, loop.step)};")
            self.block(loop.body)

    def kernel(self, ranges: int) -> str:
        """Gives the kernel's text. C++ lets no jump pass a declaration, so the body is a block of its own."""
        start = [f"i64 range[{2 * ranges}];", f"if (!find_piece<{ranges}>(range, arg)) return;"]
        start += ["word *const record = (word *)arg[0].pointer;", "int status = LEAVE_TO_PYTHON;"]
        head = cuda_signature("region", 2 + len(self.unit.numbers), ranges)
        lines = [f"  {line}" for line in (*start, *self.declarations.values(), "{")]
        return "\n".join([head, *lines, *self.lines, "    return;", "  }", "stop:", _ending("status")])


def _ending(status: str) -> str:
    return f"  ((word *)arg[0].pointer)[{STATUS_WORD}].i64 = {status};\n}}"


def choose_grid(traced: Traced) -> list[Loop]:
    """Marks the nest of loops whose iterations become the grid's threads, and gives it."""
    nest = _nest(traced)
    for loop in _loops(traced.body):
        loop.is_threaded = loop in nest
        loop.remark = "" if loop.is_threaded else "each thread runs all of it"
    return nest


def compile_for_grid(name: str, target: Target, traced: Traced) -> CompiledRegion:
    """Compiles a region for a GPU. Its cuts are the nest's extents, until `with_threads` is given their values."""
    body, one = traced.body, (Cut(1, 1, 1),)
    run = partial(run_pass, changes=traced)
    run(remove_dead_code, body)
    nest = run(choose_grid, traced)
    run(promote_elements, traced.graph, body)
    run(forward_stores, traced)

    function = _DeviceFunction(unit := Unit(traced, body, 1, has_fwrapv=False), nest)
    function.block(body)
    cuts = tuple(Cut(extent := _extent(loop, traced), abs(loop.step), extent) for loop in nest) or one
    text = function.kernel(len(cuts))
    symbol = symbol_for(name, text)
    prelude, *definitions = definitions_for(text, target)
    helpers = (prelude, header("cuda_flow"))
    # Only a thread that stops writes the status, so a kernel of its own clears it first.
    clearing = f"{cuda_signature('begin_region', 1, 1)}\n{_ending('GO_ON')}"
    kernels = [
        KernelSource("begin_region", clearing, helpers, clearing),
        KernelSource(symbol, text.replace(" region(", f" {symbol}(", 1), (*helpers, *definitions), text),
    ]
    record = Address("result", 0, 0)
    launches = [
        Launch(0, (record,), one, (), 0, None),
        Launch(1, (record, 0, *map(argument_of, unit.numbers)), cuts, (), 0, (0, record)),
    ]
    plan, loops = Plan(kernels, launches, 0, 0, 0), [loop for loop in _loops(body) if loop.is_users]
    work = Chooser(traced, 1).work(body)
    return CompiledRegion(plan, loops, may_miss(body, bool(nest)), written_in(body), work, False, ())


def _extent(loop: Loop, traced: Traced) -> int:
    is_given = symbols_in(loop.extent).isdisjoint(traced.nodes)
    return loop.extent if is_given else max(hint(loop.extent), BLOCK_THREADS)


def with_threads(launch: Launch) -> Launch:
    """Gives a launch its threads. Inner loops get theirs first, since neighbours there read neighbouring memory."""
    cuts, left = list[Cut](), _MOST_THREADS
    for cut in reversed(launch.cuts):
        width = max(min(-(-cut.extent // cut.grain), left), 1)
        cuts.insert(0, Cut(width, 1, width))
        left //= width
    return launch._replace(cuts=tuple(cuts))
