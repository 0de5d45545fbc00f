"""Defines `lambdify`, which makes a compiled function of a SymPy expression."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from .capture.wrappers import Intrinsic
from .errors import UnsupportedError
from .function import Jitted
from .numpy_api.operands import as_array
from .trace.number import is_scalar, plain
from .trace.trace import Trace


class _NoFormula(Exception):
    """Says that jitk has no formula for the expression, so SymPy is to write the function."""


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *args: reduce(function, args)


def _erf(x: Any) -> Any:
    from scipy.special import erf

    return erf(x)


def _piecewise(*pairs: tuple[Any, Any]) -> Any:
    result: Any = np.nan
    for value, condition in reversed(pairs):
        result = np.where(condition, value, result)
    return result


_SAME_NAME = "exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh floor sign conjugate hypot"
# By the name of SymPy's class.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{
        name: lambda x, f=f: 1 / f(x)
        for name, f in dict(csc=np.sin, sec=np.cos, cot=np.tan, csch=np.sinh, sech=np.cosh, coth=np.tanh).items()  # noqa: C408
    },
    **{name: lambda x, f=f: f(1 / x) for name, f in [("acsc", np.arcsin), ("asec", np.arccos), ("acot", np.arctan)]},
    **{"Add": _folded(operator.add), "Mul": _folded(operator.mul), "Pow": operator.pow, "Mod": operator.mod},
    **{"Min": _folded(np.minimum), "Max": _folded(np.maximum), "Abs": np.absolute, "ceiling": np.ceil},
    **{"re": np.real, "im": np.imag, "arg": np.angle, "Heaviside": np.heaviside, "erf": _erf},
    "sinc": lambda x: np.where(x == 0, 1, np.sin(x) / x),
    **{"Piecewise": _piecewise, "ExprCondPair": lambda *pair: pair, "ITE": np.where},
    **{"And": _folded(np.logical_and), "Or": _folded(np.logical_or), "Xor": _folded(np.logical_xor)},
    **{"Not": np.logical_not, "Equality": np.equal, "Unequality": np.not_equal},
    **{"StrictLessThan": np.less, "LessThan": np.less_equal},
    **{"StrictGreaterThan": np.greater, "GreaterThan": np.greater_equal},
}


def _flattened(pattern: Any, given: Any) -> Iterator[Any]:
    """Yields the items of `given` that stand where the pattern has symbols."""
    if not isinstance(pattern, list):
        yield given
    elif not hasattr(given, "__len__") or len(given) != len(pattern):
        raise TypeError(f"the function needs {len(pattern)} values for {pattern}")
    else:
        for own, item in zip(pattern, given, strict=True):
            yield from _flattened(own, item)


class Formula(Intrinsic):
    """Holds the expression as a list of steps, each a function's name and the positions of earlier values."""

    __name__ = "formula"

    def __init__(self, symbols: Any, expr: Any) -> None:
        import sympy

        def listed(symbols: Any) -> Any:
            is_group = isinstance(symbols, list | tuple | np.ndarray | sympy.Tuple | sympy.MatrixBase)
            return [listed(symbol) for symbol in symbols] if is_group else symbols

        pattern = listed(symbols)
        self.pattern = pattern if isinstance(pattern, list) else [pattern]
        flat = list(_flattened(self.pattern, self.pattern))
        if isinstance(expr, str | dict) or any(isinstance(x, str | sympy.IndexedBase | sympy.MatrixExpr) for x in flat):
            raise _NoFormula
        if len(set(flat)) < len(flat) or not all(
            isinstance(x, sympy.Basic) and x.free_symbols and not np.iterable(x) for x in flat
        ):
            raise TypeError(f"the arguments of a formula must be distinct SymPy symbols, not {symbols!r}")
        self.steps: list[tuple[str, Any]] = []
        self._positions = {symbol: position for position, symbol in enumerate(flat)}
        self._dummies = {symbol: sympy.Dummy() for symbol in flat if not symbol.is_Symbol}  # such as q(t)
        self._positions |= {dummy: self._positions[symbol] for symbol, dummy in self._dummies.items()}
        self._count, self._entries = len(flat), list[Any]()
        self.outline = self._outline(expr)
        shared, entries = sympy.cse(self._entries, symbols=sympy.numbered_symbols(cls=sympy.Dummy), order="none")
        for symbol, value in shared:
            self._positions[symbol] = self._position(value)
        self.results = [self._position(entry) for entry in entries]
        del self._positions, self._dummies, self._entries
        self.names = [name if name.isidentifier() else f"_{n}" for n, name in enumerate(map(str, self.pattern))]

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in self.names]
        )

    def _outline(self, expr: Any) -> Any:
        """Gives the structure of the result, with the number of each entry. A matrix is an array of those."""
        import sympy

        if isinstance(expr, sympy.MatrixBase | sympy.NDimArray):
            return np.array(self._outline(expr.tolist()), int).reshape(expr.shape)
        if isinstance(expr, list | tuple | sympy.Tuple):
            return (list if isinstance(expr, list) else tuple)(map(self._outline, expr))
        self._entries.append(sympy.sympify(expr, strict=True).xreplace(self._dummies))
        return len(self._entries) - 1

    def _position(self, expr: Any) -> int:
        if expr not in self._positions:
            self.steps.append(self._step(expr))
            self._positions[expr] = self._count + len(self.steps) - 1
        return self._positions[expr]

    def _step(self, expr: Any) -> tuple[str, Any]:
        import sympy

        name = type(expr).__name__
        if isinstance(expr, sympy.logic.boolalg.BooleanAtom):
            return "", bool(expr)
        if isinstance(expr, sympy.Expr) and expr.is_number and not expr.atoms(sympy.core.function.AppliedUndef):
            number = complex(expr.evalf(20))
            return "", number if number.imag else number.real
        if expr.is_Symbol:
            raise ValueError(f"the expression has the symbol {expr}, which is not among the arguments")
        if name not in FUNCTIONS or isinstance(expr, sympy.core.function.AppliedUndef):
            raise _NoFormula
        if name == "erf":
            _erf(0.0)  # imports SciPy now, and not in the middle of a call
        return name, [self._position(arg) for arg in expr.args]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._evaluate(np.asarray, args, kwargs)

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Numbers become arrays, so that their arithmetic is compiled too.
        return self._evaluate(lambda x, dtype=None: as_array(trace, x, dtype), args, kwargs)

    def _evaluate(self, as_array: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = list(_flattened(self.pattern, self.__signature__.bind(*args, **kwargs).args if kwargs else args))
        dtype = np.result_type(*(plain(x) if is_scalar(x) else as_array(x).dtype for x in given), 0.0)
        values = [as_array(x, dtype).astype(dtype, copy=False)[()] for x in given]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        with np.errstate(all="ignore"):  # every branch of a Piecewise is evaluated
            for name, operands in self.steps:
                values.append(FUNCTIONS[name](*(values[position] for position in operands)) if name else operands)

        def filled(entries: Any) -> Any:
            found = [values[self.results[entry]] for entry in np.ravel(entries)]
            kind = np.result_type(
                *(x if is_scalar(x) else x.dtype for x in found), *[dtype] * any(map(is_scalar, found))
            )
            result = np.empty_like(as_array(0.0), kind, shape=(len(found), *shape))
            for row, value in enumerate(found):
                result[row] = value
            return result.reshape(np.shape(entries) + shape)[()]

        return _each_array(self.outline, filled)


def _each_array(outline: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(outline, list | tuple):
        return type(outline)(_each_array(item, function) for item in outline)
    return function(outline)


def lambdify(
    symbols: Any = None, expr: Any = None, modules: Any = None, printer: Any = None, *others: Any, **options: Any
) -> Any:
    """Compiles a SymPy expression, a Matrix, or a list of them, as a function of `symbols`, which may be nested.

    Arguments broadcast against each other, and every result has their common shape, after a Matrix's own two axes.
    It takes all the arguments of `sympy.lambdify`, and jits that one's function where it has no formula of its own.
    """
    import sympy

    symbols = options.pop("args") if symbols is None and "args" in options else symbols
    inspect.signature(sympy.lambdify).bind(symbols, expr, modules, printer, *others, **options)
    listed = modules if isinstance(modules, list | tuple | set) else [] if modules is None else [modules]
    names = {"own" if isinstance(x, dict) else getattr(x, "__name__", x) for x in listed}
    if printer is None and names <= {"numpy", "scipy"}:
        with suppress(_NoFormula):
            return Jitted(Formula(symbols, expr))
    function = sympy.lambdify(symbols, expr, modules, printer, *others, **options)
    if not names <= {"numpy", "scipy", "math", "own"}:  # its numbers are not NumPy's
        return function
    calls = (type(x).__name__ for part in sympy.flatten([expr]) for x in sympy.sympify(part).atoms(sympy.Function))
    if unknown := inspect.getclosurevars(function).unbound & set(calls):
        raise UnsupportedError(f"jitk.lambdify finds no function {min(unknown)}; give one in `modules`")
    return Jitted(function)
