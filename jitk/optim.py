"""Defines optimizers with PyTorch's arguments, defaults and results. A step is plain NumPy, and fuses into one pass."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, ValuesView
from itertools import combinations
from typing import Any

import numpy as np

from . import trees
from .capture.wrappers import KeptByDryRuns
from .function import jit

__all__ = ["SGD", "Adam", "AdamW"]

_STATE_FORMAT = 1


class _Optimizer(KeptByDryRuns):
    _OPTIONS: tuple[str, ...]
    lr: float
    weight_decay: float
    maximize: bool

    def __init__(self, params: Any, buffers: list[str]) -> None:
        self.params = list(params) if isinstance(params, Iterator | ValuesView) else params
        for name in self._OPTIONS:
            if not np.all(np.asarray(getattr(self, name)) >= 0):
                raise ValueError(f"{name} must not be negative, but it is {getattr(self, name)}")
        self._paths: list[list[trees.Path]] = []  # for each distinct array, the places where it is listed
        self._arrays = self._distinct_arrays()
        self._buffers = {name: [np.zeros_like(array) for array in self._arrays] for name in buffers}
        self._steps = (0,) * len(self._arrays)

    def _distinct_arrays(self) -> list[Any]:
        found: dict[Any, tuple[Any, list[trees.Path]]] = {}
        for path, array in trees.leaves(self.params).items():
            if array is None:
                continue
            if not (isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.flags.writeable):
                raise TypeError(f"params{trees.spelled(path)} must be a writeable array of real floats")
            found.setdefault((array.ctypes.data, array.shape, array.strides), (array, []))[1].append(path)
        if not found:
            raise ValueError("the optimizer got no parameters")
        for (first, paths), (second, others) in combinations(found.values(), 2):
            if np.shares_memory(first, second):
                names = f"params{trees.spelled(paths[0])} and params{trees.spelled(others[0])}"
                raise ValueError(f"{names} overlap; list one array, and take views of it inside the model")
        self._paths = [paths for _, paths in found.values()]
        return [array for array, _ in found.values()]

    @jit
    def step(self, grads: Any) -> None:
        """Updates the parameters in place. `grads` has their structure; a parameter whose gradient is None stays."""
        matched = self._matched(grads)
        for number, terms in enumerate(matched):
            if terms:
                param = self._arrays[number]
                grad = sum(terms[1:], terms[0]).astype(param.dtype, copy=False)
                buffers = {name: arrays[number] for name, arrays in self._buffers.items()}
                self._update(param, -grad if self.maximize else grad, self._steps[number], **buffers)
        self._steps = tuple([steps + bool(terms) for steps, terms in zip(self._steps, matched, strict=True)])

    def _matched(self, grads: Any) -> list[list[Any]]:
        given, matched = trees.leaves(grads), []
        for array, paths in zip(self._arrays, self._paths, strict=True):
            for path in paths:
                if path not in given or (given[path] is not None and np.shape(given[path]) != array.shape):
                    raise ValueError(f"grads{trees.spelled(path)} must be None or have the shape {array.shape}")
            matched.append([np.asarray(grad) for grad in [given.pop(path) for path in paths] if grad is not None])
        for path, grad in given.items():
            if grad is not None:
                raise ValueError(f"grads{trees.spelled(path)} belongs to no parameter")
        return matched

    def _update(self, param: Any, grad: Any, steps: int, **buffers: Any) -> None:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Gives a flat copy of the options and the state, which `np.savez` or pickle can store."""
        state = {"format": _STATE_FORMAT, "optimizer": type(self).__name__, "steps": np.array(self._steps)}
        state |= {name: getattr(self, name) for name in self._OPTIONS}
        return state | {f"{name}.{n}": x.copy() for name, own in self._buffers.items() for n, x in enumerate(own)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave for parameters of the same shapes. On an error, nothing changes."""
        if (state.get("format"), str(state.get("optimizer"))) != (_STATE_FORMAT, type(self).__name__):
            raise ValueError(f"this is not the state of {type(self).__name__} in format {_STATE_FORMAT}")
        wanted = {"steps": (len(self._arrays),), **{name: np.shape(getattr(self, name)) for name in self._OPTIONS}}
        names = dict.fromkeys(key.partition(".")[0] for key in state if "." in key)
        wanted |= {f"{name}.{n}": array.shape for name in names for n, array in enumerate(self._arrays)}
        for key, shape in wanted.items():
            if key not in state or np.shape(state[key]) != shape:
                raise ValueError(f"the state does not fit these parameters: {key!r} must have the shape {shape}")
        self._buffers = {name: [np.empty_like(array) for array in self._arrays] for name in names}
        for name, arrays in self._buffers.items():
            for number, array in enumerate(arrays):
                array[...] = state[f"{name}.{number}"]
        self._steps = tuple(np.asarray(state["steps"]).tolist())
        for name in self._OPTIONS:
            value = np.asarray(state[name]).tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)


class SGD(_Optimizer):
    _OPTIONS = ("lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("nesterov needs a momentum, and no dampening")
        self.lr, self.momentum, self.dampening, self.weight_decay = lr, momentum, dampening, weight_decay
        self.nesterov, self.maximize = nesterov, maximize
        super().__init__(params, ["momentum_buffer"] * bool(momentum))

    def _update(self, param: Any, grad: Any, steps: int, **buffers: Any) -> None:
        if self.weight_decay:
            grad = grad + float(self.weight_decay) * param
        if self.momentum:
            if not buffers:
                raise ValueError("this SGD was made without momentum, so it keeps no velocity")
            velocity, momentum = buffers["momentum_buffer"], float(self.momentum)
            # The first step is not damped. Arithmetic, unlike a branch, lets it share the others' kernel.
            velocity[...] = momentum * velocity + (1 - float(self.dampening) * (1 - 0**steps)) * grad
            grad = grad + momentum * velocity if self.nesterov else velocity
        param -= float(self.lr) * grad


class Adam(_Optimizer):
    _OPTIONS = ("lr", "betas", "eps", "weight_decay", "amsgrad", "maximize")
    _DECOUPLES_DECAY = False

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if len(betas) != 2 or max(betas) >= 1:
            raise ValueError(f"betas must be two numbers below 1, not {betas}")
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay
        self.amsgrad, self.maximize = amsgrad, maximize
        super().__init__(params, ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(amsgrad)])

    def _update(self, param: Any, grad: Any, steps: int, **buffers: Any) -> None:
        lr, first, second = float(self.lr), float(self.betas[0]), float(self.betas[1])
        mean, square = buffers["exp_avg"], buffers["exp_avg_sq"]
        if self.weight_decay and self._DECOUPLES_DECAY:
            param *= 1 - lr * float(self.weight_decay)
        elif self.weight_decay:
            grad = grad + float(self.weight_decay) * param
        mean += (1 - first) * (grad - mean)
        square[...] = second * square + (1 - second) * grad * grad
        if self.amsgrad:
            square = np.maximum(buffers["max_exp_avg_sq"], square, out=buffers["max_exp_avg_sq"])
        spread = np.sqrt(square) * (1 / math.sqrt(1 - second ** (steps + 1))) + float(self.eps)
        param -= lr / (1 - first ** (steps + 1)) * (mean / spread)


class AdamW(Adam):
    _DECOUPLES_DECAY = True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
