// Asks the interpreter something from any thread, without the risk of a deadlock on the GIL.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace cudatrace::stack::python {

// `question` runs with the GIL, perhaps on another thread and after this has returned, so it must own what it
// uses. It must run no Python code, since the caller may be deep inside an allocator. Nothing comes back if
// there is no interpreter, or if the GIL stays taken for a quarter of a second.
std::optional<std::string> ask(std::function<std::string()> question);

}  // namespace cudatrace::stack::python
