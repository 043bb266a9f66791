// cudatrace doctor: is it my program or my machine? This process never starts CUDA; its children do.
#include <cstdlib>
#include <memory>

#include <fmt/core.h>

#include "attribution_row.h"
#include "base/text.h"
#include "checks.h"
#include "child/child.h"
#include "command.h"
#include "deliberate_fault.h"
#include "evidence_row.h"
#include "facts.h"
#include "json.h"
#include "kernel_log.h"
#include "screen.h"

namespace cudatrace::doctor {
namespace {

constexpr int kEveryGpu = INT32_MIN;

std::string hang_advice() {
  return fmt::format("If the GPU is merely very busy, raise --timeout. {}", kResetAdvice);
}

struct Request {
  bool json = false;
  bool self_test = false;
  int device = kEveryGpu;
  int timeout = 30;
};

class Doctor {
 public:
  explicit Doctor(const Request& request)
      : request_(request), limit_(std::chrono::seconds(request.timeout)), screen_(!request.json) {}

  int run() {
    examine_machine();
    for (const char* name : kJitVariables) unsetenv(name);
    for (const Gpu& gpu : found_.inventory.gpus) {
      if (request_.device == kEveryGpu || request_.device == gpu.ordinal) examine(gpu);
    }
    // On a faulty machine, a failed self-test would say nothing about cudatrace.
    if (request_.self_test && verdict_on(found_).status <= Status::warning)
      test_self(found_.gpus.front().gpu);

    const Verdict verdict = verdict_on(found_);
    screen_.verdict(verdict);
    if (request_.json) fmt::print("{}\n", encode(found_));
    return verdict.status <= Status::warning ? 0 : 1;
  }

 private:
  void examine_machine() {
    const tools::ChildResult result =
        tools::run_in_child([] { return encode(tools::take_inventory()); }, limit_);
    const bool answered = result.problem.empty();
    if (answered) found_.inventory = tools::decode_inventory(result.answer);
    const int count = static_cast<int>(found_.inventory.gpus.size());
    if (count > 0 && request_.device != kEveryGpu && (request_.device < 0 || request_.device >= count)) {
      throw tools::BadInput(fmt::format("--device {} does not exist: CUDA sees {}, numbered from 0",
                                        request_.device, counted(count, "GPU")));
    }
    found_.machine = machine_rows(found_.inventory, answered);
    if (!answered)
      found_.machine.push_back({"start", Status::failed, "starting CUDA " + result.problem, kResetAdvice});
    for (Row& row : kernel_log_rows()) found_.machine.push_back(std::move(row));
    screen_.heading("Machine");
    screen_.rows(found_.machine);
  }

  void examine(const Gpu& gpu) {
    screen_.heading(gpu);
    GpuExamination& found = found_.gpus.emplace_back(GpuExamination{.gpu = gpu});
    const tools::ChildResult health = tools::run_in_child([&] { return encode(health_rows(gpu)); }, limit_);
    found.facts = health.problem.empty()
                      ? decode_rows(health.answer)
                      : Rows{{"nvml", Status::warning, "asking NVML " + health.problem, kResetAdvice}};
    const tools::ChildResult evidence =
        tools::run_in_child([&] { return encode(Rows{evidence_row(gpu)}); }, limit_);
    // If that hung or crashed, so will a check, which says what it means.
    found.facts.push_back(evidence.problem.empty()
                              ? decode_rows(evidence.answer).front()
                              : Row{"evidence", Status::info, "unknown: asking " + evidence.problem});
    found.facts.push_back(attribution_row(gpu, limit_));
    screen_.rows(found.facts);

    // With several GPUs, a line for each check that passed would not fit on a screen.
    const bool brief = found_.inventory.gpus.size() > 1 && request_.device == kEveryGpu;
    std::vector<std::string> passed;
    bool hung = false;
    for (const Check& check : all_checks()) {
      const Row row = hung ? Row{check.name, Status::blocked, "not run, since an earlier check hung"}
                           : run_apart(check, gpu, hung);
      found.checks.push_back(row);
      if (brief && row.status == Status::passed) {
        passed.push_back(row.name);
      } else {
        screen_.row(row);
      }
    }
    if (!passed.empty()) screen_.row({"checks", Status::passed, join(passed, ", ")});
  }

  Row run_apart(const Check& check, const Gpu& gpu, bool& hung) const {
    if (check.name == std::string_view(kPeerCheck) && found_.inventory.gpus.size() == 1) {
      return {check.name, Status::skipped, "there is one GPU"};
    }
    const tools::ChildResult result =
        tools::run_in_child([&] { return encode(Rows{run_check(check, gpu)}); }, limit_);
    if (result.problem.empty()) return decode_rows(result.answer).front();
    hung = result.timed_out;
    return {check.name, Status::failed, "the check " + result.problem, hung ? hang_advice() : kResetAdvice};
  }

  void test_self(const Gpu& gpu) {
    screen_.heading(fmt::format("Self-test, with deliberate faults on GPU {}", gpu.ordinal));
    bool hung = false;
    for (const Scenario& scenario : all_scenarios()) {
      // More faults can only harm a GPU that has not recovered from the last one.
      Row row{scenario.name, Status::blocked, "not run, since an earlier scenario did not end"};
      if (!hung) {
        row = run_scenario(scenario, gpu, limit_, hung);
        if (hung) row.fix = hang_advice();
      }
      screen_.row(found_.self_test.emplace_back(std::move(row)));
    }
  }

  Request request_;
  std::chrono::milliseconds limit_;
  Screen screen_;
  Examination found_;
};

tools::Command::Run declare(tools::Arguments& arguments) {
  auto request = std::make_shared<Request>();
  arguments.flag("--json", request->json, "Print one JSON document instead of text");
  arguments.option("--device", request->device, "Check only this GPU, by its CUDA ordinal");
  arguments.option("--timeout", request->timeout, "Seconds to wait for each check (default 30)");
  arguments.flag("--self-test", request->self_test,
                 "Also commit faults on the GPU, and confirm that cudatrace names their causes");
  return [request] {
    if (request->timeout < 1) throw tools::BadInput("--timeout must be at least 1 second");
    return Doctor(*request).run();
  };
}

const tools::Command kDoctor("doctor", "Check the driver and the GPUs: is it my program or my machine?",
                             declare);

}  // namespace
}  // namespace cudatrace::doctor
