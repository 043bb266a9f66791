// Where findings and facts go. Every function may be called from any thread, before main and after it.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <string_view>

#include "report/device_facts.h"
#include "report/finding.h"
#include "stack/python_exception.h"

namespace cudatrace::report {

// Call when the process first touches CUDA; later calls do nothing. Opens the logs, complains of bad
// options, and writes the `process` record. Until then nothing is printed or written.
void begin();

// Writes a finding at once, as text and JSON, unless it is a repeat or suppressed. Returns its
// number; for a repeat, the first one's; `none` or `suppressed` if it was left out, which the functions here
// accept like any other number. A finding that a milder one took back is written anew when it happens again.
FindingNumber publish(const Finding& finding);
// The same for an error. If it is written, `then` runs before CUDATRACE_ON_ERROR may end the process.
FindingNumber publish(const Finding& finding, const std::function<void()>& then);
// Whether any log takes notes. If not, there is no need to build one.
bool wants_notes();
// Counts one more occurrence of an earlier finding, at almost no cost.
void count_repeat(FindingNumber number);
// The program has dealt with the failure behind an error and gone on. That frees its place under the caps.
void mark_handled(FindingNumber error, std::string_view how);
// Publishes the note that a wait has ended, which text shows too. That frees the warning's place.
void end_wait(FindingNumber warning, const Finding& note);
// Whether it has been written, and is neither superseded nor handled.
bool stands(FindingNumber number);
std::vector<FindingNumber> standing_errors();
bool error_stands();
bool is_suppressed(const Finding& finding);
void record_exception(const stack::PythonException& exception);

// One line about cudatrace itself, such as a failure of its own. Each text is said once.
void complain(std::string_view text);
void complain_of(const std::exception& error) noexcept;

void record_device(const DeviceFacts& device);
void record_driver(std::string_view path, int cuda_version, std::string_view kernel_module_version);
void record_attribution(int device, std::string_view method, std::string_view reason = {});
void record_runtime(std::string_view path, int cuda_version);
// A loaded file that belongs to CUDA or holds device code. The package is empty where none owns it.
void record_library(std::string_view path, std::string_view package, std::string_view package_version);
// A native file that a place in the flight recorder names, so that a report can look up its source line.
void record_module(std::string_view path, std::string_view build_id);

// Writes the repeat counts and the `summary` record, if begin() was called in this process.
void end(std::uint64_t calls, std::uint64_t launches, int exit_code);

}  // namespace cudatrace::report
