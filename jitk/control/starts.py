"""Moves the start of a region back, so that it makes the containers and the functions that it needs by itself.

seen = set()                        if True:  # joined: one statement, with one hook
for x in data: seen.add(x)    =>        seen = set()
                                        for x in data: seen.add(x)
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..instances import attributes_of
from ..trace.trace import Capture, Trace
from .knowledge import StartsEarlier
from .liveness import LOOPS, Names, assigned_in, blocks_of, nodes_in, read_in, statements_in
from .syntax import Joining, Site, Syntax, syntax_of

# Outside a region, a call of one of these would need Python.
_NEED_A_REGION = {"deque", "defaultdict", "Counter", "OrderedDict", "heapify", "heappush"}
_DEEPEST = 4
_MOST_JOININGS = 32


def _mentioned(statements: list[ast.stmt]) -> Names:
    return read_in(statements) | assigned_in(statements)


def _joining(syntax: Syntax, block: list[ast.stmt], first: int, last: int) -> Joining:
    """Joins these statements of a block, and those after them that use the functions which they define."""
    joined = block[first : last + 1]
    defined = {x.name for x in joined if isinstance(x, ast.FunctionDef)}
    defined |= assigned_in(x for x in joined if isinstance(getattr(x, "value", None), ast.Lambda))
    last = max([last, *(at for at, statement in enumerate(block) if defined & read_in([statement]))])
    return syntax.statements.index(block[first]), syntax.statements.index(block[last])


def foreseen(syntax: Syntax) -> Iterator[Joining]:
    """Yields the joinings that the source alone shows to be needed."""
    for block in [syntax.body, *(block for statement in syntax.statements for block in blocks_of(statement))]:
        has_loop = [any(isinstance(x, LOOPS) for x in statements_in([statement])) for statement in block]
        for first, statement in enumerate(block):
            calls = (x.func for x in ast.walk(statement) if isinstance(x, ast.Call) and not blocks_of(statement))
            if any(getattr(x, "id", getattr(x, "attr", "")) in _NEED_A_REGION for x in calls):
                names = _mentioned([statement]) & syntax.variables
                if users := [at for at in range(first, len(block)) if has_loop[at] and names & read_in([block[at]])]:
                    yield _joining(syntax, block, first, users[0])


def merged(syntax: Syntax, joinings: set[Joining]) -> list[Joining]:
    """Makes one of the joinings of one block that overlap."""
    found: list[Joining] = []
    for first, last in sorted(joinings):
        block = syntax.block_of(syntax.statements[first])
        earlier = next((x for x in found if first <= x[1] and syntax.statements[x[0]] in block), None)
        found = [x for x in found if x != earlier] + [(earlier[0], max(earlier[1], last)) if earlier else (first, last)]
    return found


def _holds(capture: Capture, value: Any, thing: Any, depth: int = 0) -> bool:
    target = capture.target_of(value)[0]
    contents = value if target is value or capture.is_outside(value) else attributes_of(target)
    items = contents.values() if type(contents) is dict else contents if type(contents) in (list, tuple) else ()
    return value is thing or (depth < _DEEPEST and any(_holds(capture, item, thing, depth + 1) for item in items))


def _back_to_assignments(syntax: Syntax, parts: list[ast.stmt], names: set[str]) -> Joining | None:
    """Gives the joining from the last assignments to these variables up to the statements; None if one has none."""
    block, left = syntax.block_of(parts[0]), set(names)
    first, last = block.index(parts[0]), block.index(parts[-1])
    while True:
        for at in reversed(range(first)):
            first = at if left & assigned_in([block[at]]) else first
            left -= assigned_in([block[at]])
        if not left:
            return _joining(syntax, block, first, last)
        if block is syntax.body:
            return None
        outer = next(x for x in syntax.statements if any(own is block for own in blocks_of(x)))
        block = syntax.block_of(outer)
        first = last = block.index(outer)


def _back_to_mentions(syntax: Syntax, parts: list[ast.stmt], names: Names) -> Joining | None:
    around = [at for at, statement in enumerate(syntax.body) if not {*parts}.isdisjoint(statements_in([statement]))]
    first = next((at for at, x in enumerate(syntax.body[: around[0]]) if names & _mentioned([x])), around[0])
    return _joining(syntax, syntax.body, first, around[-1]) if names <= syntax.variables else None


def _needed(
    capture: Capture, frames: list[FrameType], site: Site | None, request: StartsEarlier
) -> tuple[CodeType, Joining] | None:
    for frame in frames:
        syntax = syntax_of(frame.f_code)
        number = syntax.number_at(frame.f_lineno) if syntax else None
        if not syntax or number is None or frame.f_code.co_name.endswith("comp>"):
            continue
        parts = site.parts if site and frame is frames[0] else [syntax.statements[number]]
        holders = {name for name, x in frame.f_locals.items() for thing in request.things if _holds(capture, x, thing)}
        if request.names:
            joining = _back_to_mentions(syntax, parts, request.names)
        else:
            is_passed_on = site and frame is frames[0] and not holders
            joining = None if is_passed_on else _back_to_assignments(syntax, parts, holders)
        if joining:
            return syntax.code, joining
    return None


def join(trace: Trace, code: CodeType, joining: Joining) -> bool:
    """Traces the call again with a hook on these statements. Says False if it has one, or cannot begin again."""
    backend, syntax = trace.runner.backend, syntax_of(code)
    assert syntax
    known = {*foreseen(syntax), *(own for other, own in backend.joinings if other == code)}
    if merged(syntax, known) == merged(syntax, known | {joining}) or len(backend.joinings) > _MOST_JOININGS:
        return False
    backend.joinings |= {(code, joining)}
    return _begin_again(trace)


def start_earlier(trace: Trace, site: Site, request: StartsEarlier) -> bool:
    """Traces the call again in a way that meets the request, or else says False."""
    if any([trace.capture.stop_copying(thing) for thing in request.things]):  # noqa: C419
        return _begin_again(trace)
    needed = _needed(trace.capture, list(trace.capture.user_frames()), site, request)
    return join(trace, *needed) if needed else False


def start_at_call(trace: Trace, callers: list[FrameType], whole: CodeType | None) -> None:
    """Has a region take the statement that the nearest caller is running, or else all of the function `whole`."""
    if syntax := whole and syntax_of(whole):
        join(trace, syntax.code, _joining(syntax, syntax.body, 0, len(syntax.body) - 1))
    elif needed := _needed(trace.capture, callers, None, StartsEarlier([])):
        join(trace, *needed)


def counts_steps(code: CodeType) -> bool:
    """Says whether a function calls itself, and has a `while` or a loop over a range."""
    nodes = nodes_in(syntax.body) if (syntax := syntax_of(code)) else []
    called = {getattr(node.func, "id", "") for node in nodes if isinstance(node, ast.Call)}
    return code.co_name in called and ("range" in called or any(isinstance(node, ast.While) for node in nodes))


def _begin_again(trace: Trace) -> bool:
    if trace.can_restart():
        trace.restart()
    trace.stop_replay("the next call can compile more of it")
    return False
