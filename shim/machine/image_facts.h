// What read_image() keeps of an image, for the files that explain a failure.
#pragma once

#include <string>
#include <vector>

#include "image/survey.h"
#include "machine/code_check.h"

namespace cudatrace::machine {

struct ImageFacts {
  // The image to load, then the pre-link images behind it. Empty if it is not device code.
  std::vector<image::Image> images;
  std::string path;          // if it was loaded from a file by name
  std::string unrecognised;  // why `images` is empty, as a predicate: "is empty"

  // `images` must not be empty.
  image::Judged judge(const Platform& platform) const;
};

}  // namespace cudatrace::machine
