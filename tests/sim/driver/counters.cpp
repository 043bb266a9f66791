#include "counters.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>

#include <pthread.h>
#include <sys/mman.h>

namespace sim {
namespace {

constexpr std::size_t kRing = 8;
constexpr std::size_t kCounterBytes = 2 << 20;
constexpr std::uint64_t kSoundLaunches = 100;  // before the counters go wrong, if they are to

bool is(std::string_view mode) {
  static const char* const chosen = std::getenv("CUDASIM_COUNTERS");
  return chosen != nullptr && mode == chosen;
}

// A struct whose fields go by their offsets. Other threads read them without the driver's lock.
template <std::size_t kBytes>
struct Raw {
  std::array<std::atomic<std::uintptr_t>, kBytes / 8> words{};

  std::atomic<std::uintptr_t>& operator[](std::size_t offset) { return words[offset / 8]; }
};

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

struct Slot {
  Raw<200> fields;
  Raw<32> semaphore;
  std::uint32_t* counter = nullptr;
};

void set(std::uint32_t* counter, std::uint64_t value) {
  __atomic_store_n(counter, static_cast<std::uint32_t>(value), __ATOMIC_RELEASE);
}

struct Counted {
  std::uint32_t* counter = nullptr;
  std::uint64_t finished = 0;
  std::weak_ptr<Counted> dependent;  // the launch right behind it, if that is one

  // As on an H200: the ring fills with dependent launches, and a misaligned store lets its kernel finish.
  void fail(CUresult fault) const {
    auto next = dependent.lock();
    if (next && fault == CUDA_ERROR_MISALIGNED_ADDRESS) set(counter, finished);
    for (std::size_t ahead = 1; next && ahead < kRing; ++ahead, next = next->dependent.lock())
      set(next->counter, next->finished - 1);
  }
};

}  // namespace

// A context's slots. Those of a stream that has gone are given to the next, and count on from where they
// were.
struct SlotPool {
  std::uint32_t* counters = nullptr;
  std::deque<Slot> slots;
  std::mutex mutex;  // a per-thread stream goes without the driver's lock
  std::vector<Slot*> spare;
  std::uint64_t launches = 0;

  Slot* take() {
    const std::lock_guard lock(mutex);
    if (spare.empty()) spare.push_back(&make());
    Slot* slot = spare.back();
    spare.pop_back();
    return slot;
  }

 private:
  Slot& make() {
    require(slots.size() < kCounterBytes / 8, CUDA_ERROR_OUT_OF_MEMORY);
    Slot& slot = slots.emplace_back();
    slot.counter = &counters[2 * slots.size() - 1];
    slot.fields[24] = address_of(&slot.semaphore);
    slot.semaphore[16] = address_of(slot.counter);
    if (is("wrapping")) set(slot.counter, 4 * (slot.fields[96] = (1U << 30) - 3) + 2);
    return slot;
  }
};

struct StreamRecord {
  Raw<1024> object;
  Raw<200> tail;
  std::shared_ptr<SlotPool> pool;
  std::array<Slot*, kRing> ring{};
  std::size_t next = 0;
  std::weak_ptr<Counted> last;

  ~StreamRecord() {
    const std::lock_guard lock(pool->mutex);
    pool->spare.insert(pool->spare.end(), ring.begin(), ring.end());
  }
};

void open_counters(Context& context) {
  context.slots = std::make_shared<SlotPool>();
  context.slots->counters = static_cast<std::uint32_t*>(
      mmap(nullptr, kCounterBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void close_counters(Context& context) {
  if (const auto pool = std::exchange(context.slots, nullptr)) munmap(pool->counters, kCounterBytes);
}

void add_record(Stream& stream) {
  StreamRecord& record = *(stream.record = std::make_shared<StreamRecord>());
  record.pool = stream.context->slots;
  for (Slot*& slot : record.ring) slot = record.pool->take();
  for (std::size_t i = 0; i < kRing; ++i) {
    record.ring[i]->fields[40] = address_of(&record.object);
    record.ring[i]->fields[48] = address_of(record.ring[(i + kRing - 1) % kRing]);
  }
  const std::size_t shift = is("moved") ? 72 : 0;
  record.object[16] = record.tail[8] = address_of(stream.context);
  record.object[336 + shift] = stream.id;
  record.object[616 + shift] = address_of(&record.tail);
  record.tail[24] = address_of(&record.tail[40]);
  stream.object = is("absent") ? 8 : address_of(&record.object);
}

void make_default(Stream& stream) { stream.context->words[104 / 8] = stream.object; }

void make_per_thread(Stream& stream) {
  using Value = Raw<64>;
  static const pthread_key_t key = [] {
    pthread_key_t created = 0;
    pthread_key_create(&created, [](void* value) { delete static_cast<Value*>(value); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new Value);
  (*static_cast<Value*>(pthread_getspecific(key)))[24] = stream.object;
}

void submit_launch(Stream& stream, Work kernel, bool dependent) {
  wait_for_room(stream);
  StreamRecord& record = *stream.record;
  const bool wrong = ++record.pool->launches > kSoundLaunches;
  Slot& slot = *record.ring[record.next++ % kRing];
  const std::uint64_t lap = wrong && is("repeating") ? slot.fields[96].load() : ++slot.fields[96];
  const std::uint64_t finished = 4 * lap + 2 + (wrong && is("jumping") ? 4000 : 0);
  const bool moves = !(wrong && is("stopping"));
  const auto counted = std::make_shared<Counted>(Counted{slot.counter, finished});
  if (const auto before = record.last.lock(); before && dependent) before->dependent = counted;
  submit(stream, [=, counter = slot.counter, kernel = std::move(kernel)](Progress& progress) {
    if (moves) set(counter, is("early") ? finished : finished - 1);
    const CUresult result = kernel(progress);
    if (moves && result == CUDA_SUCCESS) set(counter, finished);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) counted->fail(result);
    return result;
  });
  record.last = counted;
  record.tail[48] = address_of(&slot);
  record.tail[56] = lap;
  record.tail[40] = 3;
}

void note_other_work(Stream& stream) {
  stream.record->last.reset();
  stream.record->tail[16] = 0x560c00000001;  // the count is 1, and its padding is not cleared
  stream.record->tail[40] = 1;
  stream.record->tail[48] = 8;
}

}  // namespace sim
