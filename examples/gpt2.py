"""GPT-2 in plain NumPy, with and without `@jit`.

    python -m examples.gpt2 "The meaning of life is" [--model FOLDER] [--tokens 20] [--top-k 40]

The weights are those of distilbert/distilgpt2 on Hugging Face, unless a folder with the same three files is named.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import jitk

Array = Any
FILES = ("config.json", "model.safetensors", "tokenizer.json")


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * (x * x * x))))


def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return weight * centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) + bias


def linear(x: Array, weight: Array, bias: Array) -> Array:
    return x @ weight + bias


def attention(x: Array, c_attn: Any, c_proj: Any, heads: int) -> Array:
    q, k, v = (part.reshape(len(x), heads, -1).transpose(1, 0, 2) for part in np.split(linear(x, **c_attn), 3, axis=-1))
    scores = np.where(np.tri(len(x), dtype=bool), q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5, -np.inf)
    return linear((softmax(scores) @ v).transpose(1, 0, 2).reshape(x.shape), **c_proj)


def next_logits(tokens: Array, model: dict[str, Any]) -> Array:
    """The forward pass: how likely each token is to come next."""
    x = model["wte"]["weight"][tokens] + model["wpe"]["weight"][: len(tokens)]
    for block in model["blocks"]:
        x = x + attention(
            layer_norm(x, **block["ln_1"]), block["attn"]["c_attn"], block["attn"]["c_proj"], model["heads"]
        )
        x = x + linear(gelu(linear(layer_norm(x, **block["ln_2"]), **block["mlp"]["c_fc"])), **block["mlp"]["c_proj"])
    return model["wte"]["weight"] @ layer_norm(x[-1], **model["ln_f"])


def next_token(tokens: Array, model: dict[str, Any], k: int, draw: float) -> Any:
    """Picks among the `k` likeliest tokens, by a `draw` from 0 to 1."""
    logits = next_logits(tokens, model)
    likeliest = np.argsort(-logits, kind="stable")[:k]
    return likeliest[np.minimum((np.cumsum(softmax(logits[likeliest])) < draw).sum(), k - 1)]


def generate(
    step: Callable[..., Any], prompt: list[int], model: dict[str, Any], k: int, draws: Iterable[float]
) -> list[int]:
    tokens, context = list(prompt), len(model["wpe"]["weight"])
    for draw in draws:
        tokens.append(int(step(np.array(tokens[-context:]), model, k, draw)))
    return tokens


def cached_step(tokens: Array, caches: list[tuple[Array, Array]], model: dict[str, Any]) -> Any:
    """The likeliest token after these new ones, and each block's keys and values with theirs added."""
    past, grown = caches[0][0].shape[1], []
    x = model["wte"]["weight"][tokens] + model["wpe"]["weight"][past : past + len(tokens)]
    for block, (keys, values) in zip(model["blocks"], caches, strict=True):
        parts = np.split(linear(layer_norm(x, **block["ln_1"]), **block["attn"]["c_attn"]), 3, axis=-1)
        q, k, v = (part.reshape(len(x), model["heads"], -1).transpose(1, 0, 2) for part in parts)
        grown.append((k := np.concatenate([keys, k], 1), v := np.concatenate([values, v], 1)))
        is_visible = np.tri(len(x), past + len(x), past, dtype=bool)
        scores = np.where(is_visible, q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5, -np.inf)
        x = x + linear((softmax(scores) @ v).transpose(1, 0, 2).reshape(x.shape), **block["attn"]["c_proj"])
        x = x + linear(gelu(linear(layer_norm(x, **block["ln_2"]), **block["mlp"]["c_fc"])), **block["mlp"]["c_proj"])
    return (model["wte"]["weight"] @ layer_norm(x[-1], **model["ln_f"])).argmax(), grown


def generate_with_cache(step: Callable[..., Any], prompt: list[int], model: dict[str, Any], count: int) -> list[int]:
    empty = np.empty((model["heads"], 0, len(model["ln_f"]["bias"]) // model["heads"]), np.float32)
    tokens, new, caches = list(prompt), prompt, [(empty, empty)] * len(model["blocks"])
    for _ in range(count):
        token, caches = step(np.array(new), caches, model)
        tokens += (new := [int(token)])
    return tokens


def as_model(tensors: dict[str, Array], config: dict[str, Any]) -> dict[str, Any]:
    """Nests a checkpoint's dotted names."""
    tree: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *path, leaf = name.removeprefix("transformer.").split(".")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[leaf] = np.asarray(tensor, np.float32)
    blocks = tree.pop("h")
    return {**tree, "blocks": [blocks[str(n)] for n in range(config["n_layer"])], "heads": config["n_head"]}


def random_model(layers: int, width: int, heads: int, vocabulary: int, context: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    shapes: dict[str, tuple[int, ...]] = {"wte": (vocabulary, width), "wpe": (context, width), "ln_f": (width,)}
    for n in range(layers):
        own = {"ln_1": (width,), "ln_2": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
        own |= {"mlp.c_fc": (width, 4 * width), "mlp.c_proj": (4 * width, width)}
        shapes |= {f"h.{n}.{name}": shape for name, shape in own.items()}
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = rng.standard_normal(shape, np.float32) / width**0.5 + (len(shape) == 1)
        tensors[f"{name}.bias"] = rng.standard_normal(shape[-1], np.float32) / width**0.5
    return as_model(tensors, {"n_layer": layers, "n_head": heads})


def load(folder: Path | None) -> tuple[dict[str, Any], Any]:
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = folder or Path(snapshot_download("distilbert/distilgpt2", allow_patterns=list(FILES)))
    config, weights, tokenizer = (folder / name for name in FILES)
    if missing := [file.name for file in (config, weights, tokenizer) if not file.is_file()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}")
    return as_model(load_file(weights), json.loads(config.read_bytes())), Tokenizer.from_file(tokenizer).compile()


def main() -> int:
    from tqdm import tqdm

    parser = argparse.ArgumentParser(description="Continues a text with GPT-2, written in plain NumPy.")
    parser.add_argument("prompt", nargs="?", default="The best way to make a program faster is to")
    parser.add_argument("--model", type=Path, help=f"a folder with {', '.join(FILES)}")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--top-k", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.prompt or min(options.tokens, options.top_k) < 1:
        parser.error("the prompt must not be empty, and --tokens and --top-k must be at least 1")
    model, tokenizer = load(options.model)
    prompt, jitted = list(tokenizer.encode(options.prompt).ids), jitk.jit(next_token, strict=True)
    draws = np.random.default_rng(options.seed).random(options.tokens).tolist()

    def run(title: str, step: Callable[..., Any], k: int) -> list[int]:
        start = time.perf_counter()
        tokens = generate(step, prompt, model, k, tqdm(draws, title, unit="token", leave=False))
        print(f"{title}, {time.perf_counter() - start:.1f} s: {tokenizer.decode(tokens)!r}")
        return tokens

    want, got = run("greedy, NumPy", next_token, 1), run("greedy, jitk, compiling", jitted, 1)
    run("greedy, jitk, again", jitted, 1)
    print(
        f"The tokens {'are the same' if got == want else 'DIFFER'}; the C compiler ran {jitted.stats.compiles} times."
    )
    run(f"top-{options.top_k} sampling, jitk", jitted, min(options.top_k, len(model["wte"]["weight"])))
    return got != want


if __name__ == "__main__":
    sys.exit(main())
