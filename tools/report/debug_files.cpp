#include "report/debug_files.h"

#include <map>
#include <regex>

#include "log/work_places.h"
#include "stack/symbolizer.h"

namespace cudatrace::tools {
namespace {

using report::LoggedFrame;
using report::LoggedStack;

using Address = std::pair<std::string, std::uint64_t>;  // build id and offset
using Answers = std::map<Address, std::vector<Frame>>;

// Without a build id, a rebuilt file of the same name would give wrong lines. libc's lines help nobody.
bool is_stripped(const Frame& frame) {
  return frame.file.empty() && !frame.build_id.empty() && frame.owner != Owner::system;
}

std::vector<LoggedStack*> stacks_of(report::FindingRecord& record) {
  std::vector<LoggedStack*> stacks = {&record.stack};
  for (auto& related : record.related) stacks.push_back(&related.stack);
  for (auto& suspect : record.suspects) stacks.push_back(&suspect.stack);
  return stacks;
}

// Only the frames that tell more than was logged are answers.
Answers ask(const std::vector<LoggedStack>& stacks, const std::vector<std::string>& debug_folders) {
  std::set<Address> seen;
  std::vector<Frame> questions;
  for (const LoggedStack& stack : stacks) {
    for (const Frame& frame : stack.frames()) {
      if (is_stripped(frame) && seen.emplace(frame.build_id, frame.offset).second) questions.push_back(frame);
    }
  }
  const auto replies =
      stack::Symbolizer{.debug_folders = debug_folders, .limit = std::chrono::minutes(2)}.expand(questions);
  Answers answers;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    const Frame& asked = questions[i];
    const Frame& reply = replies[i].back();
    if (!reply.file.empty() || reply.function != asked.function)
      answers[{asked.build_id, asked.offset}] = replies[i];
  }
  return answers;
}

LoggedStack with_answers(const LoggedStack& stack, const Answers& answers) {
  std::vector<Frame> frames;
  for (const Frame& frame : stack.frames()) {
    const auto answer = is_stripped(frame) ? answers.find({frame.build_id, frame.offset}) : answers.end();
    if (answer == answers.end()) {
      frames.push_back(frame);
    } else {
      frames.insert(frames.end(), answer->second.begin(), answer->second.end());
    }
  }
  return with_frames(stack, std::move(frames));
}

// Sentences name places too, as in "freed at app+0x11956".
void reword(report::FindingRecord& record, const std::map<std::string, std::string>& places) {
  static const std::regex kPlace(R"([\w.+-]{1,255}\+0x[0-9a-f]{1,16})");
  std::vector<std::string*> texts = {&record.finding.summary, &record.finding.fix};
  for (Detail& detail : record.finding.details) texts.push_back(&detail.text);
  for (auto& related : record.related) texts.push_back(&related.text);
  for (std::string* text : texts) {
    std::string result;
    for (std::sregex_token_iterator part(text->begin(), text->end(), kPlace, {-1, 0}), end; part != end;
         ++part) {
      const auto place = places.find(*part);
      result += place != places.end() ? place->second : part->str();
    }
    *text = std::move(result);
  }
}

}  // namespace

std::size_t resolve_stripped_frames(Job& job, const std::vector<std::string>& debug_folders) {
  // Ranks share their stacks, and go on sharing them.
  std::map<const LoggedFrame*, std::vector<LoggedStack*>> copies;
  std::vector<LoggedStack> distinct;
  for (Process& process : job.processes) {
    for (Occurrence& finding : process.findings) {
      for (LoggedStack* stack : stacks_of(finding.record)) {
        auto& same = copies[stack->frames().data()];
        if (same.empty()) distinct.push_back(*stack);
        same.push_back(stack);
      }
    }
  }
  const Answers answers = ask(distinct, debug_folders);
  if (answers.empty()) return 0;
  std::map<std::string, std::string> places;
  for (const LoggedStack& stack : distinct) {
    const LoggedStack resolved = with_answers(stack, answers);
    if (stack.own_frame() != nullptr && resolved.own_frame() != nullptr)
      places[stack::place(*stack.own_frame())] = stack::place(*resolved.own_frame());
    for (LoggedStack* copy : copies.at(stack.frames().data())) *copy = resolved;
  }
  for (Process& process : job.processes) {
    for (Occurrence& finding : process.findings) reword(finding.record, places);
  }
  return answers.size();
}

}  // namespace cudatrace::tools
