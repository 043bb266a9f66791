#include "stack/symbolizer.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "base/files.h"
#include "base/loaded.h"
#include "stack/hidden_process.h"

namespace cudatrace::stack {
namespace {

// Removes and returns the text up to the next separator.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

std::string request_for(const Frame& frame) {
  const auto in_one_field = [](const std::string& text) {
    return text.find_first_of("\t\n") == std::string::npos ? text : std::string();
  };
  return fmt::format("{:x}\t{}\t{}\t{}\n", frame.offset, in_one_field(frame.build_id),
                     frame.function.empty() ? "symbol" : "lines", in_one_field(frame.module));
}

// Removes one answer from `output`. It is empty if the helper was stopped before its end.
std::vector<Frame> take_answer(std::string_view& output, const Frame& asked) {
  std::vector<Frame> frames;
  while (!output.empty()) {
    std::string_view fields = take(output, '\n');
    if (fields.empty()) {
      // The symbol table has the fuller name: debug information leaves out a static function's scope.
      if (!frames.empty() && !asked.function.empty()) frames.back().function = asked.function;
      return frames;
    }
    Frame& frame = frames.emplace_back(asked);
    frame.function = demangle(std::string(take(fields, '\t')));
    const std::string_view line = take(fields, '\t');
    std::from_chars(line.begin(), line.end(), frame.line);
    frame.file = fields;
  }
  return {};
}

}  // namespace

std::string Symbolizer::installed_program() {
  const std::string self = resolved_path(path_at(reinterpret_cast<const void*>(&installed_program)));
  return self.starts_with('/') ? folder_of(self) + "/../libexec/cudatrace/symbolize" : "";
}

std::vector<std::vector<Frame>> Symbolizer::expand(const std::vector<Frame>& frames) const {
  if (frames.empty()) return {};
  // The user's own files go first, in case time runs out in a framework's debug information.
  std::vector<std::size_t> order(frames.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](std::size_t i) { return owner_of(frames[i].module) == Owner::user; });
  std::string requests;
  std::map<std::string, std::size_t> first_askers;
  for (const std::size_t i : order) {
    const auto [asker, is_new] = first_askers.emplace(request_for(frames[i]), i);
    if (is_new) requests += asker->first;
  }

  std::vector<std::string> command = {program};
  command.insert(command.end(), debug_folders.begin(), debug_folders.end());
  const std::string output = run_hidden(command, requests, limit);

  std::string_view rest = output;
  std::vector<std::vector<Frame>> expanded(frames.size());
  for (const std::size_t i : order) {
    const std::size_t first = first_askers.at(request_for(frames[i]));
    expanded[i] = first == i ? take_answer(rest, frames[i]) : expanded[first];
    if (expanded[i].empty()) expanded[i] = {frames[i]};
  }
  return expanded;
}

}  // namespace cudatrace::stack
