#include "explain/library_operands.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text.h"

namespace cudatrace::explain {
namespace {

// A size is a parameter's name, or "a?b:c" for b if a is 0 (not transposed, or on the left) and else c.
struct Shape {
  std::string_view pointer;
  std::string_view rows;  // empty for a vector
  std::string_view columns;
};

struct Routines {
  std::string_view names;  // parts of a function's name, in lower case
  std::array<Shape, 3> shapes;
};

// From the reference BLAS and LAPACK. The first row that fits counts.
// clang-format off
constexpr auto kRoutines = std::to_array<Routines>({
    {"gemm", {{{"A", "transa?m:k", "transa?k:m"}, {"B", "transb?k:n", "transb?n:k"}, {"C", "m", "n"}}}},
    {"geam", {{{"A", "transa?m:n", "transa?n:m"}, {"B", "transb?m:n", "transb?n:m"}, {"C", "m", "n"}}}},
    {"gemv", {{{"A", "m", "n"}, {"x", "", "trans?n:m"}, {"y", "", "trans?m:n"}}}},
    {"sger dger cger zger", {{{"A", "m", "n"}, {"x", "", "m"}, {"y", "", "n"}}}},
    {"symm hemm trsm trmm", {{{"A", "side?m:n", "side?m:n"}, {"B", "m", "n"}, {"C", "m", "n"}}}},
    {"syrk herk syr2k her2k", {{{"A", "trans?n:k", "trans?k:n"}, {"B", "trans?n:k", "trans?k:n"}, {"C", "n", "n"}}}},
    {"symv hemv trmv trsv syr cher zher", {{{"A", "n", "n"}, {"x", "", "n"}, {"y", "", "n"}}}},
    {"getrfbatched getri getrs potr syev heev sytrf matinv", {{{"A", "n", "n"}, {"B", "n", "nrhs"}, {"C", "n", "n"}}}},
    {"dgmm getrf geqrf gesvd gebrd orgqr ungqr", {{{"A", "m", "n"}, {"C", "m", "n"}}}},
    {"setmatrix getmatrix", {{{"A", "rows", "cols"}, {"B", "rows", "cols"}}}},
    {"axpy scal copy swap dot nrm2 asum amax amin", {{{"x", "", "n"}, {"y", "", "n"}}}},
});
// clang-format on

const LibraryArgument* choice_in(const LibraryCall& call, std::string_view size) {
  return contains(size, "?") ? call.find({size.substr(0, size.find('?'))}) : nullptr;
}

const LibraryArgument* size_in(const LibraryCall& call, std::string_view size) {
  const LibraryArgument* choice = choice_in(call, size);
  return call.find(
      {choice != nullptr ? split(size, "?:").at(choice->value == 0 ? 1 : 2) : std::string(size)});
}

const Routines* routines_of(const LibraryCall& call) {
  if (!call.name.starts_with("cublas") && !call.name.starts_with("cusolverDn")) return nullptr;
  const std::string name = lower_case(call.name);
  for (const Routines& each : kRoutines) {
    if (std::ranges::any_of(split(each.names, " "), [&](const auto& part) { return contains(name, part); }))
      return &each;
  }
  return nullptr;
}

// CUDA_C_32F is complex, with two parts of 32 bits.
std::uint64_t bytes_of_data_type(std::string_view name) {
  if (!name.starts_with("CUDA_")) return 0;
  return std::strtoull(std::string(name.substr(name.find('_', 5) + 1)).c_str(), nullptr, 10) *
         (name.starts_with("CUDA_C") ? 2 : 1) / 8;
}

}  // namespace

const LibraryArgument* LibraryCall::find(std::initializer_list<std::string_view> names) const {
  const auto found = std::ranges::find_if(
      arguments, [&](const auto& each) { return std::ranges::count(names, each.name) != 0; });
  return found != arguments.end() ? &*found : nullptr;
}

std::optional<std::int64_t> LibraryCall::value_of(std::string_view argument) const {
  const LibraryArgument* found = find({argument});
  return found != nullptr ? std::optional(found->value) : std::nullopt;
}

std::vector<Operand> operands_of(const LibraryCall& call) {
  std::vector<Operand> operands;
  const Routines* routines = routines_of(call);
  if (routines == nullptr) return operands;
  for (const Shape& shape : routines->shapes) {
    const std::string name(shape.pointer);
    const Operand operand{call.find({name, name + "array"}),
                          call.find({(shape.rows.empty() ? "inc" : "ld") + lower_case(name)}),
                          size_in(call, shape.rows), size_in(call, shape.columns),
                          choice_in(call, shape.rows)};
    if (operand.pointer != nullptr && operand.leading != nullptr && operand.columns != nullptr &&
        (operand.rows != nullptr || shape.rows.empty()))
      operands.push_back(operand);
  }
  return operands;
}

bool is_scalar(const LibraryArgument& argument) {
  constexpr std::array kNames = {"alpha", "beta", "result", "c", "s"};
  return argument.type.ends_with('*') && std::ranges::count(kNames, argument.name) != 0;
}

std::uint64_t element_bytes(const LibraryCall& call, const LibraryArgument& pointer) {
  constexpr auto kSizes = std::to_array<std::pair<std::string_view, std::uint64_t>>({{"**", 8},
                                                                                     {"DoubleComplex*", 16},
                                                                                     {"Complex*", 8},
                                                                                     {"double*", 8},
                                                                                     {"DoubleReal*", 8},
                                                                                     {"float*", 4},
                                                                                     {"Real*", 4},
                                                                                     {"__half*", 2},
                                                                                     {"bfloat16*", 2}});
  for (const auto& [ending, bytes] : kSizes) {
    if (pointer.type.ends_with(ending)) return bytes;
  }
  const LibraryArgument* type =
      call.find({pointer.name + "type", pointer.name + "Type", "dataType" + pointer.name});
  return type != nullptr ? bytes_of_data_type(type->text) : 0;
}

std::uint64_t extent_of(const LibraryCall& call, const Operand& operand) {
  const auto real = [](std::int64_t value) { return static_cast<long double>(value); };
  const std::int64_t rows = operand.rows != nullptr ? operand.rows->value : 1;
  if (operand.pointer->type.ends_with("**") || rows < 1 || operand.columns->value < 1) return 0;
  const long double stride = real(call.value_of("stride" + operand.pointer->name).value_or(0));
  const long double elements = std::abs(real(operand.leading->value)) * (real(operand.columns->value) - 1) +
                               real(rows) + stride * (real(call.value_of("batchCount").value_or(1)) - 1);
  const long double bytes = elements * static_cast<long double>(element_bytes(call, *operand.pointer));
  return static_cast<std::uint64_t>(std::clamp<long double>(bytes, 0, real(INT64_MAX)));
}

std::string with_value(const LibraryArgument& argument) { return argument.name + "=" + argument.text; }

std::string with_arguments(const LibraryCall& call) {
  std::vector<std::string> pieces;
  std::ranges::transform(call.arguments, std::back_inserter(pieces), with_value);
  return pieces.empty() ? call.name : fmt::format("{}({})", call.name, join(pieces, ", "));
}

}  // namespace cudatrace::explain
