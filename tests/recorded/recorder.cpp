// Appends the evidence of each diagnosis, as a line of JSON, to the file that RECORD_EVIDENCE names.
#include "diagnose/diagnose.h"
#include "report/files.h"
#include "report/process.h"

namespace cudatrace {
namespace {

[[gnu::constructor]] void start_recording() {
  diagnose::evidence_observer = [](const explain::Evidence& evidence) {
    report::append_to_file(report::variable("RECORD_EVIDENCE"), explain::serialise(evidence) + "\n");
  };
}

}  // namespace
}  // namespace cudatrace
