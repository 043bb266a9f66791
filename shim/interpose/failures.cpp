#include "interpose/failures.h"

#include <algorithm>
#include <utility>

#include "base/loaded.h"
#include "base/text.h"
#include "driver/errors.h"
#include "driver/scopes.h"
#include "explain/call_names.h"
#include "interpose/decode.h"
#include "interpose/dispatch.h"
#include "interpose/handles.h"
#include "interpose/hook.h"
#include "interpose/requests.h"
#include "state/context.h"
#include "state/events.h"
#include "state/library_call.h"
#include "state/startup.h"

namespace cudatrace::interpose {
namespace {

using driver::Trait;
using evidence::Refusal;

constexpr std::size_t kLongestExplanation = 600;

struct ThreadFailures {
  std::optional<Refusal> inner;
  bool inner_diagnosed = false;
  // cudart remembers that a kernel has no code, and refuses later launches without asking the driver.
  std::optional<Refusal> last_refused_image;
  std::string log;
};

ThreadFailures& failures() { return PerThread<ThreadFailures>::get(); }

int modern_code(const Call& call) {
  constexpr int kOldNumbering = 10000;
  if (call.entry.family != Family::runtime ||
      (call.route >= Route::runtime_10_1 && call.route <= Route::runtime_13))
    return call.code();
  return runtime_version(call) == kOldNumbering ? driver::modern_code(error_name(call)) : call.code();
}

StackId stack_of(const Call& call) { return call.stack != StackId::none ? call.stack : stack::capture(); }

void read_pointers(const Call& call, Refusal& refusal) {
  using Use = explain::CallPointer::Role;
  for (const Role role : {Role::destination, Role::device_destination, Role::source, Role::device_source}) {
    const auto value = call.value_of(role);
    if (!value) continue;
    refusal.pointers.push_back(
        {role == Role::source || role == Role::device_source ? Use::source : Use::destination,
         role == Role::device_destination || role == Role::device_source,
         {.address = *value}});
  }
}

// What the headers' parameters tell, for any call, and then what its hook knows.
void read_arguments(const Call& call, Refusal& refusal) {
  refusal.call.name = call.entry.base;
  refusal.traits.bits |= call.entry.traits.bits;
  if (const auto ordinal = call.value_of(Role::device)) refusal.ordinal = static_cast<int>(*ordinal);
  if (const auto peer = call.value_of(Role::peer);
      peer && state::startup() != nullptr && *peer >= state::startup()->devices.size()) {
    refusal.ordinal = static_cast<int>(*peer);
  }
  if (const auto bytes = call.value_of(Role::bytes)) refusal.bytes = bytes;
  if (refusal.pointers.empty()) read_pointers(call, refusal);
  refusal.handles = refusal.result = 0;
  for (const Parameter& each : call.entry.parameters()) {
    if (each.kind == ParameterKind::address || each.kind == ParameterKind::stream ||
        each.kind == ParameterKind::text)
      refusal.handles = refusal.handles * 0x9E3779B97F4A7C15 + call.value_of(each);
    if (each.kind >= ParameterKind::integer_out && refusal.result == 0) refusal.result = call.value_of(each);
  }
  if (call.hook->describe != nullptr) call.hook->describe(call, refusal);
}

void set_caller(Refusal& refusal, std::string path) {
  refusal.by_nvidia_library =
      stack::owner_of(path) == Owner::nvidia && !contains(file_name(path), "libcudart");
  refusal.caller = std::move(path);
}

// Adds a call to what is known of the failure: first the driver's, then the runtime's around it.
void describe(const Call& call, int code, StackId stack, Refusal& refusal) {
  const std::string& log = failures().log;
  refusal.call = {.arguments = decode_arguments(call),
                  .code = call.code(),
                  .error = error_name(call),
                  .explanation = log.empty() ? error_text(call) : log,
                  .driver_call = refusal.call.name};
  refusal.code = code;
  refusal.site = {stack};
  refusal.is_answer = refusal.is_answer || call.entry.traits.has(Trait::always_answers) ||
                      std::ranges::count(call.entry.answers, code) != 0;
  set_caller(refusal, path_at(origin_of(call)));
  refusal.caller_has_runtime = call.route >= Route::looked_up && call.entry.family == Family::driver &&
                               state::is_runtime_file(call.caller);
  if (call.entry.family == Family::runtime) {
    refusal.runtime_path = path_at(call.target);
    refusal.runtime_version = runtime_version(call);
  }
  read_arguments(call, refusal);
  read_handles(call, refusal.earlier.handles);
  add_requests(call, refusal);
}

// Faults and broken captures are told at once, while the state still shows what led to them. Other
// failures wait for the runtime call to end, since cudart recovers from many.
void handle_inner(const Call& call, int code) {
  ThreadFailures& thread = failures();
  Refusal& refusal = thread.inner.emplace();
  describe(call, code, stack_of(call), refusal);
  failure_pending = true;
  if (driver::is_image_error(code)) thread.last_refused_image = refusal;
  thread.inner_diagnosed = driver::find_fault(code) != nullptr || driver::is_capture_error(code);
  if (!thread.inner_diagnosed) return;
  refusal.call.driver_call = std::exchange(refusal.call.name, name_of(call));
  diagnose::call_failed({&call.entry, code, refusal.site.stack}, [&] { return refusal; });
}

void handle_outermost(const Call& call, int code) {
  if (call.entry.traits.has(Trait::reads_last_error) && driver::find_fault(code) == nullptr) {
    return diagnose::last_error_read(path_at(call.target), call.entry.base, call.code(),
                                     call.entry.traits.has(Trait::takes_last_error));
  }
  const ThreadFailures& thread = failures();
  if (thread.inner && thread.inner_diagnosed && thread.inner->code == code) return;
  const StackId stack = stack_of(call);
  diagnose::call_failed({&call.entry, code, stack}, [&] {
    Refusal refusal;
    if (thread.inner && (thread.inner->code == code || driver::is_image_error(thread.inner->code))) {
      refusal = *thread.inner;
    } else if (const auto& refused = thread.last_refused_image;
               call.entry.family == Family::runtime && refused && refused->code == code) {
      refusal.module = refused->module;
    }
    describe(call, code, stack, refusal);
    return refusal;
  });
}

// An error that no hooked call is behind.
Refusal describe_logged(std::string_view message, StackId stack) {
  Refusal refusal{{.call = {.explanation = std::string(message)}, .code = -1, .site = {stack}}};
  refusal.inside_driver = true;
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    set_caller(refusal, frame.module);
    if (!file_name(frame.module).starts_with("libcuda.so")) break;
  }
  if (int ordinal = 0;
      std::sscanf(refusal.call.explanation.c_str(), "Invalid device number %d", &ordinal) == 1) {
    refusal.code = refusal.call.code = CUDA_ERROR_INVALID_DEVICE;
    refusal.call.error = "cudaErrorInvalidDevice";
    refusal.ordinal = ordinal;
  }
  return refusal;
}

void on_driver_log(void* /*unused*/, CUlogLevel level, char* text, std::size_t length) {
  if (Guard::held() || level != CU_LOG_LEVEL_ERROR || text == nullptr) return;
  shielded([&] {
    std::string_view message = trim(std::string_view(text, strnlen(text, length)));
    if (message.starts_with("Returning ")) return;
    message = message.substr(0, message.find(", to get more information"));
    if (!inside_call()) {
      const StackId stack = stack::capture();
      return diagnose::call_failed({nullptr, -1, stack}, [&] { return describe_logged(message, stack); });
    }
    std::string& log = failures().log;
    if (log.size() < kLongestExplanation && !contains(log, message))
      log.append(log.empty() ? "" : "; ").append(message);
    failure_pending = true;
  });
}

// Tells the watchdog which stream the program is polling.
void note_poll(const Call& call) {
  state::Thread& thread = state::Thread::current();
  state::count(thread.polls);
  state::StreamId polled{};
  if (call.entry.stream_word >= 0) {
    if (const auto stream = state::find_stream(driver::current_context(), call.stream_handle()))
      polled = stream->id;
  } else if (call.entry.group == Group::EventQuery) {
    if (const auto point = state::event_point(view::Event{{call}}.event())) polled = point->stream;
  }
  thread.polled.store(polled, std::memory_order_relaxed);
}

// The lookup has succeeded, so its name is a whole string.
std::string name_found(const Call& call) {
  for (const Parameter& each : call.entry.parameters()) {
    if (each.kind == ParameterKind::text && call.value_of(each) != 0)
      return stack::demangle(reinterpret_cast<const char*>(call.value_of(each)));
  }
  return {};
}

}  // namespace

void handle_failure(Call& call) {
  if (std::exchange(call.diagnosed, true)) return;
  const int code = modern_code(call);
  if (code == CUDA_ERROR_NOT_READY) {
    if (!call.outermost) return;
    note_poll(call);
  }
  if (const FindingNumber fault =
          driver::find_fault(code) != nullptr ? diagnose::standing_fault() : FindingNumber::none;
      fault != FindingNumber::none) {
    if (call.outermost && !failures().inner_diagnosed) report::count_repeat(fault);
    return;
  }
  call.outermost ? handle_outermost(call, code) : handle_inner(call, code);
}

void follow_success(const Call& call) {
  if (state::inside_library()) return;
  diagnose::call_succeeded(call.entry.base, call.entry.traits, [&] {
    Refusal request;
    request.site = {stack_of(call)};
    request.device = state::current_device();
    read_arguments(call, request);
    if (explain::is_one_of(call.entry.base, explain::kLookups)) request.kernel = name_found(call);
    return evidence::attempt_of(request);
  });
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
