// Reads log files into a Job.
#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "command.h"
#include "log/assembly.h"
#include "log/flight_record.h"
#include "log/input.h"
#include "log/log_files.h"
#include "report/files.h"
#include "report/output.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

namespace fs = std::filesystem;
using report::printable;

constexpr std::size_t kLongestLine = 32 << 20;
constexpr std::size_t kSkippedNamed = 20;
constexpr std::string_view kRecordStart = R"({"type":")";

// Other text, such as the fence of a pasted block or the program's own output, is no damage.
bool is_part_of_record(std::string_view line) {
  line = trim(line);
  if (has_stamp(line) || (!line.empty() && kRecordStart.starts_with(line))) return true;
  return line.starts_with(kRecordStart) ? !line.ends_with('}')
                                        : line.ends_with('}') && contains(line, "\":") &&
                                              std::ranges::count(line, '{') < std::ranges::count(line, '}');
}

// `split` gives its pieces names of one length.
bool may_be_next_piece(const fs::path& last, const fs::path& next) {
  return last.parent_path() == next.parent_path() && last.native().size() == next.native().size();
}

// Among a user's other files, only the name tells that one which cannot be read was a log.
bool may_hide_records(const FoundFile& file) {
  const std::string name = lower_case(file_name(file.path));
  if (file.kind == FileKind::empty && name.starts_with("run-")) return false;  // its command has not ended
  if (file.kind == FileKind::foreign) return false;
  if (file.was_named || contains(name, ".jsonl")) return true;
  std::error_code ignored;
  return file.kind == FileKind::unreadable && (contains(name, "log") || fs::is_directory(file.path, ignored));
}

std::string why_skipped(const FoundFile& file) {
  if (file.kind == FileKind::unreadable) return file.problem;
  return file.kind == FileKind::empty ? "it is empty" : "it is not a JSON log";
}

class JobReader {
 public:
  explicit JobReader(const CallVisitor& visit_call) : wants_calls_(visit_call), assembly_(visit_call) {}

  void read(const FoundFile& file) {
    if (file.kind == FileKind::flight) return flights_.push_back(file);
    if (file.kind == FileKind::result) return;
    const bool continues = !cut_line_.empty() && may_be_next_piece(file_, file.path);
    const bool is_worth_reading =
        file.kind == FileKind::log || (file.kind == FileKind::foreign && (file.was_named || continues));
    if (is_worth_reading && read_lines(file)) return;
    skipped_.push_back(file);
    if (may_hide_records(file)) ++assembly_.job().losses.files;
  }

  Job finish(const std::vector<std::string>& paths) {
    give_up_cut_line();
    read_flight_files();
    Job job = assembly_.finish();
    if (job.processes.empty() && job.runs.empty() && job.losses.records == 0) refuse(paths);
    name_skipped();
    add_probable_errors(job);
    return job;
  }

 private:
  // Returns whether it was a log, or a piece of one.
  bool read_lines(const FoundFile& file) {
    Input input(file.path);
    std::optional<std::string_view> line = input.line(kLongestLine);
    std::string joined;
    if (line && !cut_line_.empty() && !line->starts_with(kRecordStart)) {
      joined = std::exchange(cut_line_, {}).append(*line);
      line = joined;
    }
    give_up_cut_line();
    file_ = file.path;
    is_log_ = file.kind == FileKind::log || (!joined.empty() && input.is_mid_line());
    const std::uint64_t damaged_before = damaged_lines();
    for (; line; line = input.line(kLongestLine)) {
      if (input.is_mid_line()) {
        if (!add_record(*line)) cut_line_ = *line;
      } else if (is_unwanted_call(*line)) {
        is_log_ = true;
      } else {
        read_line(*line);
      }
    }
    if (input.is_damaged() && cut_line_.empty()) ++damaged_lines();
    if (is_log_) return true;
    damaged_lines() = damaged_before + (joined.empty() ? 0 : 1);
    cut_line_.clear();
    return false;
  }

  bool is_unwanted_call(std::string_view line) const {
    return !wants_calls_ && line.starts_with(report::output::kCallStart) && has_stamp(line) &&
           line.ends_with('}') && line.find(kRecordStart, 1) == std::string_view::npos;
  }

  void read_line(std::string_view line) {
    if (add_record(line)) return;
    // In a shared file, a record can follow a cut-off one, or other output, on the same line.
    const std::size_t last = line.rfind(kRecordStart);
    if (last != 0 && last != std::string_view::npos && add_record(line.substr(last)))
      line = line.substr(0, last);
    if (is_part_of_record(line)) ++damaged_lines();
  }

  bool add_record(std::string_view line) {
    line = trim(line.substr(std::min(line.find('{'), line.size())));
    std::optional<ParsedLine> parsed = parser_.parse(line);
    if (!parsed) return false;
    is_log_ = true;
    assembly_.add(std::move(*parsed), line, file_);
    return true;
  }

  void give_up_cut_line() { read_line(std::exchange(cut_line_, {})); }
  std::uint64_t& damaged_lines() { return assembly_.job().damaged_lines; }

  void read_flight_files() {
    std::set<std::string> paths;
    for (const FoundFile& file : flights_) paths.insert(file.path);
    find_flight_files(assembly_.job(), flights_);
    for (const Process& process : assembly_.job().processes) paths.insert(process.flight_path);
    paths.erase("");
    for (const std::string& path : paths) {
      file_ = path;
      const Spill spill = read_spill(path);
      for (const std::string& line : spill.lines) read_line(line);
      assembly_.add_loss(spill.process, spill.lost);
    }
    // A process may be known from its spill alone.
    find_flight_files(assembly_.job(), flights_);
  }

  [[noreturn]] void refuse(const std::vector<std::string>& paths) const {
    const auto unreadable = std::ranges::find_if(skipped_, [](const FoundFile& each) {
      return each.kind == FileKind::unreadable && may_hide_records(each);
    });
    if (unreadable != skipped_.end())
      throw BadInput(fmt::format("cannot read {}: {}", printable(unreadable->path), unreadable->problem));
    throw BadInput(
        fmt::format("{} holds no cudatrace records. Give the UTF-8 file that CUDATRACE_JSON named, "
                    "or the folder that `cudatrace run` made",
                    printable(clip(join(paths, ", "), 300))));
  }

  void name_skipped() {
    static std::set<std::string> said;  // some commands read their logs again
    std::stable_partition(skipped_.begin(), skipped_.end(), may_hide_records);
    std::erase_if(skipped_, [](const FoundFile& each) { return !said.insert(each.path).second; });
    std::string text;
    for (const FoundFile& file : std::span(skipped_).first(std::min(skipped_.size(), kSkippedNamed)))
      text += fmt::format("cudatrace: passing over {}: {}\n", printable(file.path), why_skipped(file));
    if (skipped_.size() > kSkippedNamed)
      text +=
          fmt::format("cudatrace: passing over {}\n", counted(skipped_.size() - kSkippedNamed, "more file"));
    report::write_to_stderr(text);
  }

  bool wants_calls_;
  Assembly assembly_;
  LineParser parser_;
  std::vector<FoundFile> flights_;
  std::vector<FoundFile> skipped_;
  std::string file_;
  bool is_log_ = false;
  std::string cut_line_;  // with which the last file ended; the next may have the rest
};

}  // namespace

void require_files(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_other(path == "-" ? "/dev/stdin" : path, ignored))
      throw BadInput(printable(path) + " cannot be read twice; save the log to a file");
  }
}

Job read_job(const std::vector<std::string>& paths, const CallVisitor& visit_call) {
  JobReader reader(visit_call);
  for (const FoundFile& file : find_files(paths)) reader.read(file);
  return reader.finish(paths);
}

}  // namespace cudatrace::tools
