// Overrides virtual methods of one object of another library, whose layout changes between releases.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/loaded.h"
#include "processor/calls.h"

namespace cudatrace::interpose {

// A copy of an object's virtual table, with each slot named by the symbol table of the object's file.
class VirtualMethods {
 public:
  // `type` is the mangled name of the class, as it stands between "_ZTVN" and "E". Empty unless the file
  // lists that class's table, and the object points at it.
  static std::optional<VirtualMethods> of(void* object, std::string_view type);

  // `pattern` is a shell pattern for the rest of the method's mangled name, which vouches for its parameters.
  // Returns the method that `ours` takes the place of, or null unless exactly one fits.
  ShortFunction replace(const char* pattern, void* ours);
  // From now on, and for good, the object uses the copy.
  void install() const;

 private:
  struct Method {
    std::string name;
    std::size_t slot = 0;
  };

  void* object_ = nullptr;
  std::vector<Word> table_;
  std::vector<Method> methods_;
};

}  // namespace cudatrace::interpose
