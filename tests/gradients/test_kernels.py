"""Derivatives and batches of loops whose work on arrays is done by kernels."""

import numpy as np
import pytest
from derivatives import assert_close, check_batch, check_differences, check_second_order, replayed, total_of
from loop_programs import any_array_is_large
from oracle import noise

import jitk
from jitk.codegen.procedure import adjoint


def network(x):
    weights, inputs = np.sin(np.outer(np.arange(6.0), np.arange(6.0)) * x[0]), np.cos(np.arange(330.0) * x[1])
    inputs, path = inputs.reshape(5, 11, 6), np.empty((5, 11, 6))
    state, total = np.zeros((5, 6)), 0.0
    for step in range(11):
        state = np.tanh(state @ weights * x[2] + inputs[:, step])
        path[:, step] = state
        total += (state * state).mean()
    return path, total


def waves(x):
    """Both variables begin as one array."""
    old = new = np.sin(np.arange(30) * x[0])
    for _ in range(12):
        old, new = new, 2 * new - old + x[1] / 2 * (np.roll(new, 1) - 2 * new + np.roll(new, -1)) - old * new / 99
    return new


def solver(x):
    matrix, guess = np.cos(np.outer(np.arange(7.0), np.arange(7.0)) * x[0]) / 20, np.zeros(7)
    while np.abs((better := np.tanh(matrix @ guess + x[1])) - guess).max() > 1e-13:
        guess = better
    return guess


def rows(x):
    table = np.sin(np.arange(120.0) * x[0]).reshape(12, 10)
    for row in range(1, 12):
        table[row, 1:] += table[row - 1, :-1] * table[row, :-1] * x[1] / table[row - 1].max()
        if table[row].sum() > 0:
            table[row] *= np.cumprod(1 + table[row] / 9)
    return table


def overlapping_reads(x):
    table, total = np.sin(np.arange(90.0) * x[0]).reshape(10, 9), np.ones(9)
    for step in range(14):
        total = total * np.cos(table[step % 10]) + table[step * step % 10] * x[1]
    return total


def scatters(x):
    at, bins = np.arange(20) * 7 % 9, np.linspace(x[0], x[1], 9)
    for _ in range(10):
        np.add.at(bins, at, np.sin(bins[at[::-1]] * x[2]) / 9)
    return bins


def nest(x):
    u, v = np.sin(np.arange(40) * x[0]), np.zeros(40)
    for _ in range(11):
        for i in range(1, 39):
            v[i] = u[i] + x[1] / 4 * (u[i - 1] - u[i + 1]) * np.tanh(u[i])
        u, v = v, u
    return u


PROGRAMS = [network, waves, solver, rows, overlapping_reads, scatters, nest]


def point(seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, 3)


@pytest.fixture
def all_in_kernels(monkeypatch):
    """Every array is large, and reverse mode makes checkpoints from the start."""
    monkeypatch.setattr(adjoint, "SHORTEST_STRETCH", 40)
    monkeypatch.setattr(adjoint, "_STATES_IN_FIRST_STRETCH", 0)
    with any_array_is_large():
        yield


def test_gradients(all_in_kernels, is_thorough):
    for function in PROGRAMS if is_thorough else [network]:
        total = total_of(function, point())
        check_differences(total, point(), replayed(jitk.grad(total), point()))
        if is_thorough:
            assert "LAUNCH(" in jitk.grad(total).source(point())
            check_second_order(function, point())
            check_batch(function, np.stack([point(seed) for seed in range(4)]), tolerance=1e-9)


def test_examples_take_their_own_counts_of_steps(all_in_kernels):
    check_batch(solver, np.stack([point(seed) for seed in range(4)]), tolerance=1e-9)


def test_examples_go_different_ways_on_large_arrays():
    def function(x):
        if x[0] > 0:
            return x * 2
        return x + 1

    check_batch(function, noise(5, 20_000))


def recurrent(weights, state, steps):
    for _ in range(steps):
        state = state + np.tanh(state @ weights) / 500
    return (state * state).sum()


def test_a_product_in_a_long_loop_is_a_gemm_in_both_modes():
    function, state = jitk.jit(recurrent, strict=True), noise(32, 64)
    gradient, weights, direction = jitk.grad(function), noise(64, 64) / 8, noise(64, 64, seed=1)
    for steps in (450, 511):
        ahead, behind = (recurrent(weights + step * direction, state, steps) for step in (1e-6, -1e-6))
        assert_close(slope := np.sum(gradient(weights, state, steps) * direction), (ahead - behind) / 2e-6, 1e-6)
    assert_close(jitk.jvp(function, (weights, state, steps), (direction, None, None))[1], slope)
    assert gradient.stats.traces == 1 and "gemm" in gradient.source(weights, state, steps)


def test_the_second_derivative_of_a_length_at_zero(all_in_kernels):
    def function(x):
        total = 0.0
        for _ in range(12):
            total = total / 2 + np.cos(np.abs(x)).sum()
        return total

    _, curvature = jitk.jvp(jitk.grad(function), (np.zeros(20),), (np.ones(20),))
    assert_close(curvature, np.full(20, 2.0**-11 - 2))


def test_a_loop_joins_the_graph_under_a_second_derivative():
    def function(x):
        y = np.empty(len(x))
        for i in range(len(x)):
            y[i] = x[i] ** 3
        return y.sum()

    hessian, x = jitk.hessian(function), noise(30)
    assert_close(replayed(hessian, x), np.diag(6 * x))
    assert "record" not in hessian.source(x)
