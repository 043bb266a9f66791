#include "explain/library_rules.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "explain/library_operands.h"

namespace cudatrace::explain {
namespace {

using Broken = std::optional<BrokenRule>;

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(split(names, " "), name) != 0;
}

bool is_number(const LibraryArgument& argument) {
  return !argument.type.ends_with('*') && !argument.is_handle;
}

Broken null_handle(const LibraryCall& call) {
  for (const LibraryArgument& each : call.arguments) {
    // Later descriptors may be optional.
    const bool needed = each.is_handle && (&each == &call.arguments.front() || each.name == "comm");
    if (needed && each.value == 0)
      return BrokenRule{"null handle", each.name + " is null",
                        fmt::format("Create {}, and check that this succeeds, before the call", each.name)};
  }
  return std::nullopt;
}

// The least that a size may be, if it has a least.
std::optional<std::int64_t> least_of(const LibraryCall& call, std::string_view name) {
  if (call.library == "cuFFT")
    return is_among(name, "nx ny nz n rank batch") ? std::optional(1) : std::nullopt;
  if (call.library == "cuDNN" && is_among(name,
                                          "n c h w k u v dilation_h dilation_w dimA filterDimA nbDims "
                                          "filterStrideA dilationA groupCount"))
    return 1;
  if (is_among(name, "nranks ndev")) return 1;
  if (is_among(name,
               "m n k kl ku nrhs rows cols nnz batchCount batchSize group_count lwork Lwork pad_h pad_w "
               "padA rank root peer"))
    return 0;
  return std::nullopt;
}

Broken size_too_small(const LibraryCall& call) {
  constexpr std::int64_t kLikelyWrapped = -1'000'000;
  for (const LibraryArgument& each : call.arguments) {
    const auto least = least_of(call, each.name);
    if (!least || (!is_number(each) && each.elements.empty())) continue;
    const std::int64_t smallest = is_number(each) ? each.value : std::ranges::min(each.elements);
    if (smallest >= *least) continue;
    return BrokenRule{
        each.name,
        fmt::format("{} is {}, but {} be at least {}", each.name, each.text,
                    is_number(each) ? "must" : "each must", *least),
        fmt::format("Correct {}{}", each.name,
                    smallest == 0 ? ", or skip the call when there is no data," : ""),
        smallest < kLikelyWrapped ? "A size above 2,147,483,647 turns negative in an int." : ""};
  }
  return std::nullopt;
}

Broken size_too_large(const LibraryCall& call) {
  const std::int64_t rank = call.value_of("rank").value_or(0);
  if (const auto ranks = call.value_of("nranks"); ranks && rank >= *ranks)
    return BrokenRule{"rank", fmt::format("rank is {}, but must be below nranks={}", rank, *ranks),
                      "Number the ranks from 0, and pass how many there are in all,"};
  if (call.library == "cuFFT" && rank > 3)
    return BrokenRule{"rank", fmt::format("rank is {}, but a transform has at most 3 dimensions", rank),
                      "Put the outer dimensions into batch"};
  const LibraryArgument* rows = call.find({"m"});
  if (call.name.ends_with("gesvd") && rows != nullptr && rows->value < call.value_of("n"))
    return BrokenRule{"wide",
                      fmt::format("m is {}, but must be at least n={}", rows->text, call.find({"n"})->text),
                      "Decompose the transposed matrix, or use gesvdj,"};
  return std::nullopt;
}

Broken leading_dimension(const LibraryCall& call) {
  const std::vector<Operand> operands = operands_of(call);
  for (const Operand& each : operands) {
    const LibraryArgument& leading = *each.leading;
    // Routines on vectors alone allow any increment.
    if (each.rows == nullptr && leading.value == 0 && operands.front().rows != nullptr)
      return BrokenRule{
          leading.name, leading.name + " is 0",
          fmt::format("Pass the distance between the elements of {} as {}, which is 1 if they are adjacent,",
                      each.pointer->name, leading.name)};
    if (each.rows == nullptr || leading.value >= std::max<std::int64_t>(each.rows->value, 1)) continue;
    if (each.rows->value < 1)
      return BrokenRule{leading.name,
                        fmt::format("{} is {}, but must be at least 1 even for an empty matrix", leading.name,
                                    leading.text),
                        fmt::format("Pass max(1, {}) as {}", each.rows->name, leading.name)};
    return BrokenRule{
        leading.name,
        fmt::format("{} is {}, but must be at least {}, the rows of {} as it is stored{}", leading.name,
                    leading.text, with_value(*each.rows), each.pointer->name,
                    each.choice != nullptr ? " with " + with_value(*each.choice) : ""),
        fmt::format("Pass the distance between the columns of {} as {}", each.pointer->name, leading.name),
        call.library + " stores matrices by columns, so to it one that is stored by rows is transposed."};
  }
  return std::nullopt;
}

Broken short_lines(const std::string& matrix, bool by_rows, std::int64_t rows, std::int64_t columns,
                   std::int64_t ld) {
  const std::int64_t least = by_rows ? columns : rows;
  if (ld >= least) return std::nullopt;
  return BrokenRule{
      matrix,
      fmt::format("ld of {} is {}, but must be at least its {} {}, as it is stored by {}", matrix, ld, least,
                  by_rows ? "columns" : "rows", by_rows ? "rows" : "columns"),
      fmt::format("Correct the leading dimension or the order of {}", matrix)};
}

// cuSPARSE and cuBLASLt describe a matrix apart from the call that uses it.
Broken described_matrix(const LibraryCall& call) {
  if (const LibraryArgument* order = call.find({"order"}); order != nullptr && call.name.ends_with("DnMat"))
    return short_lines("the matrix", order->text.ends_with("ROW"), call.value_of("rows").value_or(0),
                       call.value_of("cols").value_or(0), call.value_of("ld").value_or(0));
  for (const LibraryArgument& each : call.arguments) {
    const std::vector<std::int64_t>& layout = each.elements;  // type, order, rows, columns, ld
    if (each.type != "cublasLtMatrixLayout_t" || layout.size() != 5 || layout[1] > 1) continue;
    if (Broken broken = short_lines(each.name, layout[1] == 1, layout[2], layout[3], layout[4]))
      return broken;
  }
  return std::nullopt;
}

Broken null_scalar(const LibraryCall& call) {
  for (const LibraryArgument& each : call.arguments) {
    if (is_scalar(each) && each.value == 0)
      return BrokenRule{each.name, each.name + " is null",
                        fmt::format("Pass the address of {}, not its value,", each.name)};
  }
  return std::nullopt;
}

// What a pointer must be a multiple of; 0 if anything will do.
std::uint64_t alignment_of(const LibraryCall& call, const LibraryArgument& pointer) {
  if (!pointer.type.ends_with('*')) return 0;
  if (pointer.name == "workspace" && call.library == "cuBLAS")
    return call.name == "cublasSetWorkspace" ? 256 : 16;
  // Even real data is read and written as complex numbers.
  if (call.name.starts_with("cufftExec")) return contains(pointer.type, "Double") ? 16 : 8;
  return is_among(pointer.name, "A B C x y") && !is_scalar(pointer) ? element_bytes(call, pointer) : 0;
}

Broken misaligned_pointer(const LibraryCall& call) {
  for (const LibraryArgument& each : call.arguments) {
    const std::uint64_t alignment = alignment_of(call, each);
    if (alignment == 0 || each.value % alignment == 0) continue;
    return BrokenRule{each.name,
                      fmt::format("{} is {}, but must be a multiple of {}", each.name, each.text, alignment),
                      fmt::format("Round the offset of {} in its buffer to {} bytes", each.name, alignment)};
  }
  return std::nullopt;
}

Broken bytes_in_fours(const LibraryCall& call) {
  const LibraryArgument* type = call.find({"Atype"});
  if (type == nullptr || type->text != "CUDA_R_8I" || !is_unsupported(call)) return std::nullopt;
  for (const LibraryArgument& each : call.arguments) {
    if (is_among(each.name, "lda ldb A B") && each.value % 4 != 0)
      return BrokenRule{
          each.name,
          fmt::format("{} is {}, but must be a multiple of 4 with CUDA_R_8I", each.name, each.text),
          "Pad the matrices of 8-bit integers to multiples of 4"};
  }
  return std::nullopt;
}

Broken odd_count(const LibraryCall& call) {
  const LibraryArgument* count = call.find({"n"});
  if (!contains(call.status, "LENGTH_NOT_MULTIPLE") || !contains(call.name, "Normal") || count == nullptr ||
      count->value % 2 == 0)
    return std::nullopt;
  return BrokenRule{"odd", fmt::format("n is {}, but normal numbers are made in pairs", count->text),
                    "Round n, and the buffer, up to an even number"};
}

}  // namespace

bool is_unsupported(const LibraryCall& call) {
  return contains(call.status, "NOT_SUPPORTED") || contains(call.status, "NOT_IMPLEMENTED");
}

bool blames_arguments(const LibraryCall& call) {
  constexpr std::array kParts = {"INVALID",      "Invalid",      "BAD_PARAM",
                                 "NOT_MULTIPLE", "OUT_OF_RANGE", "UNALIGNED"};
  return is_unsupported(call) ||
         std::ranges::any_of(kParts, [&](const char* part) { return contains(call.status, part); });
}

std::optional<BrokenRule> broken_rule(const LibraryCall& call) {
  for (const auto rule : {null_handle, size_too_small, size_too_large, leading_dimension, described_matrix,
                          null_scalar, misaligned_pointer, bytes_in_fours, odd_count}) {
    if (Broken broken = rule(call)) return broken;
  }
  return std::nullopt;
}

bool is_own_mistake(const LibraryCall& call) { return !null_handle(call) && broken_rule(call); }

}  // namespace cudatrace::explain
