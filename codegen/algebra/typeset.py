"""Prints a formula as Python text and as LaTeX, just as it stands."""

import sympy

from .formula import Formula
from .search import to_sympy

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_INFIX |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_PREFIX = {"negative": "-", "invert": "~"}


def as_text(formula: Formula, names: tuple[str, ...]) -> str:
    def apply(op: str, *operands: tuple[str, bool]) -> tuple[str, bool]:
        grouped = [f"({text})" if is_compound else text for text, is_compound in operands]
        if op in _INFIX:
            return f" {_INFIX[op]} ".join(grouped), True
        return (_PREFIX[op] + grouped[0], True) if op in _PREFIX else (f"{op}({operands[0][0]})", False)

    text: str = formula.fold([(name, False) for name in names], lambda text: (text, text.startswith("-")), apply)[0]
    return text


def as_latex(formula: Formula, names: tuple[str, ...]) -> str:
    with sympy.evaluate(False):
        expr = to_sympy(formula, names)
    decimals = {x: sympy.Float(x, 7) for x in expr.atoms(sympy.Rational) if max(abs(x.p), x.q) > 9999 or x.q > 16}
    with sympy.evaluate(False):
        return str(sympy.latex(expr.xreplace(decimals), order="none"))
