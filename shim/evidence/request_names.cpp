// Symbols, and the names of kernels, variables and files.
#include <algorithm>

#include "base/loaded.h"
#include "driver/driver.h"
#include "evidence/request_reader.h"
#include "explain/wording.h"
#include "image/contents.h"
#include "image/cubin.h"
#include "image/ptx.h"
#include "image/scan.h"
#include "state/modules.h"

namespace cudatrace::evidence {
namespace {

constexpr std::size_t kLongestName = 4096;
constexpr std::size_t kMostNames = 4096;
constexpr std::size_t kLargestImage = 32 << 20;

// Empty unless a whole string lies there.
std::string string_at(std::uint64_t address) {
  const std::string bytes = image::MemorySource(address).read(0, kLongestName);
  const std::size_t end = bytes.find('\0');
  return end != std::string::npos ? bytes.substr(0, end) : "";
}

// Listing kernels does not load them. Drivers before 12.4 cannot.
template <typename Handle>
std::vector<std::string> list_kernels(auto owner, auto& count_them, auto& list_them, auto& name_one) {
  unsigned count = 0;
  if (count_them(&count, owner) != CUDA_SUCCESS || count == 0 || count > kMostNames) return {};
  std::vector<Handle> handles(count);
  if (list_them(handles.data(), count, owner) != CUDA_SUCCESS) return {};
  std::vector<std::string> names;
  for (Handle each : handles) {
    if (const char* name = nullptr; name_one(&name, each) == CUDA_SUCCESS) names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> variables_in(const image::Source& source) {
  const image::Format format = image::format_of(source);
  if (format == image::Format::ptx) return image::ptx_variables(source.read(0, kLargestImage));
  if (format == image::Format::cubin) return image::cubin_variables(source.read(0, kLargestImage));
  std::vector<std::string> names;
  if (format != image::Format::fatbin) return names;
  image::for_each_image(source, [&](image::Image&& first) {
    names = image::variable_names(source, first);
    return false;
  });
  return names;
}

// The driver cannot list variables, so they come from the image. The program may have freed that, and
// another may lie in its place, so the driver has to confirm each.
std::vector<std::string> list_variables(void* owner, bool is_library) {
  const auto module = state::find_module(owner);
  if (!module) return {};
  std::vector<std::string> names = module->path.empty()
                                       ? variables_in(image::MemorySource(image::unwrap(module->image)))
                                       : variables_in(image::FileSource(module->path));
  if (!module->early_facts) return names;
  names.resize(std::min<std::size_t>(names.size(), RequestReader::kMostEntries));
  std::erase_if(names, [&](const std::string& name) {
    std::size_t bytes = 0;
    return (is_library
                ? CT_DRIVER(cuLibraryGetGlobal)(nullptr, &bytes, static_cast<CUlibrary>(owner), name.c_str())
                : CT_DRIVER(cuModuleGetGlobal)(nullptr, &bytes, static_cast<CUmodule>(owner),
                                               name.c_str())) != CUDA_SUCCESS;
  });
  return names;
}

std::vector<std::string> list_names(const RequestReader& in) {
  if (in.is("ModuleGetFunction")) {
    return list_kernels<CUfunction>(reinterpret_cast<CUmodule>(in["hmod"]),
                                    CT_DRIVER(cuModuleGetFunctionCount),
                                    CT_DRIVER(cuModuleEnumerateFunctions), CT_DRIVER(cuFuncGetName));
  }
  if (in.is("LibraryGetKernel")) {
    return list_kernels<CUkernel>(reinterpret_cast<CUlibrary>(in["library"]),
                                  CT_DRIVER(cuLibraryGetKernelCount), CT_DRIVER(cuLibraryEnumerateKernels),
                                  CT_DRIVER(cuKernelGetName));
  }
  return list_variables(reinterpret_cast<void*>(in[in.has("hmod") ? "hmod" : "library"]), in.has("library"));
}

}  // namespace

void read_symbol(RequestReader& in) {
  in.alias_address("symbol", {"symbol"});
  in.alias_address("dst.start", {"dst"});
  in.alias_address("src.start", {"src"});
  if (std::string text = string_at(in["symbol"]); explain::is_identifier(text))
    in.request().fields["symbol"].text = std::move(text);
  // The C++ overloads take a reference, so &symbol arrives as the address of a temporary that holds it.
  if (std::uint64_t held = 0; read_memory(in["symbol"], &held, sizeof held) == sizeof held) {
    // Other contents are the program's data.
    const explain::Placement where = place_address(held, state::next_tick());
    std::string text = where.kind == explain::Placement::Kind::host ? string_at(held) : "";
    if (!explain::is_identifier(text)) text.clear();
    if (where.in_block() || !text.empty() || loaded_file_at(reinterpret_cast<const void*>(held)))
      in.set_address("held", "symbol", held).text = std::move(text);
  }
}

// The program may have unloaded the module by the time that this is told.
void read_lookup(RequestReader& in) {
  if (in.code() != CUDA_ERROR_NOT_FOUND) return;
  const std::string asked = string_at(in["name"]);
  in.request().fields["name"].text = asked;
  in.request().fields["demangled"].text = stack::demangle(asked);
  for (const std::string& name : list_names(in)) in.request().names[name] = stack::demangle(name);
}

void read_path(RequestReader& in) { in.alias("path", {"fname", "filename"}); }

// A __device__ or __constant__ variable has a stand-in of the same name and size on the host.
void name_variable(explain::Field& field) {
  const auto file = loaded_file_at(reinterpret_cast<const void*>(field.value));
  const auto elf = file ? image::Elf::open(file->path) : std::nullopt;
  if (!elf) return;
  const std::uint64_t address = field.value - file->bias;
  for (const std::uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    elf->for_each_symbol(table, [&](const image::Symbol& symbol) {
      if ((symbol.type != STT_OBJECT && symbol.type != STT_FUNC) || !symbol.defined ||
          address - symbol.address >= symbol.size)
        return;
      field.variable = stack::demangle(std::string(symbol.name));
      field.variable_bytes = symbol.address + symbol.size - address;
    });
  }
}

}  // namespace cudatrace::evidence
