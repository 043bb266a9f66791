#include "evidence/records.h"

#include <algorithm>
#include <map>

#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "evidence/library_call.h"
#include "evidence/tensors.h"
#include "explain/values.h"
#include "stack/libraries.h"
#include "state/ledger.h"
#include "state/modules.h"
#include "state/peers.h"
#include "state/startup.h"

namespace cudatrace::evidence {
namespace {

using explain::Placement;
using enum Placement::Kind;

constexpr std::uint64_t kJustPast = 64 << 10;
constexpr std::uint64_t kLowestAddress = 1 << 20;

// The driver reserves device addresses in the host's address space too, but not as readable.
bool is_host_memory(std::uint64_t address) {
  char byte = 0;
  return read_memory(address, &byte, 1) == 1;
}

Placement within(Placement::Kind kind, std::uint64_t address, const state::Allocation& allocation) {
  return {kind, address, block_of(allocation)};
}

// A graph node keeps the addresses that it was made with, which may have been freed before this replay.
Placement place_argument(std::uint64_t address, const attribution::Running& running) {
  const state::Tick queued = running.queued->began;
  const state::Tick given = running.work().began != 0 ? running.work().began : queued;
  Placement where = place_address(address, given);
  const Placement::Kind at_replay =
      where.kind == freed_later ? place_address(address, queued).kind : freed_later;
  if (at_replay != freed_later) where.kind = at_replay == inside ? reallocated : freed;
  // A tensor may be freed as soon as its work is queued.
  if (where.kind == freed_later && where.block.tensor) {
    where.kind = inside;
    where.block.freed = {};
  }
  return narrow_to_tensor(std::move(where), given, queued);
}

void add_pointer(explain::Work& record, explain::Pointer pointer) {
  const explain::Block& block = pointer.where.block;
  pointer.reachable = pointer.where.kind != inside || block.device == record.device ||
                      block.memory == Memory::pinned || block.memory == Memory::managed ||
                      state::has_peer_access(record.device, block.device);
  record.pointers.push_back(std::move(pointer));
}

std::span<explain::LibraryArgument> library_arguments(explain::Work& record) {
  return record.library ? record.library->arguments : std::span<explain::LibraryArgument>();
}

// Padding holds anything, so where the type does not say, only words that lead somewhere count.
void find_pointers(explain::Work& record, std::size_t index, const attribution::Running& running) {
  const auto& [type, bytes] = record.arguments[index];
  const bool typed = explain::is_pointer_type(type);
  const explain::Scalar number = typed ? explain::Scalar{} : explain::scalar_of(type);
  const bool in_struct = !typed && (!type.empty() || bytes.size() > sizeof(void*));
  for (std::size_t offset = 0; offset + sizeof(void*) <= bytes.size() && (number.size == 0 || number.integer);
       offset += sizeof(void*)) {
    const auto word = explain::read<std::uint64_t>(bytes, offset);
    if (!typed && word < kLowestAddress) continue;
    Placement where = place_argument(word, running);
    if (!typed && (where.kind == unknown || (number.integer && where.kind == host))) continue;
    add_pointer(record, {index, in_struct ? std::optional(offset) : std::nullopt, std::move(where)});
  }
}

}  // namespace

bool is_binding(const Frame& frame) { return libraries::has(frame.module, libraries::binding); }

bool by_caching_allocator(StackId stack) {
  for (const Frame& frame : stack::resolve_symbols(stack)) {
    // Numba calls the driver through bindings, so only its Python frames tell of it.
    if (frame.owner == Owner::nvidia || is_binding(frame)) continue;
    return frame.owner == Owner::framework &&
           libraries::has(frame.python ? frame.file : frame.module, libraries::caches_memory);
  }
  return false;
}

explain::Block block_of(const state::Allocation& allocation) {
  const bool tensor = allocation.guard && allocation.guard->tensor;
  return {.address = allocation.address,
          .bytes = allocation.bytes,
          .memory = allocation.memory,
          .device = allocation.device,
          .pool = tensor || by_caching_allocator(allocation.stack),
          .ended_with_context = allocation.ended_with_context,
          .made = {allocation.stack},
          .freed = {allocation.freed_at},
          .tensor = tensor,
          .guarded = allocation.guard.has_value(),
          // CuPy asks from Python, with no native caller.
          .array = tensor && allocation.caller == nullptr};
}

Placement place_by_guard(std::uint64_t address, state::Tick moment) {
  const auto block = options().guard.on ? state::guarded_allocation_around(address, moment) : std::nullopt;
  if (!block) return {unknown, address};
  return within(block->freed == 0 ? inside : block->freed < moment ? freed : freed_later, address, *block);
}

Placement place_address(std::uint64_t address, state::Tick moment) {
  if (address == 0) return {null};
  const auto below = state::allocation_at_or_below(address);
  const bool live = below && below->holds(address);
  if (live && below->made < moment) return within(inside, address, *below);
  const bool on_host = !live && is_host_memory(address);
  // The guard reuses an address many times, so the block that was freed there last may be a later one.
  Placement guarded = on_host ? Placement{} : place_by_guard(address, moment);
  if (guarded.offset() < guarded.block.bytes) return guarded;
  if (guarded.kind == freed_later && address - guarded.block.end() < kJustPast) {
    guarded.kind = past_end;
    return guarded;
  }
  // Unpinned host memory lives on, and the host may have reused a freed range.
  if (const auto gone = state::freed_allocation_at(address); gone && gone->made < moment && !on_host)
    return within(gone->freed < moment ? freed : freed_later, address, *gone);
  if (live) return within(inside, address, *below);
  if (on_host) return {host, address};
  if (below && address - below->address - below->bytes < kJustPast) return within(past_end, address, *below);
  return {unknown, address};
}

explain::Work record_of(const state::Work& work) {
  explain::Work record{.kind = work.kind,
                       .call = work.call,
                       .launch = work.launch,
                       .queue_place = work.ended,
                       .queued = {work.stack},
                       .shape = work.shape,
                       .attributes = work.attributes(),
                       .copy = work.copy};
  if (const state::Kernel* kernel = work.kernel)
    record.code = {kernel->name, kernel->mangled_name, kernel->file, kernel->made_at_run_time};
  if (const auto call = state::library_record_of(work)) record.library = library::decode(*call);
  return record;
}

explain::Work record_of(const attribution::Running& running) {
  const state::Work& queued = *running.queued;
  explain::Work record = record_of(running.work());
  record.launch = queued.launch;
  record.queue_place = queued.ended;
  record.queued = {queued.stack};
  record.device = running.stream->device;
  record.gpu = state::describe_device(record.device);
  record.stream = running.stream->name();
  if (const state::GraphNode* node = running.node) {
    record.node = {running.node_index + 1, queued.graph->nodes.size(), queued.replay,
                   node->captured,         {node->work.stack},         {node->edited_at}};
  }
  return record;
}

void add_arguments(explain::Work& record, const attribution::Running& running) {
  const state::Work& work = running.work();
  if (work.copy.destination != 0)
    add_pointer(record, {0, {}, place_argument(work.copy.destination, running)});
  if (work.copy.source != 0) add_pointer(record, {1, {}, place_argument(work.copy.source, running)});
  for (explain::LibraryArgument& each : library_arguments(record)) {
    if (each.type.ends_with('*')) each.where = place_argument(each.value, running);
  }
  add_argument_bytes(record, work);
  for (std::size_t i = 0; i < record.arguments.size(); ++i) find_pointers(record, i, running);
}

void drop_last_arguments(explain::Work& record, std::size_t count) {
  if (count == 0 || count > record.arguments.size()) return;
  record.arguments.resize(record.arguments.size() - count);
  std::erase_if(record.pointers,
                [&](const explain::Pointer& each) { return each.argument >= record.arguments.size(); });
}

void add_argument_bytes(explain::Work& record, const state::Work& work) {
  if (work.kernel == nullptr || work.argument_bytes().empty()) return;
  const auto& parameters = work.kernel->parameters;
  std::vector<std::string> types = explain::parameter_types(work.kernel->name);
  if (types.size() != parameters.size()) types.assign(parameters.size(), "");
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto bytes = work.argument_bytes().subspan(parameters[i].offset, parameters[i].size);
    record.arguments.push_back({std::move(types[i]), {bytes.begin(), bytes.end()}});
  }
}

Places& Places::add(explain::Site& site) {
  sites_.push_back(&site);
  return *this;
}

// No sentence names the line that made a pool grow.
Places& Places::add(Placement& where) {
  if (where.in_block() && (where.block.tensor || !where.block.pool)) add(where.block.made);
  return where.block.freed ? add(where.block.freed) : *this;
}

Places& Places::add(explain::Work& work) {
  for (explain::Pointer& each : work.pointers) add(each.where);
  for (explain::LibraryArgument& each : library_arguments(work)) add(each.where);
  if (work.node) add(work.node->made);
  return add(work.queued);
}

void Places::look_up() {
  std::map<StackId, std::string> places;
  std::vector<StackId> stacks;
  for (const explain::Site* site : sites_) {
    if (places.emplace(site->stack, "").second) stacks.push_back(site->stack);
  }
  const std::vector<std::vector<Frame>> resolved = stack::resolve(stacks);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Frame* own = stack::own_frame(resolved[i]);
    places[stacks[i]] = own != nullptr ? stack::place(*own) : "an unknown place";
  }
  for (explain::Site* site : sites_) site->place = places[site->stack];
}

explain::Verdict verdict_of(Finding finding) {
  return {finding.id,
          std::move(finding.summary),
          std::move(finding.fix),
          std::move(finding.kernel),
          std::move(finding.module),
          std::move(finding.details)};
}

}  // namespace cudatrace::evidence
