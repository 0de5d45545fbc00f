import numpy as np
from oracle import assert_same

import jitk
from examples.gpt2 import cached_step, generate, generate_with_cache, next_logits, next_token, random_model


def test_the_same_tokens_and_an_end_to_compiling():
    model, step = (
        random_model(layers=2, width=48, heads=2, vocabulary=301, context=64),
        jitk.jit(next_token, strict=True),
    )
    prompt, draws = list(range(5, 17)), np.random.default_rng(0).random(30).tolist()
    greedy = generate(step, prompt, model, 1, draws[:8])
    compiles = step.stats.compiles
    assert generate(step, greedy, model, 1, draws[8:]) == generate(next_token, prompt, model, 1, draws)
    assert step.stats.compiles == compiles
    sampled = generate(step, prompt, model, 20, draws[:8])
    assert sampled == generate(next_token, prompt, model, 20, draws[:8]) != greedy
    tokens = np.array(sampled)
    assert_same(jitk.jit(next_logits, strict=True)(tokens, model), next_logits(tokens, model), ulp=64, scale=1)


def test_a_growing_cache_needs_few_traces():
    model, prompt = random_model(layers=2, width=48, heads=2, vocabulary=301, context=64), list(range(5, 17))
    step, greedy = jitk.jit(cached_step, strict=True), generate(next_token, prompt, model, 1, [0.5] * 40)
    assert generate_with_cache(step, prompt, model, 40) == greedy and step.stats.traces <= 3
