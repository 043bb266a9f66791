// Host memory that the GPU writes markers to. It stays readable after a fault has ended the context.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include <cuda.h>

namespace cudatrace::state {

// A stream write sets only `value`. A marker kernel also sets `proof`, to the same number, if it found
// every multiprocessor running.
struct MarkerWord {
  std::uint32_t value = 0;
  std::uint32_t proof = 0;
};

// A run of pages, and which of its words are free.
class MarkerPages {
 public:
  explicit MarkerPages(std::size_t words);
  ~MarkerPages();
  MarkerPages(const MarkerPages&) = delete;
  MarkerPages& operator=(const MarkerPages&) = delete;

  void* host() const { return words_; }
  std::size_t bytes() const { return count_ * sizeof(*words_); }
  void mapped_at(CUdeviceptr device) { device_ = device; }
  // For pages that stay pinned: the driver would refuse whatever was next mapped at their address.
  void keep_mapped() { kept_ = true; }

 private:
  friend class MarkerWords;
  MarkerWord* words_;
  std::size_t count_;
  CUdeviceptr device_ = 0;
  bool kept_ = false;
  std::mutex mutex_;
  std::map<std::size_t, std::size_t> free_;  // first word, count
};

// Some zeroed words of a MarkerPages. Keep it for as long as the GPU may write to them.
class MarkerWords {
 public:
  // Null if the pages have no room.
  static std::shared_ptr<MarkerWords> take(const std::shared_ptr<MarkerPages>& pages, std::size_t count);
  ~MarkerWords();
  MarkerWords(const MarkerWords&) = delete;
  MarkerWords& operator=(const MarkerWords&) = delete;

  std::size_t size() const { return count_; }
  std::uint32_t read(std::size_t index) const {
    return __atomic_load_n(&pages_->words_[first_ + index].value, __ATOMIC_ACQUIRE);
  }
  std::uint32_t read_proof(std::size_t index) const {
    return __atomic_load_n(&pages_->words_[first_ + index].proof, __ATOMIC_ACQUIRE);
  }
  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(pages_->words_ + first_, count_));
  }
  void write(std::size_t index, std::uint32_t value) {
    __atomic_store_n(&pages_->words_[first_ + index].value, value, __ATOMIC_RELEASE);
  }
  CUdeviceptr address(std::size_t index) const {
    return pages_->device_ + (first_ + index) * sizeof(MarkerWord);
  }

 private:
  MarkerWords(std::shared_ptr<MarkerPages> pages, std::size_t first, std::size_t count)
      : pages_(std::move(pages)), first_(first), count_(count) {}

  std::shared_ptr<MarkerPages> pages_;
  std::size_t first_;
  std::size_t count_;
};

}  // namespace cudatrace::state
