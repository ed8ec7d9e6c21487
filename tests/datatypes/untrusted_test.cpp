// Whatever a program's DWARF and code hold, the analysis ends soon and in little memory.
#include "base/time.h"
#include "fixture.h"
#include "generator.h"

namespace bpfsamp::test {
namespace {

class Untrusted : public DataTypes {
 protected:
  // How many bytes of the code got a type.
  static size_t analyse(const std::string& path, const Extent& code) {
    const double start = thread_cpu_seconds();
    symbols::Symbolizer symbolizer(Detail::kFull);
    const std::vector<std::string> accesses = accesses_in(symbolizer, code_file(path), code);
    EXPECT_LT(thread_cpu_seconds() - start, kSanitized ? 60 : 10);
    EXPECT_LT(symbolizer.memory(), 64 * kMiB);
    return accesses.size() - std::ranges::count(accesses, "none");
  }
};

// BPFSAMP_SEEDS=N tries N times as many.
TEST_F(Untrusted, ChangedBytesInAnySection) {
  folder.write("app.cpp", generate_program(Language::kCpp, 1));
  in_folder(
      fmt::format("gcc -c {} && g++ -O2 -g -w app.cpp watcher.o -o app", source("watcher.c")));
  const std::string path = folder / "app";
  const std::string bytes = must(read_file(path));
  const Extent code = section_extent(path, ".text");
  const size_t whole = analyse(path, code);
  const char* seeds = getenv("BPFSAMP_SEEDS");
  std::mt19937 random(1);
  for (const char* name :
       {".debug_info", ".debug_abbrev", ".debug_loclists", ".debug_rnglists", ".text"}) {
    const Extent part = section_extent(path, name);
    size_t changed = 0;
    for (size_t round = 0; round < 12 * parse_number(seeds == nullptr ? "" : seeds).value_or(1);
         ++round) {
      changed +=
          analyse(folder.write("changed", mutated(bytes, part, random)), code) != whole ? 1 : 0;
    }
    EXPECT_GT(changed, 0U) << name;
  }
}

// Sixty unions, each of two of the one before, have 2^60 paths to one byte.
TEST_F(Untrusted, TypesWithEndlessPaths) {
  std::string text = "union u0 { long* a; long* b; };\n";
  for (int i = 1; i <= 60; ++i)
    text += fmt::format("union u{0} {{ union u{1} a, b; long double c; }};\n", i, i - 1);
  folder.write("app.c", text + "long f(union u60* p) { return **(long**)p; } int main(void) {}");
  if (!has_program("clang")) GTEST_SKIP() << "needs clang";
  in_folder("clang -O2 -g app.c -o app");
  EXPECT_EQ(analyse(folder / "app", symbol_extent(folder / "app", "f")), 0U);
}

TEST_F(Untrusted, AHugeFunctionIsLeftOutWithAWarning) {
  folder.write(
      "app.c",
      R"(long f(long* p) { __asm__(".fill 600000, 1, 0x90"); return *p; } int main(void) {})");
  in_folder("gcc -O2 -g app.c -o app");
  symbols::Symbolizer symbolizer(Detail::kFull);
  Extent end = symbol_extent(folder / "app", "f");
  end = {.size = 8, .offset = end.offset + end.size - 8};
  EXPECT_THAT(accesses_in(symbolizer, code_file(folder / "app"), end), IsEmpty());
  EXPECT_THAT(symbolizer.take_warnings(), ElementsAre(HasSubstr("too large")));
}

}  // namespace
}  // namespace bpfsamp::test
