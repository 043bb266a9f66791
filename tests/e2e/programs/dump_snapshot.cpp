// Prints the snapshot in a folder as JSON, with the first word of each region.
#include <cstring>
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "snapshot/reader.h"

namespace {

std::vector<std::uint64_t> words_of(std::string_view bytes) {
  std::vector<std::uint64_t> words(bytes.size() / sizeof(std::uint64_t));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(std::uint64_t));
  return words;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  using namespace cudatrace::snapshot;
  const Snapshot snapshot = read(arguments[1]);
  std::map<std::uint64_t, std::vector<std::uint64_t>> starts;
  read_memory(arguments[1], snapshot, [&](std::uint64_t address, std::span<char> piece) {
    starts[address] = words_of({piece.data(), std::min<std::size_t>(piece.size(), 8)});
  });
  nlohmann::json all = {{"error", snapshot.fault.error}, {"address", snapshot.fault.address.value_or(0)}};
  for (const Setting& each : snapshot.limits) all["limits"].push_back({each.id, each.value});
  for (const Launch& each : snapshot.launches) {
    all["launches"].push_back({{"kernel", each.kernel},
                               {"node", each.node},
                               {"place", each.place},
                               {"grid", each.shape.grid},
                               {"shared", each.shape.shared_bytes},
                               {"attributes", each.attributes.size()},
                               {"arguments", words_of(each.arguments)}});
  }
  for (const Module& each : snapshot.modules) {
    nlohmann::json variables = nlohmann::json::object();
    for (const Variable& variable : each.variables) variables[variable.name] = words_of(variable.contents);
    all["modules"].push_back(
        {{"cubin", each.cubin.size()}, {"portable", each.portable.size()}, {"variables", variables}});
  }
  all["mappings"] = all["regions"] = nlohmann::json::array();
  for (const Mapping& each : snapshot.mappings) all["mappings"].push_back({each.address, each.end()});
  for (const Region& each : snapshot.regions)
    all["regions"].push_back({{"bytes", each.bytes}, {"starts", starts[each.address]}});
  std::cout << all << '\n';
}
