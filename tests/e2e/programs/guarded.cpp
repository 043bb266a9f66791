// Programs for the guard: bugs that do not fault by themselves, and correct code that must not notice it.
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include <cuda.h>
#include <sys/wait.h>

#include "scenario.h"
#include "store_ptx.h"

namespace {

constexpr std::size_t kMiB = 1 << 20;
// More than the guard puts in quarantine one after another.
constexpr int kManyFrees = 6000;

// store_after() of kernels.cuh, to follow store_ptx().
constexpr const char* kStoreAfter = R"(
.visible .entry store_after(.param .u64 out, .param .u64 offset, .param .u32 milliseconds) {
  .reg .u64 %base, %index, %now, %end;
  .reg .u32 %time;
  .reg .pred %early;
  ld.param.u32 %time, [milliseconds];
  mov.u64 %now, %globaltimer;
  mad.wide.u32 %end, %time, 1000000, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ld.param.u64 %base, [out];
  ld.param.u64 %index, [offset];
  mad.lo.u64 %base, %index, 4, %base;
  st.u32 [%base], 1;
  ret;
})";

struct Gpu {
  explicit Gpu(int device = 0) {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    CUmodule module = nullptr;
    cuModuleLoadData(&module, (store_ptx() + kStoreAfter).c_str());
    cuModuleGetFunction(&at_once, module, "store");
    cuModuleGetFunction(&later, module, "store_after");
  }

  void store(CUdeviceptr out, long offset, CUstream stream = nullptr, int milliseconds = 0) const {
    void* arguments[] = {&out, &offset, &milliseconds};
    cuLaunchKernel(milliseconds != 0 ? later : at_once, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
  }

  CUcontext context = nullptr;
  CUfunction at_once = nullptr;
  CUfunction later = nullptr;
};

CUstream new_stream() {
  CUstream stream = nullptr;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

CUdeviceptr allocate(std::size_t bytes) {
  CUdeviceptr block = 0;
  return cuMemAlloc(&block, bytes) == CUDA_SUCCESS ? block : 0;
}

int read_int(CUdeviceptr address) {
  int value = -1;
  cuMemcpyDtoH(&value, address, sizeof value);
  return value;
}

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  cuMemGetInfo(&free, &total);
  return free;
}

bool is(int index, const char* word) { return std::strcmp(argument(index), word) == 0; }

// Stops a stream until it is opened.
class Gate {
 public:
  explicit Gate(CUstream stream) {
    cuMemAllocHost(reinterpret_cast<void**>(&word_), sizeof *word_);
    *word_ = 0;
    cuStreamWaitValue32(stream, reinterpret_cast<CUdeviceptr>(word_), 1, CU_STREAM_WAIT_VALUE_GEQ);
  }

  void open() const { __atomic_store_n(word_, 1, __ATOMIC_RELEASE); }

 private:
  unsigned* word_ = nullptr;
};

void churn(CUstream stream) {
  for (int i = 0; i < kManyFrees; ++i) {
    CUdeviceptr block = 0;
    cuMemAllocAsync(&block, 4096, stream);
    cuMemFreeAsync(block, stream);
  }
}

}  // namespace

// Takes the kind of allocation, its size and the element to write.
SCENARIO(stray_store) {
  const Gpu gpu;
  const std::size_t bytes = std::atol(argument(1));
  CUdeviceptr block = 0;
  std::size_t pitch = 0;
  if (is(0, "plain")) cuMemAlloc(&block, bytes);                               // RELATED
  if (is(0, "pooled")) cuMemAllocAsync(&block, bytes, nullptr);                // RELATED
  if (is(0, "pitched")) cuMemAllocPitch(&block, &pitch, 400, bytes / 512, 4);  // RELATED
  gpu.store(block, 0);
  gpu.store(block, std::atol(argument(2)));  // CAUSE
  gpu.store(block, 1);
  SHOW(cuCtxSynchronize());
}

SCENARIO(pointer_at_end_of_freed_block) {
  const Gpu gpu;
  CUdeviceptr block = 0;
  cuMemAllocAsync(&block, 4096, nullptr);   // RELATED
  gpu.store(block + 4096, 0, nullptr, 50);  // CAUSE
  cuMemFreeAsync(block, nullptr);
  SHOW(cuCtxSynchronize());
}

// Takes what the program does after the overrun.
SCENARIO(overrun_then) {
  const Gpu gpu;
  CUdeviceptr block = 0;
  cuMemAlloc(&block, 4000);  // RELATED
  // No argument leads into the block.
  gpu.store(0, static_cast<long>(block / sizeof(int)) + 1000, nullptr, 50);
  if (is(0, "free")) cuMemFree(block);
  if (is(0, "free_in_stream")) cuMemFreeAsync(block, nullptr);
  if (is(0, "reset")) cuDevicePrimaryCtxReset(0);
  if (is(0, "wait")) {
    cuCtxSynchronize();
    _exit(0);
  }
}

SCENARIO(overrun_handed_from_a_busy_stream) {
  const Gpu gpu;
  CUstream maker = new_stream();
  CUstream user = new_stream();
  CUevent made = nullptr;
  cuEventCreate(&made, 0);
  gpu.store(allocate(4096), 0, maker, 500);
  CUdeviceptr block = 0;
  cuMemAllocAsync(&block, 4000, maker);
  cuEventRecord(made, maker);
  cuStreamWaitEvent(user, made, 0);
  gpu.store(block, 1000, user);  // CAUSE
  cuMemFreeAsync(block, user);
  SHOW(cuCtxSynchronize());
}

SCENARIO(overrun_crowded_out_by_another_stream) {
  const Gpu gpu;
  CUstream slow = new_stream();
  CUstream quick = new_stream();
  const CUdeviceptr block = allocate(4000);
  const CUdeviceptr other = allocate(4000);
  const Gate gate(slow);
  // These take all the checks that may be under way.
  for (int i = 0; i < 40; ++i) gpu.store(other, 0, slow);
  gpu.store(block, 1000, slow);
  for (int i = 0; i < 20; ++i) gpu.store(block, 0, quick);
  cuStreamSynchronize(quick);
  gate.open();
  SHOW(cuCtxSynchronize());
}

SCENARIO(overrun_in_graph) {
  const Gpu gpu;
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate(4000);
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  gpu.store(block, 1000, stream);  // CAUSE
  SHOW(cuStreamEndCapture(stream, &graph));
  cuGraphInstantiate(&replay, graph, 0);
  cuGraphLaunch(replay, stream);
  SHOW(cuStreamSynchronize(stream));
}

SCENARIO(stale_store) {
  const Gpu gpu;
  if (is(1, "busy")) churn(nullptr);
  CUdeviceptr block = 0;
  is(0, "pooled") ? cuMemAllocAsync(&block, 4096, nullptr) : cuMemAlloc(&block, 4096);
  gpu.store(block, 0, nullptr, 50);
  is(0, "pooled") ? cuMemFreeAsync(block, nullptr) : cuMemFree(block);  // RELATED
  CUdeviceptr next = 0;
  is(0, "pooled") ? cuMemAllocAsync(&next, 4096, nullptr) : cuMemAlloc(&next, 4096);
  gpu.store(block, 0);  // CAUSE
  SHOW(cuCtxSynchronize());
}

// Shows which of three allocations end at a page's end, as guarded ones do.
SCENARIO(three_places) {
  const Gpu gpu;
  const auto show = [](CUdeviceptr block, std::size_t bytes) {
    std::printf("%d", (block + bytes) % (2 * kMiB) == 0);
  };
  CUdeviceptr block = 0;
  cuMemAlloc(&block, 1024);  // FIRST
  show(block, 1024);
  show(allocate(8192), 8192);
  cuMemAlloc(&block, kMiB + 512);
  show(block, kMiB + 512);
}

SCENARIO(count_guarded) {
  const Gpu gpu;
  int guarded = 0;
  for (int i = 0; i < 400; ++i) guarded += (allocate(512) + 512) % (2 * kMiB) == 0 ? 1 : 0;
  std::printf("%d", guarded);
}

SCENARIO(one_line_takes_many) {
  const Gpu gpu;
  for (int i = 0; i < 100; ++i) allocate(512);
  CUdeviceptr later = 0;
  cuMemAlloc(&later, 512);
  SHOW((later + 512) % (2 * kMiB));
}

SCENARIO(frees_under_running_kernels) {
  const Gpu gpu;
  const std::vector streams = {new_stream(), new_stream()};
  for (int round = 0; round < 2; ++round) {
    const CUdeviceptr plain = allocate(1000);
    gpu.store(plain, 0, streams[0], 30);
    SHOW(cuMemFree(plain));
    // A late store must not land in the block that another stream gets next.
    CUdeviceptr early = 0;
    cuMemAllocAsync(&early, 4096, streams[0]);
    gpu.store(early, 0, streams[0], 100);
    SHOW(cuMemFreeAsync(early, streams[0]));
    std::vector<CUdeviceptr> later(40);
    for (CUdeviceptr& each : later) {
      cuMemAllocAsync(&each, 4096, streams[1]);
      cuMemsetD8Async(each, 0, 4096, streams[1]);
    }
    SHOW(cuCtxSynchronize());
    int sum = 0;
    for (const CUdeviceptr each : later) sum += read_int(each) + cuMemFreeAsync(each, streams[1]);
    SHOW(sum);
    churn(streams[0]);
  }
  SHOW(cuCtxSynchronize());
}

SCENARIO(threads_of_odd_sizes) {
  const Gpu gpu;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&, number] {
      cuCtxSetCurrent(gpu.context);
      CUstream stream = number % 2 == 0 ? new_stream() : CU_STREAM_PER_THREAD;
      for (long i = 0; i < 500; ++i) {
        const long count = 1 + (i * 37 + number) % 300;
        CUdeviceptr block = 0;
        i % 8 == 0 ? cuMemAlloc(&block, count * 4) : cuMemAllocAsync(&block, count * 4, stream);
        cuMemsetD8Async(block, 7, count * 4, stream);
        gpu.store(block, count - 1, stream);
        if (i % 50 == 0) cuStreamSynchronize(stream);
        if ((i % 8 == 0 ? cuMemFree(block) : cuMemFreeAsync(block, stream)) != CUDA_SUCCESS) std::abort();
      }
      cuStreamSynchronize(stream);
    });
  }
  for (std::thread& each : threads) each.join();
  SHOW(cuCtxSynchronize());
}

SCENARIO(questions_and_mistakes) {
  const Gpu gpu;
  churn(nullptr);
  CUdeviceptr block = 0;
  SHOW(cuMemAlloc(&block, 0));
  SHOW(cuMemAlloc(&block, std::size_t{1} << 50));
  SHOW(cuMemAlloc(&block, 1000));
  SHOW(block % 512);
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  CUcontext owner = nullptr;
  SHOW(cuMemGetAddressRange(&base, &bytes, block + 999));
  SHOW(base == block && bytes == 1000);
  SHOW(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, block + 8));
  SHOW(cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, block + 8));
  SHOW(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, block + 8));
  SHOW(base == block && bytes == 1000 && owner == gpu.context);
  std::vector<char> host(1001);
  SHOW(cuMemcpyHtoD(block, host.data(), 1000));
  SHOW(cuMemcpyHtoD(block, host.data(), 1001));
  SHOW(cuMemcpyDtoH(host.data(), block + 1, 1000));
  SHOW(cuMemsetD8(block, 0, 1001));
  SHOW(cuMemFree(block + 8));
  SHOW(cuMemFree(block));
  SHOW(cuMemFree(block));
  SHOW(cuMemFreeAsync(block, nullptr));
  SHOW(cuMemGetAddressRange(&base, &bytes, block));
  SHOW(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, block));
  SHOW(cuMemAllocPitch(&block, &bytes, 513, 3, 4));
  SHOW(bytes);
  CUDA_MEMCPY2D rows{.srcMemoryType = CU_MEMORYTYPE_HOST,
                     .srcHost = host.data(),
                     .srcPitch = 100,
                     .dstY = 1,
                     .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                     .dstDevice = block,
                     .dstPitch = bytes,
                     .WidthInBytes = 100,
                     .Height = 2};
  SHOW(cuMemcpy2D(&rows));
  ++rows.Height;
  SHOW(cuMemcpy2D(&rows));
  cuCtxSetCurrent(nullptr);
  SHOW(cuMemAlloc(&block, 1000));
}

SCENARIO(memory_calls_in_captures) {
  const Gpu gpu;
  CUstream stream = new_stream();
  CUstream other = new_stream();
  const CUdeviceptr before = allocate(1000);
  CUdeviceptr pooled = 0;
  cuMemAllocAsync(&pooled, 1000, other);
  gpu.store(before, 0, nullptr, 20);
  CUgraph graph = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  const CUdeviceptr during = allocate(1000);
  gpu.store(before, 1, stream);
  gpu.store(during, 1, stream);
  gpu.store(pooled, 1, other);
  SHOW(cuMemFreeAsync(pooled, other));
  SHOW(cuStreamSynchronize(other));
  SHOW(cuStreamEndCapture(stream, &graph));
  CUgraphExec replay = nullptr;
  cuGraphInstantiate(&replay, graph, 0);
  cuGraphLaunch(replay, stream);
  SHOW(cuCtxSynchronize());
  SHOW(read_int(before + 4) + read_int(during + 4));
  SHOW(cuMemAllocManaged(&pooled, 1000, CU_MEM_ATTACH_GLOBAL));
}

SCENARIO(free_breaks_capture) {
  const Gpu gpu;
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate(1000);
  CUgraph graph = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  SHOW(cuMemFree(block));  // CAUSE
  SHOW(cuStreamEndCapture(stream, &graph));
  SHOW(cuMemFree(block));
}

SCENARIO(contexts_come_and_go) {
  for (int round = 0; round < 3; ++round) {
    const Gpu gpu;
    const std::size_t before = free_memory();
    CUcontext own = nullptr;
    cuCtxCreate(&own, nullptr, 0, 0);
    const CUdeviceptr lost = allocate(256 * kMiB + 4);
    cuCtxDestroy(own);
    SHOW(cuMemFree(lost) == CUDA_SUCCESS);
    SHOW(free_memory() + 64 * kMiB > before);
    const CUdeviceptr block = allocate(1000);
    gpu.store(block, 249);
    SHOW(read_int(block + 996));
    in_child([] { SHOW(allocate(1000)); });
    SHOW(cuDevicePrimaryCtxReset(0));
  }
  const Gpu gpu;
  static const CUdeviceptr last = allocate(1000);
  at_static_destruction([] { cuMemFree(last); });
}

SCENARIO(peer_access_comes_later) {
  const Gpu first(0);
  const CUdeviceptr before = allocate(1000);
  const Gpu second(1);
  SHOW(cuCtxEnablePeerAccess(first.context, 0));
  cuCtxSetCurrent(first.context);
  const CUdeviceptr after = allocate(1000);
  cuCtxSetCurrent(second.context);
  second.store(before, 0);
  second.store(after, 0);
  SHOW(cuCtxSynchronize());
  SHOW(read_int(before) + read_int(after));
  SHOW(cuMemFree(before));
}

SCENARIO(copies_between_strangers) {
  const Gpu first(0);
  const CUdeviceptr from = allocate(1000);
  first.store(from, 0);
  cuCtxSynchronize();
  const Gpu second(1);
  const CUdeviceptr to = allocate(1000);
  SHOW(cuMemcpy(to, from, 4));
  SHOW(cuMemcpyAsync(from + 4, to, 4, nullptr));
  SHOW(cuMemcpyDtoD(to + 4, from + 4, 4));
  SHOW(cuMemcpy(to, from, 1001));
  SHOW(read_int(to + 4));
}

// With a page for each, the small blocks would take many times the GPU.
SCENARIO(fills_the_gpu) {
  const Gpu gpu;
  const std::size_t all = free_memory();
  churn(nullptr);
  std::vector<CUdeviceptr> blocks(8);
  for (CUdeviceptr& each : blocks) cuMemAllocAsync(&each, all / 10, nullptr);
  gpu.store(blocks.back(), 0, nullptr, 100);
  for (const CUdeviceptr each : blocks) cuMemFreeAsync(each, nullptr);
  SHOW(cuCtxSynchronize());
  SHOW(free_memory() > all / 100 * 98);
  int made = 0;
  for (int i = 0; i < 2000; ++i) made += allocate(1000) != 0 ? 1 : 0;
  SHOW(made);
  SHOW(allocate(all / 10 * 9) != 0);
}

SCENARIO(needs_all_the_gpu) {
  const Gpu gpu;
  const std::size_t all = free_memory();
  for (int i = 0; i < 20; ++i) allocate(1000);
  SHOW(allocate(all - 8 * kMiB) != 0);
}

SCENARIO(shares_with_child) {
  const Gpu gpu;
  const CUdeviceptr block = allocate(4096);
  cuMemsetD8(block, 0, 4096);
  gpu.store(block, 0);
  cuCtxSynchronize();
  CUipcMemHandle handle{};
  SHOW(cuIpcGetMemHandle(&handle, block));
  CUdeviceptr own = 0;
  SHOW(cuIpcOpenMemHandle(&own, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  if (is(0, "freed")) cuMemFree(block);
  if (is(0, "unguarded")) unsetenv("CUDATRACE_GUARD");
  const std::string command = "/proc/" + std::to_string(getpid()) + "/exe opens_shared";
  FILE* child = popen(command.c_str(), "w");
  std::fwrite(&handle, sizeof handle, 1, child);
  SHOW(pclose(child));
  if (!is(0, "freed")) SHOW(read_int(block + 4092));
}

SCENARIO(opens_shared) {
  const Gpu gpu;
  CUipcMemHandle handle{};
  if (std::fread(&handle, sizeof handle, 1, stdin) != 1) std::abort();
  CUdeviceptr block = 0;
  CUdeviceptr again = 0;
  const bool opened = cuIpcOpenMemHandle(&block, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) == CUDA_SUCCESS;
  SHOW(opened);
  if (!opened) return;
  cuIpcOpenMemHandle(&again, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  SHOW(again == block);
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  cuMemGetAddressRange(&base, &bytes, block + 8);
  SHOW(base == block && bytes == 4096);
  SHOW(cuIpcCloseMemHandle(again));
  SHOW(read_int(block));
  gpu.store(block, 1023);
  SHOW(cuCtxSynchronize());
  SHOW(cuIpcCloseMemHandle(block));
}
