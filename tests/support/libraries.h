#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace bpfsamp::test {

// A way to build tests/stacks/programs/libraries.c.
struct LibraryProgram {
  std::string name;
  std::string compiler;
  std::string flags;
  bool hides_tables = false;

  // False if this machine lacks what it needs.
  [[nodiscard]] bool build(const std::string& output) const;
};

[[nodiscard]] std::vector<LibraryProgram> library_programs();
inline void PrintTo(const LibraryProgram& program, std::ostream* out) { *out << program.name; }

}  // namespace bpfsamp::test
