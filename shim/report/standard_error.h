// Whether descriptor 2 is the program's stderr. A program without one gets that number from its next open(),
// and our text would corrupt that file. So it counts only if it was inherited, or put there on purpose.
#pragma once

#include <sys/stat.h>

namespace cudatrace::report::standard_error {

// None of these allocates or locks: they run in signal handlers, and between vfork and exec.
void note_inherited();
// Around a call that puts a file at descriptor 2 by name, as dup2 does. Both keep errno.
void before_redirection();
void after_redirection();

// `file` is what descriptor 2 is now.
bool takes_messages(const struct stat& file);

}  // namespace cudatrace::report::standard_error
