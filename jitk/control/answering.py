"""Does Python's part in a call back from a running region. Nothing here holds a stand-in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..backend.host import MOST_LESSONS
from ..codegen.flow.values import HIGHEST, LOWEST
from ..runtime import internals
from ..trace.costs import COPIED_CONTAINER
from ..trace.memory import Real
from .importing import Mismatch, key_of_real, learn_from, numbers_of_real
from .layouts import ArrayKind, Columns, Slot, is_composite
from .makers import Given, Maker, copies_for
from .scalars import PYTHON_DTYPES, dtype_of
from .snippets import parsed
from .windows import by_address

HELD = ("held",)  # the option for an object that stays with Python

_CALL = """
def prepare(views, given, before, after, leave, kinds, names, fixed, makers):
    {views} = views
    def call():
        try:
            {before}
            result = {call}
        except kinds[-1] as error:
            return leave(None, error)
        {stores}result = [result]
        after(result)
    return call
"""


class Scalar(NamedTuple):
    kind: type
    word: int


class View(NamedTuple):
    make: Maker


def is_plain(value: Any) -> bool:
    """Says whether the region can have the value as its own: numbers, new arrays, and tuples of them."""
    try:
        key = key_of_real(value)
    except Mismatch:
        return False
    if type(value) is np.ndarray:
        return bool(value.flags.c_contiguous and value.flags.writeable)
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return value is None or (isinstance(key, type) and (key is not int or LOWEST <= value <= HIGHEST))


def _is_new(holder: Any, at: int) -> bool:
    """Says whether nothing but this place can reach the arrays in it."""
    if type(holder[at]) is np.ndarray:
        base = holder[at].base  # Numba's counts the arrays that share it
        return (base is None or getattr(base, "refcount", 0) == 1) and internals.is_held_alone(holder, at)
    return not isinstance(holder[at], tuple) or all(_is_new(holder[at], own) for own in range(len(holder[at])))


class Answer:
    """Serves one call back. Its words of the record hold the operands, the result, a status and a Python callable."""

    place: tuple[CodeType, int, dict[str, Any]]  # the user's, which a warning or a log record is to name
    is_meddler: bool  # the callee might change what the call has read
    has_objects: bool  # that the region has made, among its operands

    def __init__(
        self,
        first: int,
        words: int,
        readers: list[Scalar | View | Maker],
        names: tuple[str, ...],
        stretches: Any,
        number: int,
    ) -> None:
        self.first_word, self.first_result, self.number = first, first + words, number
        self._readers, self._names, self._stretches = readers, names, stretches

    def expect(self, columns: Columns, dtypes: list[Any], backend: Any, site: Hashable) -> None:
        self._columns, self._dtypes, self._backend, self._site = columns, dtypes, backend, site
        self.callable_word = self.first_result + len(dtypes) + 1

    @cached_property
    def _views(self) -> list[tuple[Any, bool]]:
        """Lists the dtypes in which it looks at the record, each with whether it gives Python's numbers."""
        kinds = [reader.kind for reader in self._readers if isinstance(reader, Scalar)]
        views = [(dtype_of(kind), kind in PYTHON_DTYPES) for kind in kinds]
        return list(
            dict.fromkeys([*views, *((dtype, dtype.char != "e") for dtype in self._dtypes), (np.dtype(bool), True)])
        )

    def _element(self, dtype: Any, is_python: bool, word: int) -> str:
        return f"view{self._views.index((dtype, is_python))}[{8 * word // dtype.itemsize}]"

    @cached_property
    def _prepare(self) -> Callable[..., Callable[[], None]]:
        """Writes the function that the region calls, since a loop over the operands would take twice as long."""
        operands = [
            self._element(dtype_of(x.kind), x.kind in PYTHON_DTYPES, self.first_word + x.word)
            if isinstance(x, Scalar)
            else (f"makers[{at}](given[0])" if self.has_objects or isinstance(x, View) else f"fixed[{at}]")
            for at, x in enumerate(self._readers)
        ]
        count = len(operands) - len(self._names)
        named = [f"**{{names[{at}]: {operand}}}" for at, operand in enumerate(operands[count:])]
        text = _CALL.format(
            views=", ".join(f"view{at}" for at in range(len(self._views))) + ",",
            before="before()" if self.has_objects or self.is_meddler else "pass",
            call=f"{operands[0]}({', '.join([*operands[1:count], *named])})",
            stores="" if self.has_objects else "".join(self._quick_stores()),
        )
        code, line, names = self.place
        module = internals.parse("")
        module.body = parsed(text, line)
        outer = next(x for x in internals.compile_module(module, code.co_filename, 0).co_consts if type(x) is CodeType)
        constants = [x.replace(co_name=code.co_name) if type(x) is CodeType else x for x in outer.co_consts]
        return FunctionType(outer.replace(co_consts=tuple(constants)), names)

    def _quick_stores(self) -> list[str]:
        """Gives the statements that store a result which is a plain number, and return."""
        lines, columns = [], self._columns
        for tag, key in enumerate(columns.options):
            if isinstance(key, type) and len(columns.at[key]) == 1:
                parts = [
                    (columns.at[key][0], "result"),
                    *([(columns.tag, str(tag))] if columns.tag is not None else []),
                ]
                stores = (
                    f"{self._element(self._dtypes[at], self._dtypes[at].char != 'e', self.first_result + at)} = {value}"
                    for at, value in parts
                )
                fits = f" and {LOWEST} <= result <= {HIGHEST}" * (key is int)
                lines.append(
                    f"if result.__class__ is kinds[{tag}]{fits} and given[1]: {'; '.join(stores)}; return\n        "
                )
        return lines

    def prepared(self, visitor: Any, record: Any, inputs: Sequence[Real], outer: Sequence[Any]) -> Callable[[], None]:
        """Gives the function that one run of the region calls."""
        words, image = record.view(np.ndarray), record.image
        views = [memoryview(words.view(x)) if is_python else words.view(x) for x, is_python in self._views]
        must_look = self.is_meddler and visitor.supervisor.guards is not None
        starts = by_address(inputs) if self._stretches else {}
        image.copying.add(0, 0, 0)
        # What operands are made from, whether a plain result needs no more care, and whether a call has been made.
        state: list[Any] = [Given(words[self.first_word :], starts, {}, outer, {}, image), not must_look, False]
        lent: dict[int, Real] = {}

        def before() -> None:
            if self.is_meddler and visitor.supervisor.live:
                visitor.store()
            if self.has_objects:
                image.copying.add(0, 0, 0)
                given = state[0]._replace(inputs=starts, made={}, image=image.knowing(inputs).glimpse())
                lent.update({x: image.lent(x) for x in _addresses(self._stretches, given) if image.is_on_heap(x)})
                given = given._replace(inputs=starts | {address: [memory] for address, memory in lent.items()})
                state[0] = given._replace(copies=copies_for(self._stretches, given))

        def take_back() -> bool:
            """Says whether the callee has kept an array, which the region then must neither reuse nor free."""
            state[0] = state[0]._replace(inputs=starts, made={}, image=image) if lent else state[0]
            kept = [address for address in lent if not internals.is_held_alone(lent, address)]
            image.arrays.update({address: [lent[address]] for address in kept})
            lent.clear()
            return bool(kept)

        def leave(result: Any, error: BaseException | None = None) -> None:
            take_back()
            visitor.note_outcome(result, error and error.with_traceback(error.__traceback__.tb_next))  # type: ignore[union-attr]
            words[self.callable_word - 1] = 1

        def after(box: list[Any]) -> None:
            is_new, (result,) = _is_new(box, 0), box
            is_stored = self._store(words, result, is_new)
            image.copying.cost += COPIED_CONTAINER * len(self._dtypes)
            image.held[self.number] = result
            if (lent and take_back()) or not is_stored:
                leave(result)
            elif must_look and visitor.has_changed():
                if not state[2]:  # it will do so in each call, and the loop gets nowhere
                    self._backend.lessons = MOST_LESSONS
                leave(result)
            state[2] = True

        fixed = [None if self.has_objects or isinstance(x, Scalar | View) else x(state[0]) for x in self._readers]
        makers = [x.make if isinstance(x, View) else x for x in self._readers]
        kinds = (*self._columns.options, BaseException)
        return self._prepare(views, state, before, after, leave, kinds, self._names, fixed, makers)

    def _store(self, words: Real, result: Any, is_new: bool) -> bool:
        """Puts the result into the record, if it has an expected type. Otherwise the next trace will expect that."""
        columns, found = self._columns, dict[int, Any]()
        if [*columns.options] == [HELD] and self._site not in self._backend.results:  # it is not looked at
            return True
        is_own = is_new and is_plain(result)
        if not is_own and HELD in columns.options:
            found = {} if columns.tag is None else {columns.tag: list(columns.options).index(HELD)}
        elif not (is_own and _pack(columns, result, found)):
            self._learn(result if is_own else HELD)
            return False
        for column, number in found.items():
            words[self.first_result + column :].view(self._dtypes[column])[0] = number
        return True

    def _learn(self, value: Any) -> None:
        self._backend.lessons += 1
        slot = self._backend.results.setdefault(self._site, Slot())
        if value is HELD:
            slot.options[HELD] = HELD
            return
        try:
            learn_from(slot, [value], {})
        except Mismatch:
            self._backend.lessons = MOST_LESSONS


def _addresses(stretches: Any, given: Given) -> set[int]:
    cases = (own for case, own in stretches if all(given.record[word] == tag for word, tag in case))
    return {address for own in cases for address, _ in own(given.record)}


def _pack(columns: Columns, value: Any, found: dict[int, Any]) -> bool:
    """Adds the value's columns to `found`, and says whether it has one of the expected types."""
    if (key := key_of_real(value)) not in columns.options:
        return False
    at, option = columns.at[key], columns.options[key]
    if columns.tag is not None:
        found[columns.tag] = list(columns.options).index(key)
    if is_composite(key):
        return all(_pack(part, item, found) for part, item in zip(at, value, strict=True))
    if isinstance(option, ArrayKind):
        found.update(zip(at, numbers := numbers_of_real(value), strict=True))
        return all(known in (None, number) for known, number in zip(option.numbers, numbers[1:], strict=True))
    found.update(zip(at, [value.real, value.imag] if len(at) == 2 else [value], strict=False))
    return True
