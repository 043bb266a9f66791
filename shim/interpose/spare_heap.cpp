// The linker leads all of this library's calls of the allocator here, those of its C++ runtime too.
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <malloc.h>
#include <sys/mman.h>

#include "base/crashed.h"

namespace {

using cudatrace::crashed;

constexpr std::size_t kHeapBytes = 256 << 20;
constexpr std::size_t kAlignment = alignof(std::max_align_t);

// Only one thread ever reports, but others may later free what it has put into shared tables.
constinit std::atomic<char*> heap = nullptr;
constinit std::size_t used = 0;

bool is_spare(const void* block) {
  const auto start = reinterpret_cast<std::uintptr_t>(heap.load(std::memory_order_relaxed));
  return start != 0 && reinterpret_cast<std::uintptr_t>(block) - start < kHeapBytes;
}

std::size_t& size_of_spare(void* block) { return static_cast<std::size_t*>(block)[-1]; }

// Nothing is reused, so all comes zeroed.
void* take(std::size_t bytes, std::size_t alignment = kAlignment) {
  if (heap == nullptr) {
    void* memory =
        mmap(nullptr, kHeapBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, kHeapBytes, MADV_DONTDUMP);
    heap = static_cast<char*>(memory);
  }
  const std::size_t start = (used + sizeof bytes + alignment - 1) / alignment * alignment;
  if (start > kHeapBytes || bytes > kHeapBytes - start) return nullptr;
  used = start + bytes;
  size_of_spare(heap + start) = bytes;
  return heap + start;
}

}  // namespace

extern "C" {

void* __real_malloc(std::size_t bytes);
void* __real_calloc(std::size_t count, std::size_t bytes);
void* __real_aligned_alloc(std::size_t alignment, std::size_t bytes);
void* __real_realloc(void* block, std::size_t bytes);
void __real_free(void* block);

void* __wrap_malloc(std::size_t bytes) { return crashed ? take(bytes) : __real_malloc(bytes); }

void* __wrap_calloc(std::size_t count, std::size_t bytes) {
  return crashed ? take(count * bytes) : __real_calloc(count, bytes);
}

void* __wrap_aligned_alloc(std::size_t alignment, std::size_t bytes) {
  return crashed ? take(bytes, std::max(alignment, kAlignment)) : __real_aligned_alloc(alignment, bytes);
}

void* __wrap_realloc(void* block, std::size_t bytes) {
  if (!crashed && !is_spare(block)) return __real_realloc(block, bytes);
  void* moved = __wrap_malloc(bytes);
  if (moved != nullptr && block != nullptr)
    std::memcpy(moved, block,
                std::min(bytes, is_spare(block) ? size_of_spare(block) : malloc_usable_size(block)));
  return moved;
}

void __wrap_free(void* block) {
  if (!crashed && !is_spare(block)) __real_free(block);
}
}
