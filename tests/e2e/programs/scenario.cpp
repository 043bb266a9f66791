#include "scenario.h"

#include <cstdlib>
#include <map>
#include <string_view>

#include <sys/wait.h>

namespace {

std::map<std::string_view, void (*)()>& scenarios() {
  static std::map<std::string_view, void (*)()> all;
  return all;
}

char** arguments = nullptr;

struct LastObject {
  void (*function)() = nullptr;
  ~LastObject() {
    if (function != nullptr) function();
  }
};
LastObject last_object;

}  // namespace

Scenario::Scenario(const char* name, void (*body)()) { scenarios()[name] = body; }

const char* argument(int index) { return arguments[index]; }

void at_static_destruction(void (*function)()) { last_object.function = function; }

void in_child(void (*function)()) {
  const pid_t child = fork();
  if (child == 0) {
    function();
    _exit(0);
  }
  int child_status = -1;
  waitpid(child, &child_status, 0);
  SHOW(child_status);
}

int main(int count, char** words) {
  if (count < 2 || !scenarios().contains(words[1])) {
    std::fputs("usage: PROGRAM SCENARIO [ARGUMENT...], where the scenario is one of:\n", stderr);
    for (const auto& [name, body] : scenarios()) std::fprintf(stderr, "  %s\n", name.data());
    return 2;
  }
  arguments = words + 2;
  scenarios()[words[1]]();
}
