"""Prints the tests with which a region notes the floating-point conditions that its operations meet.

Notes belong to values and not to statements. So no pass sees them, and a loop gets the same threads, lanes and bits
with them as without.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..graph import ops
from ..graph.nodes import Graph, Node
from ..loops.values import stored_element
from .ir import Block, Note, reached, uses

if TYPE_CHECKING:
    from .printer import Function

# The result of each is infinite or NaN whenever an operand is.
_PASS_ON_SPECIALS = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE, ops.ABSOLUTE, ops.SQRT)
_WRAPPING = {ops.ADD: "add", ops.SUBTRACT: "sub", ops.MULTIPLY: "mul"}


def usable_notes(notes: dict[Node, Note], statements: Block) -> dict[Node, Note]:
    """Leaves out those that need a value which none of these statements does, since that may be gone."""
    present = set(reached([node for statement in statements for node in uses(statement)])) if notes else set()

    def is_at_hand(*roots: Node) -> bool:
        return all(node.operands or node.op is ops.CONST for node in reached(list(roots), present))

    usable = {}
    for node, note in notes.items():
        if node in present and is_at_hand(note.suspicion, *(test for test, _ in note.tests)):
            # A variable's tag is dropped only if all its types compute alike.
            usable[node] = note if not note.only_if or is_at_hand(note.only_if) else note._replace(only_if=None)
    return usable


def copied_notes(graph: Graph, notes: dict[Node, Note], copies: dict[Node, Node]) -> dict[Node, Note]:
    """Gives the notes of the values that a pass has computed anew from other operands."""
    made = dict(copies)

    def copy(root: Node) -> Node:
        for node in reached([root], made):  # type: ignore[arg-type]
            made[node] = graph.add(node.op, tuple(made[x] for x in node.operands), node.params, node.dtype, ())
        return made[root]

    return {
        new: note._replace(
            suspicion=copy(note.suspicion),
            tests=[(copy(test), number) for test, number in note.tests],
            only_if=note.only_if and copy(note.only_if),
        )
        for old, new in copies.items()
        if new.operands and (note := notes.get(old))
    }


def noting_text(function: Function, node: Node, operands: Sequence[str]) -> str | None:
    """The C of an integer sum or product that sets its note by itself; None for any other value."""
    note = function.notes.get(node)
    if not note or node.op not in _WRAPPING or note.suspects_specials or note.only_if or function.is_on_path:
        return None
    return f"WRAPPED({', '.join([_WRAPPING[node.op], stored_element(node.dtype), *operands, str(note.tests[0][1])])})"


def print_notes(
    function: Function, computed: Sequence[Node], text_of: Callable[[Node], str], holds: Callable[[str], str]
) -> None:
    """For values that have just been worked out. `holds` says in C whether a truth holds on the present path."""
    notes = {node: function.notes[node] for node in computed if node in function.notes}
    if not notes or function.is_in_note:
        return
    covered: set[Node] = set()
    for node in reversed(computed):
        is_seen = node in covered or (node in notes and notes[node].suspects_specials)
        if is_seen and node.op in _PASS_ON_SPECIALS:
            covered.update(node.operands)
    floats = {node: note for node, note in notes.items() if note.suspects_specials}
    # The floats of a formula share one test of its result.
    groups = [([note.suspicion], [note]) for note in notes.values() if not note.suspects_specials]
    if floats:
        groups.append(([note.suspicion for node, note in floats.items() if node not in covered], [*floats.values()]))
    function.is_in_note = True
    for suspicions, own in groups:
        with function.braces(f"if (__builtin_expect({holds(' | '.join(map(text_of, suspicions)))}, 0))"):
            for note in own:
                for test, number in note.tests:
                    with function.braces(f"if (!runtime->notes[{number}])"):
                        truth = " & ".join(map(text_of, filter(None, (test, note.only_if))))
                        function.line(f"if ({holds(truth)}) note(runtime, {number});")
    function.is_in_note = False
