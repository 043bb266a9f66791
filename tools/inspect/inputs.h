// Turns the paths on the command line into files to inspect: folders are walked and wheels are opened.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/package.h"
#include "progress.h"

namespace cudatrace::inspect {

struct Input {
  std::string name;    // what to call it: its path, or "app.whl/app/kernels.so"
  std::string path;    // where to read it; a member of a wheel is there only during the visit
  bool named = false;  // it was on the command line itself
  bool in_wheel = false;
  std::optional<Package> package;  // the wheel's
};

struct InputVisitor {
  std::function<void(const Input&)> on_file;
  std::function<void(const std::string& name, const std::string& message)> on_error;
  Progress& progress;
};

// Visits each regular file at or below `path`, in the order of their names.
void for_each_input(const std::string& path, const InputVisitor& visitor);
// Visits the members that start like device code or like a file that may hold some.
void for_each_member(const std::string& wheel, const InputVisitor& visitor);

}  // namespace cudatrace::inspect
