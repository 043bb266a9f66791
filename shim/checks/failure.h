// A failed call, with the facts that the checks need, and the checks that explain one.
#pragma once

#include <optional>
#include <string_view>

#include "report/finding.h"
#include "state/modules.h"

namespace cudatrace::checks {

struct LaunchRequest {
  CUfunction function = nullptr;  // null if the runtime refused the launch by itself
  state::LaunchShape shape;
  state::Dimensions cluster{};  // zeros if the launch sets none
  std::uint64_t number = 0;
};

// An address among a call's arguments.
struct PointerArgument {
  std::string name;
  std::uint64_t value = 0;
};

// A runtime call and the driver call that failed inside it are one Failure.
struct Failure {
  FailedCall call;
  int code = 0;                   // in today's numbering
  std::string_view driver_name;   // without a version suffix; empty if no driver call failed
  std::string_view runtime_name;  // likewise; empty unless the program called a shared cudart
  StackId stack = StackId::none;
  StackId driver_stack = StackId::none;  // the same, with the frames inside a shared cudart
  std::string caller;                    // the file that made the call
  bool caller_has_runtime = false;       // a driver call that a cudart in that file may have made
  std::string runtime_path;
  int runtime_version = 0;

  std::optional<LaunchRequest> launch;
  std::optional<int> ordinal;
  std::optional<std::uint64_t> bytes;
  std::vector<PointerArgument> pointers;
  std::shared_ptr<const state::Module> module;
  std::string kernel;
  bool loads_module = false;
  CUfunction opting_in = nullptr;  // asks for `bytes` of dynamic shared memory

  // These name the kernel and its module, unless they are known already.
  void set_function(CUfunction function);
  void set_host_function(const void* stub);

  // Whether either of the two calls has `part` in its name.
  bool named(std::string_view part) const;
  // Whether one of NVIDIA's libraries made the call. They try many things that may fail.
  bool by_nvidia_library() const;
  // The call as the program knows it: "cudaMalloc", or "cuMemAlloc (inside cublasCreate)".
  std::string describe_call() const;
  // A finding that has this failure's call, stack, kernel and caller.
  Finding finding(FindingId id, std::string summary, std::string fix) const;
};

// Explains a failure and publishes the finding. Returns its number, if it may stand for every later
// failure of this call with this error and stack.
std::optional<FindingNumber> diagnose(const Failure& failure);
// Lets this thread's next failure, if it comes soon, point back at this finding.
void note_trouble(Finding finding, FindingNumber number);

// Each returns nothing unless the failure is of its kind. diagnose() tries them in this order.
std::optional<Finding> check_fork_after_init(const Failure& failure);
std::optional<Finding> check_after_shutdown(const Failure& failure);
std::optional<Finding> check_start(const Failure& failure);
std::optional<Finding> check_device_code(const Failure& failure);
std::optional<Finding> check_launch(const Failure& failure);
std::optional<Finding> check_device(const Failure& failure);
std::optional<Finding> check_context(const Failure& failure);
std::optional<Finding> check_pointer(const Failure& failure);
// What is left: an `api-error`, which is a note if programs meet it routinely.
Finding explain_plainly(const Failure& failure);
Finding routine_note(const Failure& failure);

}  // namespace cudatrace::checks
