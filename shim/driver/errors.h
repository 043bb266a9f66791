// Kinds of error. Since CUDA 10.1 the runtime and the driver number them alike.
#pragma once

#include <string_view>

namespace cudatrace::driver {

// Numbers that only the runtime has.
constexpr int kInvalidConfiguration = 9;
constexpr int kInvalidDevicePointer = 17;
constexpr int kInsufficientDriver = 35;
constexpr int kInvalidDeviceFunction = 98;

// Newer than the cuda.h that we compile with.
constexpr int kLoaderTooOld = 227;
constexpr int kRecaptureFailed = 918;
constexpr int kFabricNotReady = 919;

enum class Blame {
  kernel,          // only a kernel causes it
  kernel_or_copy,  // a copy or a memset can too
  machine,         // it may have no culprit in the program
};

// An error that GPU work raises after its launch has returned, and that ends the context.
struct Fault {
  int code;
  Blame blame;
  std::string_view deed;    // completes "the kernel …"
  std::string_view advice;  // only where the error itself tells the cause
};

// Null if `code` is no such error.
const Fault* find_fault(int code);

bool is_capture_error(int code);

// Whether the driver refused device code.
bool is_image_error(int code);

// Today's number for an error of cudart 10.0, which had others. Negative if we have no use for it.
int modern_code(std::string_view runtime_error_name);

}  // namespace cudatrace::driver
