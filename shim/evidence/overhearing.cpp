#include "evidence/overhearing.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "base/guard.h"
#include "base/imports.h"
#include "base/options.h"
#include "base/per_process.h"
#include "driver/driver.h"

namespace cudatrace::evidence {
namespace {

constinit PerProcess<Overheard> all;
constinit std::atomic<void*> next_ioctl = nullptr;
constinit std::atomic<void*> next_vfprintf = nullptr;

int send(int descriptor, unsigned long request, void* argument) {
  return reinterpret_cast<decltype(&ioctl)>(next_ioctl.load())(descriptor, request, argument);
}

// Runs `body` under the lock, and keeps errno.
template <typename Body>
void note(Body body) noexcept {
  const Guard guard;
  try {
    const std::lock_guard lock(all->mutex);
    const std::uint64_t changes = all->objects.context_changes();
    body(*all);
    // An assertion names no context, so it must not outlast the one that it may have come from.
    if (all->objects.context_changes() != changes) all->assertions = {};
  } catch (const std::exception&) {
    // With no memory left, there is less evidence.
  }
}

// The first object that libcuda makes is its client, which can be asked for the kernel module's release.
// libcuda's own may differ, with a forward-compatibility package.
void learn_release(int descriptor, unsigned long request, const void* argument) {
  if (_IOC_TYPE(request) != nv::kManager || _IOC_NR(request) != nv::kAllocate ||
      _IOC_SIZE(request) < sizeof(nv::ObjectHead))
    return;
  bool known = true;
  note([&](Overheard& heard) { known = heard.objects.release().has_value(); });
  if (known) return;
  const Guard guard;
  const nv::Handle client = static_cast<const nv::ObjectHead*>(argument)->object;
  constexpr std::size_t kTextBytes = 256;
  std::array<std::array<char, kTextBytes + 1>, 3> texts{};
  nv::BuildVersion query{kTextBytes, texts[0].data(), texts[1].data(), texts[2].data()};
  const bool answered = ask({descriptor, client, client}, query);
  note([&](Overheard& heard) { heard.objects.set_release(answered ? texts[0].data() : ""); });
}

int on_ioctl(int descriptor, unsigned long request, void* argument) {
  if (argument == nullptr) return send(descriptor, request, argument);
  note([&](Overheard& heard) { heard.objects.before(request, argument); });
  const int result = send(descriptor, request, argument);
  if (result != 0) return result;
  learn_release(descriptor, request, argument);
  note([&](Overheard& heard) { heard.objects.after(descriptor, request, argument); });
  return result;
}

std::string format_piece(const char* format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  const int length = std::vsnprintf(nullptr, 0, format, copy);
  va_end(copy);
  // Short enough that a line with an endless file, function and text is still taken.
  std::string piece(std::clamp<int>(length, 0, PrintedAssertions::kLongestLine / 4), '\0');
  va_copy(copy, arguments);
  std::vsnprintf(piece.data(), piece.size() + 1, format, copy);
  va_end(copy);
  return piece;
}

// A kernel's printf comes this way too, for stdout.
int on_vfprintf(FILE* stream, const char* format, va_list arguments) {
  if (stream == stderr) {
    note([&](Overheard& heard) {
      heard.assertions.add(std::this_thread::get_id(), format_piece(format, arguments));
    });
  }
  return reinterpret_cast<int (*)(FILE*, const char*, va_list)>(next_vfprintf.load())(stream, format,
                                                                                      arguments);
}

}  // namespace

void overhear_driver() {
  const auto library = loaded_file_at(driver::symbol("cuInit"));
  if (!options().evidence || !library) return;
  redirect_import(*library, "ioctl", reinterpret_cast<void*>(on_ioctl), next_ioctl);
  redirect_import(*library, "vfprintf", reinterpret_cast<void*>(on_vfprintf), next_vfprintf);
}

Overheard& overheard() { return *all; }

bool send_query(const Addressee& to, std::uint32_t command, void* parameters, std::uint32_t bytes) {
  const Guard guard;
  nv::Control control{to.client, to.object, command, 0, parameters, bytes};
  return send(to.descriptor, nv::kControlRequest, &control) == 0 && control.status == 0;
}

}  // namespace cudatrace::evidence
