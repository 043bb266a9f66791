// An inspection as text: a table of targets for one file, or a line each for several.
#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "inspection.h"
#include "machine/code_problem.h"
#include "table.h"

namespace cudatrace::inspect {
namespace {

using Colour = fmt::terminal_color;
using image::Verdict;

constexpr std::size_t kMostRequestersShown = 2;

void print_line(const std::string& text) { print_table({{{text}}}, ""); }

void start_section(const std::string& heading) {
  fmt::print("\n");
  print_line(heading);
}

Cell cell_for(Verdict verdict) {
  switch (verdict) {
    case Verdict::no_kernels:
      return {"no kernels"};
    case Verdict::native:
      return {"native", Colour::green};
    case Verdict::jit:
      return {"through JIT", Colour::green};
    case Verdict::partial:
      return {"in part", Colour::yellow};
    case Verdict::none:
      return {"not at all", Colour::red};
    case Verdict::unknown:
      break;
  }
  return {"unknown", Colour::yellow};
}

Cell cell_for(image::Outcome outcome) {
  if (outcome == image::Outcome::none) return {"no"};
  constexpr std::array kVerdicts = {Verdict::native, Verdict::jit, Verdict::unknown};
  return cell_for(kVerdicts.at(static_cast<std::size_t>(outcome)));
}

void print_machine(const Machine& chosen) {
  std::vector<std::string> gpus;
  gpus.reserve(chosen.gpus.size());
  for (const machine::Gpu& gpu : chosen.gpus) gpus.push_back(machine::describe_gpu(gpu));
  std::string text =
      fmt::format("Judged for {}, with {}", chosen.overview ? "every known GPU" : join(gpus, ", "),
                  chosen.driver_version == 0 ? "a driver that is new enough"
                                             : image::describe_driver(chosen.driver_version));
  const auto jit = image::JitSettings::from_environment();
  for (const std::string_view variable : {jit.forced_by, jit.disabled_by}) {
    if (!variable.empty()) text += fmt::format(" and {} set", variable);
  }
  print_line(text + (chosen.overview ? ". No GPU was found here; name one with --gpu." : "."));
}

std::string title_of(const FileReport& file) {
  std::vector<std::string> facts;
  if (file.package) facts.push_back(file.package->name + ' ' + file.package->version);
  if (file.toolkit != 0) facts.push_back("built with CUDA " + format_cuda_version(file.toolkit));
  return facts.empty() ? file.name : fmt::format("{} ({})", file.name, join(facts, ", "));
}

std::string kind_of(const TargetRow& row) {
  constexpr std::array kKinds = {"cubin", "PTX", "LTO IR", "unknown"};
  std::string text = kKinds.at(static_cast<std::size_t>(row.kind));
  if (row.kind == image::Kind::ptx) text += ' ' + image::format_ptx_version(row.newest_ptx);
  return row.prelink ? text + ", pre-link" : text;
}

std::string targets_of(const FileReport& file) {
  std::vector<std::string> names;
  for (const TargetRow& row : file.targets) {
    if (row.prelink == file.targets.front().prelink)
      names.push_back(image::target_name(row.kind, row.target));
  }
  return join(names, " ");
}

void print_targets(const FileReport& file, const Machine& chosen) {
  const std::size_t columns = chosen.overview ? 0 : chosen.gpus.size();
  Table table{{{"target"},
               {"kind"},
               {.text = "count", .right_aligned = true},
               {.text = "unpacked", .right_aligned = true}}};
  for (std::size_t index = 0; index < columns; ++index)
    table.back().push_back({"on " + sm_name(chosen.gpus[index])});
  for (const TargetRow& row : file.targets) {
    table.push_back({{image::target_name(row.kind, row.target)},
                     {kind_of(row)},
                     {.text = format_count(row.count), .right_aligned = true},
                     {.text = format_bytes(row.bytes), .right_aligned = true}});
    for (std::size_t index = 0; index < columns; ++index)
      table.back().push_back(cell_for(row.outcomes[index]));
  }
  print_table(table, "  ");
}

// For each verdict, the GPUs that have it.
void print_overview(const FileReport& file) {
  std::map<Verdict, std::vector<std::string>> groups;
  for (const GpuVerdict& each : file.verdicts) groups[each.verdict].push_back(sm_name(each.gpu));
  Table table;
  for (const auto& [verdict, gpus] : groups) {
    table.push_back({cell_for(verdict), {verdict == Verdict::no_kernels ? "" : join(gpus, " ")}});
  }
  print_table(table, "  ");
}

std::string tally_of(const GpuVerdict& verdict) {
  if (verdict.verdict == Verdict::no_kernels)
    return "any that it runs are made or unpacked at run time, or lie in other files";
  std::vector<std::string> parts;
  const auto add = [&](std::size_t count, const char* what) {
    if (count > 0)
      parts.push_back(
          fmt::format("{} {}", parts.empty() ? counted(count, "image") : format_count(count), what));
  };
  add(verdict.native, "with a cubin");
  add(verdict.jit, "compiled by the driver on first use");
  add(verdict.unknown, "unknown");
  add(verdict.unusable, "unusable");
  return join(parts, ", ");
}

void print_verdict(const GpuVerdict& verdict, const Request& request) {
  print_table({{{sm_name(verdict.gpu) + ':'}, cell_for(verdict.verdict), {'(' + tally_of(verdict) + ')'}}},
              "  ");
  Table rows;
  if (!verdict.reason.empty()) rows.push_back({{"why"}, {verdict.reason}});
  if (!verdict.fix.empty()) rows.push_back({{"fix"}, {verdict.fix}});
  if (verdict.verdict == Verdict::partial && verdict.fix.empty()) {
    rows.push_back({{"note"}, {"This is usual in a library that chooses its kernels by GPU."}});
  }
  if (verdict.lowest_driver != 0 && request.machine.driver_version == 0) {
    rows.push_back({{"needs"}, {image::describe_driver(verdict.lowest_driver) + " or newer"}});
  }
  for (const std::string& kernel : verdict.kernels) {
    rows.push_back({{&kernel == &verdict.kernels.front() ? "cannot run" : ""}, {kernel}});
  }
  print_table(rows, "    ");
}

void print_one_file(const FileReport& file, const Request& request) {
  start_section(title_of(file));
  print_targets(file, request.machine);
  fmt::print("\n");
  if (request.machine.overview) return print_overview(file);
  for (const GpuVerdict& verdict : file.verdicts) print_verdict(verdict, request);
}

// The length of the folder that all the files are in, with its slash.
std::size_t common_folder(const std::vector<FileReport>& files) {
  std::string_view common = files.front().name;
  for (const FileReport& file : files) {
    common = common.substr(
        0, std::mismatch(common.begin(), common.end(), file.name.begin(), file.name.end()).first -
               common.begin());
  }
  return common.rfind('/') + 1;
}

void print_many_files(const std::vector<FileReport>& files, const Request& request) {
  const std::size_t folder = common_folder(files);
  Table table{{{"file"}}};
  for (const machine::Gpu& gpu : request.machine.gpus) table.back().push_back({"on " + sm_name(gpu)});
  table.back().push_back({"targets"});
  for (const FileReport& file : files) {
    table.push_back({{file.name.substr(folder)}});
    for (const GpuVerdict& each : file.verdicts) table.back().push_back(cell_for(each.verdict));
    table.back().push_back({targets_of(file)});
  }
  start_section(folder == 0 ? "./" : files.front().name.substr(0, folder));
  print_table(table, "  ");

  for (const FileReport& file : files) {
    bool titled = false;
    for (const GpuVerdict& each : file.verdicts) {
      const bool notable = !each.fix.empty() || !each.kernels.empty() || each.verdict == Verdict::unknown ||
                           is_failure(each.verdict, request);
      if (notable && !std::exchange(titled, true)) start_section(title_of(file));
      if (notable) print_verdict(each, request);
    }
  }
}

void print_missing(const std::vector<MissingLibrary>& missing) {
  if (missing.empty()) return;
  Table table;
  for (const MissingLibrary& library : missing) {
    std::vector<std::string> names;
    for (const std::string& path : library.needed_by) {
      if (names.size() < kMostRequestersShown) names.emplace_back(file_name(path));
    }
    std::string text = "needed by " + join(names, ", ");
    if (library.needed_by.size() > names.size())
      text += " and " + counted(library.needed_by.size() - names.size(), "other");
    if (library.from_driver) text += "; it comes with the driver";
    if (library.stops_program) text += "; the program cannot start until its folder is in LD_LIBRARY_PATH";
    table.push_back({{library.name, library.stops_program ? Colour::red : Colour::yellow}, {text}});
  }
  start_section("Libraries not found on this machine");
  print_table(table, "  ");
}

std::string conclusion(const Inspection& inspection, const Request& request) {
  if (inspection.files.empty())
    return fmt::format("No device code found in {}.",
                       counted(inspection.files_without_code, "binary", "binaries"));
  const std::string files = counted(inspection.files.size(), "file") + " with device code";
  if (request.machine.overview) return files + '.';
  const auto having = [&](Verdict verdict) {
    return std::ranges::count_if(inspection.files, [&](const FileReport& file) {
      return std::ranges::any_of(file.verdicts,
                                 [&](const GpuVerdict& each) { return each.verdict == verdict; });
    });
  };
  std::vector<std::string> parts;
  if (const auto count = having(Verdict::none)) parts.push_back(format_count(count) + " cannot run");
  if (const auto count = having(Verdict::partial)) parts.push_back(format_count(count) + " can run in part");
  if (const auto count = having(Verdict::unknown)) parts.push_back(format_count(count) + " unknown");
  return fmt::format("{}: {}.", files, parts.empty() ? "all can run" : join(parts, ", "));
}

}  // namespace

void print_text(const Inspection& inspection, const Request& request) {
  const std::vector<FileReport>& files = inspection.files;
  if (files.empty() && !inspection.errors.empty() && inspection.missing.empty()) return;
  print_machine(request.machine);
  if (files.size() == 1) {
    print_one_file(files.front(), request);
  } else if (request.machine.overview) {
    for (const FileReport& file : files) {
      start_section(fmt::format("{}: {}", title_of(file), targets_of(file)));
      print_overview(file);
    }
  } else if (!files.empty()) {
    print_many_files(files, request);
  }
  print_missing(inspection.missing);
  if (files.size() != 1) start_section(conclusion(inspection, request));
}

}  // namespace cudatrace::inspect
