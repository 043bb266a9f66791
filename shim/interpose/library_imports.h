// Leads the calls that a program is linked to make of NVIDIA's libraries through their stubs.
#pragma once

namespace cudatrace::interpose {

// Looks at the files that were loaded since the last time. It may wait for the loader's lock, so call it only
// where the thread has used the loader, or is about to.
void wrap_library_imports() noexcept;

}  // namespace cudatrace::interpose
