"""A graph's input is rebound rather than copied into, and its memory goes to another tensor."""

import torch

table = torch.ones(10, 8, device="cuda")
index = torch.zeros(256, dtype=torch.long, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    rows = table[index]  # CAUSE
index = torch.ones(256, dtype=torch.long, device="cuda")  # FREED
counts = torch.full((256,), 5000, device="cuda")
graph.replay()
print(rows.sum().item())
