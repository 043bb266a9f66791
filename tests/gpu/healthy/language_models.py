"""Training and generation with transformers, from random weights."""

import torch
from repeatable import digest, make_repeatable
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

make_repeatable()
tokens = {"vocab_size": 1000, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
configs = [
    GPT2Config(n_embd=128, n_layer=2, n_head=2, **tokens),
    LlamaConfig(hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=2, **tokens),
]
for config, checkpointing in zip(configs, [False, True]):
    model = AutoModelForCausalLM.from_config(config).cuda().train()
    if checkpointing:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    for _ in range(5):
        batch = torch.randint(3, config.vocab_size, (4, 64), device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(config.model_type, loss.item())
    print(digest(model.parameters()))

    model.eval()
    prompt = batch[:2, :8]
    for strategy in [{"do_sample": False}, {"do_sample": True}, {"num_beams": 3}]:
        mask = torch.ones_like(prompt)
        print(model.generate(prompt, attention_mask=mask, max_new_tokens=16, **strategy).tolist())
