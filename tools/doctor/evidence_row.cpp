#include "evidence_row.h"

#include <numeric>

#include "base/options.h"
#include "base/text.h"
#include "evidence/overhearing.h"
#include "session.h"

namespace cudatrace::doctor {
namespace {

bool reads_back_what_was_written() {
  std::vector<std::uint32_t> written(1024);
  std::iota(written.begin(), written.end(), 1);
  std::vector<std::uint32_t> read(written.size());
  evidence::GpuMemory().read(upload(written), std::as_writable_bytes(std::span(read)));
  return read == written;
}

Row examine(const Gpu& gpu) {
  tools::load_driver();
  evidence::overhear_driver();
  enter_gpu(gpu.ordinal);
  evidence::Abilities able = evidence::abilities();
  std::vector<std::string> gaps;
  if (!able.lacking.empty()) gaps.push_back(able.lacking);
  if (able.memory && !reads_back_what_was_written()) {
    able.memory = false;
    gaps.emplace_back("GPU memory did not read back as it was written");
  }
  std::vector<std::string> given;
  if (able.pages) given.emplace_back("page");
  if (able.instructions) given.emplace_back("instruction");
  if (options().evidence) given.emplace_back("assertion");
  if (able.memory) given.emplace_back("GPU memory");
  if (!given.empty()) gaps.insert(gaps.begin(), "after a fault: " + join(given, ", "));
  return {.name = "evidence",
          .detail = join(gaps, "; "),
          .values = {{"pages", able.pages}, {"instructions", able.instructions}, {"memory", able.memory}}};
}

}  // namespace

Row evidence_row(const Gpu& gpu) {
  try {
    return examine(gpu);
  } catch (const CallFailed& failure) {
    // The checks say what that means for the machine.
    return {"evidence", Status::info, std::string("unknown: ") + failure.what()};
  }
}

}  // namespace cudatrace::doctor
