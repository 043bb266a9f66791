"""CuPy's own kernels, the CUDA libraries behind it, streams, graphs and other kinds of memory."""

import hashlib

import cupy


def show(name, values):
    print(name, hashlib.sha256(values.get().tobytes()).hexdigest())


matrix = cupy.random.RandomState(0).rand(256, 256)
show("random", matrix)
show("sum", cupy.tanh(matrix).sum(axis=0))
show("sort", cupy.sort(matrix.ravel()))
show("product", matrix @ matrix)
show("fft", cupy.fft.fft2(matrix))
show("solve", cupy.linalg.solve(matrix, matrix[0]))

advance = cupy.RawKernel(
    'extern "C" __global__ void advance(unsigned* x) { x[threadIdx.x] = x[threadIdx.x] * 3 + 1; }', "advance"
)
state = cupy.arange(256, dtype=cupy.uint32)
advance((1,), (256,), (state,))
cupy.cuda.Device().synchronize()

first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
with first:
    first.begin_capture()
    for _ in range(10):
        advance((1,), (256,), (state,))
    graph = first.end_capture()
for _ in range(20):
    graph.launch(first)
    second.wait_event(first.record())
    with second:
        advance((1,), (256,), (state,))
    first.wait_event(second.record())
first.synchronize()
show("graph", state)

for allocator in (cupy.cuda.malloc_managed, cupy.cuda.malloc_async):
    with cupy.cuda.using_allocator(allocator):
        show("allocator", cupy.tanh(matrix))
