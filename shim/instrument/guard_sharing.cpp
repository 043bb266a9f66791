#include "instrument/guard_sharing.h"

#include <bit>
#include <map>
#include <random>

#include <fmt/core.h>

#include "base/descriptor_post.h"
#include "base/files.h"
#include "base/per_process.h"
#include "driver/scopes.h"
#include "instrument/contexts.h"
#include "report/report.h"

namespace cudatrace::instrument::guard {
namespace {

constexpr std::uint64_t kMagic = 0x3164726175677463;  // "ctguard1"

struct Ticket {
  std::uint64_t magic = kMagic;
  std::uint64_t post = 0;    // anyone can list this name
  std::uint64_t secret = 0;  // but only the handle tells this
  std::uint64_t address = 0;
  state::Tick made = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  // in its pages
  std::uint64_t page_bytes = 0;

  bool operator==(const Ticket&) const = default;
};

static_assert(sizeof(Ticket) == sizeof(CUipcMemHandle) && sizeof(Ticket) == sizeof(PostRequest));

struct Import {
  Ticket ticket;
  Pages pages;
  std::shared_ptr<state::Context> context;
  int openings = 1;
};

struct Sharing {
  std::atomic<bool> told = false;
  std::mutex mutex;
  std::uint64_t post = 0;  // 0 until the first export
  std::uint64_t secret = 0;
  std::map<CUdeviceptr, Import> imports;
};

constinit PerProcess<Sharing> sharing;

std::uint64_t random_number() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

Ticket ticket_of(const Block& block) {
  const state::Allocation& made = block.allocation;
  return {kMagic,
          sharing->post,
          sharing->secret,
          made.address,
          made.made,
          made.bytes,
          made.address - block.pages.first,
          block.pages.bytes};
}

int descriptor_for(const PostRequest& request) {
  const auto ticket = std::bit_cast<Ticket>(request);
  const auto block = block_at(ticket.address);
  if (!block || !block->exported || has_finished() || ticket != ticket_of(*block)) return -1;
  int descriptor = -1;
  CT_DRIVER(cuMemExportToShareableHandle)
  (&descriptor, block->pages.memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return descriptor;
}

std::optional<Pages> fetch_pages(const Ticket& ticket, int device) {
  const Descriptor descriptor(fetch_descriptor(ticket.post, std::bit_cast<PostRequest>(ticket)));
  CUmemGenericAllocationHandle memory = 0;
  if (!descriptor || CT_DRIVER(cuMemImportFromShareableHandle)(
                         &memory, reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor.get())),
                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  const auto pages = Pages::map(memory, ticket.page_bytes, device);
  // Its own GPU can reach it too, if this process sees that one.
  CUmemAllocationProp properties{};
  if (pages && CT_DRIVER(cuMemGetAllocationPropertiesFromHandle)(&properties, memory) == CUDA_SUCCESS &&
      properties.location.id != device) {
    pages->open_to(properties.location.id);
  }
  return pages;
}

void drop(const Import& import) {
  import.pages.unmap();
  import.pages.unreserve();
}

// As in the driver, a context that opens a handle again gets the same address.
std::optional<CUdeviceptr> reopen(const Ticket& ticket, const state::Context& context) {
  std::erase_if(sharing->imports, [](const auto& each) {
    const bool ended = each.second.context->ended;
    if (ended) drop(each.second);
    return ended;
  });
  for (auto& [address, import] : sharing->imports) {
    if (import.ticket != ticket || import.context.get() != &context) continue;
    ++import.openings;
    return address;
  }
  return std::nullopt;
}

// Any other importer gets only "invalid handle", in a process where we cannot say why.
void tell_who_can_import(const Block& block) {
  report::complain(fmt::format(
      "the guarded allocation made at {} is being shared, and opens only in a process that has cudatrace "
      "preloaded; for any other, name that place in CUDATRACE_GUARD_SKIP (--guard-skip)",
      stack::place(block.allocation.stack)));
}

}  // namespace

CUresult export_block(const Block& block, CUipcMemHandle& handle) {
  if (!sharing->told.exchange(true)) tell_who_can_import(block);
  const std::lock_guard lock(sharing->mutex);
  if (sharing->post == 0) {
    sharing->secret = random_number();
    sharing->post = random_number();
    if (!open_post(sharing->post, descriptor_for)) sharing->post = 0;
  }
  if (sharing->post == 0) return CUDA_ERROR_OPERATING_SYSTEM;
  mark_exported(block.allocation.address);
  handle = std::bit_cast<CUipcMemHandle>(ticket_of(block));
  return CUDA_SUCCESS;
}

std::optional<CUresult> open_import(const CUipcMemHandle& handle, CUdeviceptr& address, StackId stack,
                                    const void* caller) {
  const auto ticket = std::bit_cast<Ticket>(handle);
  const auto context = ticket.magic == kMagic ? track_context(driver::current_context()) : nullptr;
  if (!context) return std::nullopt;
  std::unique_lock lock(sharing->mutex);
  if (ticket.post == sharing->post) return CUDA_ERROR_INVALID_CONTEXT;
  if (const auto known = reopen(ticket, *context)) {
    address = *known;
    return CUDA_SUCCESS;
  }
  lock.unlock();
  const auto pages = fetch_pages(ticket, context->device);
  if (!pages) return CUDA_ERROR_INVALID_HANDLE;
  address = pages->first + ticket.offset;
  const bool at_start = ticket.offset == 0 && ticket.page_bytes - ticket.bytes >= kTextureAlignment;
  const std::uint64_t slack = at_start ? 0 : pages->end() - address - ticket.bytes;
  state::add_allocation(
      {.address = address,
       .bytes = ticket.bytes,
       .memory = Memory::imported,
       .device = context->device,
       .context = context->handle,
       .stack = stack,
       .caller = caller,
       .guard = state::Guarding{pages->first, pages->end(), static_cast<std::uint16_t>(slack), at_start}});
  lock.lock();
  sharing->imports[address] = {ticket, *pages, context};
  return CUDA_SUCCESS;
}

std::optional<CUresult> close_import(CUdeviceptr address, StackId stack) {
  std::unique_lock lock(sharing->mutex);
  const auto found = sharing->imports.find(address);
  if (found == sharing->imports.end() || found->second.context->ended) return std::nullopt;
  if (--found->second.openings != 0) return CUDA_SUCCESS;
  const Import import = sharing->imports.extract(found).mapped();
  lock.unlock();
  // This is the wait of the program's own call, in which it frees memory.
  const driver::ContextScope scope(import.context->handle);
  const CUresult result = CT_DRIVER(cuCtxSynchronize)();
  if (result == CUDA_SUCCESS) drop(import);
  state::free_allocations(address, 1, state::next_tick(), stack);
  return result;
}

}  // namespace cudatrace::instrument::guard
