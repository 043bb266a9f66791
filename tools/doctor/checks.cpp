#include "checks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <fmt/format.h>

#include "base/text.h"
#include "session.h"

namespace cudatrace::doctor {
namespace {

using namespace kernels;
using Word = std::uint32_t;
using Words = std::vector<Word>;

constexpr Word kWordsInMiB = (1U << 20) / sizeof(Word);

struct WrongResult : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NotApplicable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Compares each value with `expected(index)`.
template <typename T, typename Expected>
void verify(std::string_view what, const std::vector<T>& values, Expected expected) {
  std::size_t wrong = 0;
  Word first = 0;
  for (Word i = 0; i < values.size(); ++i) {
    if (values[i] != expected(i) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return;
  const auto show = [](T value) {
    if constexpr (std::is_integral_v<T>) return fmt::format("{:#x}", value);
    return fmt::format("{}", value);
  };
  throw WrongResult(fmt::format("{}: {} of {} values wrong; at index {}, {} instead of {}", what,
                                format_count(wrong), format_count(values.size()), first, show(values[first]),
                                show(expected(first))));
}

void verify_pattern(std::string_view what, CUdeviceptr memory, Word count, const Pattern& pattern) {
  verify(what, download<Word>(memory, count), [&](Word i) { return pattern.at(i); });
}

void verify_value(std::string_view what, std::uint64_t value, std::uint64_t expected) {
  if (value != expected) throw WrongResult(fmt::format("{} is {} instead of {}", what, value, expected));
}

// Enough to give every multiprocessor some.
unsigned blocks_for(const Gpu& gpu) { return 8 * gpu.multiprocessors; }
Word threads_for(const Gpu& gpu) { return blocks_for(gpu) * kBlockSize; }

// Zeroed, so that what an earlier process left there cannot pass for a result.
CUdeviceptr zeroed_words(Word count) { return upload(Words(count)); }

void write_and_verify(const Module& module, const Gpu& gpu) {
  const CUdeviceptr memory = zeroed_words(threads_for(gpu));
  module["write_pattern"].run(blocks_for(gpu), memory, threads_for(gpu), Pattern{});
  verify_pattern("the kernel's output", memory, threads_for(gpu), {});
}

std::string check_launch(const Gpu& gpu) {
  if (const std::string reason = why_no_machine_code(gpu); !reason.empty()) {
    throw NotApplicable(reason + ", so the other checks use PTX");
  }
  write_and_verify(Module(kValidation.machine_code), gpu);
  return fmt::format("machine code ran in {} threads", format_count(threads_for(gpu)));
}

std::string check_jit(const Gpu& gpu) {
  write_and_verify(Module(kValidation.ptx), gpu);
  return "the driver compiled PTX, and it ran";
}

std::string check_copies(const Gpu&) {
  constexpr Word kCount = 16 * kWordsInMiB;
  constexpr std::size_t kBytes = kCount * sizeof(Word);
  Words source(kCount);
  std::generate(source.begin(), source.end(), [index = Word{0}]() mutable { return Pattern{}.at(index++); });
  const CUdeviceptr first = upload(source);
  verify_pattern("a copy from pageable memory and back", first, kCount, {});

  // In two pieces, to cover an odd address and an odd length.
  constexpr std::size_t kCut = 4099;
  const CUdeviceptr second = allocate(kBytes);
  CT_CHECKED(cuMemcpyDtoD, second, first, kCut);
  CT_CHECKED(cuMemcpyDtoD, second + kCut, first + kCut, kBytes - kCut);
  verify_pattern("a copy within the GPU", second, kCount, {});

  const Pattern constant{.mask = 0, .flip = 0xc3a5963c};
  CT_CHECKED(cuMemsetD32, first, constant.flip, kCount);
  verify_pattern("a memset", first, kCount, constant);

  void* pinned = nullptr;
  CT_CHECKED(cuMemAllocHost, &pinned, kBytes);
  std::fill_n(static_cast<Word*>(pinned), kCount, 0);
  CT_CHECKED(cuMemcpyDtoHAsync, pinned, second, kBytes, nullptr);
  CT_CHECKED(cuMemcpyHtoDAsync, first, pinned, kBytes, nullptr);
  verify_pattern("a copy through pinned memory", first, kCount, {});
  return fmt::format("pageable, pinned, within the GPU and memset, {} each", format_bytes(kBytes));
}

std::string check_memory(const Gpu& gpu) {
  const Module module(kValidation, gpu);
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  CT_CHECKED(cuMemGetInfo, &free_bytes, &total_bytes);
  // Far more than any cache holds, and little enough not to starve another program.
  const Word count = std::clamp<std::size_t>(free_bytes / 4 >> 20, 1, 4096) * kWordsInMiB;
  const CUdeviceptr memory = allocate(count * sizeof(Word));
  const auto compare = [&](const Pattern& pattern) {
    const CUdeviceptr report = upload(std::vector<PatternReport>(1));
    module["compare_pattern"].run(blocks_for(gpu), memory, count, pattern, report);
    return download<PatternReport>(report, 1).front();
  };

  constexpr std::array<Pattern, 6> kPatterns = {{{.mask = 0, .flip = 0},
                                                 {.mask = 0, .flip = ~0U},
                                                 {.mask = 0, .flip = 0xaaaaaaaa},
                                                 {.mask = 0, .flip = 0x55555555},
                                                 {.flip = ~0U},
                                                 {}}};
  for (const Pattern& pattern : kPatterns) {
    module["write_pattern"].run(blocks_for(gpu), memory, count, pattern);
    const PatternReport report = compare(pattern);
    verify_value("the number of words read", report.checked, count);
    if (report.wrong != 0) {
      throw WrongResult(fmt::format("{} of {} read back wrong, the first at byte {}",
                                    counted(report.wrong, "word"), format_bytes(count * sizeof(Word)),
                                    format_count(report.first_wrong * sizeof(Word))));
    }
    verify_pattern("the first MiB, read by the host", memory, kWordsInMiB, pattern);
  }
  // The GPU does the bulk of the comparing, so it must show that it would notice.
  const Word planted = kPatterns.back().at(count - 1) ^ 1;
  CT_CHECKED(cuMemcpyHtoD, memory + (count - 1) * sizeof(Word), &planted, sizeof planted);
  verify_value("the number of planted errors found", compare(kPatterns.back()).wrong, 1);
  return fmt::format("{} patterns over {}", kPatterns.size(), format_bytes(count * sizeof(Word)));
}

std::string check_atomics(const Gpu& gpu) {
  const Module module(kValidation, gpu);
  AtomicTotals expected;
  Words block_sums(blocks_for(gpu));
  for (Word i = 0; i < threads_for(gpu); ++i) {
    expected.wide_sum += scramble(i);
    expected.maximum = std::max(expected.maximum, scramble(i));
    expected.parity ^= scramble(i);
    block_sums[i / kBlockSize] += scramble(i);
  }

  const CUdeviceptr memory = upload(std::vector<AtomicTotals>(1));
  module["combine_atomically"].run(blocks_for(gpu), memory);
  const AtomicTotals totals = download<AtomicTotals>(memory, 1).front();
  verify_value("the 64-bit atomic sum", totals.wide_sum, expected.wide_sum);
  verify_value("the 32-bit atomic sum", totals.sum, static_cast<Word>(expected.wide_sum));
  verify_value("the atomic maximum", totals.maximum, expected.maximum);
  verify_value("the atomic exclusive or", totals.parity, expected.parity);
  verify_value("the number of threads that won one compare-and-swap", totals.lock_winners, 1);

  const CUdeviceptr results = zeroed_words(threads_for(gpu));
  module["exchange_in_block"].run(blocks_for(gpu), results);
  verify("shared memory and shuffles", download<Word>(results, threads_for(gpu)),
         [&](Word i) { return scramble(i ^ (kBlockSize - 1)) + block_sums[i / kBlockSize]; });
  return "global and shared atomics, barriers and warp shuffles";
}

template <typename Real>
void verify_arithmetic(std::string_view what, const Kernel& kernel, const Gpu& gpu) {
  Words expected(kArithmeticInputs);
  for (Word i = 0; i < kArithmeticInputs; ++i) expected[i] = arithmetic_digest<Real>(i);
  const CUdeviceptr digests = zeroed_words(threads_for(gpu));
  kernel.run(blocks_for(gpu), digests);
  verify(what, download<Word>(digests, threads_for(gpu)),
         [&](Word i) { return expected[i % kArithmeticInputs]; });
}

std::string check_arithmetic(const Gpu& gpu) {
  const Module module(kValidation, gpu);
  verify_arithmetic<float>("single precision", module["compute_single"], gpu);
  verify_arithmetic<double>("double precision", module["compute_double"], gpu);
  return "single and double precision agree with the host in every bit";
}

std::string check_tensor_cores(const Gpu& gpu) {
  if (gpu.major < 7) throw NotApplicable("this GPU has no tensor cores");
  constexpr Word kInputs = 2 * kMatrixSize * kMatrixDepth;
  constexpr Word kOutputs = kMatrixSize * kMatrixSize;
  constexpr Word kWarps = kOutputs / (kTileSize * kTileSize);
  static_assert(kInputs % kBlockSize == 0 && kWarps * kWarpSize % kBlockSize == 0);

  const Module module(kTensor, gpu);
  const CUdeviceptr matrices = allocate(kInputs * sizeof(std::uint16_t));
  const CUdeviceptr product = zeroed_words(kOutputs);
  module["write_matrices"].run(kInputs / kBlockSize, matrices);
  module["multiply_matrices"].run(kWarps * kWarpSize / kBlockSize, matrices, product);

  std::vector<int> elements(kInputs);
  for (Word i = 0; i < kInputs; ++i) elements[i] = matrix_element(i);
  verify("the matrix product", download<float>(product, kOutputs), [&](Word i) {
    const int* left = &elements[i / kMatrixSize * kMatrixDepth];
    const int* right = &elements[(kMatrixSize + i % kMatrixSize) * kMatrixDepth];
    return static_cast<float>(std::inner_product(left, left + kMatrixDepth, right, 0));
  });
  return fmt::format("a {0} x {0} half-precision matrix product is exact", kMatrixSize);
}

std::string check_graph(const Gpu& gpu) {
  if (!driver_has_graphs()) throw NotApplicable("this check needs a driver for CUDA 11.4");
  constexpr Word kNodes = 4;
  constexpr Word kReplays = 10;
  const Kernel advance = Module(kValidation, gpu)["advance"];
  const CUdeviceptr words = zeroed_words(threads_for(gpu));
  CUstream stream = nullptr;
  CT_CHECKED(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CUgraphExec graph = capture_graph(stream, [&] {
    for (Word step = 1; step <= kNodes; ++step) {
      require_success("capturing a launch", advance.try_launch(stream, blocks_for(gpu), words, step));
    }
  });
  Word expected = 0;
  for (Word replay = 0; replay < kReplays; ++replay) {
    CT_CHECKED(cuGraphLaunch, graph, stream);
    for (Word step = 1; step <= kNodes; ++step) expected = scramble(expected + step);
  }
  CT_CHECKED(cuStreamSynchronize, stream);
  verify("the graph's output", download<Word>(words, threads_for(gpu)), [&](Word) { return expected; });
  return fmt::format("{} replays of {} captured kernels", kReplays, kNodes);
}

// Sends data to one peer in both ways: by a copy, and by a kernel that writes to the peer's memory.
void verify_peer(const Gpu& gpu, int peer, const Kernel& write_pattern) {
  constexpr Word kCount = 4 * kWordsInMiB;
  CUcontext theirs = enter_gpu(peer);
  const CUdeviceptr copied = zeroed_words(kCount);
  const CUdeviceptr written = zeroed_words(kCount);

  CUcontext ours = enter_gpu(gpu.ordinal);
  CT_CHECKED(cuCtxEnablePeerAccess, theirs, 0);
  const CUdeviceptr source = allocate(kCount * sizeof(Word));
  write_pattern.run(blocks_for(gpu), source, kCount, Pattern{});
  CT_CHECKED(cuMemcpyPeer, copied, theirs, source, ours, kCount * sizeof(Word));
  write_pattern.run(blocks_for(gpu), written, kCount, Pattern{});
  // A GPU without NVSwitch can have only eight peers enabled at once.
  CT_CHECKED(cuCtxDisablePeerAccess, theirs);

  // Read by the peer itself, since a broken path may lose data the same way in both directions.
  enter_gpu(peer);
  verify_pattern(fmt::format("a copy to GPU {}", peer), copied, kCount, {});
  verify_pattern(fmt::format("a kernel's writes to GPU {}", peer), written, kCount, {});
}

std::string check_peers(const Gpu& gpu) {
  int count = 0;
  CT_CHECKED(cuDeviceGetCount, &count);
  const Kernel write_pattern = Module(kValidation, gpu)["write_pattern"];
  std::vector<int> peers;
  for (int other = 0; other < count; ++other) {
    int reachable = 0;
    if (other != gpu.ordinal) CT_CHECKED(cuDeviceCanAccessPeer, &reachable, gpu.ordinal, other);
    if (reachable == 0) continue;
    verify_peer(gpu, other, write_pattern);
    peers.push_back(other);
  }
  if (peers.empty()) throw NotApplicable("no other GPU is directly reachable");
  return fmt::format("copies and direct writes to GPU {}", fmt::join(peers, ", "));
}

constexpr auto kChecks = std::to_array<Check>({
    {"launch", check_launch},
    {"ptx-jit", check_jit},
    {"copies", check_copies},
    {"memory", check_memory},
    {"atomics", check_atomics},
    {"arithmetic", check_arithmetic},
    {"tensor-cores", check_tensor_cores},
    {"graph", check_graph},
    {kPeerCheck, check_peers},
});

Row explain(const Check& check, const CallFailed& failure) {
  Row row{check.name, Status::failed, failure.what(), kResetAdvice};
  switch (failure.code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      row.status = Status::blocked;
      row.fix =
          "The GPU is full, or its compute mode keeps us out. Run the doctor again when the GPU is free.";
      break;
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      row.fix = "Put the driver's libnvidia-ptxjitcompiler.so.1 on the search path, beside libcuda.so.1.";
      break;
    default:
      break;
  }
  return row;
}

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

Row run_check(const Check& check, const Gpu& gpu) {
  // The JIT check must really compile, and should leave nothing behind.
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  try {
    enter_gpu(gpu.ordinal);
    return {check.name, Status::passed, check.body(gpu)};
  } catch (const NotApplicable& reason) {
    return {check.name, Status::skipped, reason.what()};
  } catch (const CallFailed& failure) {
    return explain(check, failure);
  } catch (const WrongResult& wrong) {
    return {
        check.name, Status::failed, wrong.what(),
        check.body == check_peers
            ? "Turn off PCIe ACS or the IOMMU, which commonly break this; until then, set NCCL_P2P_DISABLE=1."
            : "Do not trust this GPU's results. Undo any overclocking and reboot; if it fails again, have it "
              "replaced."};
  }
}

}  // namespace cudatrace::doctor
