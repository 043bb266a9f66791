#include "image/survey.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "image/contents.h"
#include "image/scan.h"

namespace cudatrace::image {
namespace {

// Link stubs are smaller than this. A larger image is unpacked only where the verdict hangs on it.
constexpr std::uint64_t kLargestStub = 4096;

}  // namespace

std::string Judged::damage() const {
  if (!image->damage.empty() || fit.code == nullptr || fit.code->damage.empty()) return image->damage;
  const Code& code = *fit.code;
  const std::string target = code.target.capability == 0 ? "" : target_name(code) + " ";
  return fmt::format("in the {}{}, {}", target, code.kind == Kind::ptx ? "PTX" : "cubin", code.damage);
}

Verdict Assessment::verdict() const {
  if (total() == 0) return Verdict::no_kernels;
  if (!unusable.empty() && native + jit > 0) return Verdict::partial;
  if (!unknown.empty()) return Verdict::unknown;
  if (!unusable.empty()) return Verdict::none;
  return jit > 0 ? Verdict::jit : Verdict::native;
}

const Judged* Assessment::nearest_miss() const {
  const auto found = std::ranges::min_element(
      unusable, [](const Judged& a, const Judged& b) { return is_better(a.fit, b.fit); });
  return found == unusable.end() ? nullptr : &*found;
}

Survey::Survey(const Source& source) : source_(source), images_(read_images(source)), empty_(images_.size()) {
  find_toolkit();
}

// The headers of a compressed cubin do not tell CUDA 11 from 12, and unpacking them all would take seconds.
void Survey::find_toolkit() {
  Code* sample = nullptr;
  for (Image& image : images_) {
    for (Code& code : image.codes) {
      if (code.kind == Kind::cubin && code.damage.empty() && (sample == nullptr || code.size < sample->size))
        sample = &code;
    }
  }
  if (sample == nullptr) return;
  if (sample->toolkit == 0) examine(source_, *sample);
  toolkit_ = sample->toolkit;
  for (Image& image : images_) {
    for (Code& code : image.codes) {
      const bool may_match = code.toolkit_major == 0 || code.toolkit_major == toolkit_ / 1000;
      if (code.kind == Kind::cubin && code.toolkit == 0 && may_match && toolkit_ != 0)
        code.set_toolkit(toolkit_);
    }
  }
}

void Survey::examine_all() {
  for (Image& image : images_) {
    for (Code& code : image.codes) examine(source_, code);
  }
}

void Survey::examine_chosen(const Host& host, std::uint64_t budget) {
  for (Image& image : images_) {
    const Fit fit = judge(image, host);
    if (image.prelink || fit.outcome == Outcome::none || fit.code->size > budget) continue;
    budget -= fit.code->size;
    examine(source_, image.codes[fit.code - image.codes.data()]);
  }
}

bool Survey::holds_no_kernels(std::size_t index) {
  if (!empty_[index]) empty_[index] = is_empty(source_, images_[index]);
  return *empty_[index];
}

Assessment Survey::assess(const Host& host) {
  // An object file compiled with -rdc has nothing but pre-link code.
  const bool unlinked = std::ranges::all_of(images_, [](const Image& image) { return image.prelink; });
  const Code* relinkable = unlinked ? nullptr : find_relinkable(images_, host);
  Assessment result;
  std::array<bool, 4> has_kernels{};  // by outcome
  for (std::size_t index = 0; index < images_.size(); ++index) {
    const Image& image = images_[index];
    if (image.prelink != unlinked || image.damage_is_around) continue;
    const Fit fit = judge(image, host, relinkable);
    bool& confirmed = has_kernels[static_cast<int>(fit.outcome)];
    if ((!confirmed || listing_cost(image) <= kLargestStub) && holds_no_kernels(index)) continue;
    confirmed = true;
    if (fit.outcome == Outcome::native) ++result.native;
    if (fit.outcome == Outcome::jit) ++result.jit;
    if (fit.outcome == Outcome::unknown) result.unknown.push_back({&image, fit});
    if (fit.outcome == Outcome::none) result.unusable.push_back({&image, fit});
  }
  return result;
}

std::vector<std::string> target_names(std::span<const Judged> images) {
  std::set<std::pair<Kind, Target>> targets;
  for (const Judged& judged : images) {
    for (const Code& code : judged.image->codes) {
      if (code.target.capability != 0) targets.emplace(code.kind, code.target);
    }
  }
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const auto& [kind, target] : targets) names.push_back(target_name(kind, target));
  return names;
}

}  // namespace cudatrace::image
