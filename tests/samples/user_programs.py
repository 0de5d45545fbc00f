"""Loop programs from many fields, as their authors would write them. Each is listed with a maker of its arguments."""

import cmath
import math

import numpy as np

PROGRAMS = {}


def given(make):
    """`make` takes a generator and a rough count of steps."""

    def add(function):
        PROGRAMS[function.__name__] = function, make
        return function

    return add


def side(steps, dimensions=2):
    return round(steps ** (1 / dimensions))


@given(lambda rng, n: (rng.random((side(n), 3)) * 10, 2.5))
def lennard_jones(points, cutoff):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            r2 = 0.0
            for axis in range(3):
                d = points[i, axis] - points[j, axis]
                r2 += d * d
            if r2 < cutoff * cutoff:
                inverse = 1.0 / (r2 * r2 * r2)
                energy += 4.0 * (inverse * inverse - inverse)
    return energy


@given(lambda rng, n: (0.0, 3.0, 2 * (n // 2)))
def simpson(a, b, n):
    h, total = (b - a) / n, 0.0
    for i in range(1, n):
        x = a + i * h
        total += (4 if i % 2 else 2) * x / (1.0 + x * x)
    return total * h / 3


@given(lambda rng, n: (rng.random(side(n)), rng.random(side(n)), 0.1))
def count_pairs(x, y, radius):
    count = 0
    for i in range(len(x)):
        for j in range(i):
            if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < radius**2:
                count += 1
    return count


@given(lambda rng, n: (n,))
def sieve(n):
    is_prime = np.ones(n + 1, bool)
    is_prime[:2] = False
    for p in range(2, int(math.sqrt(n)) + 1):
        if is_prime[p]:
            for multiple in range(p * p, n + 1, p):
                is_prime[multiple] = False
    return is_prime


@given(lambda rng, n: (n // 100 + 20,))
def collatz(limit):
    best = where = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > best:
            best, where = steps, start
    return best, where


@given(lambda rng, n: (rng.random(side(n)), rng.random(side(n) + 3)))
def time_warp(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


@given(lambda rng, n: (rng.integers(1, 30, side(n) // 3), rng.integers(1, 99, side(n) // 3), 3 * side(n)))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[capacity]


@given(lambda rng, n: (rng.random((side(n, 3),) * 2),))
def shortest_paths(lengths):
    d = lengths.copy()
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]
    return d


@given(lambda rng, n: (rng.random(2 * side(n)),))
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


@given(lambda rng, n: (rng.integers(0, 2, (side(n // 4),) * 2, np.uint8),))
def life(board):
    rows, columns = board.shape
    new = np.zeros_like(board)
    for i in range(rows):
        for j in range(columns):
            around = 0
            for di in (-1, 0, 1):
                for dj in (-1, 0, 1):
                    if di or dj:
                        around += board[(i + di) % rows, (j + dj) % columns]
            new[i, j] = around == 3 or (around == 2 and board[i, j] == 1)
    return new


@given(lambda rng, n: (rng.normal(size=n), -3.0, 3.0, 50))
def histogram(x, low, high, bins):
    counts = np.zeros(bins, np.int64)
    for value in x:
        if low <= value < high:
            counts[int((value - low) / (high - low) * bins)] += 1
    return counts


@given(lambda rng, n: (rng.random((n // 80 + 20, 8)), rng.random((10, 8))))
def nearest_centre(points, centres):
    labels = np.empty(len(points), np.int32)
    for i in range(len(points)):
        best, nearest = np.inf, -1
        for c in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best, nearest = distance, c
        labels[i] = nearest
    return labels


@given(lambda rng, n: (rng.random((side(n // 50) + 9,) * 2), 50))
def jacobi(u, sweeps):
    old, new = u.copy(), u.copy()
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
        old, new = new, old
    return old


@given(lambda rng, n: (side(n // 20) + 9, -0.8 + 0.156j))
def julia(n, c):
    out = np.zeros((n, n), np.uint8)
    for i, j in np.ndindex(n, n):
        z, count = complex(3 * i / n - 1.5, 3 * j / n - 1.5), 0
        while z.real * z.real + z.imag * z.imag < 4 and count < 100:
            z = z * z + c
            count += 1
        out[i, j] = count
    return out


@given(lambda rng, n: (rng.random((side(3 * n, 3),) * 2) + 9 * np.eye(side(3 * n, 3)),))
def eliminate(a):
    n = len(a)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]


def _bisect(table, value):
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@given(lambda rng, n: (np.sort(rng.random(1000)), rng.random(n // 10)))
def look_up(table, values):
    return np.array([_bisect(table, value) for value in values])


@given(lambda rng, n: (rng.random((12, 12)), rng.random((n // 144 + 10, 12))))
def viterbi(moves, scores):
    steps, states = scores.shape
    best, back = np.zeros((steps, states)), np.zeros((steps, states), np.int64)
    for t in range(1, steps):
        for s in range(states):
            top, origin = -np.inf, 0
            for r in range(states):
                if (candidate := best[t - 1, r] + moves[r, s]) > top:
                    top, origin = candidate, r
            best[t, s], back[t, s] = top + scores[t, s], origin
    return best, back


@given(lambda rng, n: (rng.normal(size=n),))
def extremes(x):
    low = high = x[0]
    for value in x:
        if value < low:
            low = value
        if value > high:
            high = value
    return low, high


@given(lambda rng, n: (rng.random((side(n), side(n), 3), np.float32),))
def grey(image):
    out = np.empty(image.shape[:2], np.float32)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = 0.3 * image[y, x, 0] + 0.59 * image[y, x, 1] + 0.11 * image[y, x, 2]
    return out


@given(lambda rng, n: (rng.random(side(n // 10) + 9),))
def fourier(x):
    n = len(x)
    out = np.zeros(n, np.complex128)
    for k in range(n):
        for t in range(n):
            out[k] += x[t] * cmath.exp(-2j * math.pi * k * t / n)
    return out


def _root(parent, x):
    while parent[x] != x:
        parent[x] = parent[parent[x]]
        x = parent[x]
    return x


@given(lambda rng, n: (n // 10, rng.integers(0, n // 10, (n // 10, 2))))
def components(n, edges):
    parent = np.arange(n)
    for a, b in edges:
        first, second = _root(parent, a), _root(parent, b)
        if first != second:
            parent[first] = second
            n -= 1
    return n


@given(lambda rng, n: (rng.random(n // 20) * 6, 0.4))
def kepler(anomalies, eccentricity):
    out = np.empty_like(anomalies)
    for i, mean in enumerate(anomalies):
        e = mean
        for _ in range(30):
            step = (e - eccentricity * math.sin(e) - mean) / (1 - eccentricity * math.cos(e))
            e -= step
            if abs(step) < 1e-12:
                break
        out[i] = e
    return out


@given(lambda rng, n: (2.5, rng.random(n // 10, np.float32), rng.random(n // 10, np.float32)))
def scaled_add(a, x, y):
    for i in range(len(x)):
        y[i] += a * x[i]


@given(lambda rng, n: (rng.integers(-99, 99, n // 4),))
def sum_of_squares(x):
    total = 0
    for value in x:
        total += value * value
    return total


@given(lambda rng, n: (rng.normal(size=n), 0.5))
def peaks(x, height):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1] and x[i] > height:
            found.append(i)
    return np.array(found)


@given(lambda rng, n: (100.0, 95.0, 1.01, 0.51, side(2 * n)))
def binomial_tree(spot, strike, up, chance, steps):
    worth = np.empty(steps + 1)
    for j in range(steps + 1):
        worth[j] = max(spot * up ** (2 * j - steps) - strike, 0.0)
    for i in range(steps - 1, -1, -1):
        for j in range(i + 1):
            worth[j] = 0.999 * (chance * worth[j + 1] + (1 - chance) * worth[j])
    return worth[0]


@given(lambda rng, n: (rng, n // 4))
def darts(rng, throws):
    hits = 0
    for _ in range(throws):
        hits += rng.random() ** 2 + rng.random() ** 2 < 1
    return 4 * hits / throws


@given(lambda rng, n: (rng.random(n // 10), rng.random(n // 10)))
def correlation(x, y):
    n = len(x)
    sx = sy = sxx = syy = sxy = 0.0
    for a, b in zip(x, y, strict=True):
        sx, sy = sx + a, sy + b
        sxx, syy, sxy = sxx + a * a, syy + b * b, sxy + a * b
    return (n * sxy - sx * sy) / math.sqrt((n * sxx - sx * sx) * (n * syy - sy * sy))


@given(lambda rng, n: (rng.random(n // 10) + 0.1,))
def entropy(p):
    total = 0.0
    for i in range(len(p)):
        total -= p[i] * np.log(p[i])
    return total


@given(lambda rng, n: (rng.integers(0, 4, side(n)), rng.integers(0, 4, side(n))))
def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


@given(lambda rng, n: (rng.normal(size=n), np.array([0.2, 0.4, 0.2]), np.array([1.0, -0.4, 0.2])))
def recursive_filter(x, b, a):
    y = np.zeros_like(x)
    for n in range(2, len(x)):
        y[n] = b[0] * x[n] + b[1] * x[n - 1] + b[2] * x[n - 2] - a[1] * y[n - 1] - a[2] * y[n - 2]
    return y


@given(lambda rng, n: (rng.integers(0, 256, (side(n),) * 2, np.uint8), 100))
def threshold(image, level):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if image[y, x] > level:
                image[y, x] = 255
            else:
                image[y, x] = 0
