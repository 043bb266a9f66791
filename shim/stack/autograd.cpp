#include "stack/autograd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "base/per_thread.h"
#include "stack/memo.h"
#include "stack/python_interpreter.h"

namespace cudatrace::stack {
namespace {

// The words in which a Node has its sequence number and the thread that gave it, by
// torch/csrc/autograd/function.h and node.h. What comes before them is a weak_ptr to itself in the older
// releases, and a count of references in the newer.
struct NodeLayout {
  std::size_t number;
  std::size_t thread;
};
constexpr std::array<NodeLayout, 2> kLayouts = {{{3, 6}, {2, 5}}};
// AccumulateGrad takes no number, and holds this one.
constexpr std::uint64_t kNoNumber = UINT64_MAX;

// The latest nodes' stacks, in 2 MiB. An entry has a tag for its thread and number, and the stack.
constinit std::array<std::uint64_t, 1 << 18> forward_stacks{};
constexpr std::uint64_t kEntriesPerLine = 8;

// The first layout that led to an entry. Any sign against it ends all trust, also in what was found before.
constinit std::atomic<const NodeLayout*> trusted = nullptr;
constinit std::atomic<bool> disproved = false;

std::size_t index_of(std::uint64_t thread, std::uint64_t number) {
  return (thread * kGoldenRatio + number) % forward_stacks.size();
}

std::atomic_ref<std::uint64_t> entry_for(std::uint64_t thread, std::uint64_t number) {
  return std::atomic_ref(forward_stacks[index_of(thread, number)]);
}

std::uint32_t tag_of(std::uint64_t thread, std::uint64_t number) {
  return static_cast<std::uint32_t>(mix(thread, number)) | 1;
}

std::uint64_t word_of(Address object, std::size_t index) {
  return peek<std::uint64_t>(object + index * sizeof(Address));
}

// A layout fits a node only if the two words name a number that was really given out, on that thread.
[[gnu::hot]] depot::Id stack_by(const NodeLayout& layout, Address node) {
  const std::uint64_t thread = word_of(node, layout.thread);
  const std::uint64_t number = word_of(node, layout.number);
  const std::uint64_t entry = entry_for(thread, number).load(std::memory_order_relaxed);
  // The backward pass mostly goes down the numbers.
  __builtin_prefetch(&forward_stacks[index_of(thread, number - kEntriesPerLine)]);
  return entry >> 32 == tag_of(thread, number) ? static_cast<depot::Id>(entry) : depot::nothing;
}

depot::Id forward_stack_of(Address node) {
  const NodeLayout* known = trusted.load(std::memory_order_relaxed);
  depot::Id stack = known != nullptr ? stack_by(*known, node) : depot::nothing;
  if (stack != depot::nothing) return stack;
  for (const NodeLayout& layout : kLayouts) {
    const depot::Id found = stack_by(layout, node);
    if (found == depot::nothing) continue;
    if (const NodeLayout* first = nullptr;
        !trusted.compare_exchange_strong(first, &layout) && first != &layout)
      disproved = true;
    stack = found;
  }
  return stack;
}

void check_layout_on(Address accumulator) {
  const NodeLayout* layout = trusted.load(std::memory_order_relaxed);
  if (layout != nullptr && word_of(accumulator, layout->number) != kNoNumber) disproved = true;
}

// A custom Function's node is a PyNode, which points to a Python object whose type has the name.
class PythonNodes {
 public:
  // Null if it cannot be read.
  const char* name_of(Address node) {
    const Interpreter* interpreter = Interpreter::running();
    if (interpreter == nullptr || interpreter->is_finalizing() != 0) return nullptr;
    growth_ = interpreter->layout.header_growth();
    if (object_word_ == 0 && searches_++ < kMostSearches) object_word_ = find_object(node);
    const Address object = object_word_ != 0 ? word_of(node, object_word_) : 0;
    return object != 0 ? reinterpret_cast<const char*>(type_name(Reader(Reader::Trust::kept_alive), object))
                       : nullptr;
  }

 private:
  static constexpr std::size_t kMostWords = 128;  // of the node, and of the object
  static constexpr int kMostSearches = 3;
  static constexpr int kObjectType = 8;
  static constexpr int kTypeName = 24;

  Address type_name(Reader reader, Address object) const {
    return reader.get(reader.get(object + growth_ + kObjectType) + growth_ + kTypeName);
  }

  bool has_name_of_node(Reader reader, Address object) const {
    constexpr std::size_t kLongestName = 256;
    const Address text = type_name(reader, object);
    std::string name;
    while (const char letter = name.size() < kLongestName ? reader.get<char>(text + name.size()) : '\0')
      name += letter;
    return name.ends_with("Backward");
  }

  // The node's own object, and no neighbour's on the heap, points back to it.
  std::size_t find_object(Address node) const {
    const NoCancel no_cancel;
    const Reader reader(Reader::Trust::may_vanish);
    for (std::size_t word = 1; word < kMostWords; ++word) {
      const Address object = reader.get(node + word * sizeof(Address));
      if (object == 0 || !has_name_of_node(reader, object)) continue;
      for (std::size_t back = 0; back < kMostWords; ++back) {
        if (reader.get(object + back * sizeof(Address)) == node) return word;
      }
    }
    return 0;
  }

  std::size_t object_word_ = 0;
  int searches_ = 0;
  int growth_ = 0;
};

struct NodeType {
  depot::Id name;
  bool of_python;
  bool accumulates;
};

struct NodeTypes {
  Memo<NodeType, 512> by_vtable;
  PythonNodes python;
};

// The word before a vtable leads to the type's description, whose second word is its mangled name.
NodeType read_type(Address vtable) {
  const Reader reader(Reader::Trust::kept_alive);
  const auto description = reader.get(vtable - sizeof(Address));
  if (description == 0) return {};
  std::string_view mangled = reader.get<const char*>(description + sizeof(Address));
  if (mangled.starts_with('*')) mangled.remove_prefix(1);  // GCC's mark on a local type
  const std::string name = short_name(demangle(std::string("_Z").append(mangled)));
  return {depot::text(name), name == "PyNode", name == "AccumulateGrad"};
}

}  // namespace

[[gnu::hot]] void note_node_made(std::uint64_t thread, std::uint64_t number) {
  const auto stack = static_cast<depot::Id>(capture_forward());
  entry_for(thread, number)
      .store(std::uint64_t{tag_of(thread, number)} << 32 | stack, std::memory_order_relaxed);
  __builtin_prefetch(&forward_stacks[index_of(thread, number + kEntriesPerLine)], 1);
}

[[gnu::hot]] depot::Id identify_node(Address node) {
  const Guard keeps_errno;
  NodeTypes& types = PerThread<NodeTypes>::get();
  const Address vtable = word_of(node, 0);
  const NodeType* known = types.by_vtable.find(vtable);
  const NodeType type = known != nullptr ? *known : types.by_vtable.put(vtable, read_type(vtable));
  if (type.accumulates) check_layout_on(node);
  const char* python_name = type.of_python ? types.python.name_of(node) : nullptr;
  return depot::node(python_name != nullptr ? depot::text(python_name) : type.name, forward_stack_of(node));
}

BackwardNode node_of(StackId stack) {
  depot::Stack stored = depot::read(static_cast<depot::Id>(stack));
  return {std::move(stored.node), disproved ? StackId::none : StackId{stored.forward}};
}

}  // namespace cudatrace::stack
