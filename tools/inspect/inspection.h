// What inspect finds, as values. The text and the JSON are two views of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/survey.h"
#include "machine/code_owner.h"
#include "machines.h"
#include "needs.h"

namespace cudatrace::inspect {

struct Request {
  Machine machine;
  bool list_kernels = false;
  bool verify = false;
  bool strict = false;
};

struct TargetRow {
  image::Kind kind = image::Kind::unknown;
  image::Target target;
  bool prelink = false;
  std::size_t count = 0;
  std::uint64_t bytes = 0;  // unpacked
  image::PtxVersion newest_ptx;
  std::vector<image::Outcome> outcomes;  // the best of its codes, for each GPU
};

struct GpuVerdict {
  machine::Gpu gpu;
  image::Verdict verdict = image::Verdict::no_kernels;
  // Images with kernels.
  std::size_t native = 0;
  std::size_t jit = 0;
  std::size_t unknown = 0;
  std::size_t unusable = 0;
  int lowest_driver = 0;  // under which as much would run as under any; 0 if nothing would
  std::string id;         // of the finding that the preload would give
  std::string reason;
  std::string fix;
  std::vector<std::string> kernels;  // that cannot run, demangled; only if they were asked for
};

struct FileReport {
  std::string name;
  std::optional<Package> package;
  int toolkit = 0;
  std::vector<TargetRow> targets;
  std::vector<GpuVerdict> verdicts;  // for each GPU
};

struct InputError {
  std::string name;
  std::string message;
};

struct Inspection {
  std::vector<FileReport> files;  // those with device code
  std::size_t files_without_code = 0;
  std::vector<MissingLibrary> missing;
  std::vector<InputError> errors;
};

enum class Status { can_run = 0, cannot_run = 1, bad_input = 2 };

Inspection inspect_paths(const std::vector<std::string>& paths, const Request& request);
FileReport judge_file(image::Survey& survey, const machine::CodeOwner& owner, const Request& request);
bool is_failure(image::Verdict verdict, const Request& request);
Status status_of(const Inspection& inspection, const Request& request);

void print_text(const Inspection& inspection, const Request& request);
void print_json(const Inspection& inspection, const Request& request);

}  // namespace cudatrace::inspect
