"""Token-by-token generation with transformers, as a server does it: eagerly, and with a CUDA graph."""

from __future__ import annotations

from typing import Any, Callable

import torch
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM, StaticCache

WIDTH, LAYERS, VOCABULARY = 1024, 16, 32_000
BATCH, PROMPT = 4, 32
EAGER_TOKENS, GRAPH_TOKENS = 3, 16


def build_model() -> Any:
    config = LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=WIDTH // 64,
        vocab_size=VOCABULARY,
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config).bfloat16().eval().requires_grad_(False)


def next_tokens(model: Any, tokens: torch.Tensor, cache: Any) -> torch.Tensor:
    return model(tokens, past_key_values=cache).logits[:, -1].argmax(-1, keepdim=True)


def eager(model: Any) -> Callable[[], None]:
    prompt = torch.randint(VOCABULARY, (BATCH, PROMPT), device="cuda")
    cache = DynamicCache()
    first = next_tokens(model, prompt, cache)

    def step() -> None:
        tokens = first
        for _ in range(EAGER_TOKENS):
            tokens = next_tokens(model, tokens, cache)
            tokens.tolist()  # each token goes to its client
        cache.crop(-EAGER_TOKENS)

    return step


def graphed(model: Any) -> Callable[[], None]:
    tokens = torch.randint(VOCABULARY, (BATCH, 1), device="cuda")
    cache = StaticCache(model.config, max_cache_len=PROMPT + GRAPH_TOKENS)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        next_tokens(model, tokens, cache)  # allocates the cache and loads the kernels
        graph.capture_begin()
        tokens.copy_(next_tokens(model, tokens, cache))
        graph.capture_end()
    torch.cuda.synchronize()

    def step() -> None:
        cache.reset()
        for _ in range(GRAPH_TOKENS):
            graph.replay()
            tokens.tolist()

    return step
