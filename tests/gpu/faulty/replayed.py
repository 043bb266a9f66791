"""Faults in code that exists only in this process, or that lies deep in a framework."""

import sys


def in_cupy():
    import cupy

    source = """__constant__ long scale;
    extern "C" __global__ void poke(float* data, const long* index) {
        data[blockIdx.x == 5 ? *index * scale : 0] = 1;
    }"""
    module = cupy.RawModule(code=source, options=("-lineinfo",))
    cupy.ndarray((1,), "l", module.get_global("scale")).set(cupy.asnumpy(cupy.array([4])))
    module.get_function("poke")((8,), (32,), (cupy.array([0.0], "f"), cupy.array([1 << 32])))
    cupy.cuda.Device().synchronize()


def in_triton():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def lookup(cache, blocks, out):
        block = tl.load(blocks + tl.program_id(0))
        tl.store(out + tl.program_id(0), tl.load(cache + block * 64))  # TRITON

    unrelated = torch.rand(64 << 20, device="cuda")
    blocks = torch.tensor([0, 0, 0, 0, 0, 1 << 30, 0, 0]).cuda()
    lookup[(8,)](torch.ones(64).cuda(), blocks, torch.ones(8).cuda())
    print(unrelated.sum().item())


def in_torch():
    import torch

    # All of them come from one block of the pool, which is mostly other data.
    torch.rand(64 << 20, device="cuda")
    table = torch.rand(1000, 512, device="cuda")
    print(torch.nn.functional.embedding(torch.tensor([1, 1003, 2] * 20).cuda(), table).sum().item())


globals()["in_" + sys.argv[1]]()
