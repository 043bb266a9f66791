#include "instrument/status.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include "evidence/records.h"
#include "explain/wording.h"
#include "state/context.h"
#include "state/ledger.h"
#include "state/modules.h"
#include "state/startup.h"
#include "state/thread.h"

namespace cudatrace::instrument {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostRunning = 64;

Json threads_in_calls() {
  Json threads = Json::array();
  for (const state::ThreadView& thread : state::all_threads()) {
    if (thread.call == nullptr) continue;
    threads.push_back({{"thread", thread.id}, {"call", thread.call}});
    if (thread.stack != StackId::none) threads.back()["place"] = stack::place(thread.stack);
  }
  return threads;
}

Json memory_held() {
  Json devices = Json::array();
  const state::Startup* startup = state::startup();
  for (int device = 0; startup != nullptr && device < std::ssize(startup->devices); ++device) {
    std::uint64_t bytes = 0;
    for (const state::Holder& holder : state::holders(device)) bytes += holder.bytes;
    if (bytes != 0) devices.push_back({{"device", device}, {"bytes", bytes}});
  }
  return devices;
}

Json status() {
  std::vector<state::StreamView> streams;
  std::size_t unfinished = 0;
  for (const auto& stream : state::all_streams())
    unfinished += streams.emplace_back(stream->view()).unfinished.size();
  Json running = Json::array();
  for (const attribution::Running& each : attribution::find_running(streams)) {
    if (running.size() == kMostRunning) break;
    const explain::Work work = evidence::record_of(each);
    running.push_back({{"name", explain::name_of(work)},
                       {"text", explain::describe_launch(work)},
                       {"place", stack::place(each.work().stack)},
                       {"device", each.stream->device}});
    if (const state::Kernel* kernel = each.work().kernel) running.back()["kernel"] = kernel->name;
    if (each.queued->launch != 0) running.back()["launch"] = each.queued->launch;
  }
  return {{"schema", 1},
          {"version", CUDATRACE_VERSION},
          {"pid", getpid()},
          {"calls", state::total_calls()},
          {"launches", state::total_launches()},
          {"unfinished", unfinished},
          {"running", running},
          {"threads", threads_in_calls()},
          {"memory", memory_held()}};
}

// Anyone can create files in /tmp, so only an empty, private file of this user's is a request.
bool is_request(const struct stat& file) {
  return S_ISREG(file.st_mode) && file.st_uid == geteuid() && file.st_nlink == 1 && file.st_size == 0 &&
         (file.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

}  // namespace

void answer_status_request() {
  const std::string path = status_request_path(getpid());
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0 || !is_request(file)) return;
  const std::string answer = status().dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  const int descriptor = open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (fstat(descriptor, &file) == 0 && is_request(file))
    std::ignore = write(descriptor, answer.data(), answer.size());
  close(descriptor);
}

}  // namespace cudatrace::instrument
