"""Runs the functions of `jitk.lib` as plain Python, against the standard library's own."""

import bisect
import collections
import heapq
import itertools
import operator
import random

import pytest

from jitk.lib import deques, dicts, heaps, iterators, lists, merging, sets, strings

SEEDS = range(12)


def outcome(function, *args, **kwargs):
    """Gives the result, or the class of the error. A bare `raise` leaves the case to Python, and gives None."""
    try:
        return [function(*args, **kwargs)]
    except RuntimeError:
        return None
    except (LookupError, ValueError) as error:
        return type(error)


def assert_agrees(ours, theirs):
    assert ours == theirs or (ours is None and isinstance(theirs, type))


def numbers(rng, most=40):
    return [rng.randrange(-9, 20) for _ in range(rng.randrange(most))]


def some_slice(rng):
    return slice(*(rng.choice([None, rng.randrange(-12, 12)]) for _ in "ab"), rng.choice([None, 1, 1, 2, -1, -3]))


@pytest.mark.parametrize("seed", SEEDS)
def test_lists(seed):
    rng, ours, theirs = random.Random(seed), [], []
    for _ in range(400):
        value, at, others = rng.randrange(9), rng.randrange(-12, 12), numbers(rng, 4)
        steps = [("insert", at, value), ("pop", at), ("pop",), ("remove", value), ("index", value, at), ("reverse",)]
        steps += [("count", value), ("extend", others), ("__getitem__", some_slice(rng)), ("__delitem__", at)]
        steps += [("__setitem__", some_slice(rng), others), ("__lt__", others), ("__eq__", others), ("__add__", others)]
        name, *args = rng.choice([*steps, ("sort",), ("__contains__", value), ("__delitem__", slice(at, value))])
        assert_agrees(outcome(getattr(lists.List, name), ours, *args), outcome(getattr(theirs, name), *args))
        assert ours == theirs


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", [dicts.Dict, dicts.Counter, dicts.OrderedDict])
def test_dictionaries(model, seed):
    rng, ours, theirs = random.Random(seed), model(), model.stands_for()
    for step in range(600):
        key = rng.randrange(40) << rng.choice([0, 32])
        steps = [("__setitem__", key, step)] * 3 + [("__getitem__", key), ("__delitem__", key), ("get", key, -1)]
        steps += [("setdefault", key, step), ("pop", key), ("pop", key, None), ("popitem",), ("__contains__", key)]
        steps += [("move_to_end", key), ("popitem", False)] * (model is dicts.OrderedDict)
        steps += [("update", [key, 3]), ("most_common", 3), ("total",)] * (model is dicts.Counter)
        name, *args = rng.choice(steps) if step % 200 else ("clear",)
        assert_agrees(outcome(getattr(ours, name), *args), outcome(getattr(theirs, name), *args))
        assert step % 7 or ours.items() == list(theirs.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_sets_have_pythons_order(seed):
    rng, ours, theirs = random.Random(seed), [sets.Set(), sets.Set()], [set(), set()]
    operators = [operator.or_, operator.and_, operator.sub, operator.ior, operator.iand, operator.isub]
    for step in range(900):
        key, side = rng.randrange(300) * rng.choice([1, 8, 1024]), rng.randrange(2)
        name, *args = rng.choice(
            [("add", key)] * 5 + [("discard", key), ("remove", key), ("pop",), ("update", [key, 1])]
        )
        assert_agrees(outcome(getattr(ours[side], name), *args), outcome(getattr(theirs[side], name), *args))
        if not step % 60:
            combine = rng.choice(operators)
            ours[side], theirs[side] = combine(ours[side], ours[1 - side]), combine(theirs[side], theirs[1 - side])
            assert (ours[0] <= ours[1]) == (theirs[0] <= theirs[1])
        assert [key for _, key in ours[side].in_order()] == list(theirs[side])


@pytest.mark.parametrize("seed", SEEDS)
def test_deques(seed):
    rng, most = random.Random(seed), [None, 5][seed % 2]
    ours, theirs = deques.Deque(most), collections.deque(maxlen=most)
    for step in range(900):
        at = rng.randrange(-6, 6)
        steps = [("append", step % 9), ("appendleft", step % 9), ("pop",), ("popleft",), ("rotate", at), ("count", 3)]
        steps += [("__getitem__", at), ("__setitem__", at, 0), ("remove", at), ("extendleft", [1, 2]), ("extend", [3])]
        name, *args = rng.choice(steps)
        assert_agrees(outcome(getattr(ours, name), *args), outcome(getattr(theirs, name), *args))
        assert ours.rows[ours.start :] == list(theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_heaps_end_up_in_the_same_order(seed):
    rng = random.Random(seed)
    ours = [rng.choice([int, float])(value) for value in numbers(rng)]
    theirs = list(ours)
    for step in range(300):
        item = rng.choice([int, float])(rng.randrange(20))
        steps = [("heappush", item), ("heappop",), ("heapreplace", item), ("heappushpop", item)]
        name, *args = rng.choice(steps) if step else ("heapify",)
        assert_agrees(outcome(getattr(heaps, name), ours, *args), outcome(getattr(heapq, name), theirs, *args))
        assert repr(ours) == repr(theirs)
    assert heaps.nlargest(3, ours, key=abs) == heapq.nlargest(3, theirs, key=abs)


@pytest.mark.parametrize("seed", SEEDS)
def test_sorting_and_searching(seed):
    rng = random.Random(seed)
    for key, reverse in itertools.product([None, abs], [False, True]):
        items, wanted = numbers(rng, 90), rng.randrange(20)
        assert merging.sorted_list(items, key=key, reverse=reverse) == sorted(items, key=key, reverse=reverse)
        assert merging.best(operator.gt, items, key, None) == max(items, key=key, default=None)
        items.sort(key=key)
        for name in ("bisect_left", "bisect_right"):
            assert getattr(merging, name)(items, wanted, key=key) == getattr(bisect, name)(items, wanted, key=key)


def test_iterators():
    items = numbers(random.Random(0))
    calls = [("pairwise", items), ("accumulate", items), ("chain", items, [1]), ("islice", items, 3)]
    for name, *args in [*calls, ("takewhile", bool, items), ("starmap", pow, [(2, 3), (3, 2)])]:
        assert list(getattr(iterators, name)(*args)) == list(getattr(itertools, name)(*args))
    assert list(iterators.pairs(items)) == list(itertools.combinations(items, 2))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [str, bytes])
def test_text(kind, seed):
    rng = random.Random(seed)

    def text(most):
        made = "".join(rng.choices("aaB1 \x1c" + "é日😀" * (seed % 3 == 0), k=rng.randrange(most)))
        return made if kind is str else made.encode()

    for _ in range(60):
        owner, part = text(12), text(3)
        steps = [(name,) for name in ("split", "strip", "lower", "upper", "isdigit", "isalpha", "isalnum", "isspace")]
        steps += [(name, part) for name in ("startswith", "endswith", "index", "count", "split", "__contains__")]
        steps += [("find", part, rng.randrange(-14, 14)), ("__le__", part), ("__eq__", part), ("__add__", part)]
        for name, *args in [*steps, ("join", [part, owner])]:
            ours = outcome(getattr(strings.Text, name), owner, *args)
            assert ours == outcome(getattr(owner, name), *args) or (
                ours is None and (name in ("index", "split") or not owner.isascii())
            )
        assert strings.Text.hash_of(owner) == hash(owner)
