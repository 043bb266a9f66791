// Drives the report layer as the hooks would, without CUDA. Each argument is a step: NAME or NAME=VALUE.
#include <csignal>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/per_process.h"
#include "report/files.h"
#include "report/flight.h"
#include "report/report.h"
#include "report/trace.h"

namespace {

using namespace cudatrace;

FindingNumber last_number = FindingNumber::none;
std::uint64_t launches = 0;

[[gnu::noinline]] void publish(FindingId id, Severity severity, const std::string& summary) {
  Finding finding{.id = id, .severity = severity, .summary = summary, .fix = "Mend it."};
  finding.kernel = "void demo::scatter<float>(float*)";
  finding.module = "/opt/demo/libdemo.so";
  finding.stack = stack::capture();  // CAUSE
  last_number = report::publish(finding);
}

void flood(Severity severity, int count) {
  for (int i = 0; i < count; ++i)
    report::publish({.id = FindingId::api_error, .severity = severity, .summary = std::to_string(i)});
}

void call(const std::string& name) {
  flight::call_ended(flight::call_began(name), 0);
  if (!trace::enabled() || !trace::wanted(name)) return;
  report::begin();
  trace::record({.name = name, .arguments = {{"size", "8"}}, .duration_ns = 1}, trace::now_ns());
}

flight::Ticket launch(const std::string& kernel) {
  return flight::work_queued(++launches, kernel, 0, 0, "train.py:6");
}

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) threads.emplace_back(work, i);
  for (std::thread& thread : threads) thread.join();
}

void in_child(const std::string& summary) {
  if (fork() == 0) {
    abandon_process_state();
    report::begin();
    call("callOfChild");
    publish(FindingId::gpu_fault, Severity::error, summary);
    report::end(0, 0, 0);
    _exit(0);
  }
  wait(nullptr);
}

int count_descriptors() {
  int open = 0;
  for (int descriptor = 0; descriptor < 256; ++descriptor) open += fcntl(descriptor, F_GETFD) >= 0 ? 1 : 0;
  return open;
}

void require(bool holds) {
  if (!holds) _exit(99);
}

void take_step(const std::string& name, const std::string& value, char** rest) {
  const int number = std::atoi(value.c_str());
  const std::map<std::string, std::function<void()>> steps = {
      {"begin", report::begin},
      {"error", [&] { publish(FindingId::gpu_fault, Severity::error, value); }},
      {"warning", [&] { publish(FindingId::hang, Severity::warning, value); }},
      {"note", [&] { publish(FindingId::api_error, Severity::note, value); }},
      {"end-wait",
       [&] {
         report::end_wait(last_number, {FindingId::hang, Severity::note, value});
       }},
      {"repeat",
       [&] {
         for (int i = 0; i < number; ++i) report::count_repeat(last_number);
       }},
      {"flood-notes", [&] { flood(Severity::note, number); }},
      {"flood-errors", [&] { flood(Severity::error, number); }},
      {"threads",
       [&] {
         on_threads([](int i) { publish(FindingId::gpu_fault, Severity::error, std::to_string(i % 2)); });
       }},
      {"call", [&] { call(value); }},
      {"calls",
       [&] {
         for (int i = 0; i < number; ++i) call("cudaMalloc");
       }},
      {"poll-on-threads",
       [&] {
         on_threads([](int) {
           for (int i = 0; i < 500; ++i) call("cudaEventQuery");
         });
       }},
      {"enter", [&] { flight::call_began(value); }},
      {"launch", [&] { launch(value); }},
      {"finished",
       [&] {
         for (int i = 0; i < number; ++i) flight::work_finished(launch("done"));
       }},
      {"fork", [&] { in_child(value); }},
      {"exec", [&] { execv("/proc/self/exe", rest); }},
      {"chdir", [&] { require(chdir(value.c_str()) == 0); }},
      {"close-stderr", [&] { close(STDERR_FILENO); }},
      {"open", [&] { require(open(value.c_str(), O_WRONLY | O_CREAT, 0600) == STDERR_FILENO); }},
      {"descriptors", [&] { require(count_descriptors() == number); }},
      {"raise", [&] { raise(number); }},
  };
  steps.at(name)();
}

}  // namespace

int main(int argc, char** argv) {
  report::at_load();
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    const std::size_t equals = step.find('=');
    take_step(step.substr(0, equals), equals == std::string::npos ? "" : step.substr(equals + 1), argv + i);
  }
  report::end(1, launches, 0);
}
