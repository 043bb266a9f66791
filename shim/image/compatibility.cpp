#include "image/compatibility.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <tuple>

namespace cudatrace::image {
namespace {

constexpr int kFirstDriverWithZstd = 12040;
// Stands for a release that is later than all the known ones.
constexpr int kFutureDriver = INT_MAX;

constexpr Fit kRuns{Outcome::native, Obstacle::nothing};
constexpr Fit kOtherTarget{Outcome::none, Obstacle::target};
constexpr Fit unknown(Obstacle obstacle) { return {Outcome::unknown, obstacle}; }

// The first variable overrules the second, even when it is 0.
std::string_view switched_on_by(const char* preferred, const char* older) {
  for (const char* name : {preferred, older}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10) != 0 ? name : "";
  }
  return {};
}

// sm_101 is the old name of sm_110, and no member of the 10.x family.
int family_of(int capability) { return capability == 101 ? 11 : capability / 10; }

Fit judge_target(const Code& code, int capability) {
  const Target target = code.target;
  if (target.capability == capability) return kRuns;
  const bool portable = code.kind == Kind::ptx && target.suffix == Suffix::none;
  const Architecture* built_for = find_architecture(target.capability);
  const Architecture* gpu = find_architecture(capability);
  if (built_for != nullptr && portable && target.capability < capability && target.capability != 101)
    return kRuns;
  if (built_for == nullptr || gpu == nullptr) return unknown(Obstacle::unknown_target);

  const bool same_family = family_of(target.capability) == family_of(capability);
  const bool renamed = same_family && family_of(capability) == 11;
  if (renamed || (portable && target.capability < capability)) return unknown(Obstacle::tegra);
  if (target.suffix == Suffix::specific || !same_family || target.capability > capability)
    return kOtherTarget;
  return built_for->tegra || gpu->tegra ? unknown(Obstacle::tegra) : kRuns;
}

// Of several things that an old driver lacks, reports the one that takes the newest driver.
Fit judge_driver(const Code& code, int driver) {
  Fit fit = kRuns;
  if (driver == 0) return fit;
  const auto require = [&](int version, Obstacle obstacle) {
    if (driver < version && version > fit.needs_driver) fit = {Outcome::none, obstacle, version};
  };
  if (code.kind == Kind::ptx) {
    const Release* release = release_for(code.ptx);
    if (release == nullptr && driver > releases().back().version) return unknown(Obstacle::unknown_ptx);
    // The table does not say which of the drivers before its first row knew which PTX.
    if (code.ptx >= releases().front().ptx)
      require(release ? release->version : kFutureDriver, Obstacle::ptx_version);
  } else {
    require(code.toolkit_major * 1000, Obstacle::newer_toolkit);
  }
  if (code.compression == Compression::zstd) require(kFirstDriverWithZstd, Obstacle::compression);
  if (fit.needs_driver == kFutureDriver) fit.needs_driver = 0;
  return fit;
}

Fit judge_code(const Code& code, const Host& host) {
  if (code.kind == Kind::unknown) return unknown(Obstacle::unknown_format);
  if (code.kind == Kind::lto) {
    const bool later = code.target.capability > host.capability &&
                       judge_target(code, host.capability).outcome == Outcome::none;
    return later ? kOtherTarget : unknown(Obstacle::needs_link);
  }
  // The damage may have taken the target with it.
  if (!code.damage.empty() && code.target.capability == 0) return {Outcome::none, Obstacle::damage};
  const Fit target = judge_target(code, host.capability);
  if (target.outcome == Outcome::none)
    return code.has_unknown_flags ? unknown(Obstacle::unknown_format) : target;
  if (!code.damage.empty()) return {Outcome::none, Obstacle::damage};

  const Fit driver = judge_driver(code, host.driver);
  if (driver.outcome == Outcome::none) return target.outcome == Outcome::unknown ? target : driver;
  if (code.kind == Kind::ptx && !host.jit.disabled_by.empty()) return {Outcome::none, Obstacle::jit_disabled};
  if (code.kind == Kind::cubin && !host.jit.forced_by.empty()) return {Outcome::none, Obstacle::jit_forced};
  if (target.outcome == Outcome::unknown) return target;
  if (driver.outcome == Outcome::unknown) return driver;
  if (code.concatenated() && host.driver != 0 && host.driver < kFirstToolkitWithConcat)
    return unknown(Obstacle::concatenated);
  if (code.compression == Compression::unknown) return unknown(Obstacle::unknown_format);
  return {code.kind == Kind::ptx ? Outcome::jit : Outcome::native, Obstacle::nothing};
}

bool has_ptx(const Image& image) {
  return std::ranges::any_of(image.codes, [](const Code& code) { return code.kind == Kind::ptx; });
}

}  // namespace

JitSettings JitSettings::from_environment() {
  return {.forced_by = switched_on_by("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"),
          .disabled_by = switched_on_by("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT")};
}

Fit judge(const Code& code, const Host& host) {
  Fit fit = judge_code(code, host);
  fit.code = &code;
  return fit;
}

bool is_better(const Fit& a, const Fit& b) {
  const auto rank = [](const Fit& fit) {
    // Among misses that a driver cures, the nearest is the one that an older driver does.
    const bool curable = fit.needs_driver != 0;
    const Target target = fit.code == nullptr ? Target{} : fit.code->target;
    return std::tuple(fit.outcome, curable ? Obstacle::newer_toolkit : fit.obstacle, fit.needs_driver,
                      fit.obstacle, -target.capability, target.suffix != Suffix::specific);
  };
  return rank(a) < rank(b);
}

Fit judge(const Image& image, const Host& host, const Code* relinkable) {
  if (!image.damage.empty()) return {Outcome::none, Obstacle::damage};
  Fit best;
  Fit damaged;
  for (const Code& code : image.codes) {
    const Fit fit = judge(code, host);
    if (is_better(fit, best)) best = fit;
    if (fit.obstacle == Obstacle::damage && code.kind == Kind::cubin) damaged = fit;
  }
  // The driver picks by the headers, and a cubin before PTX, so sound PTX does not make up for the cubin.
  if (damaged.code != nullptr && best.outcome != Outcome::native) return damaged;
  if (best.outcome != Outcome::none || has_ptx(image) || relinkable == nullptr) return best;
  return {Outcome::unknown, Obstacle::relink, 0, relinkable};
}

const Code* find_relinkable(std::span<const Image> images, const Host& host) {
  for (const Image& image : images) {
    if (!image.prelink) continue;
    for (const Code& code : image.codes) {
      if (code.kind == Kind::ptx && judge(code, host).outcome != Outcome::none) return &code;
    }
  }
  return nullptr;
}

}  // namespace cudatrace::image
