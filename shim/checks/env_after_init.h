// env-after-init: a variable that the driver reads once was changed too late.
#pragma once

namespace cudatrace::checks {

// Call when the program goes on to use a GPU. A change that is meant for a child process is undone
// or followed by no such use, and so draws nothing.
void check_environment();

}  // namespace cudatrace::checks
