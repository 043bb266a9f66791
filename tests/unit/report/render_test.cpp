#include "report/render.h"

#include <random>

#include <gtest/gtest.h>

#include "base/text.h"
#include "log/parse.h"

namespace cudatrace::report {
namespace {

LoggedFrame native(const char* function, const char* module, Owner owner) {
  return {{.function = function, .module = module, .offset = 0x2f1c, .build_id = "ab12", .owner = owner}};
}

LoggedFrame python(const char* function, const char* file, int line, const char* own_source = nullptr) {
  const bool own = own_source != nullptr;
  return {{.function = function,
           .file = file,
           .line = line,
           .python = true,
           .owner = own ? Owner::user : Owner::framework},
          own,
          own ? own_source : ""};
}

FindingRecord embedding_fault() {
  std::vector<LoggedFrame> frames = {native("select_out", "/v/libtorch_cuda.so", Owner::framework)};
  frames.insert(frames.end(), 14, native("dispatch", "/v/libtorch_cpu.so", Owner::framework));
  frames.push_back(python("forward", "/v/site-packages/torch/nn/modules/sparse.py", 192));
  frames.push_back(python("<module>", "/job/train.py", 6, "hidden = embed(tokens)"));
  frames.push_back(native("__libc_start_main", "/lib/libc.so.6", Owner::system));
  const LoggedStack noticed({native("cublasCreate", "/v/libcublas.so.13", Owner::nvidia),
                             python("<module>", "/job/train.py", 7, "out = head(hidden)")});
  return {
      .number = FindingNumber{2},
      .finding = {.id = FindingId::gpu_fault,
                  .summary = "select failed an assertion (error 710)",
                  .fix = "Check the index.",
                  .launch = 3,
                  .configuration = LaunchFacts{.stream = "default", .grid = {1, 2, 3}, .node = 4},
                  .certainty = Certainty::exact,
                  .certainty_reason = "launch #2 had finished",
                  .details = {{"launch", "#3 on GPU 0"}, {"before it", "#1 fill"}, {"before it", "#2 scale"}},
                  .stack_label = "launched at",
                  .supersedes = {FindingNumber{1}}},
      .stack = LoggedStack(frames),
      .related = {{"noticed by", "cuMemAlloc. That call is not at fault.", noticed}}};
}

TEST(Text, FoldsTheFrameworkAndMarksTheUsersLine) {
  EXPECT_EQ(to_text(embedding_fault(), {"cudatrace[4182] "}),
            R"(cudatrace[4182] error gpu-fault: select failed an assertion (error 710)
  launched at  select_out   libtorch_cuda.so+0x2f1c
               … 14 frames in libtorch_cpu
               torch/nn/modules/sparse.py:192 in forward
             > train.py:6 in <module>             hidden = embed(tokens)
  launch       #3 on GPU 0
  before it    #1 fill
               #2 scale
  certainty    exact: launch #2 had finished
  noticed by   cuMemAlloc. That call is not at fault.
               train.py:7 in <module>             out = head(hidden)
  fix          Check the index.
)");
}

TEST(Text, ShowsTheFailedCall) {
  const Finding finding{
      .id = FindingId::api_error,
      .summary = "it failed",
      .fix = "Ask for less.",
      .call = FailedCall{
          "cudaMalloc", {{"size", "2 GiB"}}, 2, "cudaErrorMemoryAllocation", "no room", "cuMemAlloc"}};
  EXPECT_EQ(to_text(resolve(finding), {}), R"(error api-error: it failed
  call         cudaMalloc(size=2 GiB)
  returned     cudaErrorMemoryAllocation (2), from cuMemAlloc
  driver says  no room
  fix          Ask for less.
)");
  EXPECT_TRUE(to_json_line({}, resolve(finding))
                  .starts_with(R"({"type":"finding","id":"api-error","severity":"error",)"));
}

TEST(Text, ALongListOfSuspectsIsCut) {
  FindingRecord record;
  record.suspects.resize(20, {.text = "a kernel"});
  const std::string text = to_text(record, {});
  EXPECT_TRUE(contains(text, "8. a kernel\n               … and 12 more")) << text;
}

TEST(Text, CannotSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\n\xff\xc2\x9b é 训练"), R"(a\x1b[2J\x0d\x0a\xff\xc2\x9b é 训练)");
  EXPECT_EQ(clip("a训练", 5), "a训…");
}

TEST(Json, AFindingComesBackAsItWasWritten) {
  const Stamp stamp{4182, "abc", 17};
  const std::string line = to_json_line(stamp, embedding_fault());
  const auto parsed = tools::LineParser().parse(line);
  ASSERT_TRUE(parsed && parsed->record);
  EXPECT_EQ(to_json_line(parsed->stamp, *parsed->record), line);
}

TEST(Json, AnyBytesStayOneLineOfText) {
  const std::vector<std::string> pieces = {"\"", "\\",   "\n",       "\"stack\":[", "]",    "{",
                                           "}",  "\xff", "\xe8\xae", "é",           "\x1b", {'\0'}};
  std::mt19937 random(1);
  tools::LineParser parser;
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (int i = 0; i < 8; ++i) text += pieces[random() % pieces.size()];
    text = printable(text) + (round % 2 == 0 ? "" : text);
    const std::string line = to_json_line(
        {4182, "abc", 17}, FindingRecord{.finding = {.id = FindingId::api_error, .summary = text},
                                         .stack = LoggedStack({{{.function = text}}})});
    ASSERT_EQ(line.find('\n'), line.size() - 1);
    const auto parsed = parser.parse(line);
    ASSERT_TRUE(parsed && parsed->record) << line;
    const auto& record = std::get<FindingRecord>(*parsed->record);
    EXPECT_EQ(record.stack.frames().front().function, record.finding.summary);
    if (round % 2 == 0) {
      EXPECT_EQ(record.finding.summary, text);
    }
  }
}

TEST(Json, NoCutLineIsTakenForWhole) {
  const std::string line(trim(to_json_line({}, embedding_fault())));
  tools::LineParser parser;
  for (std::size_t size = 0; size < line.size(); size += 7) EXPECT_FALSE(parser.parse(line.substr(0, size)));
  EXPECT_FALSE(parser.parse(R"({"type":"finding","deep":)" + std::string(100'000, '[') +
                            std::string(100'000, ']') + "}"));
}

}  // namespace
}  // namespace cudatrace::report
