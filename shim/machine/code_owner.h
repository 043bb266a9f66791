// Who made a piece of device code, which decides what its user can do about it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/package.h"
#include "image/code.h"

namespace cudatrace::machine {

enum class Maker {
  user,             // an executable or a library that nothing else claims
  framework,        // PyTorch, JAX and the like: nobody rebuilds these
  torch_extension,  // built with torch.utils.cpp_extension, installed or not
  package,          // any other Python package
  nvidia,
  triton,
  numba,
  nvrtc,
  run_time,  // made or read at run time by something else
};

struct CodeOwner {
  Maker maker = Maker::user;
  std::string path;  // holds the code or, for code made at run time, loaded it; may be empty
  bool holds_code = true;
  std::optional<Package> package;
  std::string compiler;      // the path of the NVRTC that is loaded
  int compiler_version = 0;  // 12060; 0 if unknown
  int triton_version = 0;    // 3090 for 3.9; 0 if unknown

  // `needed` lists the libraries that the file is linked to.
  static CodeOwner of_file(const std::string& path, std::optional<Package> package,
                           std::span<const std::string> needed);
  static CodeOwner of_file(const std::string& path);
  // For code that lies in no file, given the file that loaded it. Looks at what this process has loaded.
  static CodeOwner of_run_time_code(const std::string& caller);
  // An NVRTC that is loaded need not have made the code. This clears it if the code is of another release.
  void check_compiler(const image::Code& code);

  // "libtorch_cuda.so (torch 2.7.1)", or "the code that app loaded at run time".
  std::string describe() const;
  bool is_pytorch() const;
  // What one would rebuild or reinstall: the package or, failing that, the file.
  std::string product() const;
};

}  // namespace cudatrace::machine
