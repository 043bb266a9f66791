#include "kernel_log.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#include <fmt/core.h>
#include <sys/klog.h>

#include "base/text.h"

namespace cudatrace::doctor {
namespace {

constexpr const char* kReset = "Reset the GPU or reboot; if it comes back, have the GPU checked.";
constexpr const char* kReboot = "Reboot the machine; if it comes back, have the GPU checked.";
constexpr const char* kReplace = "Take the GPU out of service and have it checked.";
constexpr const char* kPowerCycle =
    "Switch the machine off and on, and check the GPU's power, cooling and seating.";
constexpr const char* kUpdate = "Reset the GPU or reboot; if it comes back, update the driver.";

struct XidMeaning {
  int code;
  const char* meaning;
  const char* fix = "";  // empty where the machine is not the usual cause
};

constexpr auto kMeanings = std::to_array<XidMeaning>({
    {8, "a kernel ran past the display's time limit"},
    {13, "a kernel hit an exception, which is usually the program's fault"},
    {31, "a kernel or copy used an invalid address, which is usually the program's fault"},
    {32, "commands were corrupted on their way to the GPU", kPowerCycle},
    {38, "the GPU's firmware failed", kUpdate},
    {43, "the GPU stopped a program after its fault, and is itself unharmed"},
    {45, "the driver cleaned up after a program that was killed, or after another error"},
    {46, "the GPU stopped processing", kReset},
    {48, "ECC found a memory error that it could not correct", kReset},
    {61, "a controller inside the GPU raised a warning", kReset},
    {62, "a controller inside the GPU halted", kReset},
    {63, "bad memory was marked for repair", kReset},
    {64, "bad memory could not be repaired", kReplace},
    {69, "the GPU refused a command, which is usually the program's or the driver's fault"},
    {74, "an NVLink connection failed", kReset},
    {79, "the GPU fell off the PCIe bus", kPowerCycle},
    {92, "ECC is correcting memory errors at a high rate", kReplace},
    {94, "an uncorrectable memory error ended one program", kReset},
    {95, "an uncorrectable memory error affected every program on the GPU", kReset},
    {109, "the GPU could not switch between programs in time", kUpdate},
    {110, "the GPU met a security fault", kReset},
    {119, "the GPU's system processor did not answer", kUpdate},
    {120, "the GPU's system processor failed", kUpdate},
    {136, "an NVLink connection could not be set up", kReset},
    {137, "a kernel used an invalid address on another GPU, which is usually the program's fault"},
    {140, "the GPU could not recover from a memory error", kReset},
    {143, "the GPU failed to initialise", kPowerCycle},
    {155, "an NVLink connection was taken down", kReset},
    {156, "a faulty part of the GPU was marked to be retired", kReset},
    {157, "a faulty part of the GPU could not be retired", kReplace},
    {158, "the GPU timed out and cannot go on", kReset},
});

constexpr int kRecoveryAction = 154;

// These say in their text whether they are fatal.
bool is_link_event(int code) { return code >= 144 && code <= 150; }

// The messages with one code from one GPU.
struct XidGroup {
  std::string address;
  int code = 0;
  bool fatal = false;  // as a link event may be
  std::uint64_t count = 0;
  std::string last_line;
};

// "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
XidMeaning recovery_action(std::string_view line) {
  const std::string action = lower_case(line.substr(std::min(line.rfind(" to 0x"), line.size())));
  if (contains(action, "(none)")) return {kRecoveryAction, "the driver needs no recovery action any more"};
  return {kRecoveryAction, "the driver asks for a recovery action because of another error",
          contains(action, "reboot") ? kReboot : kReset};
}

XidMeaning meaning_of(const XidGroup& group) {
  const int code = group.code;
  if (code == kRecoveryAction) return recovery_action(group.last_line);
  if (group.fatal) return {code, "an NVLink connection had a fatal error", kReset};
  if (is_link_event(code)) return {code, "an NVLink connection had an error that was not fatal"};
  const auto known = std::ranges::find_if(kMeanings, [&](const auto& each) { return each.code == code; });
  return known != kMeanings.end() ? *known : XidMeaning{code, "see NVIDIA's Xid catalogue for this number"};
}

// A line starts "<4>[  123.456789] ", unless the kernel was told to leave times out.
std::string age_of(const std::string& line, double now) {
  double time = 0;
  if (std::sscanf(line.c_str(), "<%*d>[%lf]", &time) != 1) return "since boot";
  const auto minutes = static_cast<std::uint64_t>(std::max(now - time, 0.0) / 60);
  if (minutes < 120) return counted(minutes, "minute") + " ago";
  return (minutes < 48 * 60 ? counted(minutes / 60, "hour") : counted(minutes / 60 / 24, "day")) + " ago";
}

Row describe(const XidGroup& group, double now) {
  const XidMeaning meaning = meaning_of(group);
  std::string when = age_of(group.last_line, now);
  if (group.count > 1) when = fmt::format("{} times, last {}", format_count(group.count), when);
  if (const std::size_t name = group.last_line.find(" name="); name != std::string::npos) {
    const std::string program = group.last_line.substr(name + 6, group.last_line.find(',', name) - name - 6);
    if (program != "<unknown>") when += ", in " + program;
  }
  return {.name = "kernel log",
          .status = *meaning.fix == '\0' ? Status::info : Status::warning,
          .detail = fmt::format("Xid {} on {} ({}): {}", group.code, group.address, when, meaning.meaning),
          .fix = meaning.fix,
          .values = {{"xid", group.code}, {"count", group.count}}};
}

}  // namespace

Rows explain_kernel_log(std::string_view log, double now) {
  std::vector<XidGroup> groups;  // the most recent first
  std::string start_failure;
  for (const std::string& line : split(log, "\n")) {
    const std::size_t start = line.find("NVRM: ");
    if (start == std::string::npos) continue;
    if (contains(line, "RmInitAdapter failed") || contains(line, "API mismatch")) {
      start_failure = fmt::format("{} ({})", line.substr(start), age_of(line, now));
    }
    // "NVRM: Xid (PCI:0000:3b:00): 79, pid=1234, name=python, …". Under MIG the address goes on with
    // " GPU-I:01 GPU-CI:02".
    std::array<char, 128> address{};
    int code = 0;
    if (std::sscanf(&line[start], "NVRM: Xid (%127[^)]): %9d", address.data(), &code) != 2) continue;
    XidGroup group{.address = address.data(), .code = code, .count = 1, .last_line = line};
    group.fatal = is_link_event(code) && contains(lower_case(line), " fatal ");
    if (group.address.starts_with("PCI:")) group.address.erase(0, 4);
    const auto earlier = std::ranges::find_if(groups, [&](const XidGroup& each) {
      return each.code == code && each.fatal == group.fatal && each.address == group.address;
    });
    if (earlier != groups.end()) {
      group.count += earlier->count;
      groups.erase(earlier);
    }
    groups.insert(groups.begin(), group);
  }

  Rows rows;
  for (const XidGroup& group : groups) rows.push_back(describe(group, now));
  // A flood of programs' faults must not push a hardware error off the screen.
  std::stable_partition(rows.begin(), rows.end(),
                        [](const Row& row) { return row.status == Status::warning; });
  if (constexpr std::size_t kShown = 4; rows.size() > kShown + 1) {
    const std::size_t more = rows.size() - kShown;
    rows.resize(kShown);
    rows.push_back({"kernel log", Status::info, fmt::format("{} more Xid messages are in dmesg", more)});
  }
  if (rows.empty()) rows.push_back({"kernel log", Status::info, "no Xid messages"});
  if (!start_failure.empty()) rows.push_back({"kernel log", Status::info, start_failure});
  return rows;
}

Rows kernel_log_rows() {
  constexpr int kReadAll = 3;
  std::string log(std::size_t{4} << 20, '\0');
  const int length = klogctl(kReadAll, log.data(), static_cast<int>(log.size()));
  if (length < 0)
    return {{"kernel log", Status::info,
             "not readable here; sudo dmesg | grep Xid on the host shows GPU errors"}};
  log.resize(length);
  const std::chrono::duration<double> since_boot = std::chrono::steady_clock::now().time_since_epoch();
  return explain_kernel_log(log, since_boot.count());
}

}  // namespace cudatrace::doctor
