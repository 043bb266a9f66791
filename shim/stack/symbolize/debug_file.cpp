#include "debug_file.h"

#include <filesystem>
#include <span>

#include <dwarf.h>
#include <fmt/format.h>

namespace cudatrace::symbolize {
namespace {

namespace fs = std::filesystem;

// The standard search follows .gnu_debuglink and build ids.
const Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                   .find_debuginfo = dwfl_standard_find_debuginfo,
                                   .section_address = dwfl_offline_section_address};

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

std::string text_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return text_or_empty(dwarf_formstring(dwarf_attr_integrate(die, name, &attribute)));
}

Dwarf_Word number_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
  return value;
}

std::string function_name(Dwarf_Die* die) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (std::string text = text_attribute(die, name); !text.empty()) return text;
  }
  return {};
}

std::string source_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  return (fs::path(text_attribute(unit, DW_AT_comp_dir)) / file).lexically_normal();
}

Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) == 1) return unit;
  // clang writes no index of addresses.
  for (unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) == 1) break;
  }
  return unit;
}

// Appends the function at `address` and the calls inlined there, innermost first. dwarf_getscopes does
// not do: it misses a lambda, whose code lies outside the function that its entry is nested in.
bool find_functions(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
  Dwarf_Die child;
  for (int end = dwarf_child(parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool inside = find_functions(&child, address, found);
    if (inside && dwarf_tag(&found.back()) == DW_TAG_subprogram) return true;
    if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&child, address) == 1) {
      found.push_back(child);
      return true;
    }
    if (inside) return true;
  }
  return false;
}

std::vector<Source> sources_in(Dwarf_Die* unit, Dwarf_Addr address) {
  std::vector<Source> sources(1);
  if (Dwarf_Line* line = dwarf_getsrc_die(unit, address)) {
    sources.back().file = source_path(unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &sources.back().line);
  }
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(unit, &files, nullptr);
  std::vector<Dwarf_Die> functions;
  find_functions(unit, address, functions);
  for (Dwarf_Die& function : functions) {
    sources.back().function = function_name(&function);
    if (dwarf_tag(&function) != DW_TAG_inlined_subroutine) break;
    const char* caller_file =
        dwarf_filesrc(files, number_attribute(&function, DW_AT_call_file), nullptr, nullptr);
    sources.push_back({.file = source_path(unit, caller_file),
                       .line = static_cast<int>(number_attribute(&function, DW_AT_call_line))});
  }
  return sources;
}

}  // namespace

DebugFile::DebugFile(const std::string& module, const std::string& build_id,
                     const std::vector<std::string>& folders) {
  if (build_id.size() <= 2) {
    open(module, {});
    return;
  }
  const std::string by_id = fmt::format(".build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2));
  const std::string name = fs::path(module).filename();
  for (const fs::path folder : folders) {
    for (const std::string& file : {by_id, name + ".debug", name}) {
      if (open(folder / file, build_id)) return;
    }
  }
  if (!open(module, build_id)) open("/usr/lib/debug/" + by_id, build_id);
}

bool DebugFile::open(const std::string& path, const std::string& build_id) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  session_.reset(dwfl_begin(&kCallbacks));
  Dwfl_Module* module = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module == nullptr) return false;
  const unsigned char* bits = nullptr;
  GElf_Addr unused = 0;
  const int size = std::max(dwfl_module_build_id(module, &bits, &unused), 0);
  if (!build_id.empty() && fmt::format("{:02x}", fmt::join(std::span(bits, size), "")) != build_id)
    return false;
  module_ = module;
  return true;
}

std::vector<Source> DebugFile::sources_at(std::uint64_t offset, bool search_symbols) const {
  if (module_ == nullptr) return {};
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_at(module_, offset, bias);
  std::vector<Source> sources = unit != nullptr ? sources_in(unit, offset - bias) : std::vector<Source>();
  if (!search_symbols) return sources;
  GElf_Off into = 0;
  GElf_Sym symbol{};
  const std::string name =
      text_or_empty(dwfl_module_addrinfo(module_, offset, &into, &symbol, nullptr, nullptr, nullptr));
  if (name.empty() || into >= symbol.st_size) return sources;
  if (sources.empty()) sources.emplace_back();
  sources.back().function = name.substr(0, name.find_first_of(".@"));
  return sources;
}

}  // namespace cudatrace::symbolize
