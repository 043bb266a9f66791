#include "base/memory.h"

#include <array>
#include <string>

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cudatrace {
namespace {

constexpr std::size_t kPage = 4096;

bool stops_at_a_forbidden_page() {
  void* memory = mmap(nullptr, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto* bytes = static_cast<char*>(memory);
  bytes[2 * kPage - 1] = 'z';
  mprotect(bytes + 2 * kPage, kPage, PROT_NONE);
  const auto start = reinterpret_cast<std::uintptr_t>(memory);
  std::string copy(3 * kPage, '?');
  const bool stops = read_memory(start + 5, copy.data(), copy.size()) == 2 * kPage - 5 &&
                     copy[2 * kPage - 6] == 'z' && read_memory(start + 2 * kPage, copy.data(), 1) == 0;
  munmap(memory, 3 * kPage);
  return stops;
}

// As some container runtimes do.
bool refuse_process_vm_readv() {
  auto steps = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog filter{steps.size(), steps.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

TEST(Memory, AReadStopsAtAForbiddenPage) { EXPECT_TRUE(stops_at_a_forbidden_page()); }

TEST(Memory, AlsoWhereTheUsualSystemCallIsRefused) {
  EXPECT_EXIT(_exit(refuse_process_vm_readv() && stops_at_a_forbidden_page() ? 0 : 1),
              testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace cudatrace
