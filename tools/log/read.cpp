// Reads log files into a Job.
#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <memory>

#include <fmt/core.h>

#include "base/text.h"
#include "command.h"
#include "log/job.h"
#include "log/parse.h"
#include "report/files.h"
#include "report/render.h"

namespace cudatrace::tools {
namespace {

namespace fs = std::filesystem;
using namespace report;

constexpr std::streamsize kLongestLine = 32 << 20;
constexpr std::string_view kRecordStart = R"({"type":")";

// A note of a wait's own kind says that the wait ended. The warning still stands: it did take that long.
void end_wait(Process& process, const Finding& note) {
  if (!traits_of(note.id).wait) return;
  const auto wait =
      std::find_if(process.findings.begin(), process.findings.end(), [&](const Occurrence& each) {
        const Finding& finding = each.record.finding;
        return !each.is_over && finding.id == note.id && (!note.launch || note.launch == finding.launch);
      });
  if (wait == process.findings.end()) return;
  wait->is_over = true;
  wait->record.finding.details.push_back({"later", note.summary});
}

class JobReader {
 public:
  explicit JobReader(const CallVisitor& visit_call) : visit_call_(visit_call) {}

  void read(const std::string& path) {
    std::ifstream input(path, std::ios::binary);
    if (!input) throw BadInput(fmt::format("cannot read {}: {}", printable(path), error_text(errno)));
    file_ = path;
    copies_.clear();
    bool has_records = false;
    bool has_text = false;
    while (input.getline(buffer_.get(), kLongestLine)) {
      for (std::string_view rest = buffer_.get(); !rest.empty();) {
        const std::size_t end = std::min(rest.find('\r'), rest.size() - 1);
        const std::string_view line = trim(rest.substr(0, end + 1));
        rest.remove_prefix(end + 1);
        has_text |= !line.empty() && !line.starts_with('{');
        has_records |= read_line(line);
      }
    }
    if (!input.eof())
      throw BadInput(fmt::format("{} is not a cudatrace log: a line is over 32 MiB", printable(path)));
    if (has_text && !has_records) others_.push_back(path);
  }

  Job finish() {
    if (job_.processes.empty() && job_.runs.empty()) {
      throw BadInput(
          fmt::format("{} holds no cudatrace records. Give the UTF-8 file that CUDATRACE_JSON named, "
                      "or the folder that `cudatrace run` made",
                      printable(file_)));
    }
    for (const std::string& path : others_) {
      fmt::print(stderr, "cudatrace: passing over {}, which is not a JSON log\n", printable(path));
    }
    return std::move(job_);
  }

 private:
  // Text around the records, such as the fence of a pasted block, is no damage.
  bool read_line(std::string_view line) {
    const std::size_t brace = line.find('{');
    if (brace == std::string_view::npos) return false;
    line.remove_prefix(brace);
    if (!visit_call_ && line.starts_with(R"({"type":"call",)") && line.ends_with('}') &&
        line.find(kRecordStart, 1) == std::string_view::npos) {
      return true;
    }
    auto parsed = parser_.parse(line);
    if (!parsed) {
      ++job_.damaged_lines;
      // In a shared file, another process's record follows a cut-off one on the same line.
      const std::size_t last = line.rfind(kRecordStart);
      if (last != 0 && last != std::string_view::npos) parsed = parser_.parse(line.substr(last));
    }
    if (parsed && parsed->record) add(parsed->stamp, *parsed->record);
    return parsed.has_value();
  }

  void add(const Stamp& stamp, Record& record) {
    // Other JSON Lines in the folder, such as a data set, may have types of the same names.
    if (stamp.pid == 0 && stamp.process.empty()) return;
    if (auto* run = std::get_if<RunRecord>(&record)) {
      job_.runs.push_back(std::move(*run));
      return;
    }
    const std::string key = stamp.process.empty() ? fmt::format("{} {}", file_, stamp.pid) : stamp.process;
    const auto [known, is_new] = indices_.emplace(key, job_.processes.size());
    if (is_new)
      job_.processes.push_back(
          {.index = known->second, .file = file_, .pid = stamp.pid, .id = stamp.process});
    Process& process = job_.processes[known->second];
    if (process.file != file_ || (!is_new && std::holds_alternative<ProcessRecord>(record)))
      copies_.insert(key);
    if (copies_.contains(key)) return;
    time_ns_ = stamp.time_ns;
    std::visit([&](auto& value) { keep(process, std::move(value)); }, record);
  }

  void keep(Process& process, ProcessRecord facts) const {
    if (facts.schema > kSchema) {
      throw BadInput(
          fmt::format("{} has format {}, from cudatrace {}; this is cudatrace {}. Upgrade to read it",
                      printable(file_), facts.schema, printable(facts.version), CUDATRACE_VERSION));
    }
    process.facts = std::move(facts);
  }
  void keep(Process& process, FindingRecord record) {
    process.superseded.insert(record.finding.supersedes.begin(), record.finding.supersedes.end());
    if (record.finding.severity != Severity::note) {
      process.findings.push_back({std::move(record), process.wall_clock_ns(time_ns_)});
      return;
    }
    if (record.finding.supersedes.empty()) end_wait(process, record.finding);
    std::string& note = job_.notes[likeness(record)];
    if (!note.empty()) return;
    const std::string place = place_of(record);
    note = fmt::format("{}: {}{}", record.id_name(), record.finding.summary,
                       place.empty() ? "" : ", at " + place);
  }
  void keep(Process& process, const CallRecord& call) const {
    if (visit_call_) visit_call_(process, time_ns_, call);
  }
  static void keep(Process& process, RepeatsRecord repeats) {
    std::uint64_t& count = process.counts[repeats.finding];
    count = std::max(count, repeats.count);
  }
  static void keep(Process& process, DeviceRecord device) { process.devices.push_back(std::move(device)); }
  static void keep(Process& process, DriverRecord driver) { process.driver = std::move(driver); }
  static void keep(Process& process, RuntimeRecord runtime) {
    process.runtimes.push_back(std::move(runtime));
  }
  static void keep(Process& process, LibraryRecord library) {
    process.libraries.push_back(std::move(library));
  }
  static void keep(Process& process, ModuleRecord module) { process.modules.push_back(std::move(module)); }
  static void keep(Process& process, MessageRecord message) {
    process.messages.push_back(std::move(message.text));
  }
  static void keep(Process& process, TotalsRecord totals) { process.totals = std::move(totals); }
  static void keep(Process& process, SummaryRecord summary) { process.summary = summary; }
  static void keep(Process&, const RunRecord&) {}
  static void keep(Process&, const HandledRecord&) {}
  static void keep(Process&, const LostRecord&) {}
  static void keep(Process&, const ExceptionRecord&) {}

  const CallVisitor& visit_call_;
  Job job_;
  LineParser parser_;
  std::map<std::string, std::size_t> indices_;
  std::set<std::string> copies_;  // processes whose log is being given a second time
  std::vector<std::string> others_;
  // Not zeroed, so only the pages that a line reaches count as memory.
  std::unique_ptr<char[]> buffer_{new char[kLongestLine]};
  std::string file_;
  std::uint64_t time_ns_ = 0;
};

}  // namespace

std::vector<std::string> log_files(const std::vector<std::string>& paths) {
  std::set<std::string> files;
  for (const std::string& path : paths) {
    std::error_code error;
    if (path == "-") {
      files.insert("/dev/stdin");
    } else if (fs::is_directory(path, error)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
        if (lower_case(entry.path().extension().string()) != ".jsonl" || !entry.is_regular_file()) continue;
        files.insert(entry.path().lexically_normal());
      }
    } else if (error) {
      throw BadInput(fmt::format("cannot read {}: {}", printable(path), error.message()));
    } else if (!path.ends_with(".flight")) {  // its log names it
      files.insert(fs::path(path).lexically_normal());
    }
  }
  return {files.begin(), files.end()};
}

void require_files(const std::vector<std::string>& paths) {
  for (const std::string& file : log_files(paths)) {
    if (!fs::is_regular_file(file))
      throw BadInput(printable(file) + " cannot be read twice; save the log to a file");
  }
}

Job read_job(const std::vector<std::string>& paths, const CallVisitor& visit_call) {
  const std::vector<std::string> files = log_files(paths);
  if (files.empty()) throw BadInput(fmt::format("no logs (*.jsonl) in {}", printable(join(paths, ", "))));
  JobReader reader(visit_call);
  for (const std::string& file : files) reader.read(file);
  return reader.finish();
}

}  // namespace cudatrace::tools
