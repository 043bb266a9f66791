#include "snapshot/manifest.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "snapshot/rules.h"

namespace cudatrace::snapshot {
namespace {

using nlohmann::json;
using namespace std::string_view_literals;

constexpr int kDeepestNesting = 8;
// A parsed value takes some twenty times the room of its text.
constexpr std::size_t kMostValues = 32 * kMostEntries;

struct Hexadecimal {
  std::string& bytes;
};

// Keys and names are promises: add new ones, also to docs/snapshots.md, and never change an old one.
constexpr auto names_of(Mapping::Kind) { return std::array{"device"sv, "host"sv, "managed"sv}; }
constexpr auto names_of(Omission::Kind) {
  return std::array{"over_cap"sv, "unreadable"sv, "variables"sv, "handles"sv, "suspect"sv, "other"sv};
}

void fields(auto& visit, Origin& origin) {
  visit("version", origin.version);
  visit("program", origin.program);
  visit("pid", origin.pid);
  visit("rank", origin.rank);
  visit("time", origin.time);
  visit("gpu", origin.gpu);
  visit("capability", origin.capability);
  visit("multiprocessors", origin.multiprocessors);
  visit("driver", origin.driver);
}

void fields(auto& visit, SourceLine& place) {
  visit("file", place.file);
  visit("line", place.line);
}

void fields(auto& visit, Fault& fault) {
  visit("error", fault.error);
  visit("summary", fault.summary);
  visit("address", fault.address);
  visit.if_present("assertions", fault.assertions);
}

void fields(auto& visit, Variable& variable) {
  visit("name", variable.name);
  visit("address", variable.address);
  visit("bytes", variable.bytes);
}

void fields(auto& visit, Module& module) {
  visit("file", module.file);
  visit("variables", module.variables);
}

void fields(auto& visit, Setting& setting) {
  visit("id", setting.id);
  visit("value", setting.value);
}

void fields(auto& visit, LaunchAttribute& attribute) {
  visit("id", attribute.id);
  visit("value", attribute.value);
}

void fields(auto& visit, Launch& launch) {
  Hexadecimal arguments{launch.arguments};
  visit("module", launch.module);
  visit("kernel", launch.kernel);
  visit("number", launch.number);
  visit("node", launch.node);
  visit("place", launch.place);
  visit("grid", launch.shape.grid);
  visit("block", launch.shape.block);
  visit("shared_bytes", launch.shape.shared_bytes);
  visit("attributes", launch.attributes);
  visit("function_attributes", launch.function_attributes);
  visit("arguments", arguments);
}

void fields(auto& visit, Mapping& mapping) {
  visit("address", mapping.address);
  visit("bytes", mapping.bytes);
  visit("kind", mapping.kind);
  visit("read_only", mapping.read_only);
}

void fields(auto& visit, Region& region) {
  visit("address", region.address);
  visit("bytes", region.bytes);
}

void fields(auto& visit, Omission& omission) {
  visit("kind", omission.kind);
  visit("text", omission.text);
  visit("address", omission.address);
  visit("bytes", omission.bytes);
}

void fields(auto& visit, Seal& seal) {
  visit("bytes", seal.bytes);
  visit("checksum", seal.checksum);
}

void fields(auto& visit, Snapshot& snapshot, Contents& contents) {
  visit("origin", snapshot.origin);
  visit("fault", snapshot.fault);
  visit("limits", snapshot.limits);
  visit("modules", snapshot.modules);
  visit("launches", snapshot.launches);
  visit("mappings", snapshot.mappings);
  visit("regions", snapshot.regions);
  visit("omissions", snapshot.omissions);
  visit("parts", contents.parts);
  visit("code", contents.code);
  visit("memory", contents.memory);
}

template <typename Value>
concept List = requires(Value list) {
  list.data();
};
template <typename Value>
concept Optional = requires(Value value) {
  value.has_value();
};

struct Encoder {
  json object = json::object();

  void operator()(const char* key, auto& value) { object[key] = encode(value); }
  void if_present(const char* key, auto& value) { (*this)(key, value); }

  static json encode(std::string& text) {
    constexpr std::size_t kEllipsisBytes = 3;
    return text.size() > kMostTextBytes ? clip(text, kMostTextBytes - kEllipsisBytes) : text;
  }

  static json encode(Hexadecimal& value) {
    std::string text;
    for (const unsigned char byte : value.bytes) text += fmt::format("{:02x}", byte);
    return text;
  }

  template <typename Value>
  static json encode(Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      return value;
    } else if constexpr (std::is_enum_v<Value>) {
      return names_of(value).at(static_cast<std::size_t>(value));
    } else if constexpr (Optional<Value>) {
      return value ? encode(*value) : json();
    } else if constexpr (List<Value>) {
      json list = json::array();
      for (auto& each : value) list.push_back(encode(each));
      return list;
    } else {
      Encoder inner;
      fields(inner, value);
      return std::move(inner.object);
    }
  }
};

// The library's own conversions would wrap a negative number and round a fraction.
struct Decoder {
  const json& object;
  const char* key = "";

  void operator()(const char* name, auto& value) {
    key = name;
    const auto found = object.find(name);
    require(found != object.end());
    decode(*found, value);
  }

  void if_present(const char* name, auto& value) {
    if (object.contains(name)) (*this)(name, value);
  }

  void require(bool holds) const {
    if (!holds) refuse_as_damaged(fmt::format("its manifest has no valid \"{}\"", key));
  }

  void decode(const json& from, std::string& text) const {
    require(from.is_string());
    text = from.get<std::string>();
    // A byte that is not UTF-8 was written as three.
    refuse_over(text.size(), 3 * kMostTextBytes, "bytes in one text");
  }

  void decode(const json& from, Hexadecimal& value) const {
    std::string text;
    decode(from, text);
    require(text.size() % 2 == 0);
    for (std::size_t at = 0; at < text.size(); at += 2) {
      const char* const end = text.data() + at + 2;
      unsigned char byte = 0;
      require(std::from_chars(end - 2, end, byte, 16).ptr == end);
      value.bytes += static_cast<char>(byte);
    }
  }

  void decode(const json& from, bool& value) const {
    require(from.is_boolean());
    value = from.get<bool>();
  }

  template <typename Value>
  void decode(const json& from, Value& value) const {
    if constexpr (std::is_integral_v<Value>) {
      require(from.is_number_unsigned()
                  ? std::in_range<Value>(from.get<std::uint64_t>())
                  : from.is_number_integer() && std::in_range<Value>(from.get<std::int64_t>()));
      value = from.get<Value>();
    } else if constexpr (std::is_enum_v<Value>) {
      std::string name;
      decode(from, name);
      const auto names = names_of(value);
      const auto found = std::ranges::find(names, name);
      require(found != names.end());
      value = static_cast<Value>(found - names.begin());
    } else if constexpr (Optional<Value>) {
      if (!from.is_null()) decode(from, value.emplace());
    } else if constexpr (List<Value>) {
      require(from.is_array());
      refuse_over(from.size(), kMostEntries, fmt::format("entries in \"{}\"", key));
      if constexpr (requires { value.resize(0); }) value.resize(from.size());
      require(from.size() == value.size());
      for (std::size_t i = 0; i < value.size(); ++i) decode(from[i], value[i]);
    } else {
      Decoder inner{from};
      fields(inner, value);
    }
  }
};

// Refuses a text whose tree would be too deep or too large, before any of it is built.
void check_shape(std::string_view text) {
  int depth = 0;
  std::size_t values = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char each = text[at];
    if (each == '"') quoted = !quoted;
    if (each == '\\') ++at;
    if (quoted) continue;
    values += each == ',' || each == '[' || each == '{';
    depth += (each == '[' || each == '{') - (each == ']' || each == '}');
    if (depth > kDeepestNesting) refuse_as_damaged("its manifest is nested too deeply");
  }
  refuse_over(values, kMostValues, "values in its manifest");
}

}  // namespace

std::vector<std::string*> parts_of(Snapshot& snapshot) {
  std::vector<std::string*> parts;
  for (Module& module : snapshot.modules) {
    parts.insert(parts.end(), {&module.cubin, &module.portable});
    for (Variable& variable : module.variables) parts.push_back(&variable.contents);
  }
  return parts;
}

std::string encode_manifest(Snapshot& snapshot, Contents& contents) {
  Encoder encoder;
  encoder.object["format"] = kFormat;
  fields(encoder, snapshot, contents);
  return encoder.object.dump(-1, ' ', false, json::error_handler_t::replace);
}

void decode_manifest(std::string_view text, Snapshot& snapshot, Contents& contents) {
  check_shape(text);
  const json object = json::parse(text, nullptr, false);
  if (!object.is_object()) refuse_as_damaged("its manifest is not a JSON object");
  Decoder decoder{object};
  std::uint64_t format = 0;
  decoder("format", format);
  decoder.require(format != 0);
  if (format > kFormat) {
    throw Refusal(fmt::format("has format {}, and this cudatrace reads up to {}; install a newer cudatrace",
                              format, kFormat));
  }
  fields(decoder, snapshot, contents);
}

}  // namespace cudatrace::snapshot
