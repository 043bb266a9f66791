// cudatrace path: prints where the library is.
#include <fmt/core.h>

#include "command.h"

namespace cudatrace::tools {
namespace {

const Command kPath("path", "Print the library's path, for LD_PRELOAD", [](Arguments&) -> Command::Run {
  return [] {
    fmt::print("{}\n", library_path());
    return 0;
  };
});

}  // namespace
}  // namespace cudatrace::tools
