"""Chooses how a traced loop is to run: in its region, unrolled, or as batches of time steps."""

from __future__ import annotations

import ast
from typing import NamedTuple

from ..codegen.flow.ir import Allocate, Loop, is_innermost, walk
from ..codegen.fuse.zeros import LAZY_BYTES
from ..codegen.graph import ops
from ..codegen.graph.sizes import Size, hint
from ..trace.region import Region, TimeSteps
from .sequences import Counted

ALWAYS_UNROLLED = 8
LIKELY_WHILE_COUNT = 201
_LARGE_ARRAY = 1 << 14  # from here on, kernels are worth more than staying in the region
_LARGE_PRODUCT = 40**3
# So few steps on large arrays, or so few passes over them in all, are unrolled: then nothing is stored between them.
_FEW_STEPS, _MOST_UNROLLED_SWEEPS = 32, 400
_MOST_UNROLLED_STEPS = 256  # if they cannot run in batches
_BATCHES = (16, 4, 1)
# A loop with branches and this few passes over arrays gains less from kernels than it loses by stopping between them.
_FEW_SWEEPS = 2
_ENDLESS = 2**62


class Head(NamedTuple):
    """What is known of a statement's loop before its body is traced."""

    is_for: bool
    likely_count: int
    is_short: bool
    is_fixed: bool  # it has had no other count in earlier calls
    steps: TimeSteps | None  # if it may run in batches

    @property
    def suits_unrolling(self) -> bool:
        return self.is_fixed and self.likely_count <= _MOST_UNROLLED_STEPS


def head_of(region: Region, statement: ast.stmt, sequence: Counted | None) -> Head:
    if isinstance(statement, ast.While):
        return Head(False, LIKELY_WHILE_COUNT, False, True, TimeSteps(0, 1, _ENDLESS))
    if not sequence:
        return Head(isinstance(statement, ast.For), 0, True, True, None)
    count, span = sequence.count, sequence.span
    is_known_before = span and not region.block and not any(map(region.is_local, span))
    return Head(
        isinstance(statement, ast.For),
        hint(count),
        type(count) is not Size and count <= ALWAYS_UNROLLED,
        not region.trace.sizes.has_varied(count),
        TimeSteps(span[0], span[2], count) if span and is_known_before else None,
    )


def has_large_work(region: Region) -> bool:
    return region.largest >= _LARGE_ARRAY or region.largest_product > _LARGE_PRODUCT


def _makes_huge_array(region: Region) -> bool:
    """A region would fill all of such an array, where a kernel touches only the pages that are written."""
    made = (x for x in walk(region.block) if isinstance(x, Allocate) and x.size.op in (ops.CONST, ops.SIZE))
    return any(hint(region.size_of(x.size)) * x.memory.dtype.itemsize >= LAZY_BYTES for x in made)


def choose(region: Region, head: Head) -> None:
    """Work on large arrays is faster as kernels: repeated if it can be, and otherwise unrolled."""
    has_product = region.largest_product > _LARGE_PRODUCT
    sweeps = region.sweeps + sum(isinstance(x, Loop) and is_innermost(x) for x in walk(region.block))
    needs_kernels = has_product or _makes_huge_array(region)
    if region.has_branches and region.loop_count and sweeps <= _FEW_SWEEPS and not needs_kernels:
        return
    is_straight = not (region.has_state or region.has_branches or region.has_scalar_logic or region.loop_count > 1)
    is_few = (
        is_straight and head.is_fixed and head.likely_count <= max(_FEW_STEPS, _MOST_UNROLLED_SWEEPS // max(sweeps, 1))
    )
    is_pure = not (region.has_state or region.is_watched or region.exit)
    if head.steps and has_large_work(region) and is_pure and not (is_few or region.has_changing_extents):
        region.time_steps = head.steps
        return
    is_tiled = has_large_work(region) and head.suits_unrolling
    region.wants_unrolling = needs_kernels or (
        head.is_short or is_tiled if is_straight else is_tiled and not head.is_for
    )
    if tape := region.trace.tape:  # only a region has checkpoints, and only there can examples go different ways
        is_alike = head.is_for and not (region.has_branches or region.has_changing_extents)
        region.wants_unrolling &= head.suits_unrolling and (is_alike if tape.maps else head.is_for or head.is_short)


def batch_lengths(region: Region) -> tuple[int, ...]:
    """Only steps that can be tiled together gain from a batch."""
    goes_singly = region.has_branches or region.loop_count > 1 or region.largest_product > _LARGE_PRODUCT
    return (1,) if goes_singly else _BATCHES
