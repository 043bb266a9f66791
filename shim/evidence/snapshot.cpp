#include "evidence/snapshot.h"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "base/memory.h"
#include "base/text.h"
#include "driver/driver.h"
#include "evidence/snapshot_code.h"
#include "evidence/snapshot_reach.h"
#include "explain/suspects.h"
#include "explain/wording.h"
#include "state/context_settings.h"

namespace cudatrace::evidence {
namespace {

using Kind = snapshot::Omission::Kind;

// A graph without markers makes all its nodes suspects, and each costs a replay a process.
constexpr std::size_t kMostLaunches = 32;
constexpr std::size_t kMostNamed = 4;  // of the suspects that are left out
// Code and variables are held in memory, while the rest is streamed.
constexpr std::uint64_t kMostCodeBytes = 512 << 20;
// A replay must find room for these, so they are not all that was mapped.
constexpr std::uint64_t kSpareMappedBytes = 1 << 30;
// What is read just outside a buffer often becomes the index that faults.
constexpr std::uint64_t kMargin = 16 << 10;

std::vector<state::Allocation> live_allocations() {
  std::vector<state::Allocation> all;
  for (auto each = state::allocation_at_or_below(UINT64_MAX); each && each->address != 0;
       each = state::allocation_at_or_below(each->address - 1))
    all.push_back(*each);
  std::ranges::reverse(all);
  return all;
}

std::uint64_t heap_bytes() {
  std::uint64_t bytes = 0;
  for (const auto& context : state::all_contexts())
    bytes = std::max(bytes, state::limits_of(*context)[CU_LIMIT_MALLOC_HEAP_SIZE]);
  return bytes != 0 ? bytes : kDefaultHeapBytes;
}

bool is_same(const snapshot::Module& one, const snapshot::Module& other) {
  // Code that is loaded twice has its variables twice.
  return one.cubin == other.cubin && one.portable == other.portable &&
         std::ranges::equal(one.variables, other.variables, {}, &snapshot::Variable::address,
                            &snapshot::Variable::address);
}

std::uint64_t bytes_of(const std::vector<Range>& ranges) {
  std::uint64_t bytes = 0;
  for (const Range& each : ranges) bytes += each.bytes;
  return bytes;
}

}  // namespace

SnapshotCollector::SnapshotCollector(const GatheredFault& gathered, std::uint64_t cap,
                                     Clock::time_point search_end)
    : gathered_(gathered),
      cap_(std::min(cap, snapshot::kMostSavedBytes)),
      bytes_left_(cap_),
      search_end_(search_end),
      space_(all_mappings(), live_allocations(), heap_bytes()) {}

snapshot::Snapshot SnapshotCollector::collect() {
  describe_fault();
  add_suspects();
  if (!snapshot_.launches.empty()) add_memory();
  return std::move(snapshot_);
}

std::size_t SnapshotCollector::read(std::uint64_t address, std::span<std::byte> into) {
  std::size_t done = 0;
  while (done < into.size()) {
    const snapshot::Mapping* mapping = space_.mapping_at(address + done);
    const std::span piece = into.subspan(done).first(
        mapping != nullptr ? std::min(into.size() - done, mapping->end() - (address + done))
                           : into.size() - done);
    // The host reads pinned and managed memory itself. A __managed__ variable has no mapping that we know.
    const bool on_host = mapping == nullptr || mapping->kind != snapshot::Mapping::Kind::device;
    std::size_t count = on_host ? read_memory(address + done, piece.data(), piece.size()) : 0;
    if (count == 0) count = memory_.read(address + done, piece);
    done += count;
    if (count < piece.size()) break;
  }
  return done;
}

void SnapshotCollector::omit(Kind kind, std::string text, std::uint64_t bytes) {
  if (std::ranges::count(snapshot_.omissions, text, &snapshot::Omission::text) == 0)
    snapshot_.omissions.push_back({kind, std::move(text), 0, bytes});
}

void SnapshotCollector::describe_fault() {
  const explain::Readings& readings = gathered_.fault.readings;
  snapshot_.fault.error = gathered_.fault.code;
  for (const Assertion& each : readings.assertions) {
    const snapshot::SourceLine place{each.file, each.line};
    if (std::ranges::count(snapshot_.fault.assertions, place) == 0)
      snapshot_.fault.assertions.push_back(place);
  }
  if (!readings.pages.empty()) {
    snapshot_.fault.address = readings.pages.front().page;
    space_.refuse_page(readings.pages.front().page, readings.pages.front().read_only);
  } else if (!readings.warps.empty() && readings.warps.front().space == explain::MemorySpace::global) {
    snapshot_.fault.address = readings.warps.front().address;
  }
}

void SnapshotCollector::describe_gpu(int device) {
  const auto ask = [&](CUdevice_attribute attribute) {
    return driver::device_attribute(attribute, device).value_or(0);
  };
  std::array<char, 256> name{};
  CT_DRIVER(cuDeviceGetName)(name.data(), name.size() - 1, device);
  snapshot_.origin = {.gpu = name.data(),
                      .capability = 10 * ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                    ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                      .multiprocessors = ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                      .driver = driver::version()};
  std::map<CUlimit, std::uint64_t> limits;
  for (const auto& context : state::all_contexts()) {
    if (context->device != device) continue;
    for (const auto& [id, value] : state::limits_of(*context)) limits[id] = std::max(limits[id], value);
  }
  for (const auto& [id, value] : limits) snapshot_.limits.push_back({id, value});
}

void SnapshotCollector::add_suspects() {
  const explain::Fault& fault = gathered_.fault;
  const std::vector<explain::Suspicion> ranked = explain::find_suspects(fault).ranked;
  if (ranked.empty()) return omit(Kind::suspect, "the culprit, which is not known");
  describe_gpu(ranked.front().candidate->work.device);
  std::size_t left_out = 0;
  for (const explain::Suspicion& each : ranked) {
    const explain::Work& work = each.candidate->work;
    const bool has_room = snapshot_.launches.size() < kMostLaunches && Clock::now() < search_end_;
    const std::string obstacle =
        has_room ? add_launch(work, gathered_.records.at(each.candidate - fault.candidates.data()))
                 : "likelier suspects took the room";
    if (obstacle.empty()) {
      note_what_stays_behind(work);
    } else if (++left_out <= kMostNamed) {
      omit(Kind::suspect, fmt::format("{}, because {}", explain::name_of(work), obstacle));
    }
  }
  if (left_out > kMostNamed) omit(Kind::suspect, counted(left_out - kMostNamed, "more suspect"));
}

std::string SnapshotCollector::add_launch(const explain::Work& work, const state::Work& record) {
  if (work.kind == WorkKind::copy) return "only kernels are replayed";
  const state::Kernel* kernel = record.kernel;
  if (kernel == nullptr || kernel->mangled_name.empty()) return "its kernel is not known";
  const auto arguments = record.argument_bytes();
  constexpr int kFirstDriverWithParameters = 12040;
  if (driver::version() < kFirstDriverWithParameters)
    return "a driver before CUDA 12.4 does not tell its arguments";
  if (volume(record.shape.grid) == 0 || (arguments.empty() && !kernel->parameters.empty()))
    return "its arguments were not seen";
  const std::optional<std::size_t> module = module_of(*kernel, work.device);
  if (!module) return "its code is gone, or too large";
  snapshot_.launches.push_back(
      {.module = *module,
       .kernel = kernel->mangled_name,
       .number = work.launch,
       .node = work.node ? fmt::format("node {} of {}, replay {}", work.node->number, work.node->count,
                                       work.node->replay)
                         : "",
       .place = work.site().place,
       .shape = record.shape,
       .attributes = record.attributes(),
       .function_attributes = attributes_for_replay(*kernel, work.device),
       .arguments = {reinterpret_cast<const char*>(arguments.data()), arguments.size()}});
  moments_.push_back({record.began, work.queue_place});
  return "";
}

std::optional<std::size_t> SnapshotCollector::module_of(const state::Kernel& kernel, int device) {
  const auto [known, is_new] = modules_.try_emplace(&kernel);
  if (!is_new) return known->second;
  std::optional<snapshot::Module> code = code_for_replay(kernel, device, snapshot_.origin.capability);
  if (!code) return std::nullopt;
  std::vector<snapshot::Module>& modules = snapshot_.modules;
  const auto same = std::ranges::find_if(modules, [&](const auto& each) { return is_same(each, *code); });
  if (same != modules.end()) return known->second = same - modules.begin();
  const std::uint64_t bytes = code->cubin.size() + code->portable.size();
  if (code_bytes_ + bytes > kMostCodeBytes) return std::nullopt;
  code_bytes_ += bytes;
  read_variables(*code);
  // A replay moves pointers to functions, and would take a copy of the old code for data.
  for (const std::uint64_t address : code_addresses_in(*code)) space_.forget_drivers_mapping(address);
  modules.push_back(std::move(*code));
  return known->second = modules.size() - 1;
}

void SnapshotCollector::read_variables(snapshot::Module& module) {
  std::vector<std::string> lost;
  std::uint64_t over_cap = 0;
  for (snapshot::Variable& each : module.variables) {
    // They get at most half, so that one large array does not keep out the arguments' memory.
    if (each.bytes > std::min(bytes_left_ / 2, kMostCodeBytes - code_bytes_)) {
      over_cap += each.bytes;
      continue;
    }
    each.contents.resize(each.bytes);
    if (each.address == 0 ||
        read(each.address, std::as_writable_bytes(std::span(each.contents))) != each.bytes) {
      each.contents = {};
      lost.push_back(stack::demangle(each.name));
    }
    bytes_left_ -= each.contents.size();
    code_bytes_ += each.contents.size();
  }
  const std::string of = module.file.empty() ? "" : " of " + module.file;
  if (over_cap != 0) omit(Kind::over_cap, fmt::format("variables{} that are too large", of), over_cap);
  if (!lost.empty()) {
    omit(Kind::variables, fmt::format("the values of {}{} that did not read: {}",
                                      counted(lost.size(), "variable"), of, clip(join(lost, ", "), 200)));
  }
  if (module.cubin.empty()) omit(Kind::variables, fmt::format("the values of any variables{}", of));
}

void SnapshotCollector::note_what_stays_behind(const explain::Work& work) {
  if (state::has_textures) omit(Kind::handles, "the program's textures and surfaces, if the kernel uses any");
  const auto is_on_host = [](const explain::Pointer& each) {
    return each.where.kind == explain::Placement::Kind::host && !each.offset;
  };
  if (gathered_.fault.reads_host_memory && std::ranges::any_of(work.pointers, is_on_host))
    omit(Kind::other, "ordinary host memory that an argument points to, and that this GPU can read");
}

void SnapshotCollector::add_memory() {
  Reach reach(bytes_left_, snapshot::kMostEntries / 2);
  for (const snapshot::Module& module : snapshot_.modules) {
    for (const snapshot::Variable& each : module.variables) {
      if (each.address != 0) reach.exclude({each.address, each.bytes});
    }
  }
  const std::vector<state::TensorLife> tensors = state::all_tensors();
  std::vector<Range> pointed_at;
  for (std::size_t i = 0; i < snapshot_.launches.size(); ++i) {
    const snapshot::Launch& launch = snapshot_.launches[i];
    const std::vector<snapshot::Variable>& variables = snapshot_.modules[launch.module].variables;
    std::vector<std::string_view> roots{launch.arguments};
    Blocks own;  // a replay makes pointers to variables follow them
    for (const snapshot::Variable& each : variables) {
      roots.emplace_back(each.contents);
      if (each.address != 0) own.add({each.address, each.bytes});
    }
    const Blocks index = space_.index_of(tensors, moments_[i]);
    const Reach::World world{
        .block_at =
            [&](std::uint64_t address) {
              const std::optional<Range> block = space_.block_at(address, index);
              return block && !own.at(address) ? block : std::nullopt;
            },
        .read = [&](std::uint64_t address, std::span<std::byte> into) { return read(address, into); },
        .has_time = [&] { return Clock::now() < search_end_; }};
    std::ranges::copy(reach.follow(roots, world), std::back_inserter(pointed_at));
  }
  for (const Range& block : pointed_at) {
    reach.take_if_room(space_.mapped_around(block.start, {block.end(), kMargin}));
    reach.take_if_room(space_.mapped_around(block.start, {block.start - kMargin, kMargin}));
  }

  std::vector<Range> needed = reach.left_out();
  if (!needed.empty()) {
    omit(Kind::over_cap,
         fmt::format("memory beyond the cap of {}, which CUDATRACE_SNAPSHOT_MAX_SIZE sets",
                     format_bytes(cap_)),
         bytes_of(needed));
  }
  if (reach.ran_out_of_time())
    omit(Kind::over_cap, "memory behind any pointers that there was no time to look for");
  for (const Range& each : reach.taken()) {
    snapshot_.regions.push_back({each.start, each.bytes});
    needed.push_back(each);
  }
  AddressSpace::Choice choice = space_.choose_mappings(needed, kSpareMappedBytes);
  snapshot_.mappings = std::move(choice.mappings);
  if (choice.left_out != 0)
    omit(Kind::other, "memory that no pointer leads to, which a replay leaves unmapped", choice.left_out);
}

}  // namespace cudatrace::evidence
