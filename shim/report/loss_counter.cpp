#include "report/loss_counter.h"

#include <atomic>
#include <cstdlib>
#include <random>

#include <fmt/core.h>
#include <sys/shm.h>

#include "report/files.h"

namespace cudatrace::report {
namespace {

// "ID TOKEN". It is no option, so it lacks their prefix.
constexpr const char* kVariable = "_CUDATRACE_LOSSES";

void* attach(int id) {
  void* memory = shmat(id, nullptr, 0);
  return reinterpret_cast<std::intptr_t>(memory) == -1 ? nullptr : memory;
}

}  // namespace

struct LossCounter::Shared {
  std::uint64_t token;  // on another host, or after the run, the same id is someone else's memory
  std::atomic<std::uint64_t> count;
  std::atomic<int> error;
};

LossCounter LossCounter::create() {
  LossCounter counter;
  const int id = shmget(IPC_PRIVATE, sizeof(Shared), 0666);
  if (id < 0) return counter;
  counter.shared_ = static_cast<Shared*>(attach(id));
  // It goes with its last user, however that ends. Linux lets others attach until then.
  shmctl(id, IPC_RMID, nullptr);
  if (counter.shared_ == nullptr) return counter;
  std::random_device random;
  counter.shared_->token = std::uniform_int_distribution<std::uint64_t>(1)(random);
  setenv(kVariable, fmt::format("{} {}", id, counter.shared_->token).c_str(), 1);
  return counter;
}

LossCounter LossCounter::find() {
  LossCounter counter;
  const char* text = std::getenv(kVariable);
  if (text == nullptr) return counter;
  char* token = nullptr;
  const auto id = static_cast<int>(std::strtol(text, &token, 10));
  if (shmid_ds facts{}; shmctl(id, IPC_STAT, &facts) != 0 || facts.shm_segsz != sizeof(Shared))
    return counter;
  auto* shared = static_cast<Shared*>(attach(id));
  if (shared == nullptr) return counter;
  if (shared->token == std::strtoull(token, nullptr, 10)) {
    counter.shared_ = shared;
  } else {
    shmdt(shared);
  }
  return counter;
}

void LossCounter::add(int error) {
  if (shared_ == nullptr) return;
  shared_->error = error;
  ++shared_->count;
}

std::optional<LostRecord> LossCounter::read() const {
  if (shared_ == nullptr || shared_->count == 0) return std::nullopt;
  return LostRecord{shared_->count, error_text(shared_->error)};
}

}  // namespace cudatrace::report
