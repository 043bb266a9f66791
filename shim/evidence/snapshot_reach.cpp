#include "evidence/snapshot_reach.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "snapshot/snapshot.h"

namespace cudatrace::evidence {
namespace {

constexpr std::uint64_t kWord = sizeof(std::uint64_t);
constexpr std::uint64_t kPieceBytes = 1 << 20;
// A table may have millions of pointers into one block. Those this close together count as one.
constexpr std::uint64_t kClose = 4096;

}  // namespace

std::vector<Range> RangeSet::add(Range range) {
  if (range.bytes == 0) return {};
  auto each = ends_.upper_bound(range.start);
  if (each != ends_.begin() && std::prev(each)->second >= range.start) --each;
  if (each != ends_.end() && each->first <= range.start && each->second >= range.end()) return {};
  std::vector<Range> fresh;
  std::uint64_t start = range.start;
  std::uint64_t covered = range.start;
  for (; each != ends_.end() && each->first <= range.end(); each = ends_.erase(each)) {
    if (each->first > covered) fresh.push_back({covered, each->first - covered});
    start = std::min(start, each->first);
    covered = each->second;
  }
  if (covered < range.end()) fresh.push_back({covered, range.end() - covered});
  ends_[start] = std::max(covered, range.end());
  return fresh;
}

std::vector<Range> RangeSet::ranges() const {
  std::vector<Range> all;
  all.reserve(ends_.size());
  for (const auto& [start, end] : ends_) all.push_back({start, end - start});
  return all;
}

// A pool whose parts are unknown is one huge block. Cutting it at each pointer gives each part its share.
void Reach::want(std::uint64_t pointer, Range block) {
  for (const Range& part : known_.add(block)) {
    waiting_[part.start] = part.end();
    found_more_ = true;
  }
  const std::uint64_t cut = pointer / kWord * kWord;
  const auto after = waiting_.upper_bound(cut);
  if (after == waiting_.begin() || taken_.size() + waiting_.size() >= most_ranges_ / 2) return;
  auto& [start, end] = *std::prev(after);
  if (cut >= end || cut - start < kClose) return;
  waiting_[cut] = std::exchange(end, cut);
  found_more_ = true;
}

std::vector<Range> Reach::take_share(std::uint64_t budget) {
  std::vector<Range> wanted = left_out();
  std::ranges::stable_sort(wanted, {}, &Range::bytes);
  std::vector<Range> share;
  for (std::size_t sharers = wanted.size(); const Range& range : wanted) {
    const std::uint64_t bytes = std::min(range.bytes, budget / sharers-- / kWord * kWord);
    if (bytes == 0 || taken_.size() >= most_ranges_) continue;
    waiting_.erase(range.start);
    if (bytes < range.bytes) waiting_[range.start + bytes] = range.end();
    budget -= bytes;
    bytes_left_ -= bytes;
    share.push_back(taken_.emplace_back(Range{range.start, bytes}));
  }
  return share;
}

void Reach::search(Range range, const World& world) {
  std::vector<std::uint64_t> words;
  Range last_block;
  std::uint64_t last = 0;
  for (std::uint64_t at = (range.start + kWord - 1) / kWord * kWord; at + kWord <= range.end();
       at += kPieceBytes) {
    ran_out_of_time_ = ran_out_of_time_ || !world.has_time();
    if (ran_out_of_time_) return;
    words.resize(std::min(kPieceBytes, range.end() - at) / kWord);
    const std::size_t count = world.read(at, std::as_writable_bytes(std::span(words))) / kWord;
    for (const std::uint64_t word : std::span(words).first(count)) {
      // Gigabytes of weights pass through here, and nearly all of them end at this line.
      if (word == 0 || word >= snapshot::kEndOfAddresses) continue;
      if (word - last < kClose && word < last_block.end()) continue;
      const std::optional<Range> block = world.block_at(word);
      if (!block) continue;
      want(word, *block);
      last_block = *block;
      last = word;
    }
    if (count < words.size()) return;
  }
}

std::vector<Range> Reach::follow(std::span<const std::string_view> roots, const World& world) {
  std::vector<Range> blocks;
  for (const std::string_view bytes : roots) {
    for (std::size_t at = 0; at + kWord <= bytes.size(); at += kWord) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at], kWord);
      const std::optional<Range> block = world.block_at(word);
      if (!block) continue;
      want(word, *block);
      if (blocks.empty() || blocks.back() != *block) blocks.push_back(*block);
    }
  }
  while (!waiting_.empty()) {
    std::uint64_t wanted = 0;
    for (const auto& [start, end] : waiting_) wanted += end - start;
    // While pointers keep turning up, half is kept for what the next ones lead to.
    const bool keeps_half = std::exchange(found_more_, false) && wanted > bytes_left_;
    const std::vector<Range> share = take_share(keeps_half ? bytes_left_ / 2 : bytes_left_);
    if (share.empty() && !keeps_half) break;
    for (const Range& each : share) search(each, world);
  }
  return blocks;
}

void Reach::take_if_room(Range range) {
  if (range.bytes > bytes_left_) return;
  for (const Range& part : known_.add(range)) {
    if (taken_.size() >= most_ranges_) return;
    taken_.push_back(part);
    bytes_left_ -= part.bytes;
  }
}

std::vector<Range> Reach::left_out() const {
  std::vector<Range> all;
  all.reserve(waiting_.size());
  for (const auto& [start, end] : waiting_) all.push_back({start, end - start});
  return all;
}

}  // namespace cudatrace::evidence
