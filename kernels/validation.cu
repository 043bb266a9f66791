// The kernels of `cudatrace doctor`. They keep to what every GPU since Kepler can do, because they
// also ship as PTX of an old version; the build checks that.
#include "reference.h"

using cudatrace::kernels::arithmetic_digest;
using cudatrace::kernels::AtomicTotals;
using cudatrace::kernels::kArithmeticInputs;
using cudatrace::kernels::kBlockSize;
using cudatrace::kernels::kWarpSize;
using cudatrace::kernels::Pattern;
using cudatrace::kernels::PatternReport;
using cudatrace::kernels::scramble;

namespace {
__device__ std::uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ std::uint32_t thread_count() { return gridDim.x * blockDim.x; }
}  // namespace

// In this kernel and the next, `count` is at most 2^31, so that the index cannot wrap.
extern "C" __global__ void write_pattern(std::uint32_t* words, std::uint32_t count, Pattern pattern) {
  for (std::uint32_t i = thread_index(); i < count; i += thread_count()) words[i] = pattern.at(i);
}

extern "C" __global__ void compare_pattern(const std::uint32_t* words, std::uint32_t count, Pattern pattern,
                                           PatternReport* report) {
  std::uint32_t checked = 0;
  for (std::uint32_t i = thread_index(); i < count; i += thread_count()) {
    ++checked;
    if (words[i] == pattern.at(i)) continue;
    atomicAdd(&report->wrong, 1U);
    atomicMin(&report->first_wrong, i);
  }
  atomicAdd(&report->checked, checked);
}

extern "C" __global__ void combine_atomically(AtomicTotals* totals) {
  const std::uint32_t value = scramble(thread_index());
  atomicAdd(&totals->wide_sum, static_cast<unsigned long long>(value));
  atomicAdd(&totals->sum, value);
  atomicMax(&totals->maximum, value);
  atomicXor(&totals->parity, value);
  // One attempt each: a loop here could spin for ever on a faulty GPU.
  if (atomicCAS(&totals->lock, 0U, 1U) == 0) atomicAdd(&totals->lock_winners, 1U);
}

// Each thread ends with the value of its mirror image in the block, plus the block's sum.
extern "C" __global__ void exchange_in_block(std::uint32_t* results) {
  __shared__ std::uint32_t values[kBlockSize];
  __shared__ std::uint32_t block_sum;
  std::uint32_t sum = scramble(thread_index());
  values[threadIdx.x] = sum;
  if (threadIdx.x == 0) block_sum = 0;
  __syncthreads();
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x % kWarpSize == 0) atomicAdd(&block_sum, sum);
  __syncthreads();
  results[thread_index()] = values[kBlockSize - 1 - threadIdx.x] + block_sum;
}

extern "C" __global__ void compute_single(std::uint32_t* digests) {
  digests[thread_index()] = arithmetic_digest<float>(thread_index() % kArithmeticInputs);
}

extern "C" __global__ void compute_double(std::uint32_t* digests) {
  digests[thread_index()] = arithmetic_digest<double>(thread_index() % kArithmeticInputs);
}

// The result depends on the number and the order of the steps.
extern "C" __global__ void advance(std::uint32_t* words, std::uint32_t step) {
  words[thread_index()] = scramble(words[thread_index()] + step);
}
