// All the device code of one file, against a GPU.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "image/compatibility.h"
#include "image/source.h"

namespace cudatrace::image {

enum class Verdict { no_kernels, native, jit, partial, none, unknown };

// An image, and how it fits.
struct Judged {
  const Image* image = nullptr;
  Fit fit;

  // Of the container or, failing that, of the code that the fit is about.
  std::string damage() const;
};

// Images without kernels are left out.
struct Assessment {
  std::size_t native = 0;
  std::size_t jit = 0;
  std::vector<Judged> unknown;
  std::vector<Judged> unusable;

  Verdict verdict() const;
  std::size_t total() const { return native + jit + unknown.size() + unusable.size(); }
  // The unusable image that comes closest to running. Null if there is none.
  const Judged* nearest_miss() const;
};

class Survey {
 public:
  // Reads the headers. The source must outlive the survey, and the survey its assessments.
  explicit Survey(const Source& source);

  const Source& source() const { return source_; }
  std::span<const Image> images() const { return images_; }
  // The release that built the file, judging by one of its cubins; 0 if unknown.
  int toolkit() const { return toolkit_; }

  // Unpacks every code, to find damage behind sound headers.
  void examine_all();
  // The same for just the codes that the driver would pick, up to a number of bytes.
  void examine_chosen(const Host& host, std::uint64_t budget);
  Assessment assess(const Host& host);

 private:
  void find_toolkit();
  bool holds_no_kernels(std::size_t index);

  const Source& source_;
  std::vector<Image> images_;
  std::vector<std::optional<bool>> empty_;
  int toolkit_ = 0;
};

// "sm_75", "sm_80", "compute_80": each once, cubins first.
std::vector<std::string> target_names(std::span<const Judged> images);

}  // namespace cudatrace::image
