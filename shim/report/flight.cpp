#include "report/flight.h"

#include <atomic>
#include <span>

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/per_process.h"
#include "base/text.h"
#include "report/clock.h"
#include "report/files.h"
#include "report/flight_file.h"
#include "report/process.h"

namespace cudatrace::flight {
namespace {

struct alignas(64) Counter {
  std::atomic<std::uint64_t> value = 0;

  std::uint64_t next() { return value.fetch_add(1, std::memory_order_relaxed) + 1; }
};

// A forked child starts with none, so it never writes to its parent's file.
struct Recorder {
  std::atomic<File*> file = nullptr;
  std::span<char> spill;
  std::string path;
  std::uint64_t started_ns = 0;
  Counter threads;
  Counter work;
  std::array<Counter, kLanes> calls;
};
constinit PerProcess<Recorder> recorder;

struct Lane {
  const Recorder* owner = nullptr;
  std::size_t index = 0;
  int thread = 0;
};
CT_THREAD_LOCAL Lane lane;

template <std::size_t size>
void copy_text(std::array<char, size>& into, std::string_view text) {
  const std::size_t length = text.copy(into.data(), size);
  if (length < size) into[length] = '\0';
}

// Marks an entry as unreadable while it is filled: the process can be killed at any instruction.
template <typename Entry, typename Fill>
Ticket write_entry(Entry& entry, std::uint64_t ticket, Fill fill) {
  std::atomic_ref(entry.state).store(0, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  entry.time_ns = trace::now_ns() - recorder->started_ns;
  fill(entry);
  std::atomic_ref(entry.state).store(open_state(ticket), std::memory_order_release);
  return static_cast<Ticket>(ticket);
}

void mark_over(std::uint64_t& state, std::uint64_t ticket) {
  std::uint64_t open = open_state(ticket);
  std::atomic_ref(state).compare_exchange_strong(open, open + 1, std::memory_order_release);
}

CallEntry& call_entry(File& file, std::uint64_t ticket) {
  return file.calls[ticket % kLanes][ticket / kLanes % kCallsPerLane];
}

// A store to a mapped page that has no disk block behind it raises SIGBUS, so all blocks are claimed first.
// Returns an errno value.
int claim_blocks(int descriptor, std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) return EFBIG;
  // Btrfs would otherwise want a new block for each write-back. Other file systems refuse the flag.
  int flags = FS_NOCOW_FL;
  if (int present = 0; ioctl(descriptor, FS_IOC_GETFLAGS, &present) == 0) flags |= present;
  ioctl(descriptor, FS_IOC_SETFLAGS, &flags);
  return posix_fallocate(descriptor, 0, static_cast<off_t>(size));
}

// Returns an errno value.
int map_file(const std::string& path, std::string_view process, std::size_t spill_bytes) {
  const Descriptor descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, report::kOwnerOnly));
  if (!descriptor) return errno;
  const std::size_t size = sizeof(File) + spill_bytes;
  int error = claim_blocks(descriptor.get(), size);
  if (error == 0) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor.get(), 0);
    if (memory != MAP_FAILED) {
      auto* file = static_cast<File*>(memory);
      file->header.magic = kMagic;
      copy_text(file->header.process, process);
      recorder->spill = {static_cast<char*>(memory) + sizeof(File), spill_bytes};
      recorder->file = file;
      return 0;
    }
    error = errno;
  }
  unlink(path.c_str());
  return error;
}

}  // namespace

Started start(std::string_view log, std::string_view process, std::uint64_t started_ns) {
  if (!enabled()) return {};
  recorder->started_ns = started_ns;
  recorder->path = fmt::format("{}.{}.flight", log, process);
  int error = map_file(recorder->path, process, kSpillBytes);
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) error = map_file(recorder->path, process, 0);
  if (error != 0) {
    return {.problem = fmt::format("no flight recorder: cannot make {}: {}", recorder->path,
                                   report::error_text(error))};
  }
  return {.file = std::string(file_name(recorder->path))};
}

// The mapping stays, because other threads may still be in a call.
void discard() {
  File* file = recorder->file;
  if (file != nullptr && std::atomic_ref(file->header.spilled) == 0 &&
      std::atomic_ref(file->header.lost) == 0)
    unlink(recorder->path.c_str());
}

bool spill(std::string_view line) {
  File* file = recorder->file;
  if (file == nullptr) return false;
  const std::atomic_ref used(file->header.spilled);
  std::uint64_t start = used;
  do {
    if (start + line.size() > recorder->spill.size()) return false;
  } while (!used.compare_exchange_weak(start, start + line.size()));
  line.copy(&recorder->spill[start], line.size());
  return true;
}

void count_lost(int error) {
  File* file = recorder->file;
  if (file == nullptr) return;
  std::atomic_ref(file->header.lost_error).store(error);
  std::atomic_ref(file->header.lost).fetch_add(1);
}

Ticket call_began(std::string_view name) {
  Recorder& current = *recorder;
  File* file = current.file.load(std::memory_order_acquire);
  if (file == nullptr) return Ticket::none;
  if (lane.owner != &current) lane = {&current, current.threads.next() % kLanes, report::thread_id()};
  const std::uint64_t ticket = current.calls[lane.index].next() * kLanes + lane.index;
  return write_entry(call_entry(*file, ticket), ticket, [&](CallEntry& entry) {
    entry.thread = lane.thread;
    copy_text(entry.name, name);
  });
}

void call_ended(Ticket call, int code) {
  File* file = recorder->file.load(std::memory_order_acquire);
  if (file == nullptr || call == Ticket::none) return;
  const auto ticket = static_cast<std::uint64_t>(call);
  CallEntry& entry = call_entry(*file, ticket);
  if (std::atomic_ref(entry.state).load(std::memory_order_relaxed) != open_state(ticket)) return;
  entry.code = code;
  mark_over(entry.state, ticket);
}

Ticket work_queued(std::uint64_t number, std::string_view name, int device, std::uintptr_t stream,
                   std::string_view place) {
  File* file = recorder->file.load(std::memory_order_acquire);
  if (file == nullptr) return Ticket::none;
  const std::uint64_t ticket = recorder->work.next();
  return write_entry(file->work[ticket % kWorkEntries], ticket, [&](WorkEntry& entry) {
    entry.launch = number;
    entry.stream = stream;
    entry.device = device;
    copy_text(entry.name, name);
    copy_text(entry.place, place);
  });
}

void work_finished(Ticket work) {
  File* file = recorder->file.load(std::memory_order_acquire);
  if (file == nullptr || work == Ticket::none) return;
  const auto ticket = static_cast<std::uint64_t>(work);
  mark_over(file->work[ticket % kWorkEntries].state, ticket);
}

}  // namespace cudatrace::flight
