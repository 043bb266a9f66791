"""A lookup that torch.compile replays as a CUDA graph gets an index that is out of range."""

import torch


@torch.compile(mode="reduce-overhead")
def score(table, index, weight):
    rows = (table @ weight)[index]  # LOOKUP
    return (rows @ weight).relu()


table, weight = torch.ones(10, 8, device="cuda"), torch.ones(8, 8, device="cuda")
for step, row in enumerate([0, 1, 2, 3, 4, 99]):
    index = torch.full((4,), row, device="cuda")
    scores = score(table, index, weight)  # CAUSE
    scores.sum().item()
    if step == 4:
        print("healthy replays done", flush=True)
