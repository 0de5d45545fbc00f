"""Checks time loops whose state is in instances, dictionaries and lists of arrays."""

from dataclasses import dataclass

import numpy as np
import pytest
from object_programs import spelt_out
from oracle import assert_same, outcome

import jitk


class Rod:
    def __init__(self, heat):
        self.heat, self.time, self.history = heat.copy(), 0.0, []

    @property
    def flow(self):
        return np.roll(self.heat, 1) - self.heat

    def step(self):
        self.heat = self.heat + 0.25 * self.flow
        self.time += 0.5


class Layer:
    def __init__(self, weights):
        self.params = {"w": weights.copy()}

    def forward(self, x):
        self.seen = x
        return np.minimum(x * self.params["w"], 4.0)


@dataclass(frozen=True)
class Particle:
    place: np.ndarray
    speed: np.ndarray
    age: int = 0


def methods_and_history(x, steps):
    rod = Rod(x)
    for i in range(steps):
        rod.step()
        if i % 10 == 0:
            rod.history.append({"time": rod.time, "first": rod.heat[0]})
    return rod.heat, rod.time, np.array([entry["first"] for entry in rod.history])


def rebuilt_dictionary(x, steps):
    state, rates, peaks = {"s": x + 1, "i": x * 2}, {"beta": 0.5}, []
    for _ in range(steps):
        change = {"s": -rates["beta"] * state["i"], "i": state["s"]}
        state = {name: value + 0.125 * change[name] for name, value in state.items()}
        peaks.append(state["i"].max())
        if peaks[-1] > 20:
            rates["beta"] = 0.25
    return state["s"], np.array(peaks), rates["beta"]


def list_of_layers(x, steps):
    layers = [Layer(x), Layer(x + 1)]
    for _ in range(steps):
        h = x
        for layer in layers:
            h = layer.forward(h)
        for layer in reversed(layers):
            layer.params["w"] = layer.params["w"] - 0.125 * layer.seen
    return layers[0].params["w"], layers[1].params["w"]


def new_instance_each_step(x, steps):
    particle = Particle(x, x + 1)
    for _ in range(steps):
        particle = Particle(particle.place + particle.speed, particle.speed * 0.5, particle.age + 1)
    return particle.place, particle.age


def best_so_far(x, steps):
    best = {"score": -1.0}
    for i in range(steps):
        score = (x * i % 7).max()
        if score > best["score"]:
            best = {"score": score, "step": i}
    return best["score"]


def row_and_mask(x, steps):
    table, out = np.outer(np.arange(steps), x), np.zeros((steps, len(x)))
    for row in range(steps):
        chosen = x > row % 3
        out[row, chosen] = table[row, chosen][::-1]
    return out


PROGRAMS = [methods_and_history, rebuilt_dictionary, list_of_layers, new_instance_each_step, best_so_far, row_and_mask]


@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.parametrize("length", [6, 20_000])
def test_the_loop_compiles_whole(function, length):
    jitted, x = jitk.jit(function, strict=True), np.arange(length) % 5.0
    for steps in (100, 101, 102):
        assert_same(jitted(x, steps), function(x, steps))
    traces = jitted.stats.traces
    assert_same(jitted(x, 150), function(x, 150))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (traces, 0)
    assert "in range(steps):" in jitted.source(x, 150)


def second_name(x, steps):
    state = other = {"u": x.copy()}
    for i in range(steps):
        state = {"u": state["u"] + 1}
        if i % 4 == 1:
            other = state
        other["u"] = other["u"] * 0.5
    return state, other


def overflows_midway(x, steps):
    rod, big = Rod(x), 1
    for _ in range(steps):
        rod.step()
        big *= 1000
    return rod, big


def takes_an_older_object(x, steps):
    first, chosen = {"u": x + 1}, {"u": x + 2}
    for _ in range(steps):
        chosen = dict(first) if x[0] > 100 else first
        x = (chosen["u"] + x) % 16
    return first, chosen, x


def copied_if_large(first, x):
    if x[0] > 100:
        first = dict(first)
    return first


def passes_an_older_object_on(x, steps):
    first, chosen = {"u": x + 1}, {"u": x + 2}
    for _ in range(steps):
        chosen = copied_if_large(first, x)
        x = (chosen["u"] + x) % 16
    return first, chosen, x


@pytest.mark.parametrize("function", [second_name, overflows_midway, takes_an_older_object, passes_an_older_object_on])
def test_objects_keep_their_identity_and_their_state_when_python_takes_over(function):
    jitted, x = jitk.jit(function), np.arange(50.0)
    for steps in (42, 0, 1, 2, 42, 43):
        assert_same(spelt_out(outcome(jitted, x, steps)[0], {}), spelt_out(function(x, steps), {}))


def history_and_large_result(x, steps):
    peaks = []
    for _ in range(steps):
        x = 0.5 * (x + np.roll(x, 1))
        peaks.append(x.max())
        if peaks[-1] < 0.6:
            break
    return np.array(peaks), int(np.argmin(peaks)), 2 * x


def test_a_history_with_other_values_and_another_length_needs_no_trace():
    jitted = jitk.jit(history_and_large_result, strict=True)
    for seed in range(4):
        x = np.random.default_rng(seed).random(5000)
        assert_same(jitted(x, 900), history_and_large_result(x, 900))
    assert jitted.stats.traces == 1


def test_a_long_list_of_other_numbers_needs_no_trace():
    def weighted(x, weights):
        table = np.asarray(weights)
        table[0] += 1
        return x * table, np.array([weights, weights], np.float32), table

    jitted = jitk.jit(weighted, strict=True)
    for seed in range(4):
        x, weights = np.random.default_rng(seed).random((2, 100))
        assert_same(jitted(x, weights.tolist()), weighted(x, weights.tolist()))
    assert jitted.stats.traces == 1


@pytest.mark.parametrize("shape", [(5, 3), (4, 1, 6), (200, 100)])
def test_an_array_whose_order_a_loop_changes_comes_back_in_numpys_order(shape):
    def turned(x, steps):
        state = x.copy()
        for _ in range(steps):
            state = (x.T.copy() + state[0, 0, ...].max()).T
        return state

    jitted, x = jitk.jit(turned, strict=True), np.arange(np.prod(shape), dtype=float).reshape(shape)
    for steps in (90, 91, 0, 92):
        got, want = jitted(x, steps), turned(x, steps)
        assert_same(got, want)
        assert (got.flags.c_contiguous, got.flags.f_contiguous) == (want.flags.c_contiguous, want.flags.f_contiguous)
    assert jitted.stats.numpy_calls == 0
