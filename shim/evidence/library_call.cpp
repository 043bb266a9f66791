#include "evidence/library_call.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/format.h>

#include "base/memory.h"
#include "base/per_thread.h"
#include "base/text.h"
#include "explain/library_operands.h"
#include "stack/loader.h"

namespace cudatrace::evidence::library {
namespace {

using explain::LibraryArgument;
using explain::LibraryCall;

constexpr std::size_t kLongestText = 200;
constexpr std::int64_t kMostElements = 16;
constexpr std::int64_t kMostOptions = 64;
constexpr std::size_t kLongestLog = 1 << 20;

std::string name_or_number(std::string_view type, int value) {
  const std::string_view name = find_enumerator(type, value);
  return name.empty() ? std::to_string(value) : std::string(name);
}

std::int64_t value_of(Kind kind, std::uint64_t word) {
  if (kind == Kind::letter) return static_cast<unsigned char>(word);
  if (kind == Kind::natural) return static_cast<std::uint32_t>(word);
  return kind == Kind::integer || kind == Kind::enumeration ? static_cast<int>(word)
                                                            : static_cast<std::int64_t>(word);
}

std::string text_of(const Parameter& parameter, std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  switch (parameter.kind) {
    case Kind::size:
      return std::to_string(bits);
    case Kind::letter:
      return value >= 'A' && value <= 'z' ? fmt::format("'{:c}'", value) : std::to_string(value);
    case Kind::enumeration:
      return name_or_number(kText + parameter.type, static_cast<int>(value));
    case Kind::stream:
    case Kind::handle:
    case Kind::pointer:
      return bits != 0 ? fmt::format("{:#x}", bits) : parameter.kind == Kind::stream ? "default" : "null";
    case Kind::single:
      return fmt::format("{}", std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    case Kind::real:
      return fmt::format("{}", std::bit_cast<double>(bits));
    case Kind::opaque:
      return "{…}";
    default:
      return std::to_string(value);
  }
}

// The pointer may be the very thing that is wrong with the call.
template <typename T>
std::vector<T> peek(std::int64_t address, std::size_t count) {
  std::vector<T> values(count);
  values.resize(read_memory(address, values.data(), count * sizeof(T)) / sizeof(T));
  return values;
}

std::string peek_text(std::int64_t address) {
  const std::vector<char> bytes = peek<char>(address, kLongestText);
  return {bytes.begin(), std::ranges::find(bytes, '\0')};
}

// A function of the very copy that was called.
template <typename Signature>
Signature* beside(const Returned& call, std::string_view name) {
  const auto image = stack::LoadedImage::at(reinterpret_cast<stack::Address>(call.target));
  return image ? reinterpret_cast<Signature*>(image->symbol(name).begin) : nullptr;
}

void read_sizes(const LibraryCall& call, LibraryArgument& argument) {
  const LibraryArgument* length = call.find({"nbDims", "arrayLength", "rank"});
  const bool holds_sizes =
      argument.name.ends_with('A') || argument.name.ends_with("embed") || argument.name == "n";
  if (length == nullptr || length->value < 1 || length->value > kMostElements || !holds_sizes) return;
  if (argument.type == "int*") {
    std::ranges::copy(peek<int>(argument.value, length->value), std::back_inserter(argument.elements));
  } else if (argument.type.starts_with("long long")) {
    argument.elements = peek<std::int64_t>(argument.value, length->value);
  }
  if (!argument.elements.empty()) argument.text = fmt::format("{{{}}}", fmt::join(argument.elements, ","));
}

void read_options(const LibraryCall& call, LibraryArgument& argument) {
  std::vector<std::string> options;
  const std::int64_t count =
      std::clamp<std::int64_t>(call.value_of("numOptions").value_or(0), 0, kMostOptions);
  for (const std::int64_t each : peek<std::int64_t>(argument.value, count))
    options.push_back(peek_text(each));
  if (!options.empty()) argument.text = fmt::format("\"{}\"", join(options, " "));
}

// Its elements are cuBLASLt's first five attributes: the type, order, rows, columns and leading dimension.
void read_layout(const Returned& call, LibraryArgument& argument) {
  const auto get = beside<int(std::int64_t, int, void*, std::size_t, std::size_t*)>(
      call, "cublasLtMatrixLayoutGetAttribute");
  std::vector<std::int64_t> values(5);
  for (int attribute = 0; attribute < std::ssize(values); ++attribute) {
    std::size_t written = 0;
    if (get == nullptr ||
        get(argument.value, attribute, &values[attribute], attribute < 2 ? 4 : 8, &written) != 0)
      return;
  }
  argument.text =
      fmt::format("{{{} {}x{} ld {}{}}}", name_or_number("cudaDataType", static_cast<int>(values[0])),
                  values[2], values[3], values[4], values[1] == 1 ? " by rows" : "");
  argument.elements = std::move(values);
}

void read_tensor(const Returned& call, LibraryArgument& argument) {
  constexpr int kMostDimensions = 8;
  int type = 0;
  int count = 0;
  std::array<int, kMostDimensions> sizes{};
  std::array<int, kMostDimensions> unused{};
  using Get = int(std::int64_t, int, int*, int*, int*, int*);
  const bool filter = argument.type == "cudnnFilterDescriptor_t";
  const auto get = beside<Get>(call, filter ? "cudnnGetFilterNdDescriptor" : "cudnnGetTensorNdDescriptor");
  if (get == nullptr) return;
  const int status = filter
                         ? get(argument.value, kMostDimensions, &type, unused.data(), &count, sizes.data())
                         : get(argument.value, kMostDimensions, &type, &count, sizes.data(), unused.data());
  if (status != 0 || count < 1 || count > kMostDimensions) return;
  argument.text = fmt::format("{{{} {}}}", name_or_number("cudnnDataType_t", type),
                              fmt::join(std::span(sizes).first(count), "x"));
}

// Only the library can tell what a descriptor holds.
void read_descriptor(const Returned& call, LibraryArgument& argument) {
  constexpr std::size_t kDescriptorBytes = 256;
  const std::string_view name = call.function().name();
  if (contains(name, "Destroy") || name.starts_with("cudnnSet") ||
      peek<char>(argument.value, kDescriptorBytes).size() < kDescriptorBytes)
    return;
  if (argument.type == "cublasLtMatrixLayout_t") read_layout(call, argument);
  if (argument.type == "cudnnTensorDescriptor_t" || argument.type == "cudnnFilterDescriptor_t")
    read_tensor(call, argument);
}

void follow(const Returned& returned, const LibraryCall& call, LibraryArgument& argument) {
  if (argument.value == 0) return;
  if (argument.type == "char*" && contains(lower_case(argument.name), "name")) {
    argument.text = fmt::format("\"{}\"", peek_text(argument.value));
  } else if (argument.name == "options") {
    read_options(call, argument);
  } else if (argument.type.ends_with('*')) {
    read_sizes(call, argument);
  } else if (argument.is_handle) {
    read_descriptor(returned, argument);
  }
}

struct TakenFromCudnn {
  std::string text;
};

std::string take_cudnn_error(const Returned& call) {
  const auto take = beside<void(char*, std::size_t)>(call, "cudnnGetLastErrorString");
  std::string text(take != nullptr ? 1 << 16 : 0, '\0');
  if (take != nullptr) take(text.data(), text.size());
  return text.substr(0, text.find('\0'));
}

// Only a handle that the compiler has just worked on has a log.
std::string read_log(const Returned& call, const std::string& function) {
  const std::string status = status_name(call);
  const std::uint64_t handle = call.record.words[0];
  if (call.function().duty != Duty::compiles || call.function().name().ends_with("Create") || handle == 0 ||
      contains(status, "INVALID_PROGRAM") || contains(status, "NULL") ||
      status == "NVRTC_ERROR_INVALID_INPUT")
    return {};
  // The first release of nvJitLink has only the names with its number, and every later 12 has those too.
  const auto find = [&](const std::string& name) {
    using Get = int(std::uint64_t, void*);
    Get* found = beside<Get>(call, name);
    return found != nullptr ? found : beside<Get>(call, "__" + name + "_12_0");
  };
  const auto get_size = find(function + "Size");
  const auto get = find(function);
  std::size_t size = 0;
  if (get_size == nullptr || get == nullptr || get_size(handle, &size) != 0 || size == 0 ||
      size > 64 * kLongestLog)
    return {};
  std::string log(size + 1, '\0');
  get(handle, log.data());
  return log.substr(0, std::min(log.find('\0'), kLongestLog));
}

std::string own_words(const Returned& call) {
  switch (call.function().library) {
    case Library::cudnn: {
      std::string text = take_cudnn_error(call);
      if (!text.empty()) PerThread<TakenFromCudnn>::get().text = text;
      return text;
    }
    case Library::nccl: {
      const auto get = beside<const char*(void*)>(call, "ncclGetLastError");
      const char* text = get != nullptr ? get(nullptr) : nullptr;
      return text != nullptr ? text : "";
    }
    case Library::nvrtc:
      return read_log(call, "nvrtcGetProgramLog");
    case Library::nvjitlink:
      return read_log(call, "nvJitLinkGetErrorLog");
    default:
      return {};
  }
}

}  // namespace

LibraryCall decode(const state::LibraryRecord& record, std::span<const double> floats) {
  const Function& function = functions()[record.function.index];
  LibraryCall call{.library = std::string(function.facts().name),
                   .name = std::string(function.name()),
                   .device_mode = record.device_mode,
                   .mode_set = {record.mode_set}};
  if (record.function.words == 0) return call;
  for (const Parameter& each : function.parameters()) {
    const bool floating = each.kind == Kind::single || each.kind == Kind::real;
    if (floating && floats.empty()) continue;
    const std::int64_t value = floating                    ? std::bit_cast<std::int64_t>(floats[each.place])
                               : each.kind == Kind::opaque ? 0
                                                           : value_of(each.kind, record.words.at(each.place));
    call.arguments.push_back(
        {kText + each.name, kText + each.type, text_of(each, value), value, each.kind == Kind::handle});
  }
  return call;
}

// cuDNN 9 numbers its statuses anew, so there only the library knows their names.
std::string status_name(const Returned& call) {
  const Function& function = call.function();
  std::string_view name = find_enumerator(function.facts().status, call.status);
  if (function.library == Library::cudnn) {
    const auto ask = beside<const char*(int)>(call, "cudnnGetErrorString");
    const char* told = ask != nullptr ? ask(call.status) : nullptr;
    name = told != nullptr ? told : "";
  }
  return name.empty() ? fmt::format("{} status {}", function.facts().name, call.status) : std::string(name);
}

LibraryCall describe(const Returned& returned) {
  LibraryCall call = decode(returned.record, returned.floats);
  call.says = own_words(returned);
  call.status = status_name(returned);
  for (LibraryArgument& each : call.arguments) follow(returned, call, each);
  // Our questions may have failed, which the program must not hear of.
  if (returned.function().library == Library::cudnn) take_cudnn_error(returned);
  return call;
}

explain::Attempt attempt_of(const LibraryCall& call) {
  const bool multiplies = contains(lower_case(call.name), "gemm") || call.name == "cublasLtMatmul";
  explain::Attempt attempt{.call = multiplies ? "matrix product" : call.name, .of_library = true};
  for (const LibraryArgument& each : call.arguments) {
    const bool is_data =
        each.type.ends_with('*') && !explain::is_scalar(each) && !contains(lower_case(each.name), "work");
    // A sum, since a fallback may take the factors in the other order.
    if (multiplies ? each.name == "A" || each.name == "B" : each.is_handle || is_data)
      attempt.handles += each.value;
  }
  return attempt;
}

explain::Attempt attempt_of(const Refusal& refusal) {
  const LibraryCall& call = *refusal.library;
  explain::Attempt attempt = attempt_of(call);
  attempt.stack = refusal.site.stack;
  // Whoever goes on without the algorithm has another, and a library has other code too.
  const bool has_another = call.searches || (call.compiles && refusal.author != Owner::user);
  attempt.raised = has_another || refusal.author == Owner::framework;
  if (call.compiles || call.searches || !refusal.inner.empty()) attempt.handles = 0;
  return attempt;
}

void hand_on_last_error(char* message, std::size_t size) {
  TakenFromCudnn* taken = PerThread<TakenFromCudnn>::peek();
  if (taken == nullptr) return;
  const std::string text = std::exchange(taken->text, {});
  if (message != nullptr && size != 0 && message[0] == '\0') message[text.copy(message, size - 1)] = '\0';
}

}  // namespace cudatrace::evidence::library
