#include "processor/code.h"

#include <array>
#include <cstdio>
#include <sstream>
#include <thread>
#include <vector>

#include <gnu/libc-version.h>
#include <gtest/gtest.h>

#include "base/code_pages.h"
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

// The jump's distance lies across two cache lines, where writing in place tears it.
extern "C" const std::uint8_t straddling_jump[];
asm(".pushsection .text; .balign 64; .skip 61, 0xcc; straddling_jump: .byte 0xe9; .long 0; .popsection");

TEST(ReplaceCode, IsSafeWhileAThreadRunsIt) {
  const std::array<int (*)(), 2> targets = {[] { return 0; }, [] { return 1; }};
  const LoadedFile file = loaded_file_at(straddling_jump).value();
  const auto lead_to = [&](int (*target)()) {
    return replace_code(file, {straddling_jump, kCallBytes}, [&](std::uint8_t* copy) {
      redirect_call(copy, straddling_jump, reinterpret_cast<const void*>(target));
    });
  };
  const auto call = reinterpret_cast<int (*)()>(const_cast<std::uint8_t*>(straddling_jump));
  ASSERT_TRUE(lead_to(targets[0]));
  std::jthread runner([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) ASSERT_LE(call(), 1);
  });
  for (int turn = 0; turn < 5000; ++turn) {
    ASSERT_TRUE(lead_to(targets.at(turn % 2)));
    ASSERT_EQ(call(), turn % 2);
  }
}

}  // namespace
}  // namespace cudatrace::processor
