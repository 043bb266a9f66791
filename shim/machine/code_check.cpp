#include "machine/code_check.h"

#include <cstring>

#include <fmt/core.h>

#include "image/contents.h"
#include "image/elf.h"
#include "image/scan.h"
#include "machine/code_problem.h"
#include "machine/image_facts.h"
#include "stack/libraries.h"

namespace cudatrace::machine {
namespace {

using image::Outcome;

// A usable image larger than this is taken to have kernels, which spares a healthy library any unpacking.
constexpr std::uint64_t kSurelyHasKernels = 32 << 10;
constexpr std::size_t kQuotedBytes = 24;

std::string why_unrecognised(const image::Source& source) {
  const std::string start = source.read(0, kQuotedBytes);
  if (start.empty()) return "is empty, or cannot be read";
  if (start.starts_with(image::kElfMagic)) return "is an ELF file for the host, not a cubin";
  // What follows the end of a text is somebody else's memory.
  const std::string_view text = image::string_at(start, 0);
  if (text.empty()) return "is not a fatbin, a cubin or PTX: it starts with a zero byte";
  return fmt::format("is not a fatbin, a cubin or PTX: it starts with {:?}", text);
}

// Reads no further than the first image that may run.
FileVerdict glance(const image::Source& file, const image::Host& host) {
  FileVerdict verdict;
  image::for_each_image(file, [&](image::Image&& image) {
    if (image.prelink) return false;
    verdict.has_device_code |= !image.damage_is_around;
    verdict.has_usable_code =
        image::judge(image, host).outcome != Outcome::none &&
        (image::listing_cost(image) > kSurelyHasKernels || !image::is_empty(file, image));
    return !verdict.has_usable_code;
  });
  return verdict;
}

}  // namespace

image::Judged ImageFacts::judge(const Platform& platform) const {
  const image::Host host = host_of(platform.gpu, platform.driver_version);
  return {&images.front(), image::judge(images.front(), host, image::find_relinkable(images, host))};
}

std::shared_ptr<const ImageFacts> read_image(const void* image) {
  ImageFacts facts{.images = image::read_images_at(image)};
  if (facts.images.empty()) {
    facts.unrecognised = why_unrecognised(image::MemorySource(reinterpret_cast<std::uintptr_t>(image)));
  }
  return std::make_shared<const ImageFacts>(std::move(facts));
}

std::shared_ptr<const ImageFacts> read_image_file(const std::string& path) {
  const image::FileSource file(path);
  ImageFacts facts{.path = path};
  const image::Format format = image::format_of(file);
  if (format != image::Format::elf && format != image::Format::archive) {
    // The driver loads only the first fatbin of a file.
    image::for_each_image(file, [&](image::Image&& image) {
      facts.images.push_back(std::move(image));
      return false;
    });
  }
  if (facts.images.empty()) {
    facts.unrecognised = file.error() != 0 ? fmt::format("cannot be read: {}", std::strerror(file.error()))
                                           : why_unrecognised(file);
  }
  return std::make_shared<const ImageFacts>(std::move(facts));
}

FileVerdict check_file(const std::string& path, const Platform& platform) {
  if (libraries::has(path, libraries::of_driver)) return {};
  const image::FileSource file(path);
  const image::Host host = host_of(platform.gpu, platform.driver_version);
  FileVerdict verdict = glance(file, host);
  if (!verdict.has_device_code || verdict.has_usable_code) return verdict;

  image::Survey survey(file);
  const image::Assessment assessment = survey.assess(host);
  verdict.has_device_code = assessment.verdict() != image::Verdict::no_kernels;
  verdict.has_usable_code = verdict.has_device_code && assessment.verdict() != image::Verdict::none;
  if (assessment.verdict() != image::Verdict::none) return verdict;

  verdict.warning =
      describe_problem({*assessment.nearest_miss(), assessment.unusable, CodeOwner::of_file(path), platform});
  verdict.warning->severity =
      libraries::has(path, libraries::for_some_gpus) ? Severity::note : Severity::warning;
  return verdict;
}

}  // namespace cudatrace::machine
