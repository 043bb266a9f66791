#include "machine/loader_cache.h"

#include <cstdint>
#include <cstring>
#include <string_view>

#include <fnmatch.h>

#include "base/files.h"
#include "base/text.h"

namespace cudatrace::machine {
namespace {

constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
constexpr std::size_t kHeaderSize = 48;
// The part of an entry's flags that names the processor. It is zero for 32-bit x86.
constexpr std::uint32_t kProcessorMask = 0xff00;

struct CacheEntry {
  std::uint32_t flags;
  std::uint32_t name;  // offsets of strings, from the header
  std::uint32_t path;
  std::uint32_t os_version;
  std::uint64_t hardware;
};

}  // namespace

std::vector<std::string> cached_libraries(const std::string& root, const std::string& pattern) {
  std::string cache = read_file(root + "/etc/ld.so.cache");
  // Before glibc 2.32, a table in an older format comes first.
  cache.erase(0, cache.find(kMagic));
  if (cache.size() < kHeaderSize) return {};
  std::uint32_t count = 0;
  std::memcpy(&count, &cache[kMagic.size()], sizeof count);
  if (count > (cache.size() - kHeaderSize) / sizeof(CacheEntry)) return {};

  std::vector<std::string> paths;
  for (std::size_t i = 0; i < count; ++i) {
    CacheEntry entry{};
    std::memcpy(&entry, &cache[kHeaderSize + i * sizeof entry], sizeof entry);
    if ((entry.flags & kProcessorMask) == 0 || entry.name >= cache.size() || entry.path >= cache.size())
      continue;
    if (fnmatch(pattern.c_str(), &cache[entry.name], 0) == 0) paths.push_back(root + &cache[entry.path]);
  }
  return paths;
}

std::string configuration_listing(const std::string& root, const std::string& folder) {
  std::vector<std::string> files = matching_paths(root + "/etc/ld.so.conf.d/*.conf");
  files.push_back(root + "/etc/ld.so.conf");
  const std::string wanted = resolved_path(folder);
  for (const std::string& file : files) {
    for (const std::string& line : split(read_file(file), "\n")) {
      const std::string entry(trim(line.substr(0, line.find('#'))));
      if (entry.starts_with('/') && resolved_path(root + entry) == wanted) return file;
    }
  }
  return {};
}

}  // namespace cudatrace::machine
