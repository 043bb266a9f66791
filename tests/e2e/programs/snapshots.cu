// Faults whose snapshots have something to find, and programs that do not wait for one.
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <glob.h>

#include "gpu.cuh"

namespace {

// Its first word is `mark`, by which a test knows it.
long* marked(long mark, size_t bytes = 4096, const void* points_to = nullptr) {
  long* data = nullptr;
  cudaMalloc(&data, bytes);
  const long words[] = {mark, reinterpret_cast<long>(points_to)};
  cudaMemcpy(data, words, sizeof words, cudaMemcpyHostToDevice);
  return data;
}

void fault_on(void* data) { store<<<3, 64, 128>>>(static_cast<int*>(data), kFar); }

}  // namespace

SCENARIO(table_of_pointers) {
  constexpr size_t kApart = 4 << 20;
  long* pinned = nullptr;
  cudaMallocHost(&pinned, 64);
  pinned[0] = 103;
  pinned[1] = reinterpret_cast<long>(marked(104, kApart));
  long* table = marked(101, kApart, marked(102, kApart, pinned));
  marked(0, kApart);
  marked(999, kApart);
  store_in<<<1, 1>>>({1, reinterpret_cast<int*>(table), 2}, kFar);  // CAUSE
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(one_past_the_end) {
  store<<<1, 1>>>(reinterpret_cast<int*>(marked(101)), 1024);
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_with_limits) {
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  fault_on(marked(101));
  SHOW(cudaDeviceSynchronize());
}

SCENARIO(fault_after_chdir) {
  long* data = marked(101);
  SHOW(chdir("/"));
  fault_on(data);
  SHOW(cudaDeviceSynchronize());
}

// Another thread ends the process as soon as the snapshot has been begun, or in a plain run once the fault
// has come.
SCENARIO(ended_while_saving) {
  long* data = marked(101, kLargeBytes);
  std::thread([data] {
    fault_on(data);
    cudaDeviceSynchronize();
    pause();
  }).detach();
  const char* preload = std::getenv("LD_PRELOAD");
  const int patience_ms =
      preload != nullptr && std::strstr(preload, "libcudatrace") ? 40'000 : kFaultArrivesMs;
  glob_t found{};
  for (int waited = 0; waited < patience_ms && glob("snapshots/*", 0, nullptr, &found) != 0; ++waited)
    sleep_ms(1);
  if (std::strcmp(argument(), "abort") == 0) std::abort();
  if (std::strcmp(argument(), "kill") == 0) raise(SIGKILL);
}
