"""Spliced code runs as the original does, whatever its jumps, handlers and lines."""

import argparse
import dis
import inspect
import json.encoder
from types import CodeType

from jitk.runtime.splicing import Filter, spliced

IS, SAME = Filter(lambda pair: pair[0] is pair[1]), Filter(lambda value: value)
FILTERS = {"IS_OP": IS, "LOAD_ATTR": SAME, "LOAD_METHOD": SAME, "STORE_ATTR": SAME}


def filtered_everywhere(code):
    copy = spliced(code, {})
    assert copy.co_exceptiontable == code.co_exceptiontable and [*copy.co_positions()] == [*code.co_positions()]
    inner = tuple(filtered_everywhere(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    filters = {step.offset: FILTERS[step.opname] for step in dis.get_instructions(code) if step.opname in FILTERS}
    return spliced(code.replace(co_consts=inner), filters)


def respliced(module):
    names = {"__name__": module.__name__}
    exec(filtered_everywhere(compile(inspect.getsource(module), module.__file__, "exec")), names)
    return names


def test_generators_with_long_jumps():
    data, encoder = {"a": [1, True, None, {"b": 2.0}]}, respliced(json.encoder)["JSONEncoder"](indent=1)
    for _ in range(30):  # so that Python specialises the instructions
        assert "".join(encoder.iterencode(data)) == json.dumps(data, indent=1)


def test_handlers():
    names = respliced(argparse)
    parser = names["ArgumentParser"](exit_on_error=False)
    parser.add_argument("-x", type=int, nargs="*")
    assert parser.parse_args(["-x", "1", "2"]).x == [1, 2]
    try:
        parser.parse_args(["-x", "one"])
    except names["ArgumentError"] as error:
        message = str(error)
    assert "invalid int value" in message


def test_a_filter_decides_what_the_instruction_gets():
    code = compile("(a is not b, a.real)", "", "eval")
    made = {"IS_OP": Filter(lambda pair: pair[0] == pair[1]), "LOAD_ATTR": Filter(lambda value: 2 * value)}
    filters = {step.offset: made[step.opname] for step in dis.get_instructions(code) if step.opname in made}
    assert eval(spliced(code, filters), {"a": 1, "b": 1.0}) == (False, 2)
