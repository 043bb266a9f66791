// A subcommand of `cudatrace`. Each defines one Command at namespace scope, in its own file.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace cudatrace::tools {

// Thrown for bad input. The command prints the message and exits with 2.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Declares a subcommand's arguments. It spares each subcommand the parser's large header.
class Arguments {
 public:
  explicit Arguments(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& value, const std::string& help);
  // Stores "true" for the bare flag, and what follows an equals sign otherwise.
  void flag(const std::string& name, std::string& value, const std::string& help);
  // A name without dashes is positional.
  void option(const std::string& name, std::string& value, const std::string& help, bool required = false);
  void option(const std::string& name, int& value, const std::string& help, bool required = false);
  void option(const std::string& name, std::vector<std::string>& values, const std::string& help,
              bool required = false);
  // All that follows the options or `--`, untouched.
  void rest(const std::string& name, std::vector<std::string>& values, const std::string& help);

 private:
  CLI::App& app_;
};

struct Command {
  // Does the work, once the arguments are parsed, and returns the exit status.
  using Run = std::function<int()>;
  using Declare = Run (*)(Arguments&);

  // An empty description hides the subcommand from the help.
  Command(const char* name, const char* description, Declare declare);
};

// The path of libcudatrace.so. Throws BadInput if it is not there.
std::string library_path();
// Whether stdout is a terminal that wants colour.
bool use_colour();

}  // namespace cudatrace::tools
