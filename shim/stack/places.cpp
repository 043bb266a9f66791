#include "stack/places.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include <fnmatch.h>

#include "base/text.h"

namespace cudatrace::stack {
namespace {

struct Place {
  std::string name;
  int first_line = 0;
  int last_line = INT_MAX;

  bool has_lines() const { return last_line != INT_MAX; }
};

bool read_line(std::string_view text, int& line) {
  text = trim(text);
  return !text.empty() && std::from_chars(text.begin(), text.end(), line).ptr == text.end();
}

Place parse(std::string_view text) {
  Place place;
  if (const std::size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const std::string_view lines = text.substr(colon + 1);
    const std::size_t dash = lines.find('-');
    Place numbered;
    if (read_line(lines.substr(0, dash), numbered.first_line) &&
        read_line(dash == std::string_view::npos ? lines : lines.substr(dash + 1), numbered.last_line)) {
      place = numbered;
      text = trim(text.substr(0, colon));
    }
  }
  if (text.starts_with("./")) text.remove_prefix(2);
  if (text.ends_with("()")) text.remove_suffix(2);
  if (text.ends_with('/')) text.remove_suffix(1);
  place.name = lower_case(text);
  return place;
}

bool fits(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), lower_case(text).c_str(), 0) == 0;
}

// The end of the path, with or without its suffixes, or folders in it.
bool is_in_path(const Place& place, const std::string& path) {
  if (path.empty()) return false;
  const std::string tail = place.name.starts_with('/') ? place.name : "*/" + place.name;
  const std::string rooted = path.starts_with('/') ? path : '/' + path;
  if (fits(tail, rooted) ||
      fits(tail + ".*", contains(place.name, "/") ? rooted : '/' + std::string(file_name(path))))
    return true;
  // An environment may well be named after a package.
  const std::size_t packages = contains(place.name, "/") ? std::string::npos : rooted.rfind("-packages/");
  return !place.has_lines() &&
         fits(tail + "/*", packages == std::string::npos ? rooted : rooted.substr(packages));
}

bool is_function(const Place& place, const std::string& function) {
  const std::string whole = function.substr(0, function.rfind('('));
  const std::string plain = whole.substr(0, whole.find('<', 1));
  return !function.empty() && std::ranges::any_of(std::array{"", "*::", "*.", "* "}, [&](const char* scope) {
    return fits(scope + place.name, whole) || fits(scope + place.name, plain);
  });
}

bool is_at(const Frame& frame, const Place& place) {
  if (place.has_lines())
    return frame.line >= place.first_line && frame.line <= place.last_line && is_in_path(place, frame.file);
  return is_in_path(place, frame.file) || is_in_path(place, frame.module) ||
         is_in_path({"lib" + place.name}, frame.module) || is_function(place, frame.function);
}

}  // namespace

bool is_under(const std::vector<Frame>& frames, std::string_view place) {
  return std::ranges::any_of(
      frames, [parsed = parse(trim(place))](const Frame& each) { return is_at(each, parsed); });
}

}  // namespace cudatrace::stack
