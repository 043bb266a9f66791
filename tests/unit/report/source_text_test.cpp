#include "report/source_text.h"

#include <gtest/gtest.h>

namespace cudatrace::report {
namespace {

std::string second_line(std::string_view source, const char* file) {
  return line_in(source, {.file = file, .line = 2, .python = std::string_view(file).ends_with(".py")});
}

TEST(SourceText, ALineSaysWhatItBeginsInside) {
  EXPECT_EQ(second_line("/* a\n b */ run();\n", "a.cu"), "/*…b */ run();");
  EXPECT_EQ(second_line("f(R\"x( )\" \nb)x\");", "a.cpp"), "R\"x(…b)x\");");
  EXPECT_EQ(second_line("f(\"a\\\r\nb\");\r\n", "a.c"), "\"…b\");");
  EXPECT_EQ(second_line("x = f'''a {g(\n1)} b'''", "a.py"), "f'''{…1)} b'''");
}

TEST(SourceText, WhatEndedAboveLeavesNoMark) {
  for (const char* above : {"// /* \"", "f(\"/*\", '\"', 1'000);", "#error don't"})
    EXPECT_EQ(second_line(std::string(above) + "\n  run();", "a.cu"), "run();") << above;
  EXPECT_EQ(second_line("x = \"'''\"  # \"\"\"\nrun()", "a.py"), "run()");
}

TEST(SourceText, ALineBeyondTheEndIsEmpty) { EXPECT_EQ(second_line("run()", "a.py"), ""); }

}  // namespace
}  // namespace cudatrace::report
