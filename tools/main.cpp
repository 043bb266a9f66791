// The cudatrace command: parses the command line and runs one subcommand.
#include <cstdlib>
#include <cstring>
#include <map>

#include <fmt/core.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include "base/files.h"
#include "base/options.h"
#include "command.h"

namespace cudatrace::tools {
namespace {

constexpr int kBadInput = 2;

struct Registered {
  const char* description;
  Command::Declare declare;
};

std::map<std::string, Registered>& commands() {
  static std::map<std::string, Registered> all;
  return all;
}

int run(int argc, char** argv) {
  CLI::App app("Finds the cause of CUDA errors in unmodified programs.", "cudatrace");
  app.set_version_flag("--version", "cudatrace " CUDATRACE_VERSION);
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Command::Run> runs;
  for (const auto& [name, command] : commands()) {
    CLI::App* subcommand = app.add_subcommand(name, command.description);
    if (*command.description == '\0') subcommand->group("");
    Arguments arguments(*subcommand);
    runs[subcommand] = command.declare(arguments);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadInput;
  }
  const int status = runs.at(app.get_subcommands().front())();
  if (std::fflush(stdout) != 0)
    throw BadInput(fmt::format("cannot write the output: {}", std::strerror(errno)));
  return status;
}

}  // namespace

Command::Command(const char* name, const char* description, Declare declare) {
  commands().emplace(name, Registered{description, declare});
}

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
  app_.add_flag(name, value, help);
}

void Arguments::flag(const std::string& name, std::string& value, const std::string& help) {
  app_.add_flag(name, value, help);
}

void Arguments::option(const std::string& name, std::string& value, const std::string& help, bool required) {
  app_.add_option(name, value, help)->required(required)->transform(expand_home);
}

void Arguments::option(const std::string& name, int& value, const std::string& help, bool required) {
  app_.add_option(name, value, help)->required(required);
}

void Arguments::option(const std::string& name, std::vector<std::string>& values, const std::string& help,
                       bool required) {
  CLI::Option* option = app_.add_option(name, values, help)->required(required)->transform(expand_home);
  // A repeatable option takes one value each time, so that it does not swallow the positionals.
  if (name.starts_with('-')) option->allow_extra_args(false)->option_text("TEXT");
}

void Arguments::rest(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  app_.positionals_at_end();
  // An option that allows extra arguments splits a value such as "[a,b]". One that is still waiting
  // for its minimum takes each as it is.
  constexpr int kMoreThanAny = 1 << 24;
  app_.add_option(name, values, help)
      ->option_text("...")
      ->required()
      ->type_size(kMoreThanAny)
      ->expected(1, -1)
      ->allow_extra_args(false)
      ->take_all();
}

std::string library_path() {
  std::string path = folder_of(folder_of(executable_path())) + "/lib/libcudatrace.so";
  if (!path_exists(path)) throw BadInput(path + " is missing; install cudatrace again");
  return path;
}

bool use_colour() { return isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr; }

}  // namespace cudatrace::tools

int main(int argc, char** argv) {
  try {
    return cudatrace::tools::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "cudatrace: {}\n", error.what());
    return cudatrace::tools::kBadInput;
  }
}
