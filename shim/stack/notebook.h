// Python code that has no file, such as a notebook's cells, and the output of the cell that is running.
#pragma once

#include <string>
#include <string_view>

namespace cudatrace::stack {

// "Cell In[3]" for the made-up file of an IPython cell, as its tracebacks say. Any other file is returned.
std::string file_or_cell(const std::string& file);
// What linecache holds for a file or a cell; empty if nothing.
std::string source_in_memory(const std::string& file);
// Shows the text in the running cell, if this is a Jupyter kernel that does not show its own descriptor 2.
void show_in_cell(std::string_view text);

}  // namespace cudatrace::stack
