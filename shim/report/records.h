// The records of a JSON log, as values. fields.h gives their keys, and docs/log-format.md their meaning.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "report/device_facts.h"
#include "report/finding.h"

namespace cudatrace::report {

// Raised only by a change that an older reader would misread. New types and keys do not raise it.
constexpr int kSchema = 1;

// What every record starts with.
struct Stamp {
  int pid = 0;
  std::string process;        // tells processes apart where pids do not: across hosts, containers and exec
  std::uint64_t time_ns = 0;  // since the process first used CUDA
};

struct ProcessRecord {
  static constexpr std::string_view kType = "process";
  int schema = kSchema;
  std::string version;
  std::uint64_t started_us = 0;  // the wall clock at time_ns 0, since 1970
  int parent = 0;
  std::string host;
  std::string user;
  std::string home;
  std::string executable;
  std::vector<std::string> command;
  std::string directory;
  std::string system;
  std::string launcher;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::vector<Detail> variables;
  std::string flight_file;  // its name, in the log's folder
  std::string sudo_user;
};

struct DeviceRecord : DeviceFacts {
  static constexpr std::string_view kType = "device";
};

struct DriverRecord {
  static constexpr std::string_view kType = "driver";
  std::string path;
  int cuda_version = 0;
  std::string kernel_module;
};

struct RuntimeRecord {
  static constexpr std::string_view kType = "runtime";
  std::string path;
  int cuda_version = 0;
};

struct LibraryRecord {
  static constexpr std::string_view kType = "library";
  std::string path;
  std::string package;
  std::string package_version;
};

// A Python package that has a frame in a finding or in the exception.
struct PackageRecord {
  static constexpr std::string_view kType = "package";
  std::string name;
  std::string version;
};

struct ModuleRecord {
  static constexpr std::string_view kType = "module";
  std::string path;
  std::string build_id;
};

// How a GPU's launches are followed from now on.
struct AttributionRecord {
  static constexpr std::string_view kType = "attribution";
  int device = 0;
  std::string method;
  std::string reason;  // why not by counters
};

struct LoggedFrame : Frame {
  bool own = false;    // the one frame that the user should look at
  std::string source;  // the text of its line
  bool model = false;  // the line of a library's model that the user's code has called
};

// Copies share their frames, so a reader holds a stack once however many ranks logged it.
class LoggedStack {
 public:
  LoggedStack() = default;
  explicit LoggedStack(std::vector<LoggedFrame> frames)
      : frames_(std::make_shared<const std::vector<LoggedFrame>>(std::move(frames))) {}

  std::span<const LoggedFrame> frames() const { return frames_ ? *frames_ : std::span<const LoggedFrame>(); }
  bool empty() const { return frames().empty(); }
  const LoggedFrame* own_frame() const;

 private:
  std::shared_ptr<const std::vector<LoggedFrame>> frames_;
};

struct LoggedRelated {
  std::string role;
  std::string text;
  LoggedStack stack;
};

struct LoggedSuspect {
  std::string kernel;
  std::optional<std::uint64_t> launch;
  std::string text;
  LoggedStack stack;
  std::optional<int> device;
};

// A finding with its stacks resolved. The members below stand in for those of the same name in `finding`.
struct FindingRecord {
  static constexpr std::string_view kType = "finding";
  FindingNumber number = FindingNumber::none;
  int thread = 0;
  std::string thread_name;
  Finding finding;
  LoggedStack stack;
  std::vector<LoggedRelated> related;
  std::vector<LoggedSuspect> suspects;
  LoggedStack device_stack;
  std::string later_id;  // one that this release does not know

  std::string_view id_name() const {
    return finding.id == FindingId::unknown ? later_id : traits_of(finding.id).name;
  }
};

// The program dealt with the failure behind an error, and went on with CUDA. If it then ends well, a note
// supersedes that error.
struct HandledRecord {
  static constexpr std::string_view kType = "handled";
  FindingNumber finding = FindingNumber::none;
  std::string how;  // "a retry got 2 GiB"
};

// The Python exception that ended the program.
struct ExceptionRecord {
  static constexpr std::string_view kType = "exception";
  std::string name;  // "KeyError"
  std::string text;
  LoggedStack stack;
};

struct RepeatsRecord {
  static constexpr std::string_view kType = "repeats";
  FindingNumber finding = FindingNumber::none;
  std::uint64_t count = 0;  // occurrences so far, the first included
};

struct MessageRecord {
  static constexpr std::string_view kType = "message";
  std::string text;
};

// The stamp has the time at which the call began.
struct CallRecord {
  static constexpr std::string_view kType = "call";
  int thread = 0;
  std::string name;
  std::vector<Detail> arguments;
  std::string kernel;
  std::uint64_t launch = 0;
  int code = 0;
  std::string error;
  std::uint64_t duration_ns = 0;
  std::vector<std::string> kernel_arguments;
  std::string place;  // the user's line or, in native code, "app+0x1a2b"
};

struct CallTotal {
  std::string name;
  std::uint64_t count = 0;
  std::uint64_t failed = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t longest_ns = 0;

  void add(const CallTotal& other);
};

struct TotalsRecord {
  static constexpr std::string_view kType = "totals";
  std::uint64_t unlisted = 0;  // calls that came after the size cap
  std::vector<CallTotal> calls;
};

struct SummaryRecord {
  static constexpr std::string_view kType = "summary";
  std::uint64_t calls = 0;
  std::uint64_t launches = 0;
  std::uint64_t suppressed = 0;
  std::uint64_t dropped = 0;
  std::optional<int> exit_code;
  std::uint64_t records = 0;  // those before it, other than calls; output::write fills it in
};

// Records that no file took.
struct LostRecord {
  static constexpr std::string_view kType = "lost";
  std::uint64_t count = 0;  // so far
  std::string reason;       // "No space left on device"
};

// `cudatrace run` writes this one, about the command as a whole.
struct RunRecord {
  static constexpr std::string_view kType = "run";
  std::vector<std::string> command;
  std::string host;
  std::string user;
  std::string home;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string sudo_user;
};

using Record =
    std::variant<ProcessRecord, DeviceRecord, DriverRecord, RuntimeRecord, LibraryRecord, ModuleRecord,
                 FindingRecord, RepeatsRecord, MessageRecord, CallRecord, TotalsRecord, SummaryRecord,
                 RunRecord, HandledRecord, ExceptionRecord, LostRecord, AttributionRecord, PackageRecord>;

// One line of a log, with its newline. Bytes that are not UTF-8 become U+FFFD. An empty stamp is left out.
std::string to_json_line(const Stamp& stamp, Record record);

}  // namespace cudatrace::report
