#include "checks/failure.h"

#include <fmt/core.h>

#include "base/text.h"
#include "driver/errors.h"

namespace cudatrace::checks {
namespace {

// The public function of NVIDIA's through which a stack entered their code, or an empty string.
std::string entry_point(StackId stack) {
  std::string entry;
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    if (frame.owner != Owner::nvidia) break;
    std::string name = stack::short_name(frame.function);
    if ((name.starts_with("cu") || name.starts_with("nccl")) && !contains(name, "<")) entry = std::move(name);
  }
  return entry.substr(0, std::min(entry.find("_v"), entry.find("_pt")));
}

}  // namespace

void Failure::set_function(CUfunction function) {
  if (auto known = state::module_of(function)) module = std::move(known);
  // After a fault the kernel of the call that noticed is of no interest, and the driver does not answer.
  if (!kernel.empty() || driver::find_fault(code) != nullptr || code == CUDA_ERROR_INVALID_HANDLE) return;
  if (const state::Kernel* known = state::kernel_of(function)) kernel = known->name;
}

void Failure::set_host_function(const void* stub) {
  if (auto registered = kernel.empty() ? state::find_registered(stub) : std::nullopt) {
    kernel = std::move(registered->name);
    module = std::move(registered->module);
  }
}

bool Failure::named(std::string_view part) const {
  return contains(driver_name, part) || contains(runtime_name, part);
}

bool Failure::by_nvidia_library() const {
  return stack::owner_of(caller) == Owner::nvidia && !contains(file_name(caller), "libcudart");
}

std::string Failure::describe_call() const {
  std::string entry = entry_point(stack);
  if (entry.empty() || entry == call.name) return call.name;
  if (call.name.empty() || (entry.starts_with("cuda") && !by_nvidia_library())) return entry;
  return fmt::format("{} (inside {})", call.name, entry);
}

Finding Failure::finding(FindingId id, std::string summary, std::string fix) const {
  Finding result{.id = id, .summary = std::move(summary), .fix = std::move(fix)};
  result.kernel = kernel;
  result.module = caller;
  result.call = call;
  result.stack = stack;
  if (launch) {
    result.stack_label = "launched at";
    if (launch->number != 0) result.launch = launch->number;
  }
  return result;
}

}  // namespace cudatrace::checks
