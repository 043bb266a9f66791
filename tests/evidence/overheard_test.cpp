#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "evidence/assertions.h"
#include "evidence/driver_objects.h"

namespace cudatrace::evidence {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Optional;

TEST(Assertions, OddNamesAndTextStayWhole) {
  EXPECT_THAT(
      parse_assertion("C:\\a:1b.cu:12: void ns::f(T) [with T = a::b]: block: [1,2,3], thread: [4,5,6] "
                      "Assertion `x && \"` failed. : block: [9\n\"` failed.\n"),
      Optional(FieldsAre("x && \"` failed. : block: [9\n\"", "C:\\a:1b.cu", 12,
                         "void ns::f(T) [with T = a::b]", ElementsAre(1, 2, 3), ElementsAre(4, 5, 6))));
  EXPECT_EQ(parse_assertion("a.py:3: block: [0,0,0], thread: [0,0,0] Assertion `` failed.\n").value().line,
            3);
  EXPECT_FALSE(parse_assertion("a.cu:3: f: block: [0,0], thread: [0,0,0] Assertion `x` failed.\n"));
}

TEST(Assertions, ThreadsInterleaveAmongOtherMessages) {
  const std::array threads = {std::this_thread::get_id(), std::thread::id()};
  PrintedAssertions printed;
  printed.add(threads[0], "a message\n");
  printed.add(threads[1], std::string(PrintedAssertions::kLongestLine + 1, 'x'));
  const std::string line = ".cu:1: f: block: [0,0,0], thread: [0,0,0] Assertion `a\nb` failed.\n";
  printed.add(threads[0], "first");
  printed.add(threads[1], "second");
  for (const char letter : line) {
    for (const auto thread : threads) printed.add(thread, std::string(1, letter));
  }
  ASSERT_EQ(printed.count(), 2);
  EXPECT_EQ(printed.kept()[0].file, "first.cu");
  EXPECT_EQ(printed.kept()[1].file, "second.cu");
  EXPECT_EQ(printed.kept()[1].text, "a\nb");
}

TEST(Assertions, AnotherPlaceIsKeptAfterThousands) {
  PrintedAssertions printed;
  for (int i = 0; i < 2000; ++i)
    printed.add({}, "a.cu:" + std::to_string(std::max(i, 1000)) +
                        ": f: block: [0,0,0], thread: [0,0,0] Assertion `x` failed.\n");
  EXPECT_EQ(printed.count(), 2000);
  ASSERT_EQ(printed.kept().size(), 16);
  EXPECT_EQ(printed.kept()[8].line, 1001);
}

class Objects : public testing::Test {
 protected:
  static constexpr nv::Handle kClient = 1, kDevice = 2, kEngine = 3, kDebugger = 4, kMemory = 5;
  static constexpr std::uint32_t kGpuMemory = 0x40, kRegisters = 0xc661;

  Objects() {
    objects.set_release("535.54.03");
    make(0, kClient);
    make(kClient, kDevice);
    make(kDevice, kEngine);
    const nv::DebuggerParameters parameters{0, kClient, kEngine};
    make(kClient, kDebugger, nv::kDebuggerType, &parameters);
    make(kDevice, kMemory, kGpuMemory);
    const std::array<std::uint64_t, 3> range{0x1000, 0x8000};
    objects.after(0, nv::kCreateRange, &range);
    map(kClient);
  }

  void map(nv::Handle client) {
    struct {
      nv::MapHead head{{0x2000, 0x4000}, 0x100};
      std::array<char, 1160> gpus{};
      nv::MapTail tail{0, kClient, kMemory};
    } request;
    request.tail.client = client;
    objects.after(0, nv::kMap, &request);
  }

  void make(nv::Handle parent, nv::Handle object, std::uint32_t type = 0, const void* parameters = nullptr) {
    const std::array<nv::Allocation, 2> request{
        {{{parent != 0 ? kClient : 0, parent, object}, type, parameters}}};
    objects.after(0, _IOWR(nv::kManager, nv::kAllocate, request), &request);
  }

  void free(nv::Handle object) {
    const std::array<nv::Handle, 4> request{kClient, kClient, object};
    objects.before(_IOWR(nv::kManager, nv::kFree, request), &request);
  }

  DriverObjects objects;
};

TEST_F(Objects, AHoleLeavesBothEnds) {
  const nv::RangeHead hole{0x3000, 0x1000};
  objects.before(nv::kUnmap, &hole);
  EXPECT_EQ(objects.mapping_at(0x2fff), (Range{0x2000, 0x1000}));
  EXPECT_FALSE(objects.mapping_at(0x3000));
  EXPECT_EQ(objects.mapping_at(0x4000), (Range{0x4000, 0x2000}));
  EXPECT_EQ(objects.window_at(0x4010).value().offset, 0x2110);
}

TEST_F(Objects, FreeingARangeTakesItsMappings) {
  const std::uint64_t start = 0x1000;
  objects.before(nv::kFreeRange, &start);
  EXPECT_FALSE(objects.mapping_at(0x2000));
}

TEST_F(Objects, AReusedHandleDoesNotReadForTheOldMapping) {
  EXPECT_TRUE(objects.window_at(0x2000));
  free(kMemory);
  make(kDevice, kMemory, kGpuMemory);
  EXPECT_TRUE(objects.mapping_at(0x2000));
  EXPECT_FALSE(objects.window_at(0x2000));
}

TEST_F(Objects, RegistersAndStrangersMemoryAreNotRead) {
  map(kClient + 100);
  EXPECT_FALSE(objects.window_at(0x2000));
  map(kClient);
  EXPECT_TRUE(objects.window_at(0x2000));
  make(kDevice, kMemory, kRegisters);
  map(kClient);
  EXPECT_FALSE(objects.window_at(0x2000));
}

TEST_F(Objects, ADebuggerGoesWithItsClient) {
  EXPECT_EQ(objects.debuggers().size(), 1);
  free(kClient);
  EXPECT_TRUE(objects.debuggers().empty());
}

}  // namespace
}  // namespace cudatrace::evidence
