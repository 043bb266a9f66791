#include "processor/code.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <thread>
#include <vector>

#include <gnu/libc-version.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "base/loaded.h"
#include "base/text.h"

namespace cudatrace::processor {
namespace {

TEST(InstructionBytes, AgreeWithObjdumpOnAllOfLibc) {
  FILE* listing = popen(("objdump -d --insn-width=16 " + path_at(gnu_get_libc_version())).c_str(), "r");
  ASSERT_NE(listing, nullptr);
  std::size_t known = 0;
  std::size_t unknown = 0;
  for (std::array<char, 1024> line{}; std::fgets(line.data(), line.size(), listing) != nullptr;) {
    const std::vector<std::string> fields = split(line.data(), "\t");
    if (fields.size() != 3) continue;
    std::vector<std::uint8_t> bytes;
    std::istringstream digits(fields[1]);
    for (unsigned byte = 0; digits >> std::hex >> byte;) bytes.push_back(byte);
    if (bytes.front() == 0x9B) continue;  // objdump joins a wait to the next instruction
    const std::size_t size = bytes.size();
    bytes.resize(size + 16);
    const std::size_t found = instruction_bytes(bytes);
    ++(found == 0 ? unknown : known);
    ASSERT_TRUE(found == 0 || found == size) << line.data();
    ASSERT_EQ(instruction_bytes(Code(bytes).first(size - 1)), 0U) << line.data();
  }
  pclose(listing);
  EXPECT_GT(known, 100'000U);
  EXPECT_LT(unknown, 10U);
}

TEST(RedirectCall, IsSafeAtEachAlignmentWhileAThreadRunsIt) {
  auto* page = static_cast<std::uint8_t*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Far enough on either side that every byte of the distance changes.
  const std::array<std::uint8_t*, 2> targets = {page, page + 3001};
  std::memset(page, 0xCC, 4096);
  std::memcpy(targets[0], "\xB8\x00\x00\x00\x00\xC3", 6);
  std::memcpy(targets[1], "\xB8\x01\x00\x00\x00\xC3", 6);
  for (std::uint8_t* at = page + 1024 - 6; at <= page + 1024; ++at) {
    const auto call = reinterpret_cast<int (*)()>(at);
    *at = 0xE9;
    redirect_call(at, targets[0]);
    std::atomic<bool> done = false;
    std::thread runner([&] {
      while (!done) EXPECT_LE(call(), 1);
    });
    for (int turn = 0; turn < 20'000; ++turn) {
      redirect_call(at, targets.at(turn % 2));
      EXPECT_EQ(call(), turn % 2);
    }
    done = true;
    runner.join();
  }
}

}  // namespace
}  // namespace cudatrace::processor
