#include "report/records.h"

#include <algorithm>
#include <type_traits>

#include <nlohmann/json.hpp>

#include "report/fields.h"

namespace cudatrace::report {
namespace {

using Json = nlohmann::ordered_json;

// A visitor for fields() that fills a JSON object.
class Writer {
 public:
  explicit Writer(Json& object) : object_(object) {}

  template <typename Value>
  void always(const char* key, Value& value) {
    object_[key] = encode(value);
  }
  template <typename Value>
  void if_set(const char* key, std::optional<Value>& value) {
    if (value) always(key, *value);
  }
  template <typename Value>
  void if_set(const char* key, Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      if (value != Value{}) always(key, value);
    } else if (!value.empty()) {
      always(key, value);
    }
  }
  void pairs(const char* key, std::vector<Detail>& pairs) {
    Json& object = object_[key] = Json::object();
    for (const Detail& pair : pairs) object[pair.label] = pair.text;
  }

 private:
  static Json encode(LoggedStack& stack) {
    std::vector<LoggedFrame> frames(stack.frames().begin(), stack.frames().end());
    return encode(frames);
  }
  template <typename Value>
  static Json encode(Value& value) {
    if constexpr (requires { names_of(value); }) {
      return names_of(value).at(static_cast<std::size_t>(value));
    } else if constexpr (std::is_scalar_v<Value> || std::is_same_v<Value, std::string>) {
      return value;
    } else if constexpr (requires { value.begin(); }) {
      Json array = Json::array();
      for (auto& element : value) array.push_back(encode(element));
      return array;
    } else {
      Json object = Json::object();
      Writer writer(object);
      fields(writer, value);
      return object;
    }
  }

  Json& object_;
};

}  // namespace

std::string to_json_line(const Stamp& stamp, Record record) {
  Json object;
  Writer writer(object);
  std::visit(
      [&](auto& value) {
        object["type"] = value.kType;
        if (Stamp copy = stamp; copy.pid != 0) fields(writer, copy);
        fields(writer, value);
      },
      record);
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

void CallTotal::add(const CallTotal& other) {
  count += other.count;
  failed += other.failed;
  total_ns += other.total_ns;
  longest_ns = std::max(longest_ns, other.longest_ns);
}

const LoggedFrame* LoggedStack::own_frame() const {
  const auto stack = frames();
  const auto found = std::ranges::find_if(stack, [](const auto& frame) { return frame.own; });
  return found == stack.end() ? nullptr : &*found;
}

}  // namespace cudatrace::report
