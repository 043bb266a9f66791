#include "stack/python_frames.h"

#include <algorithm>

#include "stack/python_code.h"

namespace cudatrace::stack {
namespace {

// Since 3.12 each native call of the interpreter's loop pushes a frame with such an owner.
constexpr int kFirstShimOwner = 3;
constexpr Address kReferenceTagBits = 3;

// The functions that hand over to the autograd engine and wait for it.
bool waits_for_autograd(const CodePlace& place) {
  if (place.file.ends_with("torch/autograd/graph.py")) return place.name == "_engine_run_backward";
  return place.file.ends_with("torch/autograd/__init__.py") &&
         (place.name == "backward" || place.name == "grad");
}

}  // namespace

std::span<PythonFrames::RawFrame> PythonFrames::walk(const PythonLayout& layout, Address thread_state,
                                                     Reader reader, RawFrames& into) {
  Address frame = reader.get(thread_state + layout.frame);
  if (layout.c_frame >= 0 && frame != 0) frame = reader.get(frame + layout.c_frame);
  std::size_t count = 0;
  for (std::size_t depth = 0; frame != 0 && depth < kMostFrames; ++depth) {
    // One read for the whole frame, since each may be a system call.
    std::array<Address, 14> words{};
    if (!reader.copy(words.data(), frame, std::max(layout.position + 4, layout.owner + 1))) break;
    const auto field = [&](int offset) {
      return words[offset / sizeof(Address)] >> offset % sizeof(Address) * 8;
    };
    const auto owner = layout.owner < 0 ? 0 : static_cast<std::uint8_t>(field(layout.owner));
    if (layout.minor >= 12 && owner >= kFirstShimOwner) {
      if (count > 0) into[count - 1].entry = true;
    } else {
      const Address position = field(layout.position);
      into[count++] = {.code = field(layout.code) & ~kReferenceTagBits,
                       .position = layout.minor < 11 ? static_cast<std::uint32_t>(position) : position,
                       .entry = layout.minor < 11 || (layout.minor == 11 && owner != 0)};
    }
    frame = field(layout.previous);
  }
  return std::span(into).first(count);
}

std::optional<PythonFrames::Site> PythonFrames::site_of(const PythonLayout& layout, Reader reader,
                                                        const RawFrame& frame) {
  if (frame.life == 0) return std::nullopt;
  const std::uint64_t key = mix(mix(frame.code, frame.position), frame.life);
  if (const Site* known = sites_.find(key)) return *known;
  const std::optional<CodePlace> place = read_code(layout, reader, frame.code, frame.position);
  if (!place) return std::nullopt;
  const Site site{depot::python_function(place->file.empty() ? "<unknown>" : place->file, place->name),
                  place->line, waits_for_autograd(*place)};
  // If the object was freed while we read it, its life has changed and this key never comes up again.
  return sites_.put(key, site);
}

depot::Id PythonFrames::store(const PythonLayout& layout, Reader reader, std::span<const RawFrame> frames) {
  std::size_t count = 0;
  for (const RawFrame& frame : frames) {
    const std::optional<Site> site = site_of(layout, reader, frame);
    if (!site) break;
    // Since 3.13 a specialised call of a class leaves a frame without lines, which tracebacks hide too.
    if (site->line == 0 && !frame.entry && count > 0) continue;
    frames_[count++] = depot::python_frame(site->function, site->line, frame.entry);
  }
  return depot::list(std::span(frames_).first(count));
}

depot::Id PythonFrames::of_this_thread(const PythonLayout& layout, Address thread_state, Reader reader) {
  const std::span<RawFrame> frames = walk(layout, thread_state, reader, raw_);
  for (RawFrame& frame : frames) frame.life = watch_code(layout, reader, frame.code);
  return store(layout, reader, frames);
}

PythonFrames::OtherThread PythonFrames::of_other_thread(const PythonLayout& layout, Address thread_state) {
  const Reader reader(Reader::Trust::may_vanish);
  const std::span<RawFrame> first = walk(layout, thread_state, reader, raw_);
  if (first.empty()) return {};
  for (RawFrame& frame : first) frame.life = watch_code(layout, reader, frame.code);

  // Outer frames that a second walk finds unchanged were real, and their code was watched in time.
  const std::span<RawFrame> second = walk(layout, thread_state, reader, raw_again_);
  const auto same = [](const RawFrame& a, const RawFrame& b) {
    return a.code == b.code && a.position == b.position;
  };
  const auto changed =
      std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend(), same).first;
  const std::uint64_t freed_before = freed_code_count;

  for (auto steady = first.last(changed - first.rbegin()); !steady.empty(); steady = steady.subspan(1)) {
    const std::optional<Site> site = site_of(layout, reader, steady.front());
    if (!site || !site->in_backward) continue;
    const depot::Id frames = store(layout, reader, steady);
    return {true, freed_code_count == freed_before ? frames : depot::nothing};
  }
  return {true};
}

}  // namespace cudatrace::stack
