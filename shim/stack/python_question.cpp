// The GIL's holder may be waiting for a lock that the caller has. So a caller without the GIL never waits for
// it: a short-lived thread does, and the caller waits for that thread, with a bound.
#include "stack/python_question.h"

#include <atomic>

#include <pthread.h>

#include "base/own_thread.h"
#include "base/per_process.h"
#include "base/poll.h"
#include "stack/python_api.h"

namespace cudatrace::stack::python {
namespace {

constexpr Seconds kLongestWait{0.25};

struct Errand {
  std::atomic<bool> taken = false;  // by a caller
  std::atomic<bool> out = false;    // its thread has not answered yet
  std::function<std::string()> question;
  std::string answer;
};
constinit PerProcess<Errand> errand;

// PyGILState_Check always says yes in a process that has had a subinterpreter.
bool holds_gil() {
  const char* current =
      has("PyThreadState_GetUnchecked") ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet";
  const void* own = call<void*>("PyGILState_GetThisThreadState");
  return own != nullptr && has(current) && call<void*>(current) == own;
}

// The caller may be unwinding with an exception of the program's.
std::string answer_with_gil(const std::function<std::string()>& question) noexcept {
  Object* type = nullptr;
  Object* value = nullptr;
  Object* traceback = nullptr;
  call<void>("PyErr_Fetch", &type, &value, &traceback);
  std::string answer;
  try {
    answer = question();
  } catch (const std::bad_alloc&) {
    answer.clear();
  }
  call<void>("PyErr_Restore", type, value, traceback);
  return answer;
}

// An interpreter that shuts down ends a thread that waits for the GIL, so no destructor may be due then.
void* run_errand(void* /*unused*/) {
  if (is_running()) {
    const int state = call<int>("PyGILState_Ensure");
    errand->answer = answer_with_gil(errand->question);
    call<void>("PyGILState_Release", state);
  }
  errand->out = false;
  return nullptr;
}

bool send(std::function<std::string()> question) {
  errand->question = std::move(question);
  errand->answer.clear();
  errand->out = true;
  const std::optional<pthread_t> thread = start_own_thread(run_errand);
  if (thread) pthread_detach(*thread);
  if (!thread) errand->out = false;
  return thread.has_value();
}

}  // namespace

std::optional<std::string> ask(std::function<std::string()> question) {
  if (!is_running()) return std::nullopt;
  if (holds_gil()) return answer_with_gil(question);
  if (!poll_until(kLongestWait, [] { return !errand->taken.exchange(true); })) return std::nullopt;
  // While an earlier errand is still out, this one would fare no better.
  const bool answered =
      !errand->out && send(std::move(question)) && poll_until(kLongestWait, [] { return !errand->out; });
  std::optional<std::string> answer = answered ? std::optional(std::move(errand->answer)) : std::nullopt;
  errand->taken = false;
  return answer;
}

}  // namespace cudatrace::stack::python
