#include "interpose/requests.h"

#include "evidence/request.h"

namespace cudatrace::interpose {
namespace {

evidence::Given given(const Call& call, const Parameter& parameter) {
  const std::uint64_t value = call.value_of(parameter);
  if (parameter.kind == ParameterKind::stream)
    return {parameter.name,
            reinterpret_cast<std::uintptr_t>(call.resolve(reinterpret_cast<CUstream>(value)))};
  const bool narrow = parameter.kind == ParameterKind::integer || parameter.kind == ParameterKind::direction;
  // A struct that is passed on the stack is too long for one word.
  const bool spread = parameter.kind == ParameterKind::opaque && parameter.word >= CallWords::kRegisters;
  return {parameter.name, narrow ? static_cast<std::uint64_t>(static_cast<int>(value)) : value,
          spread ? &call.arguments.at(parameter.word) : nullptr};
}

}  // namespace

void add_requests(const Call& call, evidence::Refusal& refusal) {
  // Where the arguments have no text, this cudart's parameters are not those of the headers.
  if (refusal.call.arguments.empty()) return;
  if (refusal.by_nvidia_library || !evidence::may_break_rule(refusal.code)) return;
  std::vector<evidence::Given> arguments;
  for (const Parameter& each : call.entry.parameters()) arguments.push_back(given(call, each));
  const std::vector<explain::Request> read =
      evidence::read_requests(call.entry.base, arguments, refusal.code);
  refusal.requests.insert(refusal.requests.begin(), read.begin(), read.end());
}

}  // namespace cudatrace::interpose
