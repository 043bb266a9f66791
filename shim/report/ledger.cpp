#include "report/ledger.h"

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

Ledger::Entry* Ledger::standing_entry(FindingNumber number) {
  const std::size_t index = index_of(number);
  return index < entries_.size() && !entries_[index].superseded ? &entries_[index] : nullptr;
}

void Ledger::supersede(Entry& earlier, Severity by) {
  earlier.superseded = true;
  if (by >= earlier.severity) return;
  // The next failure of this kind may be for real, and must not pass as a repeat of one that was not.
  numbers_.erase(earlier.key);
  --kinds_[{earlier.id, earlier.severity}].standing;
}

Ledger::Admission Ledger::admit(const Finding& finding, bool shown) {
  const std::size_t key = key_of(finding);
  const std::lock_guard lock(mutex_);
  // Without this finding an earlier one would stand in the log, so it is no repeat and needs no quota.
  const bool replaces = std::any_of(finding.supersedes.begin(), finding.supersedes.end(),
                                    [&](FindingNumber number) { return standing_entry(number) != nullptr; });
  if (const auto earlier = numbers_.find(key); earlier != numbers_.end() && !replaces) {
    return {Verdict::repeat, earlier->second};
  }

  Kind& kind = kinds_[{finding.id, finding.severity}];
  const int quota = finding.severity == Severity::note ? kNoteQuota : kQuota;
  if ((kind.standing >= quota && !replaces) || kind.written >= quota * kRefills ||
      entries_.size() == kCapacity) {
    ++dropped_;
    return {std::exchange(kind.overflowed, true) ? Verdict::drop : Verdict::first_drop};
  }

  Admission admission{Verdict::write, static_cast<FindingNumber>(entries_.size() + 1)};
  for (const FindingNumber number : finding.supersedes) {
    if (Entry* earlier = standing_entry(number)) {
      admission.replaces_shown |= earlier->shown;
      supersede(*earlier, finding.severity);
    }
  }
  ++kind.standing;
  ++kind.written;
  numbers_[key] = admission.number;
  counts_.at(entries_.size()) = 1;
  entries_.push_back({finding.id, finding.summary, finding.severity, key, shown});
  return admission;
}

std::uint64_t Ledger::count(FindingNumber number) {
  const std::size_t index = index_of(number);
  if (index >= kCapacity || counts_[index].load(std::memory_order_relaxed) == 0) return 0;
  return counts_[index].fetch_add(1, std::memory_order_relaxed) + 1;
}

std::vector<Ledger::Repeated> Ledger::repeated() {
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
