// An inspection as one JSON document. docs/inspect.md lists the keys.
#include <array>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "inspection.h"
#include "machine/code_problem.h"

namespace cudatrace::inspect {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;
constexpr std::array kKinds = {"cubin", "ptx", "lto", "unknown"};
constexpr std::array kVerdicts = {"no-kernels", "native", "jit", "partial", "none", "unknown"};
constexpr std::array kStatuses = {"can-run", "cannot-run", "bad-input"};

template <typename Names, typename Enum>
const char* name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

Json or_null(int version) { return version == 0 ? Json() : Json(version); }
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json encode(const TargetRow& row) {
  return {{"target", image::target_name(row.kind, row.target)},
          {"kind", name_in(kKinds, row.kind)},
          {"prelink", row.prelink},
          {"count", row.count},
          {"bytes", row.bytes},
          {"ptx_version",
           or_null(row.kind == image::Kind::ptx ? image::format_ptx_version(row.newest_ptx) : "")}};
}

Json encode(const GpuVerdict& verdict, const Request& request) {
  Json json = {{"gpu", sm_name(verdict.gpu)},
               {"verdict", name_in(kVerdicts, verdict.verdict)},
               {"images",
                {{"native", verdict.native},
                 {"jit", verdict.jit},
                 {"unknown", verdict.unknown},
                 {"unusable", verdict.unusable}}},
               {"lowest_driver_version", or_null(verdict.lowest_driver)},
               {"id", or_null(verdict.id)},
               {"reason", or_null(verdict.reason)},
               {"fix", or_null(verdict.fix)}};
  if (request.list_kernels) json["kernels"] = verdict.kernels;
  return json;
}

Json encode(const FileReport& file, const Request& request) {
  Json json = {{"path", file.name},
               {"package", nullptr},
               {"toolkit_version", or_null(file.toolkit)},
               {"targets", Json::array()},
               {"verdicts", Json::array()}};
  if (file.package) json["package"] = {{"name", file.package->name}, {"version", file.package->version}};
  for (const TargetRow& row : file.targets) json["targets"].push_back(encode(row));
  for (const GpuVerdict& verdict : file.verdicts) json["verdicts"].push_back(encode(verdict, request));
  return json;
}

}  // namespace

void print_json(const Inspection& inspection, const Request& request) {
  Json json = {{"schema", kSchema},
               {"version", CUDATRACE_VERSION},
               {"status", name_in(kStatuses, status_of(inspection, request))},
               {"overview", request.machine.overview},
               {"driver_version", or_null(request.machine.driver_version)}};
  for (const char* list : {"gpus", "files", "missing_libraries", "errors"}) json[list] = Json::array();
  for (const machine::Gpu& gpu : request.machine.gpus) {
    json["gpus"].push_back({{"gpu", sm_name(gpu)}, {"name", or_null(gpu.name)}});
  }
  for (const FileReport& file : inspection.files) json["files"].push_back(encode(file, request));
  for (const MissingLibrary& library : inspection.missing) {
    json["missing_libraries"].push_back(
        {{"name", library.name}, {"needed_by", library.needed_by}, {"stops_program", library.stops_program}});
  }
  for (const InputError& error : inspection.errors)
    json["errors"].push_back({{"path", error.name}, {"message", error.message}});
  // File and kernel names need not be UTF-8.
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace cudatrace::inspect
