#include "state/counters.h"

#include <climits>
#include <utility>

#include "base/memory.h"
#include "driver/driver.h"

namespace cudatrace::state {
namespace {

using namespace driver::layout;

using Word = std::uintptr_t;

template <typename T = Word>
T load(Word address) {
  return __atomic_load_n(reinterpret_cast<const T*>(address), __ATOMIC_ACQUIRE);
}

template <typename T = Word>
std::optional<T> peek(Word address) {
  T value = 0;
  return read_memory(address, &value, sizeof value) == sizeof value ? std::optional(value) : std::nullopt;
}

template <typename T = Word>
std::optional<T> read(Word address, Access access) {
  return access == Access::direct ? load<T>(address) : peek<T>(address);
}

[[gnu::cold, gnu::noinline]] bool can_read_entry(Word entry) {
  return peek(entry) && peek(entry + kEntryLap);
}

Word word_of(const void* handle) { return reinterpret_cast<Word>(handle); }

std::optional<std::uint64_t> id_of(CUstream stream) {
  unsigned long long id = 0;
  return CT_DRIVER(cuStreamGetId)(stream, &id) == CUDA_SUCCESS ? std::optional(id) : std::nullopt;
}

// The only place among the first words of a stream's object whose value passes the test.
std::optional<std::size_t> only_offset(Word object, auto test) {
  std::array<Word, kStreamReach / sizeof(Word)> words{};
  const std::size_t count = read_memory(object, words.data(), sizeof words) / sizeof(Word);
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < count; ++i) {
    if (test(words[i]) && std::exchange(found, i * sizeof(Word))) return std::nullopt;
  }
  return found;
}

}  // namespace

std::optional<driver::StreamLayout> find_layout(CUcontext context, CUstream stream) {
  const Word object = peek(word_of(stream)).value_or(0);
  const auto id = id_of(stream);
  if (!id || peek(object + kStreamContext) != word_of(context)) return std::nullopt;
  const auto id_at = only_offset(object, [&](Word word) { return word == *id; });
  const auto tail_at = only_offset(object, [&](Word word) {
    return word != 0 && peek(word + kTailContext) == word_of(context) &&
           peek(word + kTailEntries) == word + kTailOwnEntries;
  });
  return id_at && tail_at ? std::optional(driver::StreamLayout{*id_at, *tail_at}) : std::nullopt;
}

[[gnu::always_inline]] inline Word Counters::base_of(const Root& root, CUcontext context,
                                                     CUstream stream) const {
  if (root.key) return word_of(pthread_getspecific(*root.key));
  return stream == CU_STREAM_LEGACY ? word_of(context) : word_of(stream);
}

[[gnu::cold]] void Counters::locate(const driver::StreamLayout& layout, CUcontext context, CUstream stream) {
  searched_ = true;
  const auto id = id_of(stream);
  if (!id) return;
  const auto search = [&](std::optional<pthread_key_t> key, std::size_t reach) {
    const Word base = base_of({key}, context, stream);
    for (std::size_t offset = 0; base != 0 && object_ == 0 && offset < reach; offset += sizeof(Word)) {
      const Word object = peek(base + offset).value_or(0);
      if (peek(object + kStreamContext) != word_of(context) || peek(object + layout.id) != id) continue;
      const Word tail = peek(object + layout.tail).value_or(0);
      if (peek(tail + kTailContext) != word_of(context) || !peek(tail + kTailEntries)) continue;
      root_ = {key, offset};
      object_ = object;
      tail_ = tail;
    }
  };
  if (stream != CU_STREAM_PER_THREAD)
    return search({}, stream == CU_STREAM_LEGACY ? kContextReach : sizeof(Word));
  for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; ++key) search(key, kThreadValueReach);
}

// Walks down from what the launch has just shown to be alive. 0 unless the tail has exactly one entry.
[[gnu::always_inline]] inline Word Counters::only_entry(const driver::StreamLayout& layout, CUcontext context,
                                                        CUstream stream) {
  if (!searched_) locate(layout, context, stream);
  const Word base = object_ != 0 ? base_of(root_, context, stream) : 0;
  if (base == 0 || load(base + root_.offset) != object_ || load(object_ + layout.tail) != tail_ ||
      load<std::uint32_t>(tail_ + kTailCount) != 1)
    return 0;
  const Word entries = load(tail_ + kTailEntries);
  if (entries != entries_ && !can_read_entry(entries)) return 0;
  return entries_ = entries;
}

[[gnu::cold]] Counters::Slot* Counters::learn_slot(Word address) {
  if (slot_count_ == kMostSlots || peek(address + kSlotStream) != object_) return nullptr;
  const Word semaphore = peek(address + kSlotSemaphore).value_or(0);
  const Word counter = peek(semaphore + kSemaphoreCounter).value_or(0);
  const auto value = peek<std::uint32_t>(counter);
  if (!value || !peek(address + kSlotLap)) return nullptr;
  return &(slots_[slot_count_++] = {address, peek(address + kSlotPrevious).value_or(0), counter, *value});
}

[[gnu::always_inline]] inline Counters::Slot* Counters::slot_at(Word address) {
  // The slots were learnt in the ring's order, and a launch finds most of this table out of the cache.
  const std::size_t next = last_ != nullptr ? last_ - slots_.data() + 1 : 0;
  if (next < slot_count_ && slots_[next].address == address) [[likely]]
    return &slots_[next];
  for (std::size_t i = 0; i < slot_count_; ++i) {
    if (slots_[i].address == address) return &slots_[i];
  }
  return learn_slot(address);
}

[[gnu::hot]] std::optional<Count> Counters::last_launch(const driver::StreamLayout& layout, CUcontext context,
                                                        CUstream stream) {
  const Word entry = only_entry(layout, context, stream);
  if (entry == 0 || load<std::uint32_t>(entry + kEntryKind) != kLaunchKind) return std::nullopt;
  Slot* slot = slot_at(load(entry + kEntrySlot));
  // Another thread may be changing the entry, which can then have one launch's slot and another's lap.
  const std::uint64_t lap = load(entry + kEntryLap);
  if (slot == nullptr || load(slot->address + kSlotLap) != lap) return std::nullopt;
  if (lap <= slot->lap) {
    stood_still_ = true;
    return std::nullopt;
  }
  // The first launch after the last counted one cannot be later than this one.
  const bool own =
      last_ != nullptr && slot->previous == last_->address && load(last_->address + kSlotLap) == last_->lap;
  slot->lap = lap;
  last_ = slot;
  return Count{static_cast<std::uint8_t>(slot - slots_.data()), finished_value(lap), own};
}

[[gnu::hot]] bool Counters::look(Access access) {
  for (std::size_t i = 0; i < kMostSlots; ++i) {
    Seen& seen = seen_[i];
    if (!seen.expected || seen.value == *seen.expected) continue;
    const auto value = read<std::uint32_t>(slots_[i].counter, access);
    if (!value) continue;
    if (!has_reached(*value, seen.value)) return false;
    // Work that cudatrace does not count takes slots too, so the counter may be ahead; but not of its slot.
    const bool ahead = !has_reached(*seen.expected, *value);
    const auto lap = ahead ? read(slots_[i].address + kSlotLap, access) : std::nullopt;
    if (lap && !has_reached(finished_value(*lap), *value)) return false;
    seen.value = ahead ? *seen.expected : *value;
  }
  return true;
}

}  // namespace cudatrace::state
