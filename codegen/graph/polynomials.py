"""Works on integer polynomials over numbered variables, as dictionaries from monomials to coefficients."""

from collections.abc import Callable, Iterable
from itertools import product
from math import inf, prod

Monomial = tuple[int, ...]  # the numbers of its variables, in order; () is the constant term
Polynomial = dict[Monomial, int]
Interval = tuple[float, float]  # whole numbers or infinities, both ends included

_HIGHEST_SHIFTED_DEGREE = 6


def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    result: Polynomial = {}
    for monomial, coefficient in terms:
        if coefficient := coefficient + result.pop(monomial, 0):
            result[monomial] = coefficient
    return result


def plus(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    return total([*a.items(), *[(monomial, factor * coefficient) for monomial, coefficient in b.items()]])


def times(a: Polynomial, b: Polynomial) -> Polynomial:
    return total([(tuple(sorted(m + n)), c * d) for m, c in a.items() for n, d in b.items()])


def rank(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


def divided(a: Polynomial, b: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Gives a quotient and a remainder, no term of which is a multiple of the divisor's leading term."""
    lead = max(b, key=rank)
    quotient: Polynomial = {}
    remainder: Polynomial = {}
    while a:
        top = max(a, key=rank)
        if (rest := _without(top, lead)) is None or a[top] % b[lead]:
            remainder[top], a = a[top], {monomial: c for monomial, c in a.items() if monomial != top}
        else:
            quotient[rest] = a[top] // b[lead]
            a = plus(a, times({rest: quotient[rest]}, b), -1)
    return quotient, remainder


def _without(monomial: Monomial, factor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for variable in factor:
        if variable not in rest:
            return None
        rest.remove(variable)
    return tuple(rest)


def interval(polynomial: Polynomial, of_variable: Callable[[int], Interval]) -> Interval:
    """Bounds its value. Each variable is measured from its own lower bound, which shows that n * m - m >= 0."""
    ranges = {variable: of_variable(variable) for monomial in polynomial for variable in monomial}
    if len(polynomial) > 1 and 1 < max(map(len, polynomial)) <= _HIGHEST_SHIFTED_DEGREE:
        starts = {variable: 0 if low == -inf else int(low) for variable, (low, _) in ranges.items()}
        polynomial = total(term for entry in polynomial.items() for term in _shifted(*entry, starts))
        ranges = {v: (low - starts[v], high - starts[v]) for v, (low, high) in ranges.items()}
    low: float = 0
    high: float = 0
    for monomial, coefficient in polynomial.items():
        ends: list[float] = [coefficient]
        for variable in monomial:
            ends = [end * other if end and other else 0 for end in (min(ends), max(ends)) for other in ranges[variable]]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _shifted(monomial: Monomial, coefficient: int, starts: dict[int, int]) -> Iterable[tuple[Monomial, int]]:
    for kept in product((True, False), repeat=len(monomial)):
        factor = prod(starts[variable] for variable, is_kept in zip(monomial, kept, strict=True) if not is_kept)
        yield tuple(v for v, is_kept in zip(monomial, kept, strict=True) if is_kept), coefficient * factor
