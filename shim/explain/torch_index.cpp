// PyTorch's assertions on indices and class labels, with the value and its limit.
#include <algorithm>

#include <cuda.h>
#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"
#include "explain/operation.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr int kNone = 99;
constexpr std::size_t kMostDimensions = 25;  // of a TensorInfo, and of the arrays in the indexing kernel
constexpr std::uint64_t kMostItemsNearBlock = 8192;

enum class Noun { row, position, label };

// Where a kernel keeps its indices and their limit, by ATen's sources for PyTorch 2.1 to 2.11. Arguments
// count from 0, or from the end if negative.
struct Layout {
  std::string_view kernel;
  std::string_view asserts;  // a part of the assertion's text
  Noun noun;
  int indices;
  int limit;
  int count = kNone;
  int ignored = kNone;
  int wraps_if = kNone;  // negative indices then count from the end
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
});

struct Offence {
  const Pointer* tensor = nullptr;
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
    return indices;
  }
  const std::vector<std::string> types = split(argument.type.substr(open), "<,>");
  if (types.size() < 3 || scalar_of(types[2]).size == 0) return {};
  const Integers words{ByteView(argument.bytes).subspan(sizeof(void*)), scalar_of(types[2])};
  const bool flat = words.size() > 2 * kMostDimensions && static_cast<int>(words[2 * kMostDimensions]) == 1;
  if (!flat) return {scalar_of(types[1])};
  return {scalar_of(types[1]), words[0], static_cast<std::size_t>(words[kMostDimensions])};
}

const Pointer* pointer_in(const Work& work, const Argument* argument, std::size_t offset) {
  const auto found = std::ranges::find_if(work.pointers, [&](const Pointer& each) {
    return &work.arguments[each.argument] == argument && each.offset.value_or(0) == offset;
  });
  return found != work.pointers.end() ? &*found : nullptr;
}

bool is_plausible(std::int64_t limit) { return limit > 0 && limit <= INT64_C(1) << 40; }

bool in_range(std::int64_t index, std::int64_t limit, bool wraps) {
  return index < limit && index >= (wraps ? -limit : 0);
}

std::optional<Offence> offence_in_arguments(const Fault& fault, const Work& work, const Layout& layout) {
  const Argument* argument = argument_at(work, layout.indices);
  const Pointer* pointer = pointer_in(work, argument, 0);
  const std::int64_t limit = integer_at(work, layout.limit).value_or(0);
  if (pointer == nullptr || !is_plausible(limit)) return std::nullopt;
  const Indices indices = indices_in(work, layout, *argument);
  if (!indices.type.integer) return std::nullopt;
  const bool wraps = integer_at(work, layout.wraps_if).value_or(0) != 0;
  const std::optional<std::int64_t> ignored = integer_at(work, layout.ignored);
  const Integers values{contents_at(fault, pointer->where), indices.type};

  std::optional<Offence> offence;
  for (std::size_t i = 0; i < indices.count.value_or(values.size()) && i * indices.stride < values.size();
       ++i) {
    const std::int64_t value = values[i * indices.stride];
    if (in_range(value, limit, wraps) || value == ignored) continue;
    if (offence) ++offence->more;
    if (!offence) offence = {pointer, i, value, limit, indices.count};
    // Without their count, what follows may be another tensor.
    if (!indices.count) break;
  }
  return offence;
}

// The lambdas of scatter, gather and indexing begin with an OffsetCalculator: the number of dimensions, a
// divider for each, and then for each the operands' strides. The indices are the last operand.
struct OffsetCalculator {
  static constexpr std::size_t kDivider = 12;
  static constexpr std::size_t kStrides = 4 + kMostDimensions * kDivider;

  ByteView bytes;
  std::size_t operands = 3;

  // Where the lambda's next capture lies.
  std::size_t end() const { return (kStrides + kMostDimensions * operands * 4 + 7) / 8 * 8; }

  std::size_t offset_of_index(std::uint64_t item) const {
    std::size_t offset = 0;
    for (std::size_t axis = 0; axis < std::min<std::size_t>(read<std::uint32_t>(bytes), kMostDimensions);
         ++axis) {
      const std::uint32_t size = std::max(read<std::uint32_t>(bytes, 4 + axis * kDivider), 1U);
      offset += item % size * read<std::uint32_t>(bytes, kStrides + ((axis + 1) * operands - 1) * 4);
      item /= size;
    }
    return offset;
  }
};

// A tensor of indices among a lambda's captures, by the places of its pointer and its limit.
struct Captured {
  std::size_t pointer;
  std::size_t limit;
  std::size_t index_bytes;
  bool wraps;
};

// Looks only at the items around the block that failed, since broadcasting can make billions of them.
std::optional<Offence> offence_in_tensor(const Fault& fault, const Work& work,
                                         const OffsetCalculator& offsets, const Captured& tensor) {
  const Pointer* pointer = pointer_in(work, &work.arguments[1], tensor.pointer);
  const auto limit = read<std::int64_t>(offsets.bytes, tensor.limit);
  if (pointer == nullptr || !is_plausible(limit)) return std::nullopt;
  const Integers values{contents_at(fault, pointer->where), {tensor.index_bytes, true}};
  const auto items = static_cast<std::uint64_t>(integer_in(work.arguments[0]));
  const std::vector<Assertion>& assertions = fault.readings.assertions;
  const std::uint64_t first =
      items / std::max(work.shape.grid[0], 1U) * (assertions.empty() ? 0 : assertions.front().block[0]);
  for (std::uint64_t item = first; item < std::min(items, first + kMostItemsNearBlock); ++item) {
    const std::size_t position = offsets.offset_of_index(item) / tensor.index_bytes;
    if (position < values.size() && !in_range(values[position], limit, tensor.wraps))
      return Offence{pointer, position, values[position], limit};
  }
  return std::nullopt;
}

std::optional<Offence> offence_in_lambda(const Fault& fault, const Work& work, std::string_view kernel) {
  if (work.arguments.size() != 2) return std::nullopt;
  const auto& [type, bytes] = work.arguments[1];
  const OffsetCalculator offsets{bytes, contains(type, "_scatter_fill_") ? 2U : 3U};
  if (kernel == "_scatter_gather_elementwise_kernel") {
    const std::size_t index_bytes = contains(type, ", int>::operator()") ? 4 : 8;
    return offence_in_tensor(fault, work, offsets, {offsets.end(), offsets.end() + 8, index_bytes, false});
  }
  if (kernel != "index_elementwise_kernel" || !contains(type, "gpu_index_kernel")) return std::nullopt;
  // After two data pointers come the number of tensors, an array of pointers to them and one of their limits.
  const std::size_t count =
      std::min<std::size_t>(read<std::uint8_t>(bytes, offsets.end() + 16), kMostDimensions);
  for (std::size_t at = offsets.end() + 24; at < offsets.end() + 24 + count * 8; at += 8) {
    if (auto offence = offence_in_tensor(fault, work, offsets, {at, at + 8 * kMostDimensions, 8, true}))
      return offence;
  }
  return std::nullopt;
}

std::string advice_on(const Offence& offence, Noun noun, const Work& work) {
  const Operation& operation = work.operation;
  const std::string& place = work.site().place;
  // The forward pass checks the same indices.
  if (operation.forward && operation.forward.place == place && !operation.recomputes) {
    return fmt::format(
        "The forward pass at {} accepted these indices, so they were probably overwritten before backward(); "
        "give it a clone of them, or leave their tensor alone until then.",
        place);
  }
  const std::string last = format_integer(offence.limit - 1);
  if (noun == Noun::label) {
    return fmt::format("Keep the targets at {} from 0 to {}, or {}.", place, last,
                       offence.value < 0
                           ? fmt::format("pass ignore_index={} if it marks padding", offence.value)
                           : "give the model an output for each class");
  }
  if (offence.value < 0) return fmt::format("Keep the indices at {} from 0 to {}.", place, last);
  std::string_view otherwise;
  if (involves(operation, "embedding") || involves(operation, "embedding_bag")) {
    otherwise = "; if you added tokens or positions, resize the embedding table";
  } else if (involves(operation, "one_hot")) {
    otherwise = ", or raise num_classes";
  } else if (noun == Noun::row && operation.names.empty()) {
    otherwise = "; if it is an embedding and you added tokens or positions, resize it";
  }
  return fmt::format("Keep the indices at {} below {}{}.", place, format_integer(offence.limit), otherwise);
}

std::string describe_offence(const Offence& offence, Noun noun) {
  const std::string value = format_integer(offence.value);
  if (noun == Noun::label)
    return fmt::format("label {} is out of range for {}", value, counted(offence.limit, "class", "classes"));
  if (noun == Noun::row)
    return fmt::format("index {} is out of range for a table of {}", value, counted(offence.limit, "row"));
  return fmt::format("index {} is out of range for a dimension of size {}", value,
                     format_integer(offence.limit));
}

Cause word_offence(const Offence& offence, Noun noun, const Work& work) {
  const std::string value = format_integer(offence.value);
  Cause cause{.summary = describe_offence(offence, noun), .fix = advice_on(offence, noun, work)};
  const std::string_view plural = noun == Noun::label ? "labels" : "indices";
  std::string evidence = fmt::format("element {} of {} {} is {}", format_count(offence.position),
                                     offence.count ? format_count(*offence.count) : "the", plural, value);
  if (offence.more != 0)
    evidence += fmt::format(", and {} more {} out of range", format_count(offence.more),
                            offence.more == 1 ? "is" : "are");
  cause.rows = {{"evidence", evidence}};
  add_maker(cause, offence.tensor);
  return cause;
}

}  // namespace

std::optional<Cause> torch_index(const Fault& fault, const Candidate& candidate) {
  // The kernel's name is enough, where the driver has not printed the assertion.
  if (fault.code != CUDA_ERROR_ASSERT) return std::nullopt;
  const std::vector<Assertion>& assertions = fault.readings.assertions;
  const Work& work = candidate.work;
  const std::string kernel = bare_name(work.code.name);
  for (const Layout& layout : kLayouts) {
    if (layout.kernel != kernel ||
        (!assertions.empty() && !contains(assertions.front().text, layout.asserts)))
      continue;
    // Where the known limit fits no value, a guess at another limit would be wrong.
    const std::optional<Offence> offence = offence_in_arguments(fault, work, layout);
    if (!offence && assertions.empty()) return std::nullopt;
    return offence ? word_offence(*offence, layout.noun, work) : unexplained(fault, candidate);
  }
  if (const auto offence = offence_in_lambda(fault, work, kernel))
    return word_offence(*offence, Noun::position, work);
  return std::nullopt;
}

}  // namespace cudatrace::explain
