#include "kernels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <thread>
#include <tuple>
#include <vector>

#include "kernels/reference.h"

// Just enough of CUDA C++ for kernels/validation.cu.
namespace {

using cudatrace::kernels::kBlockSize;

struct Index {
  unsigned x;
};
thread_local Index threadIdx;
Index blockIdx;
Index gridDim;
constexpr Index blockDim{kBlockSize};
std::barrier<>* block_barrier;

void __syncthreads() { block_barrier->arrive_and_wait(); }

// Every thread of the block shuffles at once, so the block's barrier serves.
unsigned __shfl_xor_sync(unsigned, unsigned value, int distance) {
  static std::array<unsigned, kBlockSize> lanes;
  lanes[threadIdx.x] = value;
  __syncthreads();
  value = lanes[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}

template <typename T>
void atomicAdd(T* target, T value) {
  std::atomic_ref(*target) += value;
}

// Only kernels whose threads take turns use these.
void atomicMin(unsigned* target, unsigned value) { *target = std::min(*target, value); }
void atomicMax(unsigned* target, unsigned value) { *target = std::max(*target, value); }
void atomicXor(unsigned* target, unsigned value) { *target ^= value; }
unsigned atomicCAS(unsigned* target, unsigned expected, unsigned value) {
  std::atomic_ref(*target).compare_exchange_strong(expected, value);
  return expected;
}

}  // namespace

#define __global__
#define __device__
#define __shared__ static
#include "kernels/validation.cu"

namespace cpu_gpu {
namespace {

using namespace cudatrace::kernels;

// Tensor cores have no counterpart here. These two keep the kernels' layout, with integers for halves.
void write_matrices(std::int16_t* matrices) {
  matrices[thread_index()] = static_cast<std::int16_t>(matrix_element(thread_index()));
}

void multiply_matrices(const std::int16_t* matrices, float* product) {
  for (unsigned i = thread_index(); i < kMatrixSize * kMatrixSize; i += thread_count()) {
    const std::int16_t* left = matrices + i / kMatrixSize * kMatrixDepth;
    const std::int16_t* right = matrices + (kMatrixSize + i % kMatrixSize) * kMatrixDepth;
    for (unsigned k = 0; k < kMatrixDepth; ++k) product[i] += static_cast<float>(left[k] * right[k]);
  }
}

void run_in_turn(const std::function<void()>& body) {
  for (threadIdx.x = 0; threadIdx.x < kBlockSize; ++threadIdx.x) body();
}

void run_together(const std::function<void()>& body) {
  std::barrier<> barrier(kBlockSize);
  block_barrier = &barrier;
  std::vector<std::jthread> threads;
  for (unsigned i = 0; i < kBlockSize; ++i) {
    threads.emplace_back([i, &body] {
      threadIdx.x = i;
      body();
    });
  }
}

template <typename... Parameters>
Kernel kernel(const char* name, void (*body)(Parameters...), int output = 0,
              decltype(&run_in_turn) run_block = run_in_turn) {
  return {name, output, [=](unsigned blocks, void** arguments) {
            std::tuple<Parameters...> values;
            std::apply([&](auto&... each) { ((each = *static_cast<Parameters*>(*arguments++)), ...); },
                       values);
            return [=] {
              gridDim.x = blocks;
              for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
                run_block([&] { std::apply(body, values); });
            };
          }};
}

}  // namespace

const Kernel* find_kernel(const std::string& name) {
  static const std::vector<Kernel> all = {
      kernel("write_pattern", write_pattern),
      kernel("compare_pattern", compare_pattern, 3),
      kernel("combine_atomically", combine_atomically),
      kernel("exchange_in_block", exchange_in_block, 0, run_together),
      kernel("compute_single", compute_single),
      kernel("compute_double", compute_double),
      kernel("advance", advance),
      kernel("write_matrices", write_matrices),
      kernel("multiply_matrices", multiply_matrices, 1),
  };
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Kernel& each) { return each.name == name; });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace cpu_gpu
