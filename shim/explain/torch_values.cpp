// PyTorch's assertions on probabilities and on the size of a mask, with the values.
#include <cuda.h>
#include <fmt/core.h>
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include "base/text.h"
#include "explain/explain.h"
#include "explain/operation.h"
#include "explain/values.h"
#include "explain/wording.h"

namespace cudatrace::explain {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();

// Bytes as floating-point numbers, of the type that a kernel's name shows.
class Reals {
 public:
  Reals(ByteView bytes, std::string_view kernel)
      : bytes_(bytes),
        brain_(contains(kernel, "BFloat16")),
        size_(brain_ || contains(kernel, "Half") ? 2
              : contains(kernel, "double")       ? 8
                                                 : 4) {}

  std::size_t size() const { return bytes_.size() / size_; }
  double operator[](std::size_t index) const {
    if (size_ == sizeof(double)) return read<double>(bytes_, index * size_);
    if (size_ == sizeof(float)) return read<float>(bytes_, index * size_);
    const std::uint32_t bits = read<std::uint16_t>(bytes_, index * size_);
    if (brain_) return std::bit_cast<float>(bits << 16);
    // Half precision: the same fields, with a narrower exponent.
    const std::uint32_t wide = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    return (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(wide | 0x7f800000)
                                     : std::ldexp(std::bit_cast<float>(wide), 112);
  }

 private:
  ByteView bytes_;
  bool brain_;
  std::size_t size_;
};

struct Outlier {
  std::size_t position = 0;
  double value = 0;
  std::size_t more = 0;

  std::string text() const { return std::isnan(value) ? "NaN" : fmt::format("{:.7g}", value); }
  Detail row(std::size_t count) const {
    return {"evidence",
            fmt::format("element {} of {} is {}{}", format_count(position), format_count(count), text(),
                        more != 0 ? fmt::format(", and {} more {} out of range", format_count(more),
                                                more == 1 ? "is" : "are")
                                  : "")};
  }
};

std::optional<Outlier> find_outlier(const Reals& values, std::size_t count, double most) {
  std::optional<Outlier> outlier;
  for (std::size_t i = 0; i < std::min(count, values.size()); ++i) {
    if (values[i] >= 0 && values[i] <= most) continue;
    if (outlier) ++outlier->more;
    if (!outlier) outlier = {i, values[i]};
  }
  return outlier;
}

std::string advice_on_nan(const std::string& place) {
  return fmt::format(
      "Check the logits that reach {} for NaN and infinity; half precision that overflows, a temperature of "
      "0 "
      "and a fully masked row all give them.",
      place);
}

// An elementwise kernel takes the count first, and has the output's and the inputs' addresses side by side.
std::optional<Cause> cross_entropy(const Fault& fault, const Work& work, bool is_target) {
  std::vector<const Pointer*> tensors;
  for (const Pointer& each : work.pointers) {
    if (each.where.in_block()) tensors.push_back(&each);
  }
  if (tensors.size() != 3) return std::nullopt;
  const auto count = static_cast<std::size_t>(integer_in(work.arguments.front()));
  const Pointer* tensor = tensors[is_target ? 2 : 1];
  const auto outlier = find_outlier({contents_at(fault, tensor->where), work.code.name}, count, 1);
  if (!outlier) return std::nullopt;
  const std::string& place = work.site().place;
  Cause cause{
      .summary = fmt::format("binary cross-entropy got {} of {}, but takes only values from 0 to 1",
                             is_target ? "a target" : "a probability", outlier->text()),
      .fix =
          std::isnan(outlier->value) ? fmt::format("Find where that NaN arises, before {}.", place)
          : is_target
              ? fmt::format("Map the targets at {} to values from 0 to 1.", place)
              : fmt::format("If the inputs at {} are logits, use binary_cross_entropy_with_logits or apply a "
                            "sigmoid first.",
                            place),
      .rows = {outlier->row(count)}};
  add_maker(cause, tensor);
  return cause;
}

// It takes the last of the mask's exclusive sums, the mask's last element, and the source's size.
std::optional<Cause> masked_scatter(const Fault& fault, const Work& work) {
  if (work.arguments.size() != 3) return std::nullopt;
  const auto behind = [&](std::size_t index) {
    return contents_at(fault, read<std::uint64_t>(work.arguments[index].bytes));
  };
  const std::int64_t wanted = read<std::int64_t>(behind(0)) + read<std::uint8_t>(behind(1));
  const std::int64_t given = integer_in(work.arguments[2]);
  if (wanted <= given || given < 0) return std::nullopt;
  return Cause{.summary = fmt::format("the mask of masked_scatter selects {}, but its source has only {}",
                                      counted(wanted, "element"), format_integer(given)),
               .fix = fmt::format(
                   "Make the source at {} as large as the mask's count; for image or audio features, there "
                   "must be one for each placeholder token.",
                   work.site().place)};
}

// A ReduceOp holds a small operation and its identity, then the size of an element and the counts of inputs
// and outputs. All is reduced to one value here.
std::optional<std::size_t> reduced_count(const Work& reduction) {
  constexpr std::size_t kSearchedBytes = 48;
  const ByteView bytes = reduction.arguments.at(0).bytes;
  for (std::size_t offset = 0; offset < kSearchedBytes; offset += sizeof(int)) {
    const auto word = [&](std::size_t index) { return read<int>(bytes, offset + index * sizeof(int)); };
    if ((word(0) == 2 || word(0) == 4 || word(0) == 8) && word(1) > 0 && word(2) == 1) return word(1);
  }
  return std::nullopt;
}

// What a sampler was given.
struct Probabilities {
  const Pointer* values;
  std::size_t count;
  std::string_view type;            // a name that shows it
  const Pointer* origin = nullptr;  // the same, unless they are the sampler's own copy
};

const Pointer* pointer_at(const Work& work, std::size_t argument) {
  const auto found = std::ranges::find_if(
      work.pointers, [&](const Pointer& each) { return each.argument == argument && each.where.in_block(); });
  return found != work.pointers.end() ? &*found : nullptr;
}

std::optional<Cause> bad_probability(const Fault& fault, const Work& work, std::string_view sampler,
                                     const Probabilities& given, double most) {
  if (given.values == nullptr) return std::nullopt;
  const auto outlier = find_outlier({contents_at(fault, given.values->where), given.type}, given.count, most);
  if (!outlier) return std::nullopt;
  Cause cause{.summary = fmt::format("{} got a probability of {}", sampler, outlier->text()),
              .rows = {outlier->row(given.count)}};
  const std::string made = add_maker(cause, given.origin);
  if (!made.empty()) cause.summary += ", from the tensor made at " + made;
  cause.fix = std::isfinite(outlier->value)
                  ? fmt::format("If the values at {} are logits, apply {} first.", work.site().place,
                                sampler == "bernoulli" ? "a sigmoid" : "softmax")
                  : advice_on_nan(made.empty() ? work.site().place : made);
  return cause;
}

// The assertion itself sees only a flag. The reductions that made the flag still show the probabilities.
Cause multinomial(const Fault& fault, const Candidate& candidate) {
  const std::string& place = candidate.work.site().place;
  for (const Work& earlier : candidate.before) {
    if (bare_name(earlier.code.name) != "reduce_kernel" || earlier.site().place != place) continue;
    const Pointer* source = pointer_at(earlier, 0);
    const auto count = source != nullptr ? reduced_count(earlier) : std::nullopt;
    if (!count) continue;
    const Probabilities given{source, *count, earlier.code.name, source};
    if (auto cause = bad_probability(fault, candidate.work, "multinomial", given, kLargest)) return *cause;
  }
  return {.summary = "multinomial got a probability that is NaN, infinite or negative",
          .fix = advice_on_nan(place)};
}

// With replacement, multinomial copies the probabilities twice, and scales the rows whose sum is above 0.
// The kernel that scales takes them first and the one that draws last, and both take rows and columns.
std::optional<Cause> multinomial_with_replacement(const Fault& fault, const Work& work, bool draws) {
  if (work.arguments.size() != (draws ? 7 : 3)) return std::nullopt;
  const std::size_t rows = draws ? 3 : 1;
  const Probabilities given{
      pointer_at(work, draws ? 6 : 0),
      static_cast<std::size_t>(integer_in(work.arguments[rows]) * integer_in(work.arguments[rows + 1])),
      work.code.name};
  return bad_probability(fault, work, "multinomial", given, kLargest);
}

// Its kernel takes a TensorInfo for the result, one for the probabilities, and their count.
std::optional<Cause> bernoulli(const Fault& fault, const Work& work) {
  constexpr std::size_t kFirstStride = 108;
  constexpr std::size_t kDimensions = 208;
  if (work.arguments.size() < 3) return std::nullopt;
  const auto& [type, bytes] = work.arguments[1];
  if (read<int>(bytes, kDimensions) != 1 || read<int>(bytes, kFirstStride) != 1) return std::nullopt;
  const Pointer* values = pointer_at(work, 1);
  const auto count = static_cast<std::size_t>(integer_in(work.arguments[2]));
  return bad_probability(fault, work, "bernoulli", {values, count, type, values}, 1);
}

}  // namespace

std::optional<Cause> torch_values(const Fault& fault, const Candidate& candidate) {
  const Work& work = candidate.work;
  if (fault.code != CUDA_ERROR_ASSERT || work.arguments.empty()) return std::nullopt;
  if (bare_name(work.code.name) == "masked_scatter_size_check") return masked_scatter(fault, work);
  if (const std::string kernel = bare_name(work.code.name);
      kernel == "sampleMultinomialWithReplacement" || kernel == "renormRowsL1")
    return multinomial_with_replacement(fault, work, kernel != "renormRowsL1");
  if (contains(work.code.name, "bernoulli_tensor_cuda_kernel")) return bernoulli(fault, work);
  if (fault.readings.assertions.empty()) {
    if (!contains(work.code.name, "binary_cross_entropy_out_cuda")) return std::nullopt;
    const std::optional<Cause> of_input = cross_entropy(fault, work, false);
    return of_input ? of_input : cross_entropy(fault, work, true);
  }
  const std::string& text = fault.readings.assertions.front().text;
  if (text.starts_with("input_val >= zero")) return cross_entropy(fault, work, false);
  if (text.starts_with("target_val >= zero")) return cross_entropy(fault, work, true);
  if (text.starts_with("probability tensor contains")) return multinomial(fault, candidate);
  if (text.starts_with("invalid multinomial distribution")) {
    return Cause{
        .summary = "multinomial got a row of probabilities that are all 0",
        .fix = fmt::format("Leave at least one choice in each row unmasked before {}.", work.site().place)};
  }
  return std::nullopt;
}

}  // namespace cudatrace::explain
