#include "report/tally.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace cudatrace::report {
namespace {

// Findings that were taken back give their place back, but only so many times.
constexpr int kRefills = 10;

std::size_t key_of(const Finding& finding) {
  const bool own_key = !finding.repeat_key.empty();
  return std::hash<std::string>()(fmt::format("{} {} {} {}", static_cast<int>(finding.id),
                                              static_cast<int>(finding.severity),
                                              static_cast<unsigned>(own_key ? StackId::none : finding.stack),
                                              own_key ? finding.repeat_key : finding.summary));
}

std::size_t index_of(FindingNumber number) { return static_cast<std::size_t>(number) - 1; }

}  // namespace

Tally::Entry* Tally::standing_entry(FindingNumber number) {
  const std::size_t index = index_of(number);
  return index < entries_.size() && !entries_[index].superseded ? &entries_[index] : nullptr;
}

void Tally::supersede(Entry& earlier, Severity by) {
  earlier.superseded = true;
  if (!std::exchange(earlier.over, true)) --kinds_[{earlier.id, earlier.severity}].standing;
  // The next failure of this kind may be for real, and must not pass as a repeat of one that was not.
  if (by < earlier.severity) numbers_.erase(earlier.key);
}

std::optional<std::string> Tally::release(FindingNumber number) {
  const std::lock_guard lock(mutex_);
  Entry* entry = standing_entry(number);
  if (entry == nullptr || std::exchange(entry->over, true)) return std::nullopt;
  --kinds_[{entry->id, entry->severity}].standing;
  return entry->summary;
}

bool Tally::stands(FindingNumber number) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = standing_entry(number);
  return entry != nullptr && !entry->over;
}

std::vector<FindingNumber> Tally::standing_errors() {
  const std::lock_guard lock(mutex_);
  std::vector<FindingNumber> numbers;
  for (std::uint32_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].severity == Severity::error && !entries_[i].over) numbers.push_back(FindingNumber{i + 1});
  }
  return numbers;
}

Tally::Admission Tally::admit(const Finding& finding, bool shown, bool past_caps) {
  const std::size_t key = key_of(finding);
  const std::lock_guard lock(mutex_);
  // Without this finding an earlier one would stand in the log, so it is no repeat and needs no quota.
  const bool replaces = past_caps || std::ranges::any_of(finding.supersedes, [&](FindingNumber number) {
                          return standing_entry(number) != nullptr;
                        });
  if (const auto earlier = numbers_.find(key); earlier != numbers_.end() && !replaces) {
    return {Verdict::repeat, earlier->second};
  }

  Kind& kind = kinds_[{finding.id, finding.severity}];
  const bool is_note = finding.severity == Severity::note;
  const int quota = is_note ? kNoteQuota : kQuota;
  const bool in_quota = (kind.standing < quota || replaces) && kind.written < quota * kRefills;
  // Notes leave half of the room to errors and warnings, unless they take one back.
  const bool fits = is_note && !replaces ? in_quota && entries_.size() < kCapacity / 2
                                         : (past_caps || kind.written < (replaces ? 2 : 1) * kBriefQuota) &&
                                               entries_.size() < kCapacity;
  if (!fits) {
    ++dropped_;
    return {std::exchange(kind.overflowed, true) ? Verdict::drop : Verdict::first_drop};
  }

  const Admission admission{in_quota || replaces ? Verdict::write : Verdict::write_briefly,
                            static_cast<FindingNumber>(entries_.size() + 1)};
  for (const FindingNumber number : finding.supersedes) {
    if (Entry* earlier = standing_entry(number)) supersede(*earlier, finding.severity);
  }
  ++kind.standing;
  ++kind.written;
  numbers_[key] = admission.number;
  counts_.at(entries_.size()) = 1;
  entries_.push_back({finding.id, finding.summary, finding.severity, key, shown});
  return admission;
}

std::uint64_t Tally::count(FindingNumber number) {
  const std::size_t index = index_of(number);
  if (index >= kCapacity || counts_[index].load(std::memory_order_relaxed) == 0) return 0;
  return counts_[index].fetch_add(1, std::memory_order_relaxed) + 1;
}

std::vector<Tally::Repeated> Tally::repeated() {
  const std::lock_guard lock(mutex_);
  std::vector<Repeated> all;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (const std::uint64_t count = counts_[index]; count > 1) {
      all.push_back({static_cast<FindingNumber>(index + 1), count, entry.shown && !entry.superseded, entry.id,
                     entry.summary});
    }
  }
  return all;
}

}  // namespace cudatrace::report
