// The JSON keys of each record, declared once for the writer and the reader. A visitor has three members:
// `always`, `if_set` for a key that is left out when empty or zero, and `pairs` for an object of strings.
// Keys are promises: add new ones, also to docs/log.schema.json, and never change an old one.
#pragma once

#include <array>
#include <string_view>

#include "report/records.h"

namespace cudatrace::report {

using namespace std::string_view_literals;

constexpr auto names_of(Severity) { return std::array{"note"sv, "warning"sv, "error"sv}; }
constexpr auto names_of(Certainty) { return std::array{"exact"sv, "suspects"sv}; }
constexpr auto names_of(AccessKind) { return std::array{"read"sv, "write"sv, "atomic"sv, "unknown"sv}; }
constexpr auto names_of(Owner) { return std::array{"user"sv, "framework"sv, "nvidia"sv, "system"sv}; }

constexpr std::string_view name_of(auto value) { return names_of(value).at(static_cast<std::size_t>(value)); }

void fields(auto& visit, Stamp& stamp) {
  visit.always("pid", stamp.pid);
  visit.always("process", stamp.process);
  visit.always("time_ns", stamp.time_ns);
}

void fields(auto& visit, ProcessRecord& process) {
  visit.always("schema", process.schema);
  visit.always("version", process.version);
  visit.always("started_us", process.started_us);
  visit.always("parent", process.parent);
  visit.always("host", process.host);
  visit.if_set("user", process.user);
  visit.if_set("sudo_user", process.sudo_user);
  visit.if_set("home", process.home);
  visit.if_set("executable", process.executable);
  visit.always("command", process.command);
  visit.if_set("directory", process.directory);
  visit.if_set("system", process.system);
  visit.if_set("launcher", process.launcher);
  visit.if_set("rank", process.rank);
  visit.if_set("world_size", process.world_size);
  visit.pairs("variables", process.variables);
  visit.if_set("flight_file", process.flight_file);
}

void fields(auto& visit, DeviceRecord& device) {
  visit.always("ordinal", device.ordinal);
  visit.always("name", device.name);
  visit.if_set("uuid", device.uuid);
  visit.always("major", device.major);
  visit.always("minor", device.minor);
  visit.always("memory_bytes", device.memory_bytes);
}

void fields(auto& visit, DriverRecord& driver) {
  visit.always("path", driver.path);
  visit.if_set("cuda_version", driver.cuda_version);
  visit.if_set("kernel_module", driver.kernel_module);
}

void fields(auto& visit, RuntimeRecord& runtime) {
  visit.always("path", runtime.path);
  visit.if_set("cuda_version", runtime.cuda_version);
}

void fields(auto& visit, LibraryRecord& library) {
  visit.always("path", library.path);
  visit.if_set("package", library.package);
  visit.if_set("package_version", library.package_version);
}

void fields(auto& visit, PackageRecord& package) {
  visit.always("name", package.name);
  visit.always("version", package.version);
}

void fields(auto& visit, ModuleRecord& module) {
  visit.always("path", module.path);
  visit.if_set("build_id", module.build_id);
}

void fields(auto& visit, AttributionRecord& attribution) {
  visit.always("device", attribution.device);
  visit.always("method", attribution.method);
  visit.if_set("reason", attribution.reason);
}

void fields(auto& visit, LoggedFrame& frame) {
  visit.if_set("function", frame.function);
  visit.if_set("module", frame.module);
  visit.if_set("offset", frame.offset);
  visit.if_set("build_id", frame.build_id);
  visit.if_set("file", frame.file);
  visit.if_set("line", frame.line);
  visit.if_set("python", frame.python);
  visit.always("owner", frame.owner);
  visit.if_set("own", frame.own);
  visit.if_set("model", frame.model);
  visit.if_set("source", frame.source);
}

void fields(auto& visit, Detail& detail) {
  visit.always("label", detail.label);
  visit.always("text", detail.text);
  visit.if_set("folded", detail.folded);
}

void fields(auto& visit, LoggedRelated& related) {
  visit.always("role", related.role);
  visit.if_set("text", related.text);
  visit.always("stack", related.stack);
}

void fields(auto& visit, LoggedSuspect& suspect) {
  visit.if_set("kernel", suspect.kernel);
  visit.if_set("launch", suspect.launch);
  visit.if_set("device", suspect.device);
  visit.always("text", suspect.text);
  visit.always("stack", suspect.stack);
}

void fields(auto& visit, FailedCall& call) {
  visit.always("name", call.name);
  visit.pairs("arguments", call.arguments);
  visit.always("code", call.code);
  visit.if_set("error", call.error);
  visit.if_set("explanation", call.explanation);
  visit.if_set("driver_call", call.driver_call);
}

void fields(auto& visit, LaunchFacts& launch) {
  visit.always("device", launch.device);
  visit.always("stream", launch.stream);
  visit.always("grid", launch.grid);
  visit.always("block", launch.block);
  visit.always("shared_bytes", launch.shared_bytes);
  visit.if_set("node", launch.node);
  visit.if_set("replay", launch.replay);
}

void fields(auto& visit, Access& access) {
  visit.always("address", access.address);
  visit.always("kind", access.kind);
  visit.always("within", access.within);
}

void fields(auto& visit, Assertion& assertion) {
  visit.always("text", assertion.text);
  visit.always("file", assertion.file);
  visit.always("line", assertion.line);
  visit.always("function", assertion.function);
  visit.always("block", assertion.block);
  visit.always("thread", assertion.thread);
}

void fields(auto& visit, FindingRecord& record) {
  Finding& finding = record.finding;
  visit.if_set("number", record.number);
  visit.if_set("thread", record.thread);
  visit.if_set("thread_name", record.thread_name);
  std::string id(record.id_name());
  visit.always("id", id);
  finding.id = finding_id(id);
  if (finding.id == FindingId::unknown) record.later_id = id;
  visit.always("severity", finding.severity);
  visit.always("summary", finding.summary);
  visit.always("fix", finding.fix);
  visit.if_set("supersedes", finding.supersedes);
  visit.if_set("kernel", finding.kernel);
  visit.if_set("module", finding.module);
  visit.if_set("operation", finding.operation);
  visit.if_set("launch", finding.launch);
  visit.if_set("configuration", finding.configuration);
  visit.if_set("certainty", finding.certainty);
  visit.if_set("certainty_reason", finding.certainty_reason);
  visit.if_set("call", finding.call);
  visit.if_set("access", finding.access);
  visit.if_set("assertion", finding.assertion);
  visit.if_set("device_stack", record.device_stack);
  visit.if_set("details", finding.details);
  visit.always("stack_label", finding.stack_label);
  visit.always("stack", record.stack);
  visit.always("related", record.related);
  visit.if_set("suspects", record.suspects);
}

void fields(auto& visit, HandledRecord& handled) {
  visit.always("finding", handled.finding);
  visit.always("how", handled.how);
}

void fields(auto& visit, ExceptionRecord& exception) {
  visit.always("name", exception.name);
  visit.always("text", exception.text);
  visit.always("stack", exception.stack);
}

void fields(auto& visit, RepeatsRecord& repeats) {
  visit.always("finding", repeats.finding);
  visit.always("count", repeats.count);
}

void fields(auto& visit, MessageRecord& message) { visit.always("text", message.text); }

void fields(auto& visit, CallRecord& call) {
  visit.always("thread", call.thread);
  visit.always("name", call.name);
  visit.pairs("arguments", call.arguments);
  visit.if_set("kernel", call.kernel);
  visit.if_set("launch", call.launch);
  visit.always("code", call.code);
  visit.if_set("error", call.error);
  visit.always("duration_ns", call.duration_ns);
  visit.if_set("kernel_arguments", call.kernel_arguments);
  visit.if_set("place", call.place);
}

void fields(auto& visit, CallTotal& total) {
  visit.always("name", total.name);
  visit.always("count", total.count);
  visit.always("failed", total.failed);
  visit.always("total_ns", total.total_ns);
  visit.always("longest_ns", total.longest_ns);
}

void fields(auto& visit, TotalsRecord& totals) {
  visit.always("unlisted", totals.unlisted);
  visit.always("calls", totals.calls);
}

void fields(auto& visit, SummaryRecord& summary) {
  visit.always("calls", summary.calls);
  visit.always("launches", summary.launches);
  visit.always("suppressed", summary.suppressed);
  visit.always("dropped", summary.dropped);
  visit.if_set("exit_code", summary.exit_code);
  visit.if_set("records", summary.records);
}

void fields(auto& visit, LostRecord& lost) {
  visit.always("count", lost.count);
  visit.always("reason", lost.reason);
}

void fields(auto& visit, RunRecord& run) {
  visit.always("command", run.command);
  visit.always("host", run.host);
  visit.if_set("user", run.user);
  visit.if_set("sudo_user", run.sudo_user);
  visit.if_set("home", run.home);
  visit.if_set("exit_code", run.exit_code);
  visit.if_set("signal", run.signal);
}

}  // namespace cudatrace::report
