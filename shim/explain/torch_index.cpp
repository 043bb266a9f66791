// PyTorch's assertions on indices and class labels, with the value and its limit.
#include <fmt/core.h>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr int kNone = 99;
constexpr std::size_t kMostDimensions = 25;  // of a TensorInfo, and of the arrays in the indexing kernel

enum class Noun { row, position, label };

// Where a kernel keeps its indices and their limit, by ATen's sources for PyTorch 2.1 to 2.11. Arguments
// count from 0, or from the end if negative. A row counts only if it leads to a value out of range.
struct Layout {
  std::string_view kernel;
  std::string_view asserts;  // a part of the assertion's text
  Noun noun;
  int indices;
  int limit;
  int count = kNone;
  int ignored = kNone;
  std::size_t limit_behind =
      0;               // in a lambda: the limit lies so many bytes behind the pointer to the indices
  bool wraps = false;  // negative indices count from the end
  int wraps_if = kNone;
};

constexpr auto kLayouts = std::to_array<Layout>({
    {.kernel = "vectorized_gather_kernel",
     .asserts = "ind_dim_size",
     .noun = Noun::row,
     .indices = 2,
     .limit = 5,
     .count = 3,
     .wraps_if = 8},
    {"indexSelectSmallIndex", "srcSelectDimSize", Noun::row, 2, -1},
    {"indexSelectLargeIndex", "srcSelectDimSize", Noun::row, 2, -1},
    {"indexFuncSmallIndex", "dstAddDimSize", Noun::position, 2, 6},
    {"indexFuncLargeIndex", "dstAddDimSize", Noun::position, 2, 7},
    {"EmbeddingBag_updateOutputKernel_sum_mean", "numRows", Noun::row, 0, -1, 5},
    {"EmbeddingBag_updateOutputKernel_max", "numRows", Noun::row, 0, -1, 5},
    {"nll_loss_forward_reduce_cuda_kernel_1d", "n_classes", Noun::label, 3, -2, kNone, -1},
    {"nll_loss_forward_reduce_cuda_kernel_2d", "n_classes", Noun::label, 3, -2, 6, -1},
    {"nll_loss_forward_no_reduce_cuda_kernel", "n_classes", Noun::label, 2, -2, 0, -1},
    {"nll_loss2d_forward_kernel", "n_classes", Noun::label, 3, 5, kNone, -1},
    {"_scatter_gather_elementwise_kernel", "index_size", Noun::position, 1, 1, kNone, kNone, 8},
    {"index_elementwise_kernel", "sizes[i]", Noun::position, 1, 1, kNone, kNone, 8 * kMostDimensions, true},
});

struct Offence {
  std::size_t position = 0;
  std::int64_t value = 0;
  std::int64_t limit = 0;
  std::optional<std::size_t> count;  // of all indices, if known
  std::size_t more = 0;              // likewise
};

const Argument* argument_at(const Work& work, int position) {
  const std::size_t index = position < 0 ? work.arguments.size() + position : position;
  return index < work.arguments.size() ? &work.arguments[index] : nullptr;
}

std::optional<std::int64_t> integer_at(const Work& work, int position) {
  const Argument* argument = argument_at(work, position);
  return argument != nullptr ? std::optional(integer_in(*argument)) : std::nullopt;
}

// TensorInfo<T, Size> holds a pointer, the sizes, the strides and the number of dimensions.
struct Indices {
  Scalar type{8, true};
  std::optional<std::size_t> count;
  std::size_t stride = 1;
};

Indices indices_in(const Work& work, const Layout& layout, const Argument& argument) {
  const std::size_t open = argument.type.find("TensorInfo<");
  if (open == std::string::npos) {
    Indices indices{.count = integer_at(work, layout.count)};
    if (is_pointer_type(argument.type)) indices.type = scalar_of(argument.type);
    // The scatter and gather lambdas name their index type among the template's arguments.
    if (contains(argument.type, ", int>::operator()")) indices.type.size = 4;
    return indices;
  }
  const std::vector<std::string> types = split(argument.type.substr(open), "<,>");
  if (types.size() < 3 || scalar_of(types[2]).size == 0) return {};
  const Integers words{ByteView(argument.bytes).subspan(sizeof(void*)), scalar_of(types[2])};
  const bool flat = words.size() > 2 * kMostDimensions && static_cast<int>(words[2 * kMostDimensions]) == 1;
  if (!flat) return {scalar_of(types[1])};
  return {scalar_of(types[1]), words[0], static_cast<std::size_t>(words[kMostDimensions])};
}

std::optional<Offence> find_offence(const Fault& fault, const Work& work, const Layout& layout,
                                    const Pointer& pointer) {
  const Argument& argument = work.arguments[pointer.argument];
  const Indices indices = indices_in(work, layout, argument);
  const std::int64_t limit =
      layout.limit_behind != 0
          ? read<std::int64_t>(argument.bytes, pointer.offset.value_or(0) + layout.limit_behind)
          : integer_at(work, layout.limit).value_or(0);
  if (limit <= 0 || limit > INT64_C(1) << 40 || !indices.type.integer) return std::nullopt;
  const bool wraps = layout.wraps || integer_at(work, layout.wraps_if).value_or(0) != 0;
  const std::optional<std::int64_t> ignored = integer_at(work, layout.ignored);
  const Integers values{contents_at(fault, pointer.where.address), indices.type};

  std::optional<Offence> offence;
  for (std::size_t i = 0; i < indices.count.value_or(values.size()) && i * indices.stride < values.size();
       ++i) {
    const std::int64_t value = values[i * indices.stride];
    if ((value < limit && value >= (wraps ? -limit : 0)) || value == ignored) continue;
    if (offence) ++offence->more;
    if (!offence) offence = {i, value, limit, indices.count};
    // Without their count, what follows may be another tensor.
    if (!indices.count) break;
  }
  return offence;
}

// A lambda may hold several tensors of indices. Past its end each runs into other memory, which comes later.
std::optional<Offence> first_offence(const Fault& fault, const Work& work, const Layout& layout) {
  std::optional<Offence> first;
  for (const Pointer& pointer : work.pointers) {
    if (&work.arguments[pointer.argument] != argument_at(work, layout.indices) || !pointer.where.in_block())
      continue;
    const std::optional<Offence> offence = find_offence(fault, work, layout, pointer);
    if (offence && (!first || offence->position < first->position)) first = offence;
    if (!layout.wraps) break;
  }
  return first;
}

Cause word_offence(const Offence& offence, Noun noun, const std::string& place) {
  const std::string value = format_integer(offence.value);
  const std::string limit = format_integer(offence.limit);
  Cause cause;
  if (noun == Noun::label) {
    cause.summary =
        fmt::format("label {} is out of range for {}", value, counted(offence.limit, "class", "classes"));
    cause.fix =
        fmt::format("Keep the targets at {} from 0 to {}, or {}.", place, format_integer(offence.limit - 1),
                    offence.value < 0 ? fmt::format("pass ignore_index={} if it marks padding", offence.value)
                                      : "give the model an output for each class");
  } else {
    cause.summary =
        noun == Noun::row
            ? fmt::format("index {} is out of range for a table of {}", value, counted(offence.limit, "row"))
            : fmt::format("index {} is out of range for a dimension of size {}", value, limit);
    cause.fix =
        fmt::format("Keep the indices at {} {}{}.", place,
                    offence.value < 0 ? "from 0 to " + format_integer(offence.limit - 1) : "below " + limit,
                    noun == Noun::row && offence.value >= 0
                        ? "; if you added tokens or positions, resize the embedding table"
                        : "");
  }
  const std::string_view plural = noun == Noun::label ? "labels" : "indices";
  std::string evidence = fmt::format("element {} of {} {} is {}", format_count(offence.position),
                                     offence.count ? format_count(*offence.count) : "the", plural, value);
  if (offence.more != 0)
    evidence += fmt::format(", and {} more {} out of range", format_count(offence.more),
                            offence.more == 1 ? "is" : "are");
  cause.rows = {{"evidence", evidence}};
  return cause;
}

}  // namespace

std::optional<Cause> torch_index(const Fault& fault, const Candidate& candidate) {
  if (fault.readings.assertions.empty()) return std::nullopt;
  const Work& work = candidate.work;
  const std::string kernel = bare_name(work.code.name);
  for (const Layout& layout : kLayouts) {
    if (layout.kernel != kernel || !contains(fault.readings.assertions.front().text, layout.asserts))
      continue;
    if (const auto offence = first_offence(fault, work, layout))
      return word_offence(*offence, layout.noun, work.site().place);
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
