"""One rank of a training job on one GPU, in which rank 1 looks up a token that is out of range."""

import torch
import torch.distributed as distributed

distributed.init_process_group("gloo")
embed = torch.nn.Embedding(100, 16).cuda()
for step in range(5):
    is_bad = distributed.get_rank() == 1 and step == 3
    tokens = torch.tensor([1, 2, 100 if is_bad else 3], device="cuda")
    hidden = embed(tokens)  # CAUSE
    distributed.all_reduce(hidden.detach().sum().cpu())
