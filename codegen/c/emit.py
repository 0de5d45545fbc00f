"""Makes a kernel's source: the printed function, the user's names and lines, and the definitions that it needs."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..fuse.calls import Place
from ..graph.nodes import Origin
from ..loops.ir import Function
from ..schedule.target import Target
from .library import definitions_for
from .printer import print_body, print_signature
from .source import KernelSource


def emit_kernel(
    name: str, function: Function, arguments: Mapping[int, Any], origins: tuple[Origin, ...], target: Target
) -> KernelSource:
    body, identity, helpers = _printed(function, target)
    symbol = symbol_for("cublasLt" if function.library else name, identity)
    header = [f"// {comment(f'line {origin.line}: {origin.text}')}" for origin in origins]
    if function.library:
        return KernelSource(symbol, "\n".join([*header, body]), helpers, identity)
    text = "\n".join([*header, print_signature(symbol, function, target), _with_names(body, function, arguments)])
    return KernelSource(symbol, text, helpers, identity)


@lru_cache(maxsize=512)
def _printed(function: Function, target: Target) -> tuple[str, str, tuple[str, ...]]:
    if product := function.library:
        shapes = f"{product.rows[0]}x{product.terms[0]} by {product.terms[0]}x{product.columns[0]}"
        facts = [
            product.dtype,
            *(f"{batch[0]} times" for batch in product.batches),
            *(p.name for p in function.parameters[3:]),
        ]
        note = f"// cuBLASLt multiplies {shapes}: {', '.join(filter(None, [*facts, product.activation]))}"
        return note, note, ()
    body = print_body(function, target)
    identity = f"{print_signature('kernel', function, target)}\n{body}"
    return body, identity, definitions_for(identity, target)


def symbol_for(name: str, identity: str) -> str:
    return f"{identifier(name)}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:32]
    return name if name[:1].isalpha() else f"x{name}"


def comment(text: str) -> str:
    """Makes text safe in a `//` comment, where a last backslash, or its trigraph, would pull in the next line."""
    return "".join(char if char.isprintable() else " " for char in text).replace("??/", "?? /").rstrip("\\ ")


def _with_names(body: str, function: Function, arguments: Mapping[int, Any]) -> str:
    """Names pointers after the user's arrays, and notes the constants of the first launch."""
    names, counts = {}, dict[str, int]()
    for number, parameter in enumerate(function.parameters):
        argument = None if parameter.slot is None else arguments[parameter.slot]
        if isinstance(argument, Place):
            # The suffix keeps the name apart from keywords, macros and everything that jitk defines.
            stem = identifier(argument.buffer.name)
            counts[stem] = counts.get(stem, -1) + 1
            names[parameter.name] = f"{stem}_{counts[stem]}"
        elif argument is not None:
            source = f"arg[{number}].{parameter.type};"
            body = body.replace(source, f"{source}  // {comment(str(argument))}")
    return re.sub(r"\bp\d+\b", lambda match: names[match[0]], body)
