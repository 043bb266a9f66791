#include "interpose/failures.h"

#include <algorithm>
#include <map>

#include "base/loaded.h"
#include "base/text.h"
#include "checks/gpu_fault.h"
#include "checks/stale_error.h"
#include "driver/driver.h"
#include "driver/errors.h"
#include "interpose/decode.h"
#include "interpose/dispatch.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

constexpr std::size_t kLongestExplanation = 600;
constexpr std::size_t kMostKnown = 1024;

// A failure that has been diagnosed, so that a loop which repeats it costs little.
struct Known {
  FindingNumber finding = FindingNumber::none;
  std::optional<checks::RuntimeError> last_error;
};

struct ThreadFailures {
  std::optional<checks::Failure> inner;
  bool inner_diagnosed = false;
  // cudart remembers that a kernel has no code, and refuses later launches without asking the driver.
  std::optional<checks::Failure> last_refused_image;
  std::string log;
  std::map<std::tuple<const Entry*, int, StackId>, Known> known;
};

ThreadFailures& failures() { return PerThread<ThreadFailures>::get(); }

bool is_capture_error(int code) {
  return code >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && code <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
}

int modern_code(const Call& call) {
  constexpr int kOldNumbering = 10000;
  if (!call.entry.runtime || (call.route >= Route::runtime_10_1 && call.route <= Route::runtime_13))
    return call.code();
  return runtime_version(call) == kOldNumbering ? driver::modern_code(error_name(call)) : call.code();
}

// What the headers' parameter names tell, for any call.
void read_common_arguments(const Call& call, checks::Failure& failure) {
  if (const auto ordinal = call.named({"device", "dev", "ordinal"}))
    failure.ordinal = static_cast<int>(*ordinal);
  if (const auto peer = call.named({"peerDevice", "peerDev"});
      peer && state::startup() != nullptr && *peer >= state::startup()->devices.size()) {
    failure.ordinal = static_cast<int>(*peer);
  }
  if (const auto bytes = call.named({"bytesize", "size", "ByteCount", "count", "N"})) failure.bytes = bytes;
  if (failure.pointers.empty()) {
    for (const char* name :
         {"dptr", "devPtr", "ptr", "p", "dst", "dstDevice", "dstHost", "src", "srcDevice", "srcHost"}) {
      if (const auto value = call.named({name})) failure.pointers.push_back({name, *value});
    }
  }
}

// Adds a call to what is known of the failure: first the driver's, then the runtime's around it.
void describe(const Call& call, int code, StackId stack, checks::Failure& failure) {
  const std::string& log = failures().log;
  const std::string inner_name(call.entry.runtime ? failure.driver_name : "");
  failure.call = {call.entry.base,
                  decode_arguments(call),
                  call.code(),
                  error_name(call),
                  log.empty() ? error_text(call) : log,
                  inner_name};
  failure.code = code;
  failure.stack = stack;
  if (!call.entry.runtime) failure.driver_stack = stack;
  failure.caller = path_at(origin_of(call));
  (call.entry.runtime ? failure.runtime_name : failure.driver_name) = call.entry.base;
  failure.caller_has_runtime =
      call.route >= Route::looked_up && !call.entry.runtime && state::is_runtime_file(call.caller);
  if (call.entry.runtime) {
    failure.runtime_path = path_at(call.target);
    failure.runtime_version = runtime_version(call);
  }
  read_common_arguments(call, failure);
  if (call.hook->describe != nullptr) call.hook->describe(call, failure);
}

// Faults and broken captures are told at once, while the state still shows what led to them. Other
// failures wait for the runtime call to end, since cudart recovers from many.
void handle_inner(const Call& call, int code) {
  ThreadFailures& thread = failures();
  checks::Failure& failure = thread.inner.emplace();
  describe(call, code, call.stack != StackId::none ? call.stack : stack::capture(), failure);
  failure_pending = true;
  if (driver::is_image_error(code)) thread.last_refused_image = failure;
  thread.inner_diagnosed = driver::find_fault(code) != nullptr || is_capture_error(code);
  if (!thread.inner_diagnosed) return;
  failure.runtime_name = name_of(call);
  failure.call.driver_call = std::exchange(failure.call.name, name_of(call));
  checks::diagnose(failure);
}

Known diagnose_outermost(const Call& call, int code, StackId stack) {
  ThreadFailures& thread = failures();
  checks::Failure failure;
  if (thread.inner && (thread.inner->code == code || driver::is_image_error(thread.inner->code))) {
    failure = *thread.inner;
  } else if (const auto& refused = thread.last_refused_image;
             call.entry.runtime && refused && refused->code == code) {
    failure.module = refused->module;
  }
  describe(call, code, stack, failure);
  const std::optional<FindingNumber> number = checks::diagnose(failure);
  Known known{number.value_or(FindingNumber::none)};
  if (call.entry.runtime && driver::find_fault(code) == nullptr) {
    // A stale-error finding replaces one that said only that the call failed.
    const bool plain = !failure.launch && !driver::is_image_error(code);
    known.last_error = {failure.runtime_path,
                        failure.caller,
                        failure.call.name,
                        call.code(),
                        failure.call.error,
                        stack,
                        plain ? known.finding : FindingNumber::none,
                        failure.launch.has_value()};
  }
  if (number) {
    if (thread.known.size() >= kMostKnown) thread.known.clear();
    thread.known[{&call.entry, code, stack}] = known;
  }
  return known;
}

void handle_outermost(const Call& call, int code) {
  const std::string_view name = call.entry.base;
  const bool clears = name == "cudaGetLastError";
  const bool fault = driver::find_fault(code) != nullptr;
  if ((clears || name == "cudaPeekAtLastError") && !fault) {
    return checks::check_last_error(path_at(call.target), call.entry.base, call.code(), clears);
  }
  ThreadFailures& thread = failures();
  if (thread.inner && thread.inner_diagnosed && thread.inner->code == code) return;

  const StackId stack = call.stack != StackId::none ? call.stack : stack::capture();
  const auto found = thread.known.find({&call.entry, code, stack});
  if (found != thread.known.end()) report::count_repeat(found->second.finding);
  const Known known = found != thread.known.end() ? found->second : diagnose_outermost(call, code, stack);
  if (known.last_error && code != CUDA_ERROR_NOT_READY) checks::remember_last_error(*known.last_error);
}

// An error that no hooked call is behind. The driver may hold locks, so nothing here calls it.
void handle_logged_error(std::string_view message) {
  checks::Failure failure{
      .call = {.explanation = std::string(message)}, .code = -1, .stack = stack::capture()};
  for (const Frame& frame : stack::resolve_symbols(failure.stack)) {
    failure.caller = frame.module;
    if (!file_name(frame.module).starts_with("libcuda.so")) break;
  }
  if (int ordinal = 0;
      std::sscanf(failure.call.explanation.c_str(), "Invalid device number %d", &ordinal) == 1) {
    failure.code = failure.call.code = CUDA_ERROR_INVALID_DEVICE;
    failure.call.error = "cudaErrorInvalidDevice";
    failure.ordinal = ordinal;
  }
  const std::tuple key(static_cast<const Entry*>(nullptr), failure.code, failure.stack);
  auto& known = failures().known;
  if (const auto found = known.find(key); found != known.end())
    return report::count_repeat(found->second.finding);
  if (known.size() >= kMostKnown) known.clear();
  known[key].finding = checks::diagnose(failure).value_or(FindingNumber::none);
}

void on_driver_log(void* /*unused*/, CUlogLevel level, char* text, std::size_t length) {
  if (Guard::held() || level != CU_LOG_LEVEL_ERROR || text == nullptr) return;
  shielded([&] {
    std::string_view message = trim(std::string_view(text, strnlen(text, length)));
    if (message.starts_with("Returning ")) return;
    message = message.substr(0, message.find(", to get more information"));
    if (!inside_call()) {
      const NoCancel no_cancel;
      return handle_logged_error(message);
    }
    std::string& log = failures().log;
    if (log.size() < kLongestExplanation && !contains(log, message))
      log.append(log.empty() ? "" : "; ").append(message);
    failure_pending = true;
  });
}

}  // namespace

void handle_failure(Call& call) {
  if (std::exchange(call.diagnosed, true)) return;
  const int code = modern_code(call);
  if (code == CUDA_ERROR_NOT_READY) {
    // Programs poll in tight loops, so only a thread's first answer gets a note.
    auto& polls = state::Thread::current().polls;
    if (call.outermost) state::count(polls);
    if (!call.outermost || polls > 1) return;
  }
  if (const FindingNumber fault =
          driver::find_fault(code) != nullptr ? checks::standing_fault() : FindingNumber::none;
      fault != FindingNumber::none) {
    if (call.outermost && !failures().inner_diagnosed) report::count_repeat(fault);
    return;
  }
  const NoCancel no_cancel;
  call.outermost ? handle_outermost(call, code) : handle_inner(call, code);
}

void forget_inner_failure() {
  ThreadFailures& thread = failures();
  thread.inner.reset();
  thread.inner_diagnosed = false;
  thread.log.clear();
  failure_pending = false;
}

void listen_to_driver() {
  static constinit std::atomic<unsigned> listening_to = 0;
  const unsigned attachment = driver::attachment;
  CUlogsCallbackHandle handle = nullptr;
  if (listening_to.exchange(attachment) != attachment)
    CT_DRIVER(cuLogsRegisterCallback)(on_driver_log, nullptr, &handle);
}

}  // namespace cudatrace::interpose
