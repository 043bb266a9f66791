// A call that wants a kernel and was given null, or an address in the host's code that no kernel has.
#include <cuda.h>
#include <fmt/core.h>

#include "driver/errors.h"
#include "explain/explain.h"
#include "explain/rules.h"

namespace cudatrace::explain {

std::optional<Cause> not_a_kernel(const Failure& failure) {
  std::optional<Cause> cause;
  // Only the runtime takes the address of a kernel's stand-in on the host, and then the kernel has a name.
  if (failure.requests.empty() || !failure.kernel.empty()) return cause;
  // A bad stream gives the same error, which leaves the kernel unnamed.
  if (const auto other = bad_handle(failure); other && !other->kind.starts_with("kernel")) return cause;
  const Rules rules = Rules(failure, failure.requests.front(), cause)
                          .giving({driver::kInvalidDeviceFunction, CUDA_ERROR_INVALID_HANDLE});
  const Value function = rules["host_function"];
  if (function.is(0) && failure.code == driver::kInvalidDeviceFunction)
    rules.blame("its kernel is null", "Check that the pointer to the kernel has been set");
  if (!function.is_set()) return cause;
  const std::string& name = function.field->variable;
  rules.blame(fmt::format("{} is no __global__ function that this cudart knows",
                          name.empty() ? "the host's address " + function.text() : stack::short_name(name)),
              "Pass a __global__ function itself, in the executable or library that defines it");
  return cause;
}

}  // namespace cudatrace::explain
