#include "log/parse.h"

#include <algorithm>
#include <array>
#include <span>
#include <type_traits>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/fields.h"

namespace cudatrace::tools {
namespace {

using Json = nlohmann::ordered_json;
using report::LoggedStack;
using report::names_of;

// The JSON library copies values recursively.
constexpr int kDeepest = 64;
// It also looks through an object's keys for each new one.
constexpr int kMostKeys = 2000;

// A visitor for report::fields() that reads a JSON object.
class Reader {
 public:
  Reader(const Json& object, std::span<const LoggedStack> stacks) : object_(object), stacks_(stacks) {}

  template <typename Value>
  void always(const char* key, Value& value) {
    if (const auto found = object_.find(key); found != object_.end()) decode(*found, value);
  }
  template <typename Value>
  void if_set(const char* key, Value& value) {
    always(key, value);
  }
  void pairs(const char* key, std::vector<Detail>& pairs) {
    const auto found = object_.find(key);
    if (found == object_.end() || !found->is_object()) return;
    for (auto pair = found->begin(); pair != found->end(); ++pair) {
      if (pair->is_string()) pairs.push_back({pair.key(), pair->get<std::string>()});
    }
  }

  bool decode(const Json& json, LoggedStack& stack) {
    if (json.is_number_unsigned() && json.get<std::size_t>() < stacks_.size()) {
      stack = stacks_[json.get<std::size_t>()];
    } else if (std::vector<report::LoggedFrame> frames; decode(json, frames)) {
      stack = LoggedStack(std::move(frames));
    }
    return true;
  }

 private:
  bool decode(const Json& json, std::string& text) { return take(json.is_string(), json, text); }
  bool decode(const Json& json, bool& flag) { return take(json.is_boolean(), json, flag); }

  template <typename Value>
  bool decode(const Json& json, std::optional<Value>& optional) {
    if (Value value{}; decode(json, value)) optional = std::move(value);
    return optional.has_value();
  }
  template <typename Value>
  bool decode(const Json& json, std::vector<Value>& values) {
    if (!json.is_array()) return false;
    for (const Json& element : json) {
      if (Value value{}; decode(element, value)) values.push_back(std::move(value));
    }
    return true;
  }
  template <typename Value, std::size_t size>
  bool decode(const Json& json, std::array<Value, size>& values) {
    if (!json.is_array() || json.size() != size) return false;
    for (std::size_t i = 0; i < size; ++i) decode(json[i], values[i]);
    return true;
  }
  template <typename Value>
  bool decode(const Json& json, Value& value) {
    if constexpr (requires { names_of(value); }) {
      const auto names = names_of(value);
      const auto found =
          std::find(names.begin(), names.end(), json.is_string() ? json.get<std::string>() : "");
      if (found != names.end()) value = static_cast<Value>(found - names.begin());
      return found != names.end();
    } else if constexpr (std::is_scalar_v<Value>) {
      return take(json.is_number_integer(), json, value);
    } else {
      Reader members(json, stacks_);
      report::fields(members, value);
      return json.is_object();
    }
  }

  template <typename Value>
  static bool take(bool fits, const Json& json, Value& value) {
    if (fits) json.get_to(value);
    return fits;
  }

  const Json& object_;
  std::span<const LoggedStack> stacks_;
};

template <typename... Records>
void read_record(std::string_view type, Reader& reader, std::optional<std::variant<Records...>>& record) {
  const auto read_as = [&](auto value) {
    report::fields(reader, value);
    record = std::move(value);
  };
  ((type == Records::kType ? read_as(Records{}) : void()), ...);
}

// The position of the quote that closes the string which opens at `at`, or the line's size.
std::size_t end_of_string(std::string_view line, std::size_t at) {
  for (++at; at < line.size() && line[at] != '"'; ++at) {
    if (line[at] == '\\') ++at;
  }
  return at;
}

}  // namespace

bool has_stamp(std::string_view line) {
  return contains(line, R"("time_ns":)") && contains(line, R"("process":)") && contains(line, R"("pid":)") &&
         contains(line, R"("type":)");
}

std::optional<std::size_t> LineParser::stack_index(std::string_view text) {
  std::string key(text);
  if (const auto known = stack_indices_.find(key); known != stack_indices_.end()) return known->second;
  const Json frames = Json::parse(text, nullptr, false);
  if (frames.is_discarded()) return std::nullopt;
  Reader(frames, {}).decode(frames, stacks_.emplace_back());
  return stack_indices_[std::move(key)] = stacks_.size() - 1;
}

// Stacks are most of a log, and the same on every rank. So each is parsed once, and the line is returned
// with its index in its place.
std::optional<std::string> LineParser::lift_stacks(std::string_view line) {
  std::string rest;
  std::size_t copied = 0;
  std::size_t stack_begin = 0;
  int depth = 0;
  int stack_depth = 0;                   // 0 outside a stack
  std::array<int, kDeepest + 1> keys{};  // of the open object at each depth
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char mark = line[at];
    if (mark == '"') {
      at = end_of_string(line, at);
    } else if (mark == ':') {
      if (depth <= 0 || ++keys.at(depth) > kMostKeys) return std::nullopt;
    } else if (mark == '[' || mark == '{') {
      if (depth < 0 || ++depth > kDeepest) return std::nullopt;
      keys.at(depth) = 0;
      if (stack_depth == 0 && line.substr(0, at + 1).ends_with(R"("stack":[)")) {
        stack_begin = at;
        stack_depth = depth;
      }
    } else if ((mark == ']' || mark == '}') && depth-- == stack_depth && stack_depth > 0) {
      const auto index = stack_index(line.substr(stack_begin, at + 1 - stack_begin));
      if (!index) return std::nullopt;
      rest.append(line.substr(copied, stack_begin - copied)).append(std::to_string(*index));
      copied = at + 1;
      stack_depth = 0;
    }
  }
  return rest.append(line.substr(copied));
}

std::optional<ParsedLine> LineParser::parse(std::string_view line) {
  const auto rest = has_stamp(line) ? lift_stacks(line) : std::nullopt;
  if (!rest) return std::nullopt;
  const Json object = Json::parse(*rest, nullptr, false);
  Reader reader(object, stacks_);
  std::string type;
  reader.always("type", type);
  ParsedLine parsed;
  report::fields(reader, parsed.stamp);
  if (type.empty() || parsed.stamp.process.empty()) return std::nullopt;
  read_record(type, reader, parsed.record);
  return parsed;
}

}  // namespace cudatrace::tools
