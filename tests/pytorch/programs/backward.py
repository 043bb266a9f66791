"""Fails inside autograd's nodes, in each way that a node comes about: backward.py PLUGIN

Each failure asks for a GPU that is not there, with a number of its own. A comment marks the line that
made its node with that number. The last failure is a fault.
"""

import ctypes
import functools
import sys
import threading

from simulated import torch
from torch.utils.checkpoint import checkpoint

plugin = ctypes.CDLL(sys.argv[1])
plugin.plugin_run(ctypes.c_long(0))
weights = torch.ones(4, requires_grad=True)
rows = torch.zeros(2, dtype=torch.long)


def fail(number, *_):
    plugin.plugin_set_device(number)


def failing(tensor, number):
    tensor.grad_fn.register_prehook(functools.partial(fail, number))
    return tensor


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, action):
        context.action = action
        return tensor * 2

    @staticmethod
    def backward(context, gradient):
        context.action()
        return gradient, None


def on_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def two_of_a_kind():
    first = weights.gather(0, rows)  # 101
    second = weights.gather(0, rows)  # 102
    (failing(first, 101) * failing(second, 102)).sum().backward()


def equal_numbers_on_two_threads():
    first = on_thread(lambda: weights.sin())  # 103
    second = on_thread(lambda: weights.sin())  # 104
    on_thread((failing(first, 103) + failing(second, 104)).sum().backward)


def custom_function():
    output = Lookup.apply(weights, lambda: fail(105))  # 105
    output.sum().backward()


def checkpoints():
    def block(number, tensor):
        return failing(tensor.cos(), number) if torch.is_grad_enabled() else tensor.cos()  # 106 107

    def recomputed(number, runs, tensor):
        runs.append(tensor)
        if len(runs) == 2:
            fail(number)
        return tensor.tanh()  # 109

    for number, reentrant in (106, True), (107, False):
        checkpoint(functools.partial(block, number), weights, use_reentrant=reentrant).sum().backward()
    for number, reentrant in (108, True), (109, False):
        function = functools.partial(recomputed, number, [])
        output = checkpoint(function, weights, use_reentrant=reentrant)  # 108
        output.sum().backward()


def after_an_exception():
    try:
        Lookup.apply(weights, lambda: 1 / 0).sum().backward()
    except ZeroDivisionError as error:
        print(error)
    fail(110)


def made_too_long_ago():
    early = failing(weights.exp(), 111)
    for _ in range(1 << 18):
        weights.neg()
    early.sum().backward()


def fault():
    output = Lookup.apply(weights, lambda: plugin.plugin_launch(ctypes.c_long(1 << 42)))  # FORWARD
    output.sum().backward()
    print(plugin.cudaDeviceSynchronize())


two_of_a_kind()
equal_numbers_on_two_threads()
custom_function()
checkpoints()
after_an_exception()
made_too_long_ago()
fault()
print(weights.grad)
sys.exit(1)
