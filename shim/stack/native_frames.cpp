#include "stack/native_frames.h"

#include <algorithm>
#include <optional>
#include <span>

#include "stack/python_interpreter.h"

namespace cudatrace::stack {
namespace {

using Base = UnwindRule::Place::Base;
using Kind = UnwindRule::Kind;

// torch::autograd::Engine::thread_init(int, const std::shared_ptr<ReadyQueue>&, bool)
constexpr std::string_view kAutogradLoop =
    "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb";

// Applies unwind rules to the real stack, and lists the slots on which the outcome depends.
class Walker {
 public:
  Walker(const FrameRecord* innermost, Range thread_stack, std::span<Address> slots)
      : slots_(slots),
        stack_pointer_(reinterpret_cast<Address>(innermost + 1)),
        frame_pointer_slot_(reinterpret_cast<Address>(&innermost->caller_frame_pointer)) {
    const auto start = reinterpret_cast<Address>(innermost);
    if (thread_stack.holds(start)) used_ = {start, thread_stack.end};
    return_address_ = read(reinterpret_cast<Address>(&innermost->return_address));
  }

  // Zero once the walk cannot go on.
  Address return_address() const { return return_address_; }
  Range used() const { return used_; }
  std::span<const Address> slots() const { return slots_.first(slot_count_); }

  void step(const UnwindRule& rule) {
    Address caller = locate(rule.stack_pointer, 0);
    if (rule.stack_pointer_is_saved) caller = read(caller);
    const bool outwards = caller > stack_pointer_ || rule.kind == Kind::signal;
    return_address_ = outwards ? read(locate(rule.return_address, caller)) : 0;
    if (rule.kind == Kind::signal && return_address_ != 0) ++return_address_;
    if (rule.frame_pointer.base != Base::none) {
      frame_pointer_slot_ = locate(rule.frame_pointer, caller);
      frame_pointer_ = 0;
    }
    stack_pointer_ = caller;
  }

 private:
  Address locate(UnwindRule::Place place, Address caller_stack_pointer) {
    if (place.base == Base::stack_pointer) return stack_pointer_ + place.offset;
    if (place.base == Base::caller_stack_pointer) return caller_stack_pointer + place.offset;
    // Read only now: in most frames the register holds data, which must not tell stacks apart.
    if (frame_pointer_ == 0) frame_pointer_ = read(frame_pointer_slot_);
    return frame_pointer_ + place.offset;
  }

  // Zero if the slot cannot be read.
  Address read(Address slot) {
    if (slot % sizeof(Address) != 0) return 0;
    if (used_.end != 0) {
      if (!used_.holds(slot)) return 0;
      slots_[slot_count_++] = slot;
    } else if (slot / kPageSize != readable_page_) {
      // On the stack of a fiber or a signal handler, whose bounds nobody tells us.
      Address unused = 0;
      if (!Reader(Reader::Trust::may_vanish).copy(&unused, slot, sizeof unused)) return 0;
      readable_page_ = slot / kPageSize;
    }
    return peek<Address>(slot);
  }

  static constexpr Address kPageSize = 4096;

  Range used_;
  std::span<Address> slots_;
  std::size_t slot_count_ = 0;
  Address readable_page_ = UINTPTR_MAX;
  Address return_address_ = 0;
  Address stack_pointer_;
  Address frame_pointer_slot_;
  Address frame_pointer_ = 0;  // until it is read from its slot
};

}  // namespace

NativeStack NativeFrames::unwind(const FrameRecord* innermost, Range thread_stack) {
  forget_if_unloaded();
  Walker walker(innermost, thread_stack, slots_);
  NativeStack stack{.cut_short = true};
  std::size_t count = 0;
  std::uint64_t hash = 0;
  for (std::size_t depth = 0; depth < kMostFrames && walker.return_address() != 0; ++depth) {
    const Site& site = site_at(walker.return_address());
    if (!site.is_ours) {
      frames_[count++] = site.frame;
      hash += mix(site.frame, count * kGoldenRatio);
    }
    if (site.is_python) stack.in_python = true;
    if (site.is_autograd) stack.in_autograd = true;
    if (site.rule.kind == Kind::outermost) stack.cut_short = false;
    if (site.rule.kind == Kind::outermost || site.rule.kind == Kind::unknown) break;
    walker.step(site.rule);
  }
  const depot::Id* known = lists_.find(hash);
  stack.frames = known != nullptr ? *known : lists_.put(hash, depot::list(std::span(frames_).first(count)));
  if (walker.used().end != 0) trie_.add(walker.used(), walker.slots(), std::bit_cast<std::uint32_t>(stack));
  return stack;
}

void NativeFrames::forget_if_unloaded() {
  unloads_noted_ = unloads_noted.load();
  const std::uint64_t count = unload_count();
  if (count == unload_count_) return;
  unload_count_ = count;
  trie_.clear();
  sites_.clear();
  modules_seen_ = 0;
}

const NativeFrames::Site& NativeFrames::site_at(Address return_address) {
  if (const Site* known = sites_.find(return_address)) return *known;
  const NoFork no_fork;
  const Address call = return_address - 1;
  const Module module = module_at(call);
  return sites_.put(return_address,
                    {.rule = unwind_rule(return_address, {module.begin, module.end}, no_fork),
                     .frame = depot::native_frame(module.id, call - module.bias),
                     .is_ours = module.is_ours,
                     .is_python = module.is_python,
                     .is_autograd = Range{module.autograd_begin, module.autograd_end}.holds(call)});
}

NativeFrames::Module NativeFrames::module_at(Address address) {
  for (const Module& module : std::span(modules_).first(std::min(modules_seen_, modules_.size()))) {
    if (Range{module.begin, module.end}.holds(address)) return module;
  }
  const std::optional<LoadedImage> image = LoadedImage::at(address);
  if (!image) return {};
  const Range autograd = image->symbol(kAutogradLoop);
  const depot::Id id = depot::module(image->path(), image->build_id());
  const Module module{
      .begin = image->extent().begin,
      .end = image->extent().end,
      .bias = id == depot::nothing ? 0 : image->bias(),
      .autograd_begin = autograd.begin,
      .autograd_end = autograd.end,
      .id = id,
      // Linked into an executable, as in a test, this code shares its file with the frames that matter.
      .is_ours = !image->is_executable() && image->extent().holds(reinterpret_cast<Address>(&unloads_noted)),
      .is_python = Interpreter::adopt(*image)};
  return modules_[modules_seen_++ % modules_.size()] = module;
}

}  // namespace cudatrace::stack
