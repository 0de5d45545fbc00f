"""PyTorch's own operators where it has one for the job, and plain tensor code otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

from ..programs import awkward, workloads
from ..programs.training import LEARNING_RATE, STEPS


def black_scholes(spot: Any, strike: Any, years: Any, rate: float, vol: float) -> Any:
    def cdf(d: Any) -> Any:
        k = 1.0 / (1.0 + 0.2316419 * d.abs())
        poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.3989422804014327 * torch.exp(-0.5 * d * d) * poly
        return torch.where(d > 0, 1.0 - tail, tail)

    spread = vol * years.sqrt()
    d1 = (torch.log(spot / strike) + (rate + 0.5 * vol**2) * years) / spread
    return spot * cdf(d1) - strike * torch.exp(-rate * years) * cdf(d1 - spread)


def haversine(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    h = ((lat2 - lat1) / 2).sin() ** 2 + lat1.cos() * lat2.cos() * ((lon2 - lon1) / 2).sin() ** 2
    return 12742.0 * h.sqrt().asin()


def gravity(pos: Any, mass: Any) -> Any:
    d = pos[None, :, :] - pos[:, None, :]
    return (d * (mass * ((d**2).sum(-1) + 1e-3).rsqrt() ** 3)[:, :, None]).sum(1)


def heat_step(u: Any) -> Any:
    return u + F.pad(0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]), (1, 1, 1, 1))


def escape_step(x: Any, y: Any, count: Any, a: Any, b: Any) -> Any:
    live = x * x + y * y < 4
    return torch.where(live, x * x - y * y + a, x), torch.where(live, 2 * x * y + b, y), count + live


def lorenz_step(s: Any, dt: float) -> Any:
    x, y, z = s[0], s[1], s[2]
    return s + dt * torch.stack((10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z))


def gpt2(tokens: Any, model: Any) -> Any:
    def normed(x: Any, own: Any) -> Any:
        return F.layer_norm(x, x.shape[-1:], **own)

    def linear(x: Any, own: Any) -> Any:
        return torch.addmm(own["bias"], x, own["weight"])

    x = model["wte"]["weight"][tokens] + model["wpe"]["weight"][: len(tokens)]
    for block in model["blocks"]:
        qkv = linear(normed(x, block["ln_1"]), block["attn"]["c_attn"]).view(1, len(x), 3, model["heads"], -1)
        mixed = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + linear(mixed[0].transpose(0, 1).reshape(x.shape), block["attn"]["c_proj"])
        hidden = F.gelu(linear(normed(x, block["ln_2"]), block["mlp"]["c_fc"]), approximate="tanh")
        x = x + linear(hidden, block["mlp"]["c_proj"])
    return model["wte"]["weight"] @ normed(x[-1], model["ln_f"])


def blur_then_edges(image: Any) -> Any:
    x = F.pad(image[None], (2, 2, 2, 2), mode="replicate")[0]
    x = (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 4
    x = (x[:-2] + 2 * x[1:-1] + x[2:]) / 4
    return ((x[2:, 1:-1] - x[:-2, 1:-1]) ** 2 + (x[1:-1, 2:] - x[1:-1, :-2]) ** 2).sqrt()


def luminance(rgb: Any) -> Any:
    wide = rgb.int()
    return ((77 * wide[..., 0] + 150 * wide[..., 1] + 29 * wide[..., 2]) // 255).byte()


SPELLINGS: dict[str, Callable[..., Any]] = {
    "black_scholes": black_scholes,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "haversine": haversine,
    "adamw": workloads.adamw,
    "srgb_decode": lambda c: torch.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4),
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": lambda x, gain, bias: F.layer_norm(x, x.shape[-1:], gain, bias),
    "batch_norm": lambda x, gain, bias: F.batch_norm(x, None, None, gain, bias, training=True).relu_(),
    "column_scores": lambda x: ((x - x.mean(0)).abs() / x.std(0, correction=0)).amax(0),
    "pairwise": lambda a, b: ((a[:, None, :] - b[None, :, :]) ** 2).sum(-1).sqrt(),
    "gravity": gravity,
    "nearest_centre": lambda points, centres: ((points[:, None, :] - centres) ** 2).sum(-1).argmin(1),
    "matmul": torch.matmul,
    "mlp": lambda x, w1, b1, w2, b2: torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None])[0],
    "top_logits": lambda x: torch.topk(x, 50).indices,
    "knn": lambda queries, corpus: torch.topk(queries @ corpus.T, 10).values.flip(-1),
    "lorenz_step": lorenz_step,
    "next_logits": gpt2,
    "log_sum_exp": lambda x: torch.logsumexp(x, -1),
    "unit_vectors": lambda v: v / torch.linalg.vector_norm(v, dim=-1, keepdim=True),
    "middle_moments": lambda x: x.mean(1) + x.amax(1) - x.amin(1),
    "column_argmax": lambda x: x.abs().argmax(0),
    "manhattan": lambda a, b: (a[:, None, :] - b[None, :, :]).abs().sum(-1),
    "kernel_density": lambda points, samples: (-0.5 * ((points[:, None, :] - samples) ** 2).sum(-1)).exp().mean(1),
    "symmetrise": awkward.symmetrise,
    "luminance": luminance,
    "periodic_laplacian": lambda u: u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u,
    "blur_then_edges": blur_then_edges,
    "rotary": lambda x, cos, sin: x * cos + torch.cat([-x[..., 37:], x[..., :37]], -1) * sin,
    "look_up": lambda table, indices, weights: (table[indices] * weights[..., None]).sum(1),
    "digit_sums": awkward.digit_sums,
    "log_likelihood": lambda scores, labels: -F.cross_entropy(scores, labels),
    "mutual_weights": lambda a: (a * a.T).sum(1),
    "gram": lambda a: a.T @ a,
    "dequantised": lambda x, weights: F.linear(x, weights.float()),
    "causal_attention": lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0],
}
# `cdist` is held to the same arithmetic: through a matrix product it loses digits for points that are close.
EAGER_SPELLINGS: dict[str, Callable[..., Any]] = {
    "pairwise": lambda a, b: torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist"),
    "nearest_centre": lambda a, b: torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist").argmin(1),
    "manhattan": lambda a, b: torch.cdist(a, b, p=1),
    "look_up": lambda table, indices, weights: F.embedding_bag(indices, table, mode="sum", per_sample_weights=weights),
}


def _looped(name: str, wrap: Callable[[Any], Any]) -> Callable[..., Any]:
    step = wrap(heat_step if name == "heat" else escape_step)

    def heat(u: Any, steps: int) -> Any:
        for _ in range(steps):
            u = step(u)
        return u

    def escape_time(c: Any, steps: int) -> Any:
        a, b = c.real.contiguous(), c.imag.contiguous()
        state = torch.zeros_like(a), torch.zeros_like(a), torch.zeros(c.shape, dtype=torch.int32)
        for _ in range(steps):
            state = step(*state, a, b)
        return state[2]

    return heat if name == "heat" else escape_time


def _loss(layers: Any, running: Any, x: Any, labels: Any) -> Any:
    for layer, (mean, variance) in zip(layers[:-1], running, strict=True):
        x = F.batch_norm(x @ layer["weight"], mean, variance, layer["gain"], layer["bias"], training=True).relu_()
    return F.cross_entropy(torch.addmm(layers[-1]["bias"], x, layers[-1]["weight"]), labels)


def _stepper(name: str, loss_of: Callable[..., Any], params: Any, *rest: Any) -> Callable[[], Any]:
    optimizer = torch.optim.AdamW([p.requires_grad_() for p in tree_leaves(params)], LEARNING_RATE, fused=True)

    def train() -> Any:
        optimizer.zero_grad()
        (loss := loss_of(params, *rest)).backward()
        optimizer.step()
        return loss.detach()

    if name == "training_step":
        return train
    params.grad = rest[0]
    return lambda: optimizer.step() or params.detach()


def prepare(name: str, function: Any, args: tuple[Any, ...], is_compiled: bool = False) -> Callable[[], Any]:
    torch.set_grad_enabled(name in STEPS)
    tensors = tree_map_only(np.ndarray, lambda array: torch.from_numpy(array).clone(), args)
    wrap: Callable[[Any], Any] = (lambda f: torch.compile(f, dynamic=False)) if is_compiled else lambda f: f
    if name in STEPS:
        return _stepper(name, wrap(_loss), *tensors)
    if name in ("heat", "escape_time"):
        spelled = _looped(name, wrap)
    else:
        spelled = wrap(SPELLINGS[name] if is_compiled else (SPELLINGS | EAGER_SPELLINGS)[name])
    return lambda: spelled(*tensors)
