"""One failed assertion of each common kind in PyTorch. The argument names it."""

import sys

FAULTS = {}


def fault(function):
    FAULTS[function.__name__] = function


def indices(count, below, position, odd, dtype=None):
    values = (torch.arange(count) * 7 % below).to(dtype or torch.long)
    values[position] = odd
    return values.cuda()


def ones(*shape):
    return torch.ones(*shape, device="cuda")


@fault
def embedding():
    return functional.embedding(indices(128, 900, 113, 1003).reshape(4, 32), ones(1000, 64))


@fault
def few_tokens():
    return functional.embedding(indices(5, 10, 3, 12, torch.int32), ones(10, 6))


@fault
def embedding_bag():
    return functional.embedding_bag(indices(48, 50, 20, 50).reshape(6, 8), ones(50, 4))


@fault
def gather():
    return ones(6, 9).gather(1, indices(18, 9, 10, 9).reshape(6, 3))


@fault
def scatter():
    return ones(6, 9).scatter_add(1, indices(18, 9, 4, -2).reshape(6, 3), ones(6, 3))


@fault
def indexing():
    return ones(20, 30)[indices(8, 20, 1, -20), indices(8, 30, 5, 31)]


@fault
def sliced_gather():
    return ones(6, 9).gather(
        1, indices(18, 9, 13, 11).reshape(6, 3).index_fill(1, torch.tensor([0]).cuda(), -100)[:, 1:]
    )


@fault
def one_hot():
    return functional.one_hot(indices(2000, 10, 1500, 10), 10)


@fault
def assignment():
    ones(20, 30)[:, indices(8, 30, 6, -31)] = 0


@fault
def index_add():
    return ones(40, 3).index_add(0, indices(100, 40, 66, 41), ones(100, 3))


@fault
def label():
    labels = indices(16, 5, 11, 9)
    labels[2] = -100
    return functional.cross_entropy(ones(16, 5), labels)


@fault
def pixel_label():
    return functional.cross_entropy(ones(2, 21, 4, 4), indices(32, 21, 19, 255).reshape(2, 4, 4))


@fault
def probability():
    scores = torch.full((50,), 0.25)
    scores[31] = -3.5
    return functional.binary_cross_entropy(scores.cuda(), ones(50))


@fault
def masked_scatter():
    return ones(30).masked_scatter(torch.arange(30, device="cuda") < 17, ones(15))


@fault
def multinomial():
    weights = torch.full((3, 50), 0.02)
    weights[1, 7] = float("nan")
    return torch.multinomial(weights.cuda(), 1)


@fault
def replacement():
    weights = ones(3, 50)
    weights[1, 7] = float("nan")
    return torch.multinomial(weights, 4, replacement=True)


@fault
def bernoulli():
    chances = torch.full((50,), 0.5)
    chances[31] = 2.5
    return torch.bernoulli(chances.cuda())


@fault
def gradient():
    columns = indices(18, 9, 0, 0).reshape(6, 3)
    loss = ones(6, 9).requires_grad_().gather(1, columns).sum()
    columns.data.add_(5000)
    loss.backward()


@fault
def compiled():
    return torch.compile(lambda table, rows: table[rows] * 2)(ones(500, 16), indices(40, 500, 23, 777))


if sys.argv[1] in FAULTS:
    import torch
    from torch.nn import functional

    FAULTS[sys.argv[1]]()
    torch.cuda.synchronize()
else:
    print(*FAULTS, sep="\n")
