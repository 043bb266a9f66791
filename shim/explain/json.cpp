// Evidence as JSON. Each key is its member's name.
#include <nlohmann/json.hpp>

#include <fmt/format.h>

#include "explain/evidence.h"

namespace nlohmann {

template <typename Value>
struct adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& value) { to = value ? json(*value) : json(); }
  static void from_json(const json& from, std::optional<Value>& value) {
    value = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};

// In hexadecimal.
template <>
struct adl_serializer<cudatrace::explain::Bytes> {
  static void to_json(json& to, const cudatrace::explain::Bytes& bytes) {
    const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
    to = fmt::format("{:02x}", fmt::join(first, first + bytes.size(), ""));
  }
  static void from_json(const json& from, cudatrace::explain::Bytes& bytes) {
    const auto& text = from.get_ref<const std::string&>();
    bytes.resize(text.size() / 2);
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::byte>(std::stoi(text.substr(2 * i, 2), nullptr, 16));
  }
};

}  // namespace nlohmann

#define CT_MEMBERS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

// The macro copies each default once.
// NOLINTBEGIN(performance-*)
namespace cudatrace {

CT_MEMBERS(LaunchShape, grid, block, shared_bytes)
CT_MEMBERS(LaunchAttribute, id, value)
CT_MEMBERS(CopyRange, destination, source, bytes, fills)
CT_MEMBERS(Detail, label, text, folded)
CT_MEMBERS(FailedCall, name, arguments, code, error, explanation, driver_call)
CT_MEMBERS(Assertion, text, file, line, function, block, thread)
CT_MEMBERS(Frame, function, module, offset, file, line, owner)

namespace driver {
CT_MEMBERS(Traits, bits)
}

namespace explain {

CT_MEMBERS(PageFault, page, kind, read_only)
CT_MEMBERS(WarpError, trouble, code, address, instruction, space, kind)
CT_MEMBERS(Readings, pages, warps, assertions, assertions_printed, lacking)
CT_MEMBERS(CodePlace, holds, function, offset, frames)
CT_MEMBERS(KernelFacts, static_shared_bytes, uses_dynamic_shared, local_bytes, unbounded_stack, calls_malloc,
           can_assert, has_lines)
CT_MEMBERS(Site, stack, place)
CT_MEMBERS(Block, address, bytes, memory, device, pool, ended_with_context, made, freed, tensor, rounded,
           guarded, array)
CT_MEMBERS(Placement, kind, address, block)
CT_MEMBERS(Argument, type, bytes)
CT_MEMBERS(Pointer, argument, offset, where, reachable)
CT_MEMBERS(Code, name, mangled_name, file, made_at_run_time, facts)
CT_MEMBERS(Node, number, count, replay, captured, made, edited)
CT_MEMBERS(LibraryArgument, name, type, text, value, is_handle, elements, where)
CT_MEMBERS(LibraryCall, library, name, arguments, device_mode, mode_set, file, status, says, compiles,
           searches)
CT_MEMBERS(Operation, names, node, forward, recomputes, generated, fused, model_lines)
CT_MEMBERS(Work, operation, kind, call, launch, queue_place, queued, node, device, gpu, stream, code, shape,
           attributes, copy, arguments, pointers, library)
CT_MEMBERS(Verdict, id, summary, fix, kernel, module, details)
CT_MEMBERS(Rival, work, shared, freed)
CT_MEMBERS(Candidate, work, standing, doubt, runs, instruction, before, alone, missing_suffix, rivals,
           guarded)
CT_MEMBERS(Buffer, address, bytes)
CT_MEMBERS(Rerun, command, snapshot, can_snapshot, guarded, guard_flags)
CT_MEMBERS(Fault, code, gpu, attribution, doubt, candidates, noticed_by, noticed, readings, address, vtables,
           buffers, reserved_shared_bytes, reads_host_memory, rerun)
CT_MEMBERS(LaunchLimits, grid, block, threads, registers, shared_bytes, multiprocessors, clusters,
           kernel_threads, kernel_registers, kernel_static_shared, kernel_dynamic_shared, kernel_cluster,
           kernel_large_clusters, kernel_local_bytes, kernel_resident_blocks, resident_threads, stack_bytes)
CT_MEMBERS(LaunchRequest, shape, cluster, number)
CT_MEMBERS(CallPointer, role, must_be_device, where)
CT_MEMBERS(Field, name, value, where, text, variable, variable_bytes)
CT_MEMBERS(Request, call, fields, names)
CT_MEMBERS(Holding, site, bytes, count, backward)
CT_MEMBERS(OtherProcess, pid, name, bytes)
CT_MEMBERS(Preallocation, by, holding)
CT_MEMBERS(Pile, holding, of_model, incomplete)
CT_MEMBERS(SplitBlock, bytes, unused, pinned_by)
CT_MEMBERS(TensorPool, allocated, cached, in_model, split, lines, piles, worst)
CT_MEMBERS(TensorRequest, bytes, allocated, reserved, asked_driver)
CT_MEMBERS(Shortage, free, total, held, holders, others, may_be_among_others, by_pytorch, tensors,
           preallocation, main_device)
CT_MEMBERS(Capturing, begun, thread, mode, began)
CT_MEMBERS(Handle, kind, fate, value, implied, context, device, made, ended)
CT_MEMBERS(Branch, forked, stream, work, kernel, queued)
CT_MEMBERS(Recording, site, captured, capture_ended, capture)
CT_MEMBERS(CaptureLinks, recording, forked, begun, unjoined, destructor, in_python)
CT_MEMBERS(EarlierCalls, handles, capture)
CT_MEMBERS(Failure, operation, call, code, traits, is_answer, described, site, thread, caller, caller_owner,
           by_nvidia_library, caller_has_runtime, author, kernel, launch, attribute, ordinal, bytes, pointers,
           requests, device, gpu, device_count, visible_devices, initialised, forked_from, exiting,
           lacks_context, context_made, context_thread, limits, shortage, tensor, capture, earlier, verdict,
           other_code_fits, library, inner)
// NOLINTEND(performance-*)

std::string serialise(const Evidence& evidence) {
  nlohmann::json object;
  std::visit(
      [&](const auto& value) {
        object[std::holds_alternative<Fault>(evidence) ? "fault" : "failure"] = value;
      },
      evidence);
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Evidence parse_evidence(std::string_view text) {
  const auto object = nlohmann::json::parse(text);
  if (object.contains("fault")) return object["fault"].get<Fault>();
  return object.at("failure").get<Failure>();
}

}  // namespace explain
}  // namespace cudatrace
