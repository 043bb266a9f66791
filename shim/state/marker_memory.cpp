#include "state/marker_memory.h"

#include <algorithm>
#include <new>

#include <sys/mman.h>

namespace cudatrace::state {

// Pages of our own, because a device reset frees the ones that the driver allocates.
MarkerPages::MarkerPages(std::size_t words) : count_(words), free_{{0, words}} {
  void* pages = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  // After a fork, copy-on-write would part the page that we read from the one that the GPU writes.
  madvise(pages, bytes(), MADV_DONTFORK);
  words_ = static_cast<MarkerWord*>(pages);
}

MarkerPages::~MarkerPages() {
  if (!kept_) munmap(words_, bytes());
}

std::shared_ptr<MarkerWords> MarkerWords::take(const std::shared_ptr<MarkerPages>& pages, std::size_t count) {
  const std::lock_guard lock(pages->mutex_);
  const auto run = std::ranges::find_if(pages->free_, [&](const auto& each) { return each.second >= count; });
  if (run == pages->free_.end()) return nullptr;
  const auto [first, length] = *run;
  pages->free_.erase(run);
  if (length > count) pages->free_.emplace(first + count, length - count);
  std::fill_n(pages->words_ + first, count, MarkerWord{});
  return std::shared_ptr<MarkerWords>(new MarkerWords(pages, first, count));
}

MarkerWords::~MarkerWords() {
  const std::lock_guard lock(pages_->mutex_);
  auto& free = pages_->free_;
  const auto join_with_next = [&](auto run) {
    const auto next = std::next(run);
    if (next == free.end() || run->first + run->second != next->first) return;
    run->second += next->second;
    free.erase(next);
  };
  const auto run = free.emplace(first_, count_).first;
  join_with_next(run);
  if (run != free.begin()) join_with_next(std::prev(run));
}

}  // namespace cudatrace::state
