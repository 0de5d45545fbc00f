import io

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from jitk.optim import SGD, Adam, AdamW

# The results are from PyTorch 2.13.
CASES = [
    (SGD, {}, [0.9988884349797506, -1.9949303698945031]),
    (
        SGD,
        {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.01},
        [0.7083727424764585, -0.5940633087139839],
    ),
    (SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True, "maximize": True}, [1.4054948515871113, -3.9333316350386673]),
    (Adam, {}, [0.9965223126785043, -1.996714048029312]),
    (
        Adam,
        {"lr": 0.1, "betas": (0.5, 0.3), "weight_decay": 0.1, "amsgrad": True},
        [0.7342540562665383, -1.7648531222153172],
    ),
    (AdamW, {}, [0.9964823749777969, -1.9966341065174191]),
    (AdamW, {"lr": 0.1, "eps": 0.01, "weight_decay": 0.2, "maximize": True}, [1.255409961295499, -2.161841651020609]),
]


def trained(kind, options, steps=4):
    params = {"w": [np.array([1.0, -2.0])]}
    optimizer = kind(params, **options)
    for step in range(steps):
        optimizer.step({"w": [np.array([0.5, -3.0]) / (step + 1) ** 2 + params["w"][0] / 10]})
    return params["w"][0]


@pytest.mark.parametrize(("kind", "options", "by_pytorch"), CASES)
def test_results_are_those_of_pytorch(kind, options, by_pytorch):
    assert_same(trained(kind, options), np.array(by_pytorch), ulp=8)


@pytest.mark.parametrize(("kind", "options"), [(SGD, {"momentum": 0.9, "dampening": 0.1}), (AdamW, {})])
def test_a_step_is_one_pass_and_nothing_recompiles(kind, options, empty_cache):
    param, grad = noise(5000, dtype="f4"), noise(5000, dtype="f4", seed=1)
    optimizer = kind([param], **options)
    report = optimizer.step.explain([grad])
    assert (report.mode, [kernel.launches for kernel in report.kernels], report.temporary_bytes) == ("replayed", [1], 0)
    optimizer.step([grad])
    before = optimizer.step.stats.compiles, optimizer.step.stats.traces
    for optimizer.lr in (0.5, 0.0, 1e-3):
        optimizer.step([grad])
    assert (optimizer.step.stats.compiles, optimizer.step.stats.traces, param.dtype) == (*before, np.float32)


def test_inside_a_jitted_training_step():
    def loss(params, x):
        return ((np.tanh(x @ params[0]) @ params[1] - 1) ** 2).mean()

    def step(optimizer, x):
        value, grads = jitk.value_and_grad(loss)(optimizer.params, x)
        optimizer.step(grads)
        return value

    x, jitted = noise(40, 12), jitk.jit(step, strict=True)
    ours, theirs = (Adam([noise(12, 9), noise(9)], lr=0.05) for _ in range(2))
    losses = [(jitted(ours, x), step(theirs, x)) for _ in range(20)]
    assert_same(ours.params, theirs.params, ulp=10**4, scale=1)
    assert losses[-1][0] < losses[0][0] / 2 and jitted.stats.traces == 1


def test_tied_weights_are_one_parameter():
    tied, single, frozen = np.ones(3), np.ones(3), np.ones(2)
    Adam({"a": tied, "b": tied, "c": frozen}, lr=0.1, eps=1.0).step({"c": None, "b": noise(3), "a": np.ones(3)})
    Adam([single], lr=0.1, eps=1.0).step([noise(3) + 1])
    assert_same((tied, frozen), (single, np.ones(2)))
    with pytest.raises(ValueError, match=r"params\[0\] and params\[1\] overlap"):
        SGD([tied, tied[1:]])


@pytest.mark.parametrize(("kind", "options"), [(SGD, {"momentum": 0.5}), (Adam, {"amsgrad": True, "lr": 0.1})])
def test_state_survives_a_file(kind, options):
    first, file = kind([noise(4)], **options), io.BytesIO()
    first.step([noise(4, seed=1)])
    np.savez(file, **first.state_dict())
    file.seek(0)
    second = kind([first.params[0].copy()])
    second.load_state_dict(np.load(file))
    for optimizer in (first, second):
        optimizer.step([noise(4, seed=2)])
    assert_same((second.params, second.state_dict()), (first.params, first.state_dict()))
    with pytest.raises(ValueError, match="does not fit"):
        kind([noise(5)]).load_state_dict(first.state_dict())


@pytest.mark.parametrize("grads", [[np.ones(2)], [np.ones(2), np.ones(1)], [np.ones(2), np.ones(3), np.ones(1)]])
def test_gradients_that_do_not_fit_change_nothing(grads):
    optimizer = Adam([np.ones(2), np.ones(3)])
    with pytest.raises(ValueError, match=r"grads\[\d\]"):
        optimizer.step(grads)
    assert (optimizer.params[0].tolist(), optimizer.state_dict()["steps"].tolist()) == ([1, 1], [0, 0])
