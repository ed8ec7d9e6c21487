#include "support/libraries.h"

#include <fmt/core.h>

#include "base/arch.h"
#include "support/hidden_tables.h"
#include "support/paths.h"
#include "support/process.h"

namespace bpfsamp::test {

bool LibraryProgram::build(const std::string& output) const {
  const std::string command =
      fmt::format("{} -O2 -fno-optimize-sibling-calls {} {} -o {}", compiler,
                  source_path("tests/stacks/programs/libraries.c"), flags, output);
  if (kHostArch != Arch::kX86 || shell(command).status != 0) return false;
  if (hides_tables) copy_without_tables(output, output);
  return true;
}

std::vector<LibraryProgram> library_programs() {
  // Debian's link to the kernel's headers for -m32 is in a package that cross compilers exclude.
  const std::string narrow = "gcc -m32 -idirafter /usr/include/x86_64-linux-gnu";
  return {{"Gmp", "gcc", "-DGMP -lgmp"},
          {"OpenBlas", "gcc", "-DOPENBLAS -lopenblas"},
          {"OpenSsl", "gcc", "-DOPENSSL -lcrypto"},
          {"X264", "gcc", "-DX264 -lx264"},
          {"MuslStatic", "musl-gcc", "-static"},
          {"MuslShared", "musl-gcc", ""},
          {"GlibcWithoutTables", "gcc", "-static", true},
          {"I386", narrow, ""},
          {"I386WithoutTables", narrow, "-static", true}};
}

}  // namespace bpfsamp::test
