// Runs of GPU pages with unmapped addresses on both sides: the guard's use of the driver's virtual memory.
#pragma once

#include <cstdint>
#include <optional>

#include <cuda.h>

namespace cudatrace::instrument::guard {

constexpr std::uint64_t round_up(std::uint64_t bytes, std::uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// How one GPU's pages are made.
struct PageKind {
  CUmemAllocationProp properties{};
  std::size_t bytes = 0;
};

// Empty if the GPU or its driver has no virtual memory.
std::optional<PageKind> page_kind_of(int device);

// A plain value, which owns nothing by itself.
struct Pages {
  CUdeviceptr first = 0;
  std::uint64_t bytes = 0;
  CUmemGenericAllocationHandle memory = 0;

  static std::optional<Pages> create(const PageKind& kind, std::uint64_t bytes);
  // Takes `memory` over, even if it fails.
  static std::optional<Pages> map(CUmemGenericAllocationHandle memory, std::uint64_t bytes, int device);

  std::uint64_t end() const { return first + bytes; }
  bool open_to(int device) const;
  // Gives the memory back. The addresses stay reserved, and fault.
  void unmap() const;
  void unreserve() const;
};

}  // namespace cudatrace::instrument::guard
