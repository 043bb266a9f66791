"""Given its gradient, backward() launches nothing from the thread that calls it."""

import torch

weight = torch.ones(10, 8, device="cuda", requires_grad=True)
index = torch.zeros(4, dtype=torch.long, device="cuda")
rows = weight.index_select(0, index)  # FORWARD
gradient = torch.ones_like(rows)
index.data.fill_(99)
rows.backward(gradient)  # CAUSE
print(weight.grad.sum().item())
