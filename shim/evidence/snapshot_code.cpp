#include "evidence/snapshot_code.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "evidence/kernel_cubin.h"
#include "evidence/variable_addresses.h"
#include "image/contents.h"
#include "image/cubin_code.h"
#include "image/ptx.h"
#include "image/scan.h"
#include "state/loaded_functions.h"

namespace cudatrace::evidence {
namespace {

constexpr std::uint64_t kLargestPortable = 32 << 20;

// Memory that the program has freed may hold anything by now, so an image counts only if it has the kernel.
std::string portable_image(const image::Source& source, const std::string& kernel) {
  const image::Format format = image::format_of(source);
  if (format == image::Format::ptx) {
    constexpr std::size_t kPieceBytes = 64 << 10;
    std::string text;
    for (std::string piece; text.size() < kLargestPortable; text += piece) {
      piece = source.read(text.size(), kPieceBytes);
      if (const std::size_t end = piece.find('\0'); end != std::string::npos || piece.size() < kPieceBytes) {
        text += piece.substr(0, end);
        return contains(text, kernel) && image::ptx_damage(text).empty() ? text : "";
      }
    }
  }
  if (format != image::Format::fatbin) return "";
  std::uint64_t end = 0;
  const image::Image fatbin = image::read_fatbin(source, 0, source.size(), end);
  if (!fatbin.damage.empty() || end > kLargestPortable) return "";
  const auto names = image::kernel_names(source, fatbin);
  return names && std::ranges::count(*names, kernel) != 0 ? source.read(0, end) : "";
}

std::string portable_image(const state::Kernel& kernel) {
  const state::Module* module = kernel.module.get();
  if (module == nullptr) return "";
  return module->path.empty()
             ? portable_image(image::MemorySource(image::unwrap(module->image)), kernel.mangled_name)
             : portable_image(image::FileSource(module->path), kernel.mangled_name);
}

bool has_kernel(const std::optional<std::string>& bytes, const state::Kernel& kernel) {
  const auto cubin = bytes ? image::CubinCode::parse(*bytes) : std::nullopt;
  const auto symbol = cubin ? cubin->find_function(kernel.mangled_name) : std::nullopt;
  return symbol && cubin->is_kernel(*symbol);
}

// The indices of the symbols of the program's variables.
std::vector<std::uint32_t> variable_symbols(const image::CubinCode& cubin) {
  const image::SectionTable& table = cubin.elf().table();
  std::vector<std::uint32_t> found;
  const Elf64_Shdr* symbols = table.find(".symtab");
  for (std::uint32_t index = 0; symbols != nullptr && index < symbols->sh_size / sizeof(Elf64_Sym); ++index) {
    const image::Symbol& each = cubin.symbol(index);
    if (each.type != STT_OBJECT || !each.defined || each.size == 0 || each.section >= table.sections.size())
      continue;
    const std::string_view section = table.name(table.sections[each.section]);
    // The compiler's own, such as the texts of assertions, never change.
    const bool is_literal = each.name.find_first_of(".$") == 0 || each.name.starts_with("__unnamed_");
    if (!is_literal && (section.starts_with(".nv.global") || section == ".nv.constant3"))
      found.push_back(index);
  }
  return found;
}

std::vector<snapshot::Variable> variables_of(CUfunction function, const image::CubinCode& cubin) {
  std::vector<CubinVariable> wanted;
  for (const std::uint32_t index : variable_symbols(cubin))
    wanted.push_back({index, cubin.symbol(index).name, cubin.symbol(index).size});
  const std::vector<std::uint64_t> addresses = variable_addresses(function, wanted);
  std::vector<snapshot::Variable> found;
  for (std::size_t i = 0; i < wanted.size(); ++i)
    found.push_back({std::string(wanted[i].name), addresses[i], wanted[i].bytes});
  return found;
}

// A handle whose module has been unloaded may crash the driver.
CUfunction live_handle_of(const state::Kernel& kernel) {
  CUfunction handle = state::last_handle_of(kernel);
  return kernel.module && state::module_of(handle) == kernel.module ? handle : nullptr;
}

}  // namespace

std::optional<snapshot::Module> code_for_replay(const state::Kernel& kernel, int device, int capability) {
  std::optional<std::string> bytes = drivers_cubin(state::last_handle_of(kernel), kernel.mangled_name);
  if (!has_kernel(bytes, kernel))
    bytes = kernel.module ? programs_cubin(*kernel.module, capability) : std::nullopt;
  snapshot::Module module{.file = std::string(file_name(kernel.file)), .portable = portable_image(kernel)};
  if (has_kernel(bytes, kernel)) {
    module.variables = variables_of(state::loaded_function(kernel, device), *image::CubinCode::parse(*bytes));
    module.cubin = std::move(*bytes);
  }
  if (module.cubin.empty() && module.portable.empty()) return std::nullopt;
  return module;
}

std::vector<std::uint64_t> code_addresses_in(const snapshot::Module& module) {
  std::vector<std::uint64_t> addresses;
  const auto cubin = image::CubinCode::parse(module.cubin);
  if (!cubin) return addresses;
  std::map<std::uint32_t, std::vector<image::Relocation>> by_section;
  auto variable = module.variables.begin();
  for (const std::uint32_t index : variable_symbols(*cubin)) {
    const image::Symbol& symbol = cubin->symbol(index);
    const std::string& contents = variable++->contents;
    const auto [relocations, is_new] = by_section.try_emplace(symbol.section);
    if (is_new) relocations->second = cubin->relocations_of(symbol.section);
    for (const image::Relocation& each : relocations->second) {
      const auto word = image::value_at<std::uint64_t>(contents, each.offset - symbol.address);
      if (word && cubin->symbol(each.symbol).type == STT_FUNC) addresses.push_back(*word);
    }
  }
  return addresses;
}

std::vector<snapshot::Setting> attributes_for_replay(const state::Kernel& kernel, int device) {
  std::vector<snapshot::Setting> settings;
  CUfunction handle = live_handle_of(kernel);
  for (const CUfunction_attribute each :
       {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH}) {
    if (const int value = state::function_attribute(handle, each, device).value_or(0); value > 0)
      settings.push_back({each, static_cast<std::uint64_t>(value)});
  }
  return settings;
}

}  // namespace cudatrace::evidence
