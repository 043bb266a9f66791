#include "stack/depot.h"

#include <array>
#include <atomic>

#include "stack/memo.h"

namespace cudatrace::stack::depot {
namespace {

// A hash table whose index is the id. A pair goes to the large part only if the small part has no room
// near its place, which keeps an ordinary program's stacks in few pages.
struct Part {
  Id begin;
  Id size;
  Id probes;
};
constexpr std::array<Part, 2> kParts = {{{1, 1 << 16, 8}, {1 + (1 << 16), 1 << 20, 64}}};
// Plain words under atomic_ref: a million constructors are more than clang evaluates at compile time.
constinit std::array<std::uint64_t, kParts[1].begin + kParts[1].size> pairs{};

struct Pair {
  std::uint32_t first;
  std::uint32_t second;
};

[[gnu::hot]] Id store(std::uint32_t first, std::uint32_t second) {
  const std::uint64_t wanted = std::uint64_t{first} << 32 | second;
  if (wanted == 0) return nothing;
  const std::uint64_t hash = mix(wanted, 0);
  for (const Part& part : kParts) {
    for (Id probe = 0; probe < part.probes; ++probe) {
      const Id id = part.begin + ((hash + probe) & (part.size - 1));
      std::uint64_t found = std::atomic_ref(pairs[id]).load(std::memory_order_acquire);
      if (found == 0 && std::atomic_ref(pairs[id]).compare_exchange_strong(found, wanted)) return id;
      if (found == wanted) return id;
    }
  }
  return nothing;
}

Pair load(Id id) {
  const std::uint64_t pair =
      id < pairs.size() ? std::atomic_ref(pairs[id]).load(std::memory_order_acquire) : 0;
  return {static_cast<std::uint32_t>(pair >> 32), static_cast<std::uint32_t>(pair)};
}

// Text is a list of four-byte pieces, the last one first.
Id store_text(std::string_view text) {
  Id id = nothing;
  for (std::size_t at = 0; at < text.size(); at += sizeof(Id)) {
    std::uint32_t piece = 0;
    text.copy(reinterpret_cast<char*>(&piece), sizeof piece, at);
    id = store(piece, id);
    if (id == nothing) break;
  }
  return id;
}

std::vector<std::uint32_t> load_list(Id id) {
  std::vector<std::uint32_t> items;
  for (; id != nothing; id = load(id).second) items.push_back(load(id).first);
  return items;
}

std::string load_text(Id id) {
  const std::vector<std::uint32_t> last_first = load_list(id);
  std::vector<std::uint32_t> pieces(last_first.rbegin(), last_first.rend());
  pieces.push_back(0);
  return reinterpret_cast<const char*>(pieces.data());
}

Id store_texts(std::string_view required, std::string_view optional) {
  const Id id = store_text(required);
  return id == nothing ? nothing : store(id, store_text(optional));
}

std::vector<PythonFrame> load_python(Id list) {
  std::vector<PythonFrame> frames;
  for (const Id id : load_list(list)) {
    const auto [function, position] = load(id);
    const auto [file, name] = load(function);
    frames.push_back({load_text(file), load_text(name), static_cast<int>(position / 2), position % 2 != 0});
  }
  return frames;
}

}  // namespace

Id text(std::string_view text) { return store_text(text); }

Id module(std::string_view path, std::string_view build_id) { return store_texts(path, build_id); }

Id native_frame(Id module, std::uint64_t offset) {
  const Id halves = store(offset >> 32, static_cast<std::uint32_t>(offset));
  return halves == nothing ? nothing : store(module, halves);
}

Id python_function(std::string_view file, std::string_view name) { return store_texts(file, name); }

Id python_frame(Id function, int line, bool entry) {
  return function == nothing ? nothing
                             : store(function, static_cast<std::uint32_t>(line) * 2 + (entry ? 1 : 0));
}

Id list(std::span<const Id> frames) {
  Id id = nothing;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    id = *frame == nothing ? nothing : store(*frame, id);
    if (id == nothing) break;
  }
  return id;
}

[[gnu::hot]] Id node(Id name, Id forward) { return name == nothing ? nothing : store(name, forward); }

Id stack(Id native, Id python, Id waiter, Id node) {
  return store(native, store(python, store(waiter, node)));
}

[[gnu::hot]] Id forward_frames(Id node) {
  const auto [python, backward] = load(load(load(node).second).second);
  return python != nothing ? python : load(backward).first;
}

Stack read(Id stack) {
  const auto [native, scripts] = load(stack);
  const auto [waiter, node] = load(load(scripts).second);
  Stack result{.python = load_python(load(scripts).first),
               .waiter = load_python(waiter),
               .node = load_text(load(node).first),
               .forward = load(node).second};
  for (const Id id : load_list(native)) {
    const auto [module, halves] = load(id);
    result.native.push_back({load_text(load(module).first), load_text(load(module).second),
                             std::uint64_t{load(halves).first} << 32 | load(halves).second});
  }
  return result;
}

}  // namespace cudatrace::stack::depot
