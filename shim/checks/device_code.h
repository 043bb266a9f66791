// arch-mismatch, ptx-too-new and bad-image, before and after the driver refuses the code.
#pragma once

namespace cudatrace::checks {

// Judges each loaded file that has not been judged, against the GPUs in use.
void check_loaded_files();
// A context has appeared on this GPU.
void device_in_use(int ordinal);

}  // namespace cudatrace::checks
