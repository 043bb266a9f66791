// A libFuzzer target for the reader of snapshots. docs/snapshots.md says how to run it.
#include <cstdlib>

#include <zstd.h>

#include "replay/address_plan.h"
#include "snapshot/reader.h"

using namespace cudatrace;
using image::BufferSource;

namespace {

constexpr std::string_view kBetweenFiles = "\n--\n";
constexpr std::uint64_t kMostBytesToUnpack = 16 << 20;

std::string_view next_file(std::string_view& input) {
  const std::string_view file = input.substr(0, input.find(kBetweenFiles));
  input.remove_prefix(std::min(input.size(), file.size() + kBetweenFiles.size()));
  return file;
}

std::string packed(std::string_view text) {
  std::string file(ZSTD_compressBound(text.size()), '\0');
  return file.erase(ZSTD_compress(file.data(), file.size(), text.data(), text.size(), 1));
}

// A replay copies each piece to its address, which must be one that it has mapped, and of one kind.
void read_as_snapshot(std::string_view manifest, std::string_view code, std::string_view memory) try {
  const snapshot::Snapshot read =
      snapshot::read(BufferSource(manifest), BufferSource(code), BufferSource(memory));
  const replay::AddressPlan plan = replay::plan_addresses(read);
  for (const snapshot::Region& region : read.regions) {
    const replay::Spans& backing = replay::holds(plan.host, region.address) ? plan.host : plan.device;
    if (!replay::without({{region.address, region.end()}}, backing).empty()) std::abort();
  }
  if (snapshot::saved_bytes(read) > kMostBytesToUnpack) return;
  std::uint64_t bytes = 0;
  snapshot::read_memory(BufferSource(memory), read,
                        [&](std::uint64_t, std::span<char> piece) { bytes += piece.size(); });
  if (bytes != snapshot::saved_bytes(read)) std::abort();
} catch (const snapshot::Refusal&) {
}

}  // namespace

// The input is the three files. Its manifest also counts as unpacked, so that mutations reach the JSON.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view input(data, size);
  const std::string_view manifest = next_file(input);
  const std::string_view code = next_file(input);
  read_as_snapshot(manifest, code, input);
  read_as_snapshot(packed(manifest), code, input);
  return 0;
}
