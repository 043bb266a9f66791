// Prints the finding for each line of evidence on standard input: as JSON or, given any argument, as text.
#include <iostream>

#include "explain/explain.h"
#include "report/render.h"

int main(int count, char** /*arguments*/) {
  using namespace cudatrace;
  for (std::string line; std::getline(std::cin, line);) {
    Finding finding =
        std::visit([](const auto& each) { return explain::explain(each); }, explain::parse_evidence(line));
    // The stacks were another process's.
    finding.stack = StackId::none;
    for (Related& each : finding.related) each.stack = StackId::none;
    for (Suspect& each : finding.suspects) each.stack = StackId::none;
    const report::FindingRecord record = report::resolve(finding);
    std::cout << (count > 1 ? report::to_text(record, {}) : report::to_json_line({}, record));
  }
}
