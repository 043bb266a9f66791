#include "instrument/watchdog.h"

#include <algorithm>

#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/own_thread.h"
#include "base/per_process.h"
#include "diagnose/diagnose.h"
#include "diagnose/hang_detector.h"
#include "instrument/status.h"
#include "report/report.h"

namespace cudatrace::instrument {
namespace {

constexpr double kLongestTick = 0.25;
constexpr double kShortestTick = 0.01;
constexpr double kSecondsToRetry = 5;  // an allocation or a load

struct Watchdog {
  std::mutex mutex;
  std::atomic<bool> stop = false;
  std::atomic<bool> wait_reported = false;  // and its end has not been
  std::optional<pthread_t> thread;
};

constinit PerProcess<Watchdog> watchdog;

// A process whose main thread has called pthread_exit ends with its last thread, which must not be
// this one. Nothing is opened here, because the program may count on the next descriptor's number.
bool is_last_thread() {
  constexpr nlink_t kLinksOfTwoThreads = 4;  // the main thread stays listed
  struct stat threads {};
  char byte = 0;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == kLinksOfTwoThreads &&
         readlink("/proc/self/exe", &byte, 1) < 0 && errno == ENOENT;
}

void* watch(void* /*unused*/) noexcept {
  const Guard guard;
  pthread_setname_np(pthread_self(), kWatchdogName);
  const double limit = options().hang_seconds;
  const Seconds tick(limit > 0 ? std::clamp(limit / 8, kShortestTick, kLongestTick) : kLongestTick);
  try {
    diagnose::HangDetector detector(limit);
    for (std::this_thread::sleep_for(Seconds(kShortestTick)); !watchdog->stop && !is_last_thread();
         std::this_thread::sleep_for(tick)) {
      detector.look();
      watchdog->wait_reported = detector.wait_reported();
      diagnose::settle(kSecondsToRetry);
      answer_status_request();
    }
  } catch (const std::exception& error) {
    report::complain(std::string("the watchdog has stopped: ") + error.what());
  }
  return nullptr;
}

}  // namespace

void start_watchdog() {
  const std::lock_guard lock(watchdog->mutex);
  if (watchdog->thread) return;
  watchdog->stop = false;
  watchdog->thread = start_own_thread(watch);
  if (!watchdog->thread) report::complain("cannot start a thread, so hangs will not be reported");
}

void let_watchdog_finish() {
  poll_until(Seconds(2 * kLongestTick), [] { return !watchdog->wait_reported; });
}

void stop_watchdog() {
  const std::lock_guard lock(watchdog->mutex);
  if (!watchdog->thread) return;
  watchdog->stop = true;
  const pthread_t thread = *watchdog->thread;
  if (poll_until(Seconds(1), [&] { return pthread_tryjoin_np(thread, nullptr) == 0; }))
    watchdog->thread.reset();
}

}  // namespace cudatrace::instrument
