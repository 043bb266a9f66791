// Usage: collect SCENARIO IMAGE
//
// Commits a fault with the kernels of tests/sim/kernels.cu, on whichever libcuda the loader finds, and
// prints what the collectors tell of it, as lines of NAME=VALUE.
#include <array>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/text.h"
#include "driver/driver.h"
#include "evidence/device_code.h"
#include "evidence/overhearing.h"

#define CHECKED(name, ...)                            \
  if (const int error = CT_DRIVER(name)(__VA_ARGS__)) \
  throw std::runtime_error(fmt::format(#name ": {}", error))

namespace {

using namespace cudatrace;

constexpr long kFar = 1L << 38;
constexpr std::size_t kMiB = 1 << 20;
const char* image_path = nullptr;

// A context, with the kernels and a buffer that counts up.
struct Gpu {
  explicit Gpu(int ordinal = 0) : device(ordinal) {
    CHECKED(cuCtxCreate, &context, nullptr, 0, device);
    std::ifstream file(image_path, std::ios::binary);
    image.assign(std::istreambuf_iterator<char>(file), {});
    CHECKED(cuModuleLoadData, &module, image.c_str());
    state::add_module(module, state::Module::from_image(image.c_str(), nullptr), context);
    for (const char* name : {"_Z5storePil", "_Z3addPii", "_Z11check_indexii"}) {
      CHECKED(cuModuleGetFunction, &functions.emplace_back(), module, name);
      state::add_function(functions.back(), state::HandleKind::function, module, name);
      kernels.push_back(state::kernel_of(functions.back()));
    }
    CHECKED(cuMemAlloc, &buffer, 4 * kMiB);
    fill(buffer, 4 * kMiB);
  }

  static void fill(CUdeviceptr address, std::size_t bytes) {
    std::vector<int> values(bytes / sizeof(int));
    std::iota(values.begin(), values.end(), 0);
    CHECKED(cuMemcpyHtoD, address, values.data(), bytes);
  }

  template <typename First, typename Second>
  int run(int kernel, First first, Second second) const {
    CHECKED(cuCtxSetCurrent, context);
    std::array<void*, 2> arguments = {&first, &second};
    CHECKED(cuLaunchKernel, functions[kernel], 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr);
    return CT_DRIVER(cuCtxSynchronize)();
  }
  int store(CUdeviceptr address, long offset) const { return run(0, address, offset); }
  int add(CUdeviceptr address) const { return run(1, address, 1); }
  int fail_assertion() const { return run(2, 5, 3); }

  void show_place(std::uint64_t instruction) const {
    evidence::GpuMemory memory;
    for (const auto& place : evidence::place_instruction(instruction, memory, kernels, device)) {
      fmt::print("holds={}\n", std::array{"unknown", "yes", "no"}[static_cast<int>(place.holds)]);
      for (const Frame& frame : place.frames)
        fmt::print("frame={} {}:{}\n", frame.function, file_name(frame.file), frame.line);
    }
  }

  // Addresses are shown from the buffer's start.
  void show_fault(int error) const {
    constexpr std::array kKinds = {"read", "write", "atomic", "unknown"};
    const explain::Readings readings = evidence::read_fault(error, device);
    fmt::print("error={}\n", error);
    for (const auto& page : readings.pages)
      fmt::print("page={:#x} {}\n", page.page - buffer, kKinds[static_cast<int>(page.kind)]);
    for (const auto& warp : readings.warps) {
      const bool as_expected =
          warp.trouble == explain::WarpTrouble::misaligned && warp.space == explain::MemorySpace::global;
      fmt::print("warp={:#x} {}{}\n", warp.address - buffer, kKinds[static_cast<int>(warp.kind)],
                 as_expected ? " misaligned global" : "");
      show_place(warp.instruction);
    }
    for (const Assertion& each : readings.assertions)
      fmt::print("assertion={}|{}|{}|{}\n", file_name(each.file), each.function, each.text, each.thread[0]);
    if (readings.assertions_printed != 0) fmt::print("printed={}\n", readings.assertions_printed);
    if (!readings.lacking.empty()) fmt::print("lacking={}\n", readings.lacking);
  }

  int device;
  CUcontext context = nullptr;
  std::string image;
  CUmodule module = nullptr;
  std::vector<CUfunction> functions;
  std::vector<const state::Kernel*> kernels;
  CUdeviceptr buffer = 0;
};

// Shows how many bytes could be read of memory that counts up.
void show_memory(const char* name, CUdeviceptr address, std::size_t bytes) {
  evidence::GpuMemory memory;
  std::vector<int> values(bytes / sizeof(int));
  const std::size_t read = memory.read(address, std::as_writable_bytes(std::span(values)));
  bool right = true;
  for (std::size_t i = 0; i < read / sizeof(int); ++i) right &= values[i] == static_cast<int>(i);
  fmt::print("{}={}{}{}{}\n", name, read, right ? "" : " wrong", memory.exhausted() ? " exhausted" : "",
             evidence::mapping_at(address) ? "" : " unmapped");
}

// Two pieces of 2 MiB side by side, and a third that has been unmapped.
CUdeviceptr map_pieces() {
  constexpr std::size_t kPiece = 2 * kMiB;
  CUdeviceptr start = 0;
  CHECKED(cuMemAddressReserve, &start, 3 * kPiece, 0, 0, 0);
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  for (std::size_t piece = 0; piece < 3; ++piece) {
    CUmemGenericAllocationHandle memory = 0;
    CHECKED(cuMemCreate, &memory, kPiece, &kind, 0);
    CHECKED(cuMemMap, start + piece * kPiece, kPiece, 0, memory, 0);
    CHECKED(cuMemSetAccess, start + piece * kPiece, kPiece, &access, 1);
    std::vector<int> values(kPiece / sizeof(int));
    std::iota(values.begin(), values.end(), piece * values.size());
    CHECKED(cuMemcpyHtoD, start + piece * kPiece, values.data(), kPiece);
  }
  CHECKED(cuCtxSynchronize);
  CHECKED(cuMemUnmap, start + 2 * kPiece, kPiece);
  return start;
}

void kinds_of_memory(const Gpu& gpu) {
  CUdeviceptr pooled = 0;
  CUdeviceptr freed = 0;
  CHECKED(cuMemAllocAsync, &pooled, 40 * kMiB, nullptr);
  Gpu::fill(pooled, 40 * kMiB);
  const CUdeviceptr mapped = map_pieces();
  CHECKED(cuMemAlloc, &freed, 64 * kMiB);
  CHECKED(cuMemFree, freed);
  gpu.store(gpu.buffer, kFar);
  show_memory("pooled", pooled, 40 * kMiB);
  show_memory("mapped", mapped, 6 * kMiB);
  show_memory("freed", freed + 32 * kMiB, 4);
}

void unread_fault_of_destroyed_context(const Gpu& gpu) {
  for (const bool asserts : {false, true}) {
    const Gpu other;
    asserts ? other.fail_assertion() : other.store(other.buffer + 1, 0);
    CHECKED(cuCtxDestroy, other.context);
  }
  gpu.store(gpu.buffer, kFar);
  gpu.show_fault(CUDA_ERROR_ASSERT);
}

void faults_on_two_gpus(const Gpu& gpu) {
  const Gpu second(1);
  const int error = gpu.store(gpu.buffer, kFar);
  second.show_fault(second.add(second.buffer + 8 * kFar));
  gpu.show_fault(error);
  show_memory("second", second.buffer, kMiB);
}

const std::map<std::string, std::function<void(const Gpu&)>> kScenarios = {
    {"wild", [](const Gpu& gpu) { gpu.show_fault(gpu.store(gpu.buffer, kFar + 5)); }},
    {"atomic", [](const Gpu& gpu) { gpu.show_fault(gpu.add(gpu.buffer + 4 * kFar)); }},
    {"misaligned", [](const Gpu& gpu) { gpu.show_fault(gpu.store(gpu.buffer + 1, 2)); }},
    {"assertion", [](const Gpu& gpu) { gpu.show_fault(gpu.fail_assertion()); }},
    {"asked_twice",
     [](const Gpu& gpu) {
       const int error = gpu.store(gpu.buffer, kFar);
       gpu.show_fault(error);
       gpu.show_fault(error);
     }},
    {"second_context",
     [](const Gpu& /*first*/) {
       const Gpu second;
       second.show_fault(second.store(second.buffer, kFar));
     }},
    {"destroyed_context", unread_fault_of_destroyed_context},
    {"two_gpus", faults_on_two_gpus},
    {"kinds_of_memory", kinds_of_memory},
};

}  // namespace

int main(int /*count*/, char** arguments) {
  image_path = arguments[2];
  driver::attach(dlopen("libcuda.so.1", RTLD_LAZY));
  evidence::overhear_driver();
  CHECKED(cuInit, 0);
  const Gpu gpu;
  kScenarios.at(arguments[1])(gpu);
  show_memory("buffer", gpu.buffer, 4 * kMiB);
}
