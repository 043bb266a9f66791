// The forms are those of torch/_inductor/utils.py (get_kernel_metadata), codecache.py (FxGraphCache) and
// torch/fx/graph.py (print_readable). What does not match them gives nothing.
#include "evidence/inductor.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <optional>

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"
#include "report/files.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kLargestFile = 32 << 20;
constexpr std::size_t kMostGraphs = 16;
constexpr std::string_view kOrigins = "Source Nodes: [";
constexpr auto npos = std::string_view::npos;

const std::time_t loaded_at = std::time(nullptr);

// What stands between `opener` and the next of the `closers`.
std::string_view between(std::string_view text, std::string_view opener, std::string_view closers) {
  const std::size_t at = text.find(opener);
  if (at == npos) return {};
  text.remove_prefix(at + opener.size());
  return text.substr(0, text.find_first_of(closers));
}

std::string_view line_around(std::string_view text, std::size_t at) {
  const std::size_t begin = text.rfind('\n', at) + 1;
  return trim(text.substr(begin, text.find('\n', begin) - begin));
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.push_back(trim(text.substr(0, length)));
    text.remove_prefix(length);
  }
  return lines;
}

// The generated file that calls a graph's kernels, with comments on where each came from.
class Wrapper {
 public:
  explicit Wrapper(const std::string& path)
      : source_(read_file(path, kLargestFile)), lines_(lines_of(source_)) {}

  // The comment on the call in this line: "# ... Source Nodes: [u, mul], Original ATen: [aten.embedding]".
  std::string_view origins_of_call(std::size_t line) const {
    if (line == 0 || line > lines_.size() || !is_call(lines_[line - 1])) return {};
    for (std::size_t i = line - 1; i-- > 0 && !is_call(lines_[i]);) {
      if (contains(lines_[i], kOrigins)) return lines_[i];
    }
    return {};
  }

  // The graph's nodes in the kernel that this line calls. One kernel serves all places that need the same
  // code, and its comments are about the first of them only.
  std::vector<std::string_view> nodes_of_call(std::size_t line) const {
    const std::string_view origins = origins_of_call(line);
    if (origins.empty() || std::ranges::count(lines_, origins) != 2) return {};
    const std::string_view call = lines_[line - 1];
    const std::string start = fmt::format("{} = async_compile.", call.substr(0, call.find(".run(")));
    auto above = std::ranges::find_if(lines_, [&](std::string_view each) { return each.starts_with(start); });
    if (above == lines_.end()) return {};
    std::vector<std::string_view> nodes;
    while (above != lines_.begin() && (--above)->starts_with('#')) {
      if (*above == origins) return nodes;
      if (contains(*above, "= call_function[")) nodes.insert(nodes.begin(), *above);
    }
    return {};
  }

 private:
  static bool is_call(std::string_view line) {
    return !line.starts_with('#') && !line.starts_with("assert_") &&
           (contains(line, ".run(") || contains(line, "extern_kernels.") || contains(line, "torch.ops."));
  }

  std::string source_;
  std::vector<std::string_view> lines_;
};

std::time_t written_at(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_mtime : 0;
}

// The cache's entry for a graph. It is a pickle, in which the graph's listing stands as plain text: each
// group of nodes follows a comment such as "# File: /a/model.py:7 in forward, code: u = self.users(user)".
class CachedGraph {
 public:
  // An entry names its wrapper, and is written soon after it.
  static std::optional<CachedGraph> of(const std::string& wrapper) {
    const std::string_view name = file_name(wrapper);
    const std::time_t made = written_at(wrapper);
    std::vector<std::pair<std::time_t, std::string>> entries;
    for (std::string& path : matching_paths(folder_of(folder_of(wrapper)) + "/fxgraph/*/*/*"))
      entries.emplace_back(std::abs(written_at(path) - made), std::move(path));
    std::ranges::sort(entries);
    for (const auto& entry : std::span(entries).first(std::min(entries.size(), kMostGraphs))) {
      CachedGraph graph{read_file(entry.second, kLargestFile), written_at(entry.second) > loaded_at};
      if (contains(graph.text_, name.substr(0, name.find('.')))) return graph;
    }
    return std::nullopt;
  }

  // Programs with equal graphs share an entry, which has the lines of the first.
  bool is_of(std::span<const Frame> program) const {
    return fresh_ || std::ranges::any_of(program, [&](const Frame& each) {
             return each.python && !contains(each.file, "-packages/torch/") &&
                    contains(text_, fmt::format("# File: {}:", each.file));
           });
  }

  bool has_size(std::string_view node, const std::string& size) const {
    const std::size_t at = find(node);
    return at != npos && std::ranges::count(split(between(line_from(at), "[", "]"), ","), size) != 0;
  }

  // Nothing if the file has been edited since.
  std::optional<Frame> line_of(std::string_view node) const {
    const std::size_t at = find(node);
    const std::size_t mark = at != npos ? text_.rfind("  #", at) : npos;
    if (mark == npos) return std::nullopt;
    const std::string_view record = between(line_around(text_, mark), " File: ", "\n");
    const std::string_view head = record.substr(0, record.find(", code: "));
    const std::size_t colon = head.rfind(':');
    if (colon == npos) return std::nullopt;
    Frame frame{.function = std::string(between(head.substr(colon), " in ", "\n")),
                .file = std::string(head.substr(0, colon)),
                .python = true};
    std::from_chars(head.begin() + colon + 1, head.end(), frame.line);
    const std::string source = read_file(report::from_start_directory(frame.file));
    const std::vector<std::string_view> lines = lines_of(source);
    const std::size_t index = frame.line - 1;
    // A notebook's cell has no file to compare with.
    const bool stands = index < lines.size() ? lines[index] == between(record, ", code: ", "\n") : fresh_;
    return stands ? std::optional(frame) : std::nullopt;
  }

 private:
  CachedGraph(std::string text, bool fresh) : text_(std::move(text)), fresh_(fresh) {}

  std::string_view line_from(std::size_t at) const {
    return std::string_view(text_).substr(at, text_.find('\n', at) - at);
  }

  // Where a node or an input stands with its type. Subgraphs may use a name again.
  std::size_t find(std::string_view node) const {
    const std::string typed = fmt::format(" {}: \"", node);
    const std::size_t at = text_.find(typed);
    return at == text_.rfind(typed) ? at : npos;
  }

  std::string text_;
  bool fresh_;
};

// Keeps the nodes that a failed check of an index may belong to. A node's comment reads
// "#   %embedding : ... = call_function[target=torch.ops.aten.embedding.default](args = (%arg0_1, ...".
void narrow(std::vector<std::string_view>& nodes, std::string_view assertion, const CachedGraph& graph) {
  if (!assertion.starts_with("index out of bounds")) return;
  std::erase_if(nodes, [](std::string_view node) {
    const std::string_view target = between(node, "[target=", "]");
    return !contains(target, "index") && !contains(target, "embedding") && !contains(target, "gather") &&
           !contains(target, "scatter");
  });
  const std::string limit(assertion.substr(assertion.rfind(' ') + 1));
  const auto lacks_limit = [&](std::string_view node) {
    return !graph.has_size(between(node, "(args = (%", ",)"), limit);
  };
  // With dynamic shapes the limit is a variable, which no node has.
  if (!std::ranges::all_of(nodes, lacks_limit)) std::erase_if(nodes, lacks_limit);
}

std::vector<Frame> lines_of(const std::vector<std::string_view>& nodes, const CachedGraph& graph) {
  std::vector<Frame> lines;
  for (const std::string_view node : nodes) {
    const std::optional<Frame> line = graph.line_of(between(node, "%", " "));
    if (!line) return {};
    const auto same = [&](const Frame& each) { return each.file == line->file && each.line == line->line; };
    if (std::ranges::none_of(lines, same)) lines.push_back(*line);
  }
  return lines;
}

}  // namespace

CompiledKernel read_compiled(const Frame& call, std::string_view assertion, std::span<const Frame> program) {
  const Wrapper wrapper(call.file);
  CompiledKernel kernel;
  for (const std::string& name : split(between(wrapper.origins_of_call(call.line), "ATen: [", "]"), ","))
    kernel.fused.push_back(name.substr(name.rfind('.') + 1));
  std::vector<std::string_view> nodes = wrapper.nodes_of_call(call.line);
  const std::optional<CachedGraph> graph = nodes.empty() ? std::nullopt : CachedGraph::of(call.file);
  if (!graph || !graph->is_of(program)) return kernel;
  narrow(nodes, assertion, *graph);
  kernel.lines = lines_of(nodes, *graph);
  return kernel;
}

}  // namespace cudatrace::evidence
