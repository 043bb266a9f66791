#include "stack/notebook.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include <fmt/core.h>

#include "base/per_process.h"
#include "base/text.h"
#include "stack/python_api.h"
#include "stack/python_question.h"

namespace cudatrace::stack {
namespace {

using python::Object;
using python::Reference;

constexpr std::size_t kMostCells = 4096;
constexpr std::size_t kMostUnshownBytes = 256 << 10;

struct Notebook {
  std::mutex mutex;
  std::map<std::string, std::string> cells;  // by file
  std::string unshown;
};
constinit PerProcess<Notebook> notebook;

// ipykernel gives a cell the name of a file in a folder of its own, and IPython's console one in brackets.
bool may_be_cell(std::string_view file) {
  return contains(file, "/ipykernel_") || file.starts_with("<ipython-input-");
}

std::string ask_number(const std::string& file) {
  const Reference shell = python::imported("IPython.core.interactiveshell")["InteractiveShell"]["_instance"];
  return shell["compile"]["_filename_map"].entry(file.c_str()).text();
}

// An entry is (size, time, lines, name), or a single function that would fetch the lines.
std::string ask_lines(const std::string& file) {
  const Reference entry = python::imported("linecache")["cache"].entry(file.c_str());
  if (entry.get() == nullptr || python::call<ssize_t>("PyTuple_Size", entry.get()) != 4) return {};
  return python::string("")
      .step("PyUnicode_Join", python::call<Object*>("PyTuple_GetItem", entry.get(), 2L))
      .text();
}

// Call with the mutex held.
auto find_cell(const std::string& name) {
  return std::ranges::find_if(notebook->cells, [&](const auto& each) { return each.second == name; });
}

std::string file_behind(const std::string& name) {
  const std::lock_guard lock(notebook->mutex);
  const auto cell = find_cell(name);
  return cell != notebook->cells.end() ? cell->first : name;
}

std::string take_unshown() {
  const std::lock_guard lock(notebook->mutex);
  return std::exchange(notebook->unshown, {});
}

// A kernel that watches descriptor 2 has the text already.
int write_to_cell(void* /*unused*/) {
  const std::string text = take_unshown();
  if (python::imported("ipykernel.iostream").get() == nullptr) return 0;
  const Reference stream = python::imported("sys")["stderr"];
  if (stream["pub_thread"].get() != nullptr && stream["watch_fd_thread"].get() == nullptr)
    stream["write"](python::string(text));
  return 0;
}

}  // namespace

std::string file_or_cell(const std::string& file) {
  if (!may_be_cell(file)) return file;
  {
    const std::lock_guard lock(notebook->mutex);
    if (const auto known = notebook->cells.find(file); known != notebook->cells.end()) return known->second;
  }
  const std::optional<std::string> number = python::ask([file] { return ask_number(file); });
  if (!number) return file;
  const std::string name = fmt::format("Cell In[{}]", *number);
  const std::lock_guard lock(notebook->mutex);
  if (notebook->cells.size() >= kMostCells) notebook->cells.clear();
  // Code that runs outside the history shares its number with the next cell.
  const bool is_free = !number->empty() && find_cell(name) == notebook->cells.end();
  return notebook->cells.try_emplace(file, is_free ? name : file).first->second;
}

std::string source_in_memory(const std::string& file) {
  // Any number of sources go by these names.
  if (file == "<string>" || file == "<stdin>") return {};
  return python::ask([key = file_behind(file)] { return ask_lines(key); }).value_or("");
}

void show_in_cell(std::string_view text) {
  if (!python::is_running()) return;
  const std::lock_guard lock(notebook->mutex);
  if (notebook->unshown.size() > kMostUnshownBytes) return;
  if (!notebook->unshown.empty() || python::run_later(write_to_cell)) notebook->unshown += text;
}

}  // namespace cudatrace::stack
