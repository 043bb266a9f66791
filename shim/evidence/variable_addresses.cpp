#include "evidence/variable_addresses.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/memory.h"
#include "image/source.h"
#include "snapshot/snapshot.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kSearchedWords = 16;
constexpr std::size_t kShortestRow = 8;
constexpr std::size_t kLongestRow = 24;
constexpr std::size_t kFirstAddressWord = 2;  // the one before holds two small numbers
constexpr std::size_t kMostTried = 4;         // variables, to find the table by
constexpr std::uint64_t kLowestAddress = std::uint64_t{1} << 32;

using Words = std::array<std::uint64_t, kSearchedWords>;

struct Table {
  std::uint64_t start = 0;
  std::size_t row_words = 0;
};

bool may_be_address(std::uint64_t word) { return word >= kLowestAddress && word < snapshot::kEndOfAddresses; }

// Zeros where memory ends.
Words words_at(std::uint64_t address) {
  Words words{};
  read_memory(address, words.data(), sizeof words);
  return words;
}

std::uint64_t address_in(const Table& table, const CubinVariable& variable) {
  const Words row = words_at(table.start + variable.symbol * table.row_words * sizeof(std::uint64_t));
  if (row[0] == 0 ||
      image::string_at(image::MemorySource(row[0]).read(0, variable.name.size() + 1), 0) != variable.name)
    return 0;
  for (std::size_t i = kFirstAddressWord; i + 1 < std::min(table.row_words, row.size()); ++i) {
    if (row[i + 1] == variable.bytes && may_be_address(row[i])) return row[i];
  }
  return 0;
}

std::optional<Table> find_table(const void* function, std::span<const CubinVariable> variables) {
  for (const std::uint64_t module : words_at(reinterpret_cast<std::uintptr_t>(function))) {
    for (const std::uint64_t start : words_at(module)) {
      for (Table table{start, kShortestRow}; start != 0 && table.row_words <= kLongestRow;
           ++table.row_words) {
        if (std::ranges::all_of(variables, [&](const auto& each) { return address_in(table, each) != 0; }))
          return table;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::uint64_t> variable_addresses(const void* function,
                                              std::span<const CubinVariable> variables) {
  std::vector<std::uint64_t> addresses(variables.size());
  std::optional<Table> table;
  // Rows of another length can meet at one symbol by chance, so several are asked for first.
  for (std::size_t count = std::min(variables.size(), kMostTried); count != 0 && !table; count /= 2)
    table = find_table(function, variables.first(count));
  for (std::size_t i = 0; table && i < variables.size(); ++i) addresses[i] = address_in(*table, variables[i]);
  return addresses;
}

}  // namespace cudatrace::evidence
