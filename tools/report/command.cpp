// cudatrace report: turns logs into a report for an issue.
#include <memory>

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.h"
#include "command.h"
#include "document/document.h"
#include "log/job.h"
#include "log/result_file.h"
#include "log/work_places.h"
#include "report/debug_files.h"
#include "report/json.h"

namespace cudatrace::tools {
namespace {

struct Request {
  std::vector<std::string> logs;
  std::string out;
  std::vector<std::string> debug_folders;
  bool no_redact = false;
  bool json = false;
};

void resolve_from(const std::vector<std::string>& folders, Job& job) {
  for (const std::string& folder : folders) {
    struct stat status {};
    if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))
      throw BadInput(folder + " is not a folder");
  }
  const std::size_t places = resolve_work_places(job, folders);
  if (!folders.empty() && resolve_stripped_frames(job, folders) + places == 0) {
    fmt::print(stderr, "cudatrace: no file in {} has the build id and the lines of a stripped frame\n",
               join(folders, ", "));
  }
}

int make_report(const Request& request) {
  Job job = read_job(request.logs);
  resolve_from(request.debug_folders, job);
  ResultFile result(request.out, !request.no_redact);
  result.write((request.json ? write_json_report : write_report)(job, !request.no_redact));
  result.finish();
  return 0;
}

const Command kReport("report", "Turn JSON logs into a Markdown report for an issue",
                      [](Arguments& arguments) -> Command::Run {
                        auto request = std::make_shared<Request>();
                        arguments.option("logs", request->logs, "JSON logs, or folders of them", true);
                        arguments.option("-o,--out", request->out, "Write to this file and not to stdout");
                        arguments.option("--debug-dir", request->debug_folders,
                                         "Resolve stripped frames from the debug files in this folder");
                        arguments.flag("--no-redact", request->no_redact, "Mask nothing");
                        arguments.flag("--json", request->json, "Write one JSON document instead");
                        return [request] { return make_report(*request); };
                      });

}  // namespace
}  // namespace cudatrace::tools
