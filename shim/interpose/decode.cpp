#include "interpose/decode.h"

#include <fmt/core.h>

#include "base/loaded.h"
#include "driver/driver.h"
#include "explain/wording.h"
#include "image/source.h"
#include "interpose/static_runtime.h"
#include "interpose/targets.h"

namespace cudatrace::interpose {
namespace {

constexpr std::size_t kLongestText = 200;

// The pointer may be the very thing that is wrong with the call.
template <typename T>
std::optional<T> peek(std::uint64_t address) {
  const std::string bytes = image::MemorySource(address).read(0, sizeof(T));
  T value;
  if (bytes.size() != sizeof(T)) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

std::string format_address(std::uint64_t address) {
  return address == 0 ? "null" : fmt::format("{:#x}", address);
}

std::string format_stream(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return "default";
  return stream == CU_STREAM_PER_THREAD ? "per-thread"
                                        : format_address(reinterpret_cast<std::uintptr_t>(stream));
}

std::string format_direction(unsigned kind) {
  constexpr std::array kNames = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"};
  return kind < kNames.size() ? fmt::format("cudaMemcpy{}", kNames[kind]) : std::to_string(kind);
}

std::string stored_value(ParameterKind kind, std::uint64_t address) {
  if (kind == ParameterKind::integer_out) {
    const auto value = peek<int>(address);
    return value ? fmt::format("[{}]", *value) : format_address(address);
  }
  const auto value = peek<std::uint64_t>(address);
  if (!value) return format_address(address);
  return fmt::format("[{}]",
                     kind == ParameterKind::size_out ? std::to_string(*value) : format_address(*value));
}

std::string decode(const Call& call, const Parameter& parameter) {
  const std::uint64_t value = call.value_of(parameter);
  switch (parameter.kind) {
    case ParameterKind::integer:
      return std::to_string(static_cast<int>(value));
    case ParameterKind::natural:
    case ParameterKind::size:
      return std::to_string(value);
    case ParameterKind::stream:
      return format_stream(call.resolve(call.arguments.read<CUstream>(parameter.word)));
    case ParameterKind::dimensions:
      return explain::format_dimensions(call.arguments.read<Dimensions>(parameter.word));
    case ParameterKind::direction:
      return format_direction(call.arguments.read<unsigned>(parameter.word));
    case ParameterKind::opaque:
      return "{…}";
    case ParameterKind::text: {
      const std::string bytes = image::MemorySource(value).read(0, kLongestText);
      return bytes.empty() ? format_address(value) : fmt::format("\"{}\"", bytes.c_str());
    }
    case ParameterKind::address:
      return format_address(value);
    default:
      return call.ok() ? stored_value(parameter.kind, value) : format_address(value);
  }
}

std::string ask_library(const Call& call, const char* function) {
  if (function == nullptr) return "";
  using Describe = const char* (*)(int);
  const auto describe = reinterpret_cast<Describe>(symbol_beside(call.target, function));
  const char* text = describe != nullptr ? describe(call.code()) : nullptr;
  return text != nullptr ? text : "";
}

}  // namespace

std::vector<Detail> decode_arguments(const Call& call) {
  std::vector<Detail> arguments;
  if (has_older_parameters(call)) return arguments;
  for (const Parameter& parameter : call.entry.parameters())
    arguments.push_back({parameter.name, decode(call, parameter)});
  return arguments;
}

std::string error_name(const Call& call) {
  if (static_runtime_version(call.target) != 0) return static_error_name(call.code());
  const driver::FamilyFacts& family = driver::facts_of(call.entry.family);
  if (std::string name = ask_library(call, family.names); !name.empty()) return name;
  return driver::error_name(call.code());
}

std::string error_text(const Call& call) {
  // The driver refuses to describe cudart's own errors, and compute-sanitizer would count that refusal.
  if (static_runtime_version(call.target) != 0) return "";
  return call.entry.family == Family::driver
             ? driver::error_text(call.code())
             : ask_library(call, driver::facts_of(call.entry.family).explains);
}

// cudaRuntimeGetVersion could initialise CUDA, or set the program's last error.
int runtime_version(const Call& call) {
  if (call.entry.family != Family::runtime) return 0;
  constexpr std::array kByRoute = {0, 10000, 10010, 10020, 11000, 12000, 13000, 0, 0};
  if (const int version = kByRoute.at(static_cast<std::size_t>(call.route)); version != 0) return version;
  if (const int version = static_runtime_version(call.target); version != 0) return version;
  const std::string path = path_at(call.target);
  const std::size_t suffix = path.rfind(".so.");
  int major = 0;
  int minor = 0;
  if (suffix != std::string::npos) std::sscanf(path.c_str() + suffix, ".so.%d.%d", &major, &minor);
  return major * 1000 + minor * 10;
}

bool has_older_parameters(const Call& call) {
  return call.entry.changed_in != 0 && runtime_version(call) < call.entry.changed_in * 1000;
}

}  // namespace cudatrace::interpose
