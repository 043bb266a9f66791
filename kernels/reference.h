// What the validation kernels compute, written once for the GPU and for the host that checks it.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define CT_HOST_DEVICE __host__ __device__
#else
#define CT_HOST_DEVICE
#endif

namespace cudatrace::kernels {

// Every kernel is launched with blocks of this many threads.
constexpr unsigned kBlockSize = 256;
constexpr unsigned kWarpSize = 32;

// One to one, so a wrong bit is never lost on its way through.
CT_HOST_DEVICE inline std::uint32_t scramble(std::uint32_t value) {
  value = (value ^ (value >> 16)) * 0x9e3779b1U;
  value = (value ^ (value >> 13)) * 0x85ebca6bU;
  return value ^ (value >> 16);
}

// The contents of a buffer of 32-bit words. With a mask of 0, every word is `flip`.
struct Pattern {
  std::uint32_t seed = 1;
  std::uint32_t mask = ~0U;
  std::uint32_t flip = 0;

  CT_HOST_DEVICE std::uint32_t at(std::uint32_t index) const {
    return (scramble(index + seed) & mask) ^ flip;
  }
};

struct PatternReport {
  std::uint32_t checked = 0;
  std::uint32_t wrong = 0;
  std::uint32_t first_wrong = ~0U;
};

// What all the threads of a grid combine with atomic operations. Each contributes scramble(its index).
struct AtomicTotals {
  unsigned long long wide_sum = 0;
  std::uint32_t sum = 0;
  std::uint32_t maximum = 0;
  std::uint32_t parity = 0;
  std::uint32_t lock = 0;
  std::uint32_t lock_winners = 0;
};

template <typename Real>
CT_HOST_DEVICE std::uint32_t folded_bits(Real value) {
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  return static_cast<std::uint32_t>(bits ^ (bits >> 32));
}

// A digest of a chain of operations that IEEE 754 rounds exactly, so every processor must agree on
// every bit. No product is followed by a sum, which a compiler would be free to fuse.
template <typename Real>
CT_HOST_DEVICE std::uint32_t arithmetic_digest(std::uint32_t input) {
  Real value = 1;
  std::uint32_t digest = input;
  for (int round = 0; round < 64; ++round) {
    const auto operand = static_cast<Real>((digest >> 12) + 1);
    value = std::fma(value, value + operand, operand);
    digest = scramble(digest ^ folded_bits(value));
    value = std::sqrt(value * operand) / operand;
    digest = scramble(digest ^ folded_bits(value));
  }
  return digest;
}

// The threads of a grid share this many inputs, which keeps the host's part short.
constexpr std::uint32_t kArithmeticInputs = 1021;

// The tensor check multiplies a kMatrixSize x kMatrixDepth matrix by the transpose of another. The
// two lie one after the other, by rows.
constexpr unsigned kMatrixSize = 768;
constexpr unsigned kMatrixDepth = 32;
constexpr unsigned kTileSize = 16;

// Small integers, so that half-precision inputs and single-precision sums are exact.
CT_HOST_DEVICE inline int matrix_element(std::uint32_t index) {
  return static_cast<int>(scramble(index) % 31) - 15;
}

}  // namespace cudatrace::kernels
