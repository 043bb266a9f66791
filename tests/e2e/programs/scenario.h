// A test program holds many scenarios and runs the one that its first argument names.
// Comments such as CAUSE and RELATED at the end of a line mark where a report must point.
#pragma once

#include <cstdio>

#include <unistd.h>

struct Scenario {
  Scenario(const char* name, void (*body)());
};

#define SCENARIO(name)                                \
  static void name();                                 \
  static const Scenario name##_listed(#name, (name)); \
  static void name()

// Prints a value or a call's status, so that a traced run can be compared with a plain one.
#define SHOW(value) (std::printf("%s -> %ld\n", #value, static_cast<long>(value)), std::fflush(stdout))

// What follows the scenario's name on the command line.
const char* argument(int index = 0);
// Runs the function from the destructor of a static object that was made before any use of CUDA.
void at_static_destruction(void (*function)());
// Forks, runs the function in the child, and shows how the child ended.
void in_child(void (*function)());

inline void sleep_ms(int milliseconds) { usleep(milliseconds * 1000); }

// A GPU can take more than 100 ms to tell the host of a fault.
constexpr int kFaultArrivesMs = 700;
