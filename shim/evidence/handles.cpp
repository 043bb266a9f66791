#include "evidence/handles.h"

#include "base/memory.h"
#include "driver/scopes.h"
#include "state/objects.h"

namespace cudatrace::evidence {
namespace {

using driver::Fate;
using driver::Object;

bool is_readable(std::uint64_t address) {
  char byte = 0;
  return read_memory(address, &byte, 1) == 1;
}

}  // namespace

explain::Handle look_up_handle(Object kind, std::uint64_t value) {
  if (value == 0) return {kind, Fate::null};
  const void* handle = reinterpret_cast<const void*>(value);
  const state::ObjectRecord record = state::find_object(kind, handle);
  explain::Handle found{kind, record.fate, value};
  found.made.stack = record.made;
  found.ended.stack = record.ended;
  if (record.fate == Fate::unseen || record.fate == Fate::unknown) {
    // Another process made the IPC handles that are good.
    if (kind == Object::ipc) return {kind, Fate::unknown, value};
    if (!is_readable(value)) found.fate = Fate::wild;
  }
  const void* context = kind == Object::context ? handle : record.context;
  if (record.fate == Fate::alive && context != nullptr) {
    const state::ObjectRecord home = state::find_object(Object::context, context);
    if (home.fate == Fate::alive) found.context = reinterpret_cast<std::uintptr_t>(context);
    found.device = home.device;
  }
  return found;
}

explain::Handle implied_handle(Object kind, std::uint64_t value) {
  explain::Handle found =
      look_up_handle(Object::context, reinterpret_cast<std::uintptr_t>(driver::current_context()));
  // A context that is not active yet has no record.
  if (found.fate != Fate::alive && !driver::has_ended(found.fate)) found.fate = Fate::unknown;
  if (kind == Object::stream) found = {kind, Fate::alive, value, true, found.context, found.device};
  found.implied = true;
  return found;
}

void add_places(Places& places, explain::Handle& handle) { places.add(handle.made).add(handle.ended); }

void add_places(Places& places, explain::EarlierCalls& earlier) {
  for (explain::Handle& each : earlier.handles) add_places(places, each);
  explain::CaptureLinks& links = earlier.capture;
  places.add(links.forked).add(links.begun);
  if (links.recording) places.add(links.recording->site).add(links.recording->capture);
  for (explain::Branch& each : links.unjoined) places.add(each.forked).add(each.queued);
}

}  // namespace cudatrace::evidence
