#include "inspection.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "image/scan.h"

namespace cudatrace::inspect {
namespace {

// A file with no more code than this is unpacked in a few milliseconds, so it always is.
constexpr std::uint64_t kAlwaysVerified = 4 << 20;

// Counts what is read, so that the progress line moves within a large file.
class WatchedSource final : public image::Source {
 public:
  WatchedSource(const image::Source& source, Progress& progress) : source_(source), progress_(progress) {}

  std::uint64_t size() const override { return source_.size(); }
  std::size_t copy(std::uint64_t offset, void* out, std::size_t count) const override {
    progress_.add_bytes(count);
    return source_.copy(offset, out, count);
  }

 private:
  const image::Source& source_;
  Progress& progress_;
};

std::uint64_t unpacked_size(const image::Survey& survey) {
  std::uint64_t total = 0;
  for (const image::Image& image : survey.images()) {
    for (const image::Code& code : image.codes) total += code.size;
  }
  return total;
}

// The first damage, and how much more there is; empty if there is none.
std::string damage_in(const image::Survey& survey) {
  std::string first;
  std::size_t places = 0;
  const auto note = [&](const image::Judged& judged) {
    if (places++ == 0) first = judged.damage();
  };
  for (const image::Image& image : survey.images()) {
    if (!image.damage.empty()) note({&image});
    for (const image::Code& code : image.codes) {
      if (!code.damage.empty()) note({&image, {.code = &code}});
    }
  }
  return places > 1 ? fmt::format("{} (and {})", first, counted(places - 1, "more place")) : first;
}

std::string why_unrecognised(const image::Source& file, const std::string& name) {
  if (file.size() == 0) return "the file is empty";
  if (file.read(0, 2) == "#!") return "this is a script; inspect the executable or the packages that it runs";
  if (file.read(0, 2) == "MZ") return "this is a Windows program; inspect reads only Linux ones";
  if (file.read(0, 23) == "version https://git-lfs") return "this is a Git LFS pointer; run git lfs pull";
  if (name.ends_with(".ptx")) return "not PTX: it does not open with a .version directive";
  return "not an executable, a library, a fatbin, a cubin, PTX or a wheel";
}

class Inspector {
 public:
  explicit Inspector(const Request& request) : request_(request) {}

  Inspection run(const std::vector<std::string>& paths) {
    const InputVisitor visitor{
        [this](const Input& input) { inspect(input); },
        [this](const std::string& name, const std::string& message) { fail(name, message); }, progress_};
    for (const std::string& path : paths) for_each_input(path, visitor);
    result_.missing = needs_.missing();
    return std::move(result_);
  }

 private:
  void fail(const std::string& name, const std::string& message) {
    result_.errors.push_back({name, message});
  }

  void inspect(const Input& input) {
    needs_.offer(input.name);
    const image::FileSource file(input.path);
    if (file.error() != 0) return fail(input.name, std::strerror(file.error()));
    if (image::format_of(file) == image::Format::other) {
      // A full disk leaves such files in kernel caches.
      if (input.named || input.name.ends_with(".cubin")) fail(input.name, why_unrecognised(file, input.name));
      return;
    }
    if (!input.in_wheel && !seen_.insert(resolved_path(input.path)).second) return;

    const WatchedSource watched(file, progress_);
    image::Survey survey(watched);
    if (request_.verify || unpacked_size(survey) <= kAlwaysVerified) survey.examine_all();
    if (const std::string damage = damage_in(survey); !damage.empty())
      return fail(input.name, "damaged: " + damage);

    const std::optional<image::Elf> elf = image::Elf::open(input.path);
    if (elf) needs_.add(input, *elf);
    if (survey.images().empty()) {
      ++result_.files_without_code;
      return;
    }
    const auto package = input.in_wheel ? input.package : owning_package(input.path);
    const auto owner = machine::CodeOwner::of_file(input.name, package,
                                                   elf ? elf->dynamic().needed : std::vector<std::string>());
    result_.files.push_back(judge_file(survey, owner, request_));
  }

  const Request& request_;
  Progress progress_;
  Needs needs_;
  std::set<std::string> seen_;
  Inspection result_;
};

}  // namespace

Inspection inspect_paths(const std::vector<std::string>& paths, const Request& request) {
  return Inspector(request).run(paths);
}

bool is_failure(image::Verdict verdict, const Request& request) {
  if (request.machine.overview) return false;
  return verdict == image::Verdict::none ||
         (request.strict && (verdict == image::Verdict::partial || verdict == image::Verdict::unknown));
}

Status status_of(const Inspection& inspection, const Request& request) {
  if (!inspection.errors.empty()) return Status::bad_input;
  for (const FileReport& file : inspection.files) {
    for (const GpuVerdict& each : file.verdicts) {
      if (is_failure(each.verdict, request)) return Status::cannot_run;
    }
  }
  const bool stopped = std::ranges::any_of(
      inspection.missing, [](const MissingLibrary& library) { return library.stops_program; });
  return stopped ? Status::cannot_run : Status::can_run;
}

}  // namespace cudatrace::inspect
