"""Holds small programs with containers, inner functions, generators, recursion and `try`, each with its arguments."""

import bisect
import collections
import functools
import heapq
import itertools
import math
import operator
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np

WORKLOADS = {}
Point = namedtuple("Point", "x y weight", defaults=[1.0])
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
PRIMES = tuple(n for n in range(2, 200) if all(n % d for d in range(2, n)))
PRICES = {1: 2.5, 2: 4.0, 5: 9.5}


def ints(count=60, high=12):
    return np.random.default_rng(count).integers(0, high, count)


def floats(count=60):
    return np.random.default_rng(count).standard_normal(count)


def case(make=lambda: (ints(),), exits=0):
    """Registers a program. `exits` says in how many of three calls Python is expected to take over."""

    def register(function):
        function.exits, WORKLOADS[function.__name__] = exits, (function, make)
        return function

    return register


def graph():
    return {node: [(node * 7 + k) % 40 for k in range(node % 4 + 1)] for node in range(40)}


# Lists


@case()
def nested_lists(x):
    groups = [[] for _ in range(12)]
    for i in range(len(x)):
        groups[x[i]].append(i)
    return groups, [len(group) for group in groups]


@case()
def list_methods(x):
    items = []
    for value in x.tolist():
        if value in items:
            items.remove(value)
        elif value % 3:
            items.insert(len(items) // 2, value)
        else:
            items.extend([value, -value])
    items.sort(reverse=True)
    return items, items[::2], items.count(0), items[-1], items + [1]  # noqa: RUF005


@case(lambda: (9, 13))
def table_of_lists(rows, columns):
    table = [[0] * (columns + 1) for _ in range(rows + 1)]
    for i in range(1, rows + 1):
        for j in range(1, columns + 1):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + (i * j % 3 == 0)
    return table[rows][columns], np.array(table)


@case()
def aliased_lists(x):
    left, right = [], []
    for value in x:
        side = left if value % 2 else right
        side.append(value)
        if len(left) > 8:
            left, right = right, left
    return left, right


@case(lambda: (floats(),))
def list_of_arrays(x):
    rows, state = [], np.zeros(3)
    for value in x:
        state = 0.5 * state + value
        if value > 0:
            rows.append(state)
    return np.stack(rows), np.concatenate(rows), rows[-1]


@case(lambda: (floats(),))
def list_of_views(x):
    pieces, start = [], 0
    for i in range(len(x)):
        if x[i] > 1:
            pieces.append(x[start : i + 1])
            start = i + 1
    for piece in pieces:
        piece -= piece[0]
    return pieces


@case()
def sorted_with_keys(x):
    pairs = [(int(value), i) for i, value in enumerate(x) if value != 3]
    by_key = sorted(pairs, key=lambda pair: -pair[0] % 5)
    return by_key, sorted(pairs, reverse=True), min(pairs, key=lambda pair: pair[1] % 7), max(pairs)


@case(lambda: (floats(),))
def running_median(x):
    window, medians = [], np.empty(len(x))
    for i, value in enumerate(x):
        bisect.insort(window, value)
        if i >= 9:
            del window[bisect.bisect_left(window, x[i - 9])]
        medians[i] = window[len(window) // 2]
    return medians


@case(lambda: (floats(),))
def smallest_few(x):
    heap = []
    for i in range(len(x)):
        if len(heap) < 7:
            heapq.heappush(heap, (-x[i], i))
        else:
            heapq.heappushpop(heap, (-x[i], i))
    return heap, heapq.nlargest(2, heap)


@case()
def constant_tables(x):
    total = 0
    for value in x:
        total += PRIMES[value * 3] * STEPS[value % 4][1] + (value in PRIMES)
    return total


# Dictionaries, sets and deques


@case()
def dictionary_methods(x):
    last = {}
    for i, value in enumerate(x.tolist()):
        if last.get(value, -9) > i - 4:
            del last[value]
        else:
            last[value] = last.pop(value + 1, i)
    return last, list(last), sum(last.values())


@case()
def dictionary_of_lists(x):
    places = {}
    for i in range(len(x)):
        places.setdefault(x[i] % 5, []).append(i)
    return {key: len(found) for key, found in places.items()}, places


@case()
def default_dictionaries(x):
    sums, followers = defaultdict(float), defaultdict(lambda: defaultdict(int))
    for a, b in zip(x[:-1], x[1:], strict=True):  # noqa: RUF007
        sums[a] += 0.5 * b
        followers[a][b] += 1
    return sums, max(len(own) for own in followers.values())


@case()
def counters(x):
    counts = Counter()
    for value in x:
        counts[int(value) // 2] += 1
    return counts, counts.most_common(3)


@case()
def least_recently_used(x):
    cache, hits = OrderedDict(), 0
    for key in x:
        if key in cache:
            cache.move_to_end(key)
            hits += 1
        else:
            cache[key] = None
            if len(cache) > 4:
                cache.popitem(last=False)
    return hits, cache


@case()
def prices(x):
    total = 0.0
    for value in x:
        if value in PRICES:
            total += PRICES[value]
        total += PRICES.get(value + 1, 0.25)
    return total


@case()
def record_dictionary(x):
    state = {"count": 0, "sum": 0.0}
    for value in x:
        if value > 3:
            state["count"] += 1
            state["sum"] += value / 2
    return state


@case(lambda: (ints(200, 900),))
def set_order(x):
    seen, odd = set(), set()
    for value in x.tolist():
        seen.add(value)
        seen.discard(value + 1)
        if value % 2:
            odd.add(value)
    return list(seen), seen - odd, seen & odd, sum(i * key for i, key in enumerate(odd))


@case(lambda: (floats(),))
def sliding_maximum(x):
    waiting, out = deque(), np.empty(len(x))
    for i in range(len(x)):
        while waiting and x[waiting[-1]] <= x[i]:
            waiting.pop()
        waiting.append(i)
        if waiting[0] <= i - 5:
            waiting.popleft()
        out[i] = x[waiting[0]]
    return out, waiting


@case(lambda: (ints(144, 4).reshape(12, 12),))
def maze(grid):
    queue, steps = collections.deque([(0, 0)]), {(0, 0): 0}
    while queue:
        row, column = here = queue.popleft()
        for down, right in STEPS:
            there = (row + down, column + right)
            if 0 <= there[0] < 12 and 0 <= there[1] < 12 and grid[there] and there not in steps:
                steps[there] = steps[here] + 1
                queue.append(there)
    return steps


@case(lambda: (floats(),))
def named_tuples(x):
    points = []
    for i in range(len(x) - 1):
        point = Point(x[i], y=x[i + 1])
        if point.x > point.y:
            points.append(point._replace(weight=2.0))
    return points, max(points).y


# Containers from outside


@case(lambda: (graph(), 0))
def given_graph(edges, start):
    stack, seen = [start], {start}
    while stack:
        for other in edges[stack.pop()]:
            if other not in seen:
                seen.add(other)
                stack.append(other)
    return seen


@case(lambda: (ints(), {3: 1}, [7]))
def changed_arguments(x, counts, log):
    for value in x.tolist():
        counts[value] = counts.get(value, 0) + 1
        if counts[value] == 4:
            log.append(value)
    return log


@case(lambda: (floats(), deque([0]), {2.5}))
def given_deque(x, waiting, seen):
    for i in range(1, len(x)):
        while waiting and x[waiting[-1]] <= x[i]:
            seen.add(waiting.pop())
        waiting.append(i)


@case(lambda: (floats(), deque([0, 1, 2, 3])))
def only_pops(x, waiting):
    while waiting and x[waiting[-1]] <= 1:
        waiting.pop()


@case(lambda: ([floats(n % 9 + 1) for n in range(90)],))
def given_arrays(parts):
    means = np.empty(len(parts))
    for i, part in enumerate(parts):
        means[i] = part.mean()
        part[0] = i
    return means


@case(lambda: (floats(3000).tolist(),))
def long_list(values):
    total = 0.0
    for value in values:
        total = 0.9 * total + value
    return total


# Text


def letters(count, alphabet="ACGT"):
    return "".join(alphabet[at] for at in ints(count, len(alphabet)))


@case(lambda: (letters(40, "aé日😀"), letters(33, "aé日😀")))
def edit_distance(a, b):
    row = np.arange(len(b) + 1)
    for i, ours in enumerate(a):
        diagonal, row[0] = row[0], i + 1
        for j in range(len(b)):
            diagonal, row[j + 1] = row[j + 1], min(row[j] + 1, row[j + 1] + 1, diagonal + (ours != b[j]))
    return row[-1]


@case(lambda: (letters(300), 3))
def words_of_a_genome(genome, k):
    counts, strong = {}, 0
    for i in range(len(genome) - k + 1):
        word = genome[i : i + k]
        counts[word] = counts.get(word, 0) + 1
        strong += genome[i] in "GC" or word == "TTT"
    return counts, strong, max(counts)


@case(lambda: (letters(90, "aé日😀"),))
def set_of_characters(text):
    seen = set()
    for i in range(len(text) - 1):
        seen.add(text[i : i + 2])
    return seen


@case(lambda: (letters(200, "ab C1 \n"), {"a": 2.5, "1": 4.0}))
def text_methods(text, weights):
    total, words = 0.0, []
    for word in text.split():
        if word.isalpha() and not word.startswith("b"):
            words.append(word.upper()[::-1] + chr(ord(word[0]) + 1))
        total += weights.get(word, 0.5) * word.count("a") + word.find("C")
    return total, "-".join(sorted(words))


@case(lambda: (letters(99, "xyz").encode(),))
def checksum(data):
    total = 0
    for byte in data:
        total = (total * 31 + byte) % 65521
    return total, data[-1], data[3:9] < data[4:], b"xx" in data


@case(lambda: (letters(70).split("A") * 9,))
def given_words(words):
    lengths = defaultdict(list)
    for word in words:
        lengths[len(word)].append(word)
    return lengths


# Functions


def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


@case(lambda: (17,))
def fibonacci(n):
    return _fibonacci(n)


@case(lambda: (12, 5))
def binomial(n, k):
    if k == 0 or k == n:
        return 1
    return binomial(n - 1, k - 1) + binomial(n - 1, k)


def _is_even(n):
    return True if n == 0 else _is_odd(n - 1)


def _is_odd(n):
    return False if n == 0 else _is_even(n - 1)


@case()
def mutual(x):
    return sum(_is_even(int(value)) for value in x)


def _quicksort(a, low, high):
    if low >= high:
        return
    pivot, i = a[high], low
    for j in range(low, high):
        if a[j] < pivot:
            a[i], a[j] = a[j], a[i]
            i += 1
    a[i], a[high] = a[high], a[i]
    _quicksort(a, low, i - 1)
    _quicksort(a, i + 1, high)


@case(lambda: (floats(),))
def quicksort(a):
    _quicksort(a, 0, len(a) - 1)


def _merged(items):
    if len(items) <= 1:
        return items
    left, right, out = _merged(items[: len(items) // 2]), _merged(items[len(items) // 2 :]), []
    while left and right:
        out.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return out + left + right


@case()
def merge_lists(x):
    return _merged([int(value) for value in x])


def _halves(x):
    return x.sum() if len(x) < 3 else _halves(x[: len(x) // 2]) + 2 * _halves(x[len(x) // 2 :] + 1)


@case(lambda: (floats(200),))
def recursion_on_arrays(x):
    return _halves(x)


@case(lambda: (6,))
def queens(n):
    columns, found = [], 0

    def place(row):
        nonlocal found
        if row == n:
            found += 1
            return
        for column in range(n):
            if all(column != other and abs(column - other) != row - at for at, other in enumerate(columns)):
                columns.append(column)
                place(row + 1)
                columns.pop()

    place(0)
    return found


@case(lambda: (60,))
def memoised(n):
    known = {1: 0}

    def steps(k):
        if k not in known:
            known[k] = 1 + steps(k // 2 if k % 2 == 0 else 3 * k + 1)
        return known[k]

    return max(steps(k) for k in range(1, n)), len(known)


def _integral(f, low, high, whole, depth):
    middle = (low + high) / 2
    left, right = (middle - low) * f((low + middle) / 2), (high - middle) * f((middle + high) / 2)
    if depth == 0 or abs(left + right - whole) < 1e-6:
        return left + right
    return _integral(f, low, middle, left, depth - 1) + _integral(f, middle, high, right, depth - 1)


@case(lambda: (floats(9),))
def closures_as_arguments(rates):
    out = np.empty(len(rates))
    for i, rate in enumerate(rates):
        out[i] = _integral(lambda t: math.exp(rate * t), 0.0, 1.0, 0.0, 9)  # noqa: B023
    return out


def _scaler(factor):
    return lambda value: value * factor


@case()
def returned_closure(x):
    total = 0
    for value in x:
        total += (_scaler(value) if value % 2 else abs)(total % 7 - 3)
    return total


def _deep(n):
    return 0 if n == 0 else 1 + _deep(n - 1)


@case(lambda: (np.array([5, 300, 10**6] * 9),), exits=3)
def too_deep(x):
    total = 0
    for n in x:
        total += _deep(n)
    return total


# Generators


def _windows(x, width):
    for start in range(0, len(x) - width, 2):
        yield x[start : start + width]


def _peaks(windows):
    for number, window in enumerate(windows):
        if window[1] > window[0]:
            yield number, window.max()


@case(lambda: (floats(),))
def pipeline(x):
    total = 0.0
    for number, peak in _peaks(_windows(x, 4)):
        if number > 25:
            break
        total += peak
    return total, list(_peaks(_windows(x, 3)))


@case()
def iterator_tools(x):
    total = 0
    for value in itertools.accumulate(map(int, filter(lambda v: v % 3, x))):
        total += value
    for a, b in itertools.pairwise(x):
        total += a < b
    return total, functools.reduce(operator.xor, (int(v) for v in x), 0), next(v for v in x if v > 9)


@case()
def ranges_as_values(x):
    total = 0
    for value in x:
        steps = range(value) if value % 2 else range(value, 0, -2)
        part = slice(0, value) if value > 4 else slice(value, 9)
        for step in steps:
            total += step
        total += x[part].sum() + len(steps)
    return total


# Errors


@case()
def handled(x):
    counts, failures = {}, 0
    for value in x.tolist():
        try:
            counts[value] += 12 // value
        except KeyError:
            counts[value] = 0
        except ZeroDivisionError:
            failures += 1
        finally:
            failures += 100
    return counts, failures


def _root(value):
    if value < -1:
        raise ValueError("too low")
    return math.sqrt(value)


@case(lambda: (floats(),))
def caught_from_helper(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        try:
            out[i] = _root(x[i])
        except ValueError:
            continue
        else:
            out[i] += 1
    return out


@case(lambda: (ints(), {}), exits=3)
def missing_key(x, seen):
    for i, value in enumerate(x.tolist()):
        seen[value] = i
        if i > 20:
            seen[value] += seen[value + 1]


# Python takes over in the middle, after a write


def _factorial(n, out):
    out[n] += 1
    return 1 if n < 2 else n * _factorial(n - 1, out)


@case(lambda: (np.zeros(40),), exits=3)
def leaves_recursion(out):
    results = []
    for n in range(0, 40, 3):
        results.append(_factorial(n, out))
    return results


def _powers(base):
    power = 1
    while True:
        yield power
        power *= base


@case(lambda: (np.zeros(90),), exits=3)
def leaves_generator(out):
    digits = {}
    for i, power in enumerate(_powers(3)):
        if i == len(out):
            break
        out[i] = digits[power % 10] = power % 7
    return digits


@case(lambda: (np.zeros(90),), exits=3)
def leaves_closure(out):
    product, seen = 1, set()

    def grow(by):
        nonlocal product
        seen.add(by % 5)
        product *= by
        return product % 11

    for i in range(len(out)):
        try:
            out[i] = 10 // (i % 9)
        except ZeroDivisionError:
            out[i] = grow(i + 1000)
    return product, seen
