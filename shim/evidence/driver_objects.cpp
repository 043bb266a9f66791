#include "evidence/driver_objects.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/text.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kMostErrors = 16;

template <typename T>
T field(const void* argument, std::size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(argument) + offset, sizeof value);
  return value;
}

bool is_request(unsigned long request, unsigned number, std::size_t bytes) {
  return _IOC_TYPE(request) == nv::kManager && _IOC_NR(request) == number && _IOC_SIZE(request) == bytes;
}

}  // namespace

void DriverObjects::set_release(std::string release) {
  nv::Release numbers{};
  const std::vector<std::string> parts = split(release, ".");
  for (std::size_t i = 0; i < std::min(parts.size(), numbers.size()); ++i)
    std::from_chars(parts[i].data(), parts[i].data() + parts[i].size(), numbers[i]);
  layout_ = nv::layout_of(numbers);
  release_ = std::move(release);
}

void DriverObjects::before(unsigned long request, const void* argument) {
  if (layout_ == nullptr) return;
  if (is_request(request, nv::kFree, 16)) {
    forget_object(field<nv::ObjectHead>(argument));
  } else if (request == nv::kUnmap) {
    forget_mappings(field<nv::RangeHead>(argument));
  } else if (request == nv::kFreeRange) {
    const auto start = field<std::uint64_t>(argument);
    if (const auto range = range_bytes_.extract(start)) forget_mappings({start, range.mapped()});
    mappings_.erase(start);
  }
}

void DriverObjects::after(int descriptor, unsigned long request, const void* argument) {
  if (layout_ == nullptr) return;
  if (is_request(request, nv::kControl, sizeof(nv::Control))) {
    note_errors(field<nv::Control>(argument));
  } else if (request == nv::kMap) {
    note_mapping(argument);
  } else if (request == nv::kCreateRange) {
    const auto range = field<nv::RangeHead>(argument);
    if (field<std::uint32_t>(argument, sizeof range) == 0) range_bytes_[range.start] = range.bytes;
  } else if (request == nv::kRegisterChannel) {
    const auto channel = field<nv::ChannelHead>(argument);
    gpus_[key(channel.client, object(channel.client, channel.channel).device)] = channel.gpu;
  } else {
    const auto note_if_made = [&](const nv::Maker& maker) {
      if (is_request(request, maker.number, maker.bytes)) note_object(descriptor, maker, argument);
    };
    std::ranges::for_each(layout_->allocations, note_if_made);
    std::ranges::for_each(nv::kOtherMakers, note_if_made);
  }
}

DriverObjects::Object DriverObjects::object(nv::Handle client, nv::Handle handle) const {
  const auto found = objects_.find(key(client, handle));
  return found != objects_.end() ? found->second : Object{};
}

void DriverObjects::note_object(int descriptor, const nv::Maker& maker, const void* argument) {
  if (field<std::uint32_t>(argument, maker.status_at) != 0) return;
  if (maker.number == nv::kHeapControl &&
      field<std::uint32_t>(argument, nv::kHeapFunctionAt) != nv::kHeapAllocateBySize)
    return;
  auto head = field<nv::ObjectHead>(argument);
  const auto made = field<nv::Handle>(argument, maker.object_at);
  if (head.parent == 0) head.client = made;  // a new client
  const nv::Handle device = head.parent == head.client ? made : object(head.client, head.parent).device;
  const bool has_type = maker.number == nv::kAllocate || maker.number == nv::kAllocateMemory;
  const bool plain = !has_type || std::ranges::count(nv::kPlainMemoryTypes,
                                                     field<std::uint32_t>(argument, sizeof head)) != 0;
  objects_[key(head.client, made)] = {device, plain, ++last_serial_};
  if (maker.number == nv::kAllocate) note_debugger(descriptor, field<nv::Allocation>(argument));
}

void DriverObjects::note_debugger(int descriptor, const nv::Allocation& allocation) {
  if (allocation.type != nv::kDebuggerType || allocation.parameters == nullptr) return;
  const auto parameters = field<nv::DebuggerParameters>(allocation.parameters);
  const nv::Handle client = allocation.head.client;
  if (parameters.client != client) return;  // it watches another process
  debuggers_.push_back(
      {{descriptor, client, allocation.head.object}, object(client, parameters.engine).device});
  ++context_changes_;
}

void DriverObjects::note_errors(const nv::Control& control) {
  if (control.command != nv::SmErrors::kCommand || control.bytes != sizeof(nv::SmErrors) ||
      control.status != 0 || control.parameters == nullptr)
    return;
  const auto debugger = std::ranges::find_if(debuggers_, [&](const Debugger& each) {
    return each.addressee.client == control.client && each.addressee.object == control.object;
  });
  const auto& answer = *static_cast<const nv::SmErrors*>(control.parameters);
  if (debugger == debuggers_.end() || answer.count > answer.errors.size()) return;
  for (const nv::SmError& error : std::span(answer.errors).first(answer.count)) {
    // Each multiprocessor that ran the instruction has an address of its own. One of them will do.
    const auto same = [&](const nv::SmError& each) {
      return nv::kind_of(each) == nv::kind_of(error) && each.instruction == error.instruction;
    };
    if (nv::kind_of(error) == 0 || std::ranges::any_of(debugger->errors, same)) continue;
    if (debugger->errors.size() < kMostErrors) debugger->errors.push_back(error);
  }
}

void DriverObjects::note_mapping(const void* argument) {
  const auto head = field<nv::MapHead>(argument);
  const auto tail = field<nv::MapTail>(argument, layout_->map_tail_at);
  if (tail.status != 0) return;
  // The proof of the layout: what the first mapping has at that place is a client that we saw made.
  proven_ |= objects_.contains(key(tail.client, tail.client));
  if (!proven_) {
    layout_ = nullptr;
    debuggers_.clear();
    return;
  }
  forget_mappings(head.range);
  mappings_[head.range.start] = {head.range.bytes, head.offset, tail.client, tail.memory,
                                 object(tail.client, tail.memory).serial};
}

void DriverObjects::forget_object(const nv::ObjectHead& freed) {
  const bool whole_client = freed.object == freed.client;
  objects_.erase(key(freed.client, freed.object));
  if (whole_client)
    std::erase_if(objects_, [&](const auto& each) { return each.first >> 32 == freed.client; });
  context_changes_ += std::erase_if(debuggers_, [&](const Debugger& each) {
    return each.addressee.client == freed.client &&
           (whole_client || each.addressee.object == freed.object || each.device == freed.object);
  });
}

// What a mapping has outside the range stays.
void DriverObjects::forget_mappings(nv::RangeHead range) {
  const std::uint64_t end = range.start + range.bytes;
  for (const std::uint64_t cut : {range.start, end}) {
    const auto* found = find_mapping(cut);
    if (found == nullptr || found->first == cut) continue;
    Mapping rest = found->second;
    const std::uint64_t kept = cut - found->first;
    mappings_[found->first].bytes = kept;
    rest.bytes -= kept;
    rest.offset += kept;
    mappings_[cut] = rest;
  }
  if (range.start < end) mappings_.erase(mappings_.lower_bound(range.start), mappings_.lower_bound(end));
}

const DriverObjects::Mappings::value_type* DriverObjects::find_mapping(std::uint64_t address) const {
  auto found = mappings_.upper_bound(address);
  if (found == mappings_.begin()) return nullptr;
  --found;
  return address - found->first < found->second.bytes ? &*found : nullptr;
}

std::optional<nv::Uuid> DriverObjects::gpu_of(const Debugger& debugger) const {
  const auto found = gpus_.find(key(debugger.addressee.client, debugger.device));
  return found != gpus_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Range> DriverObjects::mapping_at(std::uint64_t address) const {
  const auto* found = find_mapping(address);
  return found != nullptr ? std::optional(Range{found->first, found->second.bytes}) : std::nullopt;
}

std::vector<Range> DriverObjects::all_mappings() const {
  std::vector<Range> all;
  all.reserve(mappings_.size());
  for (const auto& [start, mapping] : mappings_) all.push_back({start, mapping.bytes});
  return all;
}

std::optional<Window> DriverObjects::window_at(std::uint64_t address) const {
  const auto* found = find_mapping(address);
  if (found == nullptr) return std::nullopt;
  const auto& [start, mapping] = *found;
  const Object memory = object(mapping.client, mapping.memory);
  if (!memory.plain || memory.device == 0 || memory.serial != mapping.serial) return std::nullopt;
  // A debugger copies with its own GPU's engine, so another GPU's might give that GPU's bytes.
  for (const Debugger& each : debuggers_) {
    if (each.addressee.client != mapping.client || each.device != memory.device) continue;
    const std::uint64_t into = address - start;
    return Window{each.addressee, mapping.memory, mapping.offset + into, mapping.bytes - into, memory.serial};
  }
  return std::nullopt;
}

std::optional<Window> DriverObjects::any_window() const {
  std::optional<Window> youngest;
  for (const auto& [start, mapping] : mappings_) {
    const auto window = window_at(start);
    if (window && (!youngest || window->serial > youngest->serial)) youngest = window;
  }
  return youngest;
}

}  // namespace cudatrace::evidence
