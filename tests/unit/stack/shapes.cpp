#include "shapes.h"

#include <alloca.h>

namespace cudatrace::shapes {
namespace {

void keep(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

// Frames of one size leave the stack pointer the same, whichever of them is on the stack. The unused
// room keeps stale return addresses from earlier calls.
template <int kBytes, int kTwin>
[[gnu::noinline]] void fixed(Path path, Leaf leaf) {
  char room[kBytes];
  keep(room);
  descend(path, leaf);
  asm volatile("" : : "r"(kTwin));
}

// The same code and return address, with a size that only the frame pointer tells.
[[gnu::noinline]] void variable(Path path, Leaf leaf, std::size_t bytes) {
  keep(alloca(bytes));
  descend(path, leaf);
}

// gcc finds such a frame's caller through a pointer that is stored in it.
[[gnu::noinline]] void realigned(Path path, Leaf leaf) {
  alignas(128) char room[128];
  keep(room);
  keep(alloca(16 + path.size() % 2 * 16));
  descend(path, leaf);
}

}  // namespace

[[gnu::noinline]] void descend(Path path, Leaf leaf) {
  if (path.empty()) return leaf();
  const Path rest = path.subspan(1);
  switch (path.front()) {
    case 0:
      return fixed<16, 0>(rest, leaf);
    case 1:
      return fixed<16, 1>(rest, leaf);
    case 2:
      return fixed<96, 2>(rest, leaf);
    case 3:
    case 4:
    case 5:
      return variable(rest, leaf, (path.front() - 2) * 32UL);
    case 6:
      return realigned(rest, leaf);
    default:
      return fixed<300'000, 3>(rest, leaf);
  }
}

}  // namespace cudatrace::shapes
