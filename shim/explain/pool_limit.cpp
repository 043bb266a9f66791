// An allocation from a pool that has reached its own limit, however much the GPU has free.
#include <fmt/core.h>

#include "base/text.h"
#include "explain/explain.h"

namespace cudatrace::explain {

std::optional<Cause> pool_limit(const Failure& failure) {
  if (!failure.shortage || !failure.bytes || failure.requests.empty()) return std::nullopt;
  const auto& fields = failure.requests.front().fields;
  if (!fields.contains("pool.most")) return std::nullopt;
  const std::uint64_t most = fields.at("pool.most").value;
  const std::uint64_t used = fields.at("pool.used").value;
  if (*failure.bytes <= most - std::min(used, most)) return std::nullopt;
  return Cause{.id = FindingId::out_of_memory,
               .kind = "pool",
               .summary = fmt::format(
                   "{} could not get {} from its pool, whose maxSize is {}, with {} in use",
                   failure.described, format_bytes(*failure.bytes), format_bytes(most), format_bytes(used)),
               .fix = fmt::format("Create the pool with a larger maxSize, or take less from it at {}.",
                                  failure.site.place)};
}

}  // namespace cudatrace::explain
