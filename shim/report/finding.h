// A finding, as a value. docs/findings.md lists the ids, and docs/log-format.md the JSON keys.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/finding_id.h"
#include "stack/stack.h"

namespace cudatrace {

enum class Severity { note, warning, error };
enum class Certainty { exact, suspects };

// A finding's number in its process, from 1. A suppressed one has none, but still explains what follows it.
enum class FindingNumber : std::uint32_t { none = 0, suppressed = UINT32_MAX };

// A labelled row of a report. Rows that follow each other under one label form a list.
struct Detail {
  std::string label;  // at most 11 characters
  std::string text;
  bool folded = false;  // it did not help to find the cause, so text leaves it out
};

// Another place that matters.
struct Related {
  std::string role;  // "noticed by", "freed at"; at most 11 characters
  StackId stack = StackId::none;
  std::string text;  // what happened there; may be empty
};

// A call that failed.
struct FailedCall {
  std::string name;
  std::vector<Detail> arguments;  // each parameter's name and decoded value
  int code = 0;
  std::string error;        // "cudaErrorInvalidValue"
  std::string explanation;  // what the driver logged or, failing that, its description of the error
  std::string driver_call;  // for a runtime call, the driver call inside it that failed
};

// A piece of GPU work that may be the cause.
struct Suspect {
  std::string kernel;  // demangled; empty for a copy or a memset
  std::optional<std::uint64_t> launch;
  std::string text;  // what it is and where it ran, in one line
  StackId stack = StackId::none;
  int device = 0;
};

// The facts of a launch, for programs that read the JSON. The text has them in a detail row.
struct LaunchFacts {
  int device = 0;
  std::string stream;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  std::optional<std::uint64_t> node;    // in a graph: the node's number, from 1
  std::optional<std::uint64_t> replay;  // in a graph: the replay's number, from 1
};

enum class AccessKind { read, write, atomic, unknown };

// The memory access that faulted.
struct Access {
  std::string address;  // in hexadecimal, which JSON readers do not round
  AccessKind kind = AccessKind::unknown;
  std::uint64_t within = 1;  // it lay in so many bytes from there on
};

// A device-side assertion that failed.
struct Assertion {
  std::string text;
  std::string file;
  int line = 0;
  std::string function;
  std::array<unsigned, 3> block{};
  std::array<unsigned, 3> thread{};
};

struct Finding {
  FindingId id = FindingId::unknown;
  Severity severity = Severity::error;
  std::string summary;    // one sentence with the values, without a full stop
  std::string fix;        // one sentence, with a full stop
  std::string kernel;     // demangled and whole
  std::string module;     // the file at fault: the one that holds the code, or that made the call
  std::string operation;  // the framework's: "embedding"
  std::optional<std::uint64_t> launch;
  std::optional<LaunchFacts> configuration;
  std::optional<Certainty> certainty;
  std::string certainty_reason;
  std::vector<Suspect> suspects;
  std::optional<FailedCall> call;
  std::optional<Access> access;
  std::optional<Assertion> assertion;
  std::vector<Frame> device_stack;  // inside the kernel, innermost first
  std::vector<Detail> details;
  StackId stack = StackId::none;  // where the cause is
  std::string stack_label = "called at";
  std::vector<Related> related;
  std::vector<FindingNumber> supersedes;
  // Findings with the same id, severity and key are one cause: the first is written and the rest are
  // counted. Empty: the summary and the stack are the key.
  std::string repeat_key;
};

}  // namespace cudatrace
