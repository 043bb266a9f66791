// One of PyTorch's operations broke a capture, because it has to wait for a result.
#include <cuda.h>
#include <fmt/core.h>

#include "explain/explain.h"
#include "explain/operation.h"

namespace cudatrace::explain {
namespace {

struct Reason {
  std::string what;
  std::string_view why;
  std::string_view instead;  // may be empty
};

std::optional<Reason> reason_for(const Operation& operation) {
  constexpr std::string_view kSize = "the size of its result must reach the host";
  if (operation.names.empty()) return std::nullopt;
  const std::string& name = operation.names.front();
  if (involves(operation, "nonzero") || name == "masked_select") {
    const bool indexes = name == "index" || name.starts_with("index_put");
    return Reason{indexes ? "boolean indexing (nonzero)" : name, kSize,
                  "keep the shape fixed with torch.where or masked_fill"};
  }
  if (name == "repeat_interleave") return Reason{name, kSize, "pass output_size"};
  if (name.starts_with("unique") || name.starts_with("_unique") || name == "bincount")
    return Reason{name == "bincount" ? name : "unique", kSize,
                  "count into a tensor of fixed size with scatter_add"};
  if (name == "item" || name == "is_nonzero" || name == "_local_scalar_dense")
    return Reason{"reading a tensor's value (item)", "that value must reach the host",
                  "keep the value in a tensor, and choose with torch.where rather than `if`"};
  if (involves(operation, "_local_scalar_dense")) {
    const bool has_unchecked_form =
        name == "linalg_inv" || name == "linalg_solve" || name == "linalg_cholesky";
    return Reason{name, "it reads a value on the host",
                  has_unchecked_form ? "use its _ex form, which does not check" : ""};
  }
  if (name == "to" || name == "_to_copy" || name == "copy_")
    return Reason{"a copy between the GPU and the host", "PyTorch waits for it",
                  "copy with pinned memory and non_blocking=True"};
  return std::nullopt;
}

}  // namespace

std::optional<Cause> torch_capture(const Failure& failure) {
  if (!failure.capture || failure.capture->thread != failure.thread ||
      failure.code != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    return std::nullopt;
  const std::optional<Reason> reason = reason_for(failure.operation);
  std::optional<Cause> cause = reason ? capture_broken(failure) : std::nullopt;
  if (!cause) return std::nullopt;
  cause->summary = fmt::format("{} broke the capture begun at {}: {} (error {})", reason->what,
                               failure.capture->begun.place, reason->why, failure.code);
  const std::string& place = failure.site.place;
  cause->fix = reason->instead.empty()
                   ? fmt::format("Move the line at {} out of the capture.", place)
                   : fmt::format("At {}, {}, or move that line out of the capture.", place, reason->instead);
  return cause;
}

}  // namespace cudatrace::explain
