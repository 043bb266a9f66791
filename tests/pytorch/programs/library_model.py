"""Asks for a GPU that is not there: inside an installed model, and inside a compiled graph."""

from simulated import torch
from zoo import Model, choose

torch.cuda.is_available = lambda: False  # Dynamo would save the state of the GPU's generator
torch.compiler.allow_in_graph(choose)


def attempt(function, number):
    function(torch.tensor(number))  # CALL


def shifted(number):
    return choose(number + 1)


attempt(Model(), 101)
attempt(torch.compile(shifted, backend="eager"), 101)
raise SystemExit(1)
