// The private table that the simulated runtime gets from cuGetExportTable. As with the real pair, what
// passes through it is invisible to a preload.
#pragma once

#include <cuda.h>

namespace sim {

struct ExportTable {
  // Writes to the driver's log an error that the runtime raised by itself.
  void (*log)(const char* message);
};

}  // namespace sim
