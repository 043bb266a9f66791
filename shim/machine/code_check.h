// Device code against a GPU and a driver: whether it can run, why not, and the fix that suits its owner.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.h"

namespace cudatrace::machine {

struct Gpu {
  int ordinal = 0;
  std::string name;
  int major = 0;
  int minor = 0;
};

// Where code is asked to run. The JIT variables come from the environment.
struct Platform {
  Gpu gpu;
  int driver_version = 0;       // 13000
  std::vector<Gpu> other_gpus;  // the others that the process can see
};

// What the headers of one image say. It keeps no pointer into the image.
struct ImageFacts;
// Reads what a program hands to a load call: a fatbin or its wrapper, a cubin, or PTX text. The
// length is unknown and the image may be damaged, so this never trusts a size or a pointer in it.
// Never null: what is not device code gives facts that say so.
std::shared_ptr<const ImageFacts> read_image(const void* image);
std::shared_ptr<const ImageFacts> read_image_file(const std::string& path);
struct FileVerdict {
  bool has_device_code = false;
  bool has_usable_code = false;
  // Where it has kernels and none of them can run. It is only a note for the libraries that frameworks
  // link on every GPU and call on some.
  std::optional<Finding> warning;
};
// Judges an executable or a library. Stops at the first usable image, so it is quick on a healthy one.
FileVerdict check_file(const std::string& path, const Platform& platform);

struct ImageFailure {
  int code = 0;  // 98, 200, 209, 218, 221, 222, 223 or 300; 0 if the driver has not been asked yet
  std::shared_ptr<const ImageFacts> image;  // null if unknown
  std::string file;                         // holds the image; empty if it was made at run time
  std::string caller;                       // the file that made the call
  std::string kernel;                       // demangled; empty if unknown
};
// An `arch-mismatch`, `ptx-too-new` or `bad-image` error, without a stack. Where the image is unknown
// (the error surfaced at an unrelated call), it looks for the culprit among the loaded files.
Finding explain_image_failure(const ImageFailure& failure, const Platform& platform);

// For a kernel that trapped or failed an assertion: an `arch-mismatch` error if it is a CUTLASS kernel that
// needs an `a` target (sm_90a) and was built without one. `failure.code` is not used.
std::optional<Finding> explain_missing_suffix(const ImageFailure& failure, const Platform& platform);

}  // namespace cudatrace::machine
