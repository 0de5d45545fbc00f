"""Defines integers that are known only at run time: extents, strides, offsets, and all that follows from them.

A `Size` is a polynomial over symbols, quotients, maxima and minima, and has a *hint*: its value in the present call.
It goes wherever an int does. Arithmetic gives a new size. A comparison is answered from the hint, and leaves a guard.
Any other use pins the size to its hint. So whatever was worked out holds for all values that pass the guards.

Sizes hash by identity. A dictionary finds only the same expression, even if another has the same value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import reduce, wraps
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar, cast

from . import polynomials
from .polynomials import Interval, Polynomial

P = ParamSpec("P")
T = TypeVar("T")

_is_in_heuristic = ContextVar("is_in_heuristic", default=False)


class Atom(NamedTuple):
    """Stands for a variable of the polynomials. Without a function, it is the symbol whose number is its operand."""

    function: Callable[[Any, Any], Any] | None
    operands: tuple[int, ...]
    hint: int


class SizeGuard(NamedTuple):
    size: Size
    low: float
    high: float
    excluded: frozenset[int] = frozenset()


class Size(int if TYPE_CHECKING else object):  # type: ignore[misc]
    __slots__ = ("high", "hint", "low", "sizes", "terms")

    def __init__(self, sizes: Sizes, terms: Polynomial) -> None:
        self.sizes = sizes
        self.terms = terms
        self.hint: int = sum([c * math.prod([sizes.atoms[a].hint for a in m]) for m, c in terms.items()])
        self.low: float = -inf  # what is known so far
        self.high: float = inf

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.sizes.spelled(self.terms)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sizes.as_number(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*[x.sizes.as_number(x) if type(x) is Size else x for x in args], **kwargs)

    def __index__(self) -> int:
        self.sizes.require(self, self.hint, self.hint)
        return self.hint

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return not _is_equal(self, 0)

    def __neg__(self) -> int:
        return _times(self, -1)

    def __abs__(self) -> int:
        return self if self >= 0 else -self


class Sizes:
    """Holds the symbols of one trace or one plan, the sizes made from them, and the guards on those."""

    def __init__(self, trusts_hints: bool = False) -> None:
        self.trusts_hints = trusts_hints  # heuristics then leave no guards
        self.atoms: list[Atom] = []
        self.symbols: list[Size] = []
        self.guards: dict[Size, SizeGuard] = {}
        self._variables: list[Size] = []  # one for each atom
        self._by_operands: dict[tuple[Any, ...], Size] = {}
        self._by_terms: dict[frozenset[Any], Size] = {}

    def as_number(self, size: Size) -> Any:
        """Gives what takes the size's place in arithmetic that is not on integers."""
        return int(size)

    def is_changing(self, size: Size) -> bool:
        """Says whether a size takes many values in one call, so that no guard can cover it."""
        return False

    def symbol(self, hint: int, least: float = -inf) -> Size:
        """Gives a new symbol. Whoever binds it sees to it that it is at least `least`."""
        self.symbols.append(self._variable(Atom(None, (len(self.symbols),), hint), least, inf))
        return self.symbols[-1]

    def local_symbol(self, hint: int, low: float, high: float) -> Size:
        """Gives a symbol for a value that exists only within a region."""
        symbol = self.symbol(hint, low)
        symbol.high = high
        return symbol

    def _variable(self, atom: Atom, low: float, high: float) -> Size:
        self.atoms.append(atom)
        variable: Any = self.of_terms({(len(self.atoms) - 1,): 1})
        variable.low, variable.high = low, high
        self._variables.append(variable)
        return variable  # type: ignore[no-any-return]

    def applied(self, function: Callable[[int, int], int], a: int, b: int, low: float, high: float) -> int:
        if low == high:
            return int(low)
        if (key := (function, a, b)) not in self._by_operands:
            self._by_operands[key] = self._variable(Atom(function, (a, b), function(hint(a), hint(b))), low, high)
        return self._by_operands[key]

    def of_terms(self, terms: Polynomial) -> int:
        if not any(terms):
            return terms.get((), 0)
        if (size := self._by_terms.get(key := frozenset(terms.items()))) is None:
            size = self._by_terms[key] = Size(self, terms)
        return size

    def tighten(self, size: Size) -> None:
        low, high = polynomials.interval(size.terms, lambda a: (self._variables[a].low, self._variables[a].high))
        core, factor, constant = self._factored(size)
        ends = core.low * factor + constant, core.high * factor + constant
        size.low, size.high = max(size.low, low, min(ends)), min(size.high, high, max(ends))

    def _factored(self, size: Size) -> tuple[Size, int, int]:
        """Splits a size as `core * factor + constant`. Guards are on cores, so `2 * n` and `1 - n` share one."""
        terms = {monomial: c for monomial, c in size.terms.items() if monomial}
        factor = math.gcd(*terms.values()) * (1 if terms[max(terms, key=polynomials.rank)] > 0 else -1)
        core: Any = self.of_terms({monomial: c // factor for monomial, c in terms.items()})
        return core, factor, size.terms.get((), 0)

    def _is_trusted(self) -> bool:
        return self.trusts_hints and _is_in_heuristic.get()

    def require(self, size: Size, low: float, high: float) -> None:
        if (low <= size.low and size.high <= high) or self._is_trusted():
            return
        self.tighten(size)
        if low <= size.low and size.high <= high:
            return
        size.low, size.high = max(size.low, low), min(size.high, high)
        core, factor, constant = self._factored(size)
        low, high = (low - constant, high - constant) if factor > 0 else (constant - high, constant - low)
        low, high = -_floored(-low, abs(factor)), _floored(high, abs(factor))
        core.low, core.high = max(core.low, low), min(core.high, high)
        function, operands, _ = self.atoms[first := next(iter(core.terms))[0]]
        if function is operator.floordiv and core is self._variables[first] and type(operands[1]) is int:
            dividend: Any = operands[0]
            self.require(dividend, low * operands[1], (high + 1) * operands[1] - 1)
        else:
            old = self.guards.get(core) or SizeGuard(core, -inf, inf)
            self.guards[core] = old._replace(low=max(old.low, low), high=min(old.high, high))

    def require_nonzero(self, size: Size) -> None:
        low, high = bounds(size)
        core, factor, constant = self._factored(size)
        if 0 in (low, high):
            self.require(size, *((1, inf) if low == 0 else (-inf, -1)))
        elif low < 0 < high and not constant % factor and not self._is_trusted():
            old = self.guards.get(core) or SizeGuard(core, -inf, inf)
            self.guards[core] = old._replace(excluded=old.excluded | {-constant // factor})

    def spelled(self, terms: Polynomial, name_of: Callable[[Size], str] | None = None) -> str:
        def atom(number: int) -> str:
            function, operands, _ = self.atoms[number]
            if not function:
                return name_of(self.symbols[operands[0]]) if name_of else f"n{operands[0]}"
            return f"{function.__name__}({', '.join(self.spelled(_terms(x), name_of) or '0' for x in operands)})"

        ordered = sorted(terms, key=polynomials.rank, reverse=True)
        products = ("*".join([*[str(terms[m])] * (terms[m] != 1 or not m), *map(atom, m)]) for m in ordered)
        return "+".join(products).replace("+-", "-").replace("-1*", "-")


def _floored(value: float, divisor: int) -> float:
    return value if abs(value) == inf else value // divisor


def _terms(value: int) -> Polynomial:
    return value.terms if type(value) is Size else {(): value} if value else {}


def _sizes_of(a: Any, b: Any) -> Sizes:
    sizes: Sizes = a.sizes if type(a) is Size else b.sizes
    return sizes


def _plus(a: int, b: int, sign: int = 1) -> int:
    if type(b) is int and not b:
        return a
    return _sizes_of(a, b).of_terms(polynomials.plus(_terms(a), _terms(b), sign))


def _times(a: int, b: int) -> int:
    if type(a) is int and a == 1:
        return b
    return _sizes_of(a, b).of_terms(polynomials.times(_terms(a), _terms(b)))


def _is_ordered(a: int, b: int, least_gap: int = 0) -> bool:
    """Says whether `a + least_gap <= b`."""
    holds = hint(a) + least_gap <= hint(b)
    if type(b) is int and type(a) is Size:
        a.sizes.require(a, *((-inf, b - least_gap) if holds else (b - least_gap + 1, inf)))
        return holds
    size, low = (b, a + least_gap) if type(a) is int else (b - a, least_gap)
    if type(size) is Size:
        size.sizes.require(size, *((low, inf) if holds else (-inf, low - 1)))
    return holds


def _is_equal(a: int, b: int) -> bool:
    if a is b or (type(b) is int and type(a) is Size and not a.low <= b <= a.high):
        return a is b
    if type(gap := a - b) is not Size:
        return not gap
    if gap.hint:
        gap.sizes.require_nonzero(gap)
        bounds(a)  # so that the next such question is answered at once
    else:
        gap.sizes.require(gap, 0, 0)
    return not gap.hint


def _divided(a: int, b: int) -> tuple[int, int]:
    """Divides two sizes as polynomials, and gives the quotient and what is left."""
    sizes = _sizes_of(a, b)
    quotient, remainder = map(sizes.of_terms, polynomials.divided(_terms(a), _terms(b)))
    return quotient, remainder


def _floor_divided(a: int, b: int) -> int:
    if b <= 0:
        return -a // -b if b else hint(a) // 0
    quotient, rest = _divided(a, b)
    guess = hint(rest) // hint(b)
    if bounds(rest - guess * b)[0] >= 0 and bounds(guess * b + b - rest)[0] >= 1:
        return quotient + guess
    (low, high), (least, most) = bounds(rest), bounds(b)
    least = max(least, 1)
    low = _floored(low, int(least)) if low < 0 or least == most else 0
    high = _floored(high, int(least)) if high >= 0 or least == most else -1
    return quotient + _sizes_of(a, b).applied(operator.floordiv, rest, b, low, high)


def _remainder(a: int, b: int) -> int:
    rest = a - a // b * b
    if type(rest) is Size and b > 0:
        rest.low, rest.high = max(rest.low, 0), min(rest.high, bounds(b)[1] - 1)
    return rest


_ON_INTEGERS: dict[str, Callable[[int, int], Any] | None] = {
    "add": _plus,
    "sub": lambda a, b: _plus(a, b, -1),
    "mul": _times,
    "floordiv": _floor_divided,
    "mod": _remainder,
    "divmod": lambda a, b: (a // b, a % b),
    "eq": _is_equal,
    "ne": lambda a, b: not _is_equal(a, b),
    "le": _is_ordered,
    "lt": lambda a, b: _is_ordered(a, b, 1),
    "ge": lambda a, b: _is_ordered(b, a),
    "gt": lambda a, b: _is_ordered(b, a, 1),
    **dict.fromkeys(["truediv", "pow", "and", "or", "xor", "lshift", "rshift"]),
}


def _operator(name: str, is_reflected: bool) -> Callable[[Size, Any], Any]:
    on_integers, on_others = _ON_INTEGERS[name], getattr(operator, f"__{name}__", divmod)

    def method(self: Size, other: Any) -> Any:
        kind = type(other)
        if on_integers and (kind is int or kind is bool or (kind is Size and other.sizes is self.sizes)):
            other = int(other) if kind is bool else other
            return on_integers(other, self) if is_reflected else on_integers(self, other)
        if other is None:
            return NotImplemented
        number = self.sizes.as_number(self)
        return on_others(other, number) if is_reflected else on_others(number, other)

    return method


for _name in _ON_INTEGERS:
    setattr(Size, f"__{_name}__", _operator(_name, False))
    if hasattr(int, f"__r{_name}__"):
        setattr(Size, f"__r{_name}__", _operator(_name, True))


def hint(value: int) -> int:
    """Gives the value in the present call, for a choice that is right at any size and changes no bit of a result."""
    return value.hint if type(value) is Size else value


def bounds(value: int) -> Interval:
    """Gives the lowest and the highest that the value can be, with no new guard."""
    if type(value) is not Size:
        return value, value
    value.sizes.tighten(value)
    return value.low, value.high


def is_changing(*values: Any) -> bool:
    """Says whether any of the sizes, or of those in tuples, takes many values in one call. Its hint means nothing."""
    return any(size.sizes.is_changing(size) for size in sizes_within(values))


def exceeds_one(extent: int) -> bool:
    """Says whether an extent is over 1. One that changes in a call counts, as code for 2 or more serves 0 and 1."""
    return (type(extent) is Size and extent.sizes.is_changing(extent)) or extent > 1


def is_surely_equal(a: int, b: int) -> bool:
    """Compares two sizes for a short cut. If their difference changes in a call, the answer is no."""
    return not (type(gap := a - b) is Size and gap.sizes.is_changing(gap)) and a == b


def is_checked_equal(a: int, b: int) -> bool:
    """Compares two sizes that have to be equal. If their difference changes in a call, a check sees to that."""
    if type(gap := a - b) is Size and gap.sizes.is_changing(gap):
        gap.sizes.require(gap, 0, 0)
        return True
    return a == b


def is_below(size: int, limit: int) -> bool:
    """Says whether `size < limit`, for a shortcut. A plan for all sizes takes none that would leave a guard."""
    return bounds(size)[1] < limit if type(size) is Size and size.sizes.trusts_hints else size < limit


def near(value: int, factor: int = 4) -> int:
    """Gives the hint of a positive size, with a guard that the size stays within this factor of it."""
    if type(value) is Size:
        value.sizes.require(value, value.hint // factor, value.hint * factor)
    return hint(value)


def rounded_up(value: int) -> int:
    """Rounds up to a power of two. Unlike `near`, the result depends on the value alone."""
    power = 1 << max(hint(value) - 1, 0).bit_length()
    if type(value) is Size:
        value.sizes.require(value, power // 2 + (power > 1), power)
    return power


def _extreme(function: Callable[..., Any], a: int, b: int) -> int:
    if type(a) is not Size and type(b) is not Size:
        return int(function(a, b))
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (function is max) else b
    return _sizes_of(a, b).applied(function, a, b, *map(function, bounds(a), bounds(b)))


def larger(*values: int) -> int:
    """Gives the largest of the values, as `max` does, but with no guard."""
    return reduce(lambda a, b: _extreme(max, a, b), values)


def smaller(*values: int) -> int:
    return reduce(lambda a, b: _extreme(min, a, b), values)


def common_factor(*values: int) -> int:
    """Gives the greatest common divisor of ints; of sizes, a divisor that is common at all their values."""
    for candidate in (value for value in values if type(value) is Size):
        if all(is_same(_divided(value, candidate)[1], 0) for value in values):
            return candidate
    return math.gcd(*[coefficient for value in values for coefficient in _terms(value).values()])


def split(position: int, stride: int) -> tuple[int, int]:
    """Gives `divmod` at the hints, in its simplest form. With no guard left, the caller must check the remainder."""
    if type(position) is not Size and type(stride) is not Size:
        return divmod(position, stride)
    quotient, rest = _divided(position, stride)
    carry = hint(rest) // hint(stride)
    quotient += carry if abs(carry) <= 1 else rest // stride
    return quotient, position - quotient * stride


def is_same(a: Any, b: Any) -> bool:
    """Says whether two sizes, or tuples of them, are equal whatever the symbols are. It leaves no guard."""
    if a is b or not (isinstance(a, tuple) and isinstance(b, tuple)):
        return a is b or (type(a) is not Size and type(b) is not Size and a == b)
    return len(a) == len(b) and all(map(is_same, a, b))


def is_in_heuristic() -> bool:
    return _is_in_heuristic.get()


def heuristic(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a choice that gives right code at any size. Its guards only keep a result's bits those of a fixed size."""

    @wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        token = _is_in_heuristic.set(True)
        try:
            return function(*args, **kwargs)
        finally:
            _is_in_heuristic.reset(token)

    return marked


def mapped(function: Callable[[Size], Any], value: T) -> T:
    """Gives the value with each size in it replaced, through nested tuples."""
    given: Any = value
    if isinstance(given, tuple):
        return cast(T, tuple.__new__(type(given), [mapped(function, item) for item in given]))
    return cast(T, function(given)) if type(given) is Size else value


def at_hints(value: T) -> T:
    return mapped(hint, value)


def sizes_within(value: Any) -> Iterator[Size]:
    if type(value) is Size:
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from sizes_within(item)


def has_sizes(value: Any) -> bool:
    return type(value) is Size or (isinstance(value, tuple) and any(map(has_sizes, value)))


class Binding:
    """Works sizes out from what stands for their symbols: numbers, arrays, other sizes, or places in a program."""

    def __init__(self, of_symbol: Callable[[int], Any], apply: Callable[[Any, Any, Any], Any] | None = None) -> None:
        self._of_symbol = of_symbol
        self._apply = apply or _apply_to_sizes
        self._atoms: dict[int, Any] = {}
        self._sizes: dict[Size, Any] = {}

    def __call__(self, size: Any) -> Any:
        if type(size) is not Size:
            return size
        if size not in self._sizes:
            self._bind_atoms(size)
            terms = []
            for monomial, coefficient in sorted(size.terms.items(), key=lambda term: not term[0]):
                factors = [self._atoms[atom] for atom in monomial] + [coefficient] * (coefficient != 1 or not monomial)
                terms.append(reduce(lambda a, b: self._apply(operator.mul, a, b), factors))
            self._sizes[size] = reduce(lambda a, b: self._apply(operator.add, a, b), terms)
        return self._sizes[size]

    def _bind_atoms(self, size: Size) -> None:
        """Works out a size's atoms. They may nest thousands deep, so it goes in the order in which they were made."""
        needed, pending = set[int](), [size]
        while pending:
            new = {atom for monomial in pending.pop().terms for atom in monomial if atom not in self._atoms} - needed
            needed |= new
            pending += sizes_within(tuple(size.sizes.atoms[atom].operands for atom in new))
        for number in sorted(needed):
            function, operands, _ = size.sizes.atoms[number]
            self._atoms[number] = (
                self._apply(function, *map(self, operands)) if function else self._of_symbol(*operands)
            )


def _apply_to_sizes(function: Any, a: int, b: int) -> Any:
    return _extreme(function, a, b) if function in (max, min) else function(a, b)


def symbols_in(size: Any) -> set[Size]:
    found: set[Size] = set()
    for part in sizes_within(size):
        for atom in (part.sizes.atoms[number] for monomial in part.terms for number in monomial):
            found |= symbols_in(atom.operands) if atom.function else {part.sizes.symbols[atom.operands[0]]}
    return found
