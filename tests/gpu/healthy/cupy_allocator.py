"""What programs ask of CuPy's pool: statistics, a limit, short-lived streams and captures."""

import threading

import cupy

pool = cupy.get_default_memory_pool()
assert isinstance(pool, cupy.cuda.MemoryPool) and cupy.cuda.get_allocator() == pool.malloc

values = cupy.ones(1000, cupy.float32)
print("used", pool.used_bytes(), "empty", cupy.empty(0).data.ptr)

pool.set_limit(size=8 << 20)
try:
    cupy.empty(16 << 20, cupy.uint8)
except cupy.cuda.memory.OutOfMemoryError:
    print("over the limit")
pool.set_limit(size=0)

with cupy.cuda.Stream(non_blocking=True) as stream:
    outlives_its_stream = cupy.ones(1000, cupy.float32)
    stream.synchronize()
del stream
print("stream", float(outlives_its_stream[999]))
del outlives_its_stream

with cupy.cuda.Stream(non_blocking=True) as stream:
    values + values + values  # fills the pool, which may not grow in a capture of this mode
    stream.synchronize()
    stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    result = values + values + values
    graph = stream.end_capture()
    graph.launch()
    print("graph", float(result[0]))

thread = threading.Thread(target=lambda: print("thread", float(cupy.ones(1000, cupy.float32)[0])))
thread.start()
thread.join()

own = cupy.cuda.MemoryPool()
cupy.cuda.set_allocator(own.malloc)
doubled = values + values
print("own pool", own.used_bytes())
pool.free_all_blocks()
