// With the Go that is on the PATH.
#include "binary/go_table.h"
#include "bpfsamp/unwind_rule.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

class GoNames : public Names {
 protected:
  void SetUp() override {
    if (!has_program("go")) GTEST_SKIP() << "needs go";
  }

  binary::GoTable table_of(const std::string& path) {
    file_ = code_file(path);
    return binary::GoTable::read(must(binary::ElfFile::open(file_.fd.get()))).value();
  }

  // Of a member of one of the runtime's structs, by the program's DWARF.
  static uint64_t member_offset(const std::string& path, const std::string& type,
                                const std::string& member) {
    return parse_number(output_of(fmt::format(
                            "llvm-dwarfdump -c -n runtime.{} {} | grep -A1 -m1 '(\"{}\")' | "
                            "sed -n 's/.*location.*(\\(.*\\))/\\1/p'",
                            type, path, member)))
        .value();
  }

 private:
  CodeFile file_;
};

TEST_F(GoNames, FromEveryLinkerStrippedAndWithoutSectionHeaders) {
  const std::string inlined =
      fmt::format("main.hot spin.go:{} > main.mix spin.go:{}", marked_line("spin.go", "hot"),
                  marked_line("spin.go", "mix"));
  std::vector<std::string> modes{"", "-buildmode=pie"};
  for (const std::string linker : {"bfd", "gold", "lld"}) {
    modes.push_back("-buildmode=pie -ldflags='-linkmode=external -extldflags=-fuse-ld=" + linker +
                    "'");
  }
  for (const std::string& mode : modes) {
    const std::string whole = build_go(root, "whole", mode);
    output_of(fmt::format("strip -o {} {}", root / "stripped", whole));
    Extent hot = symbol_extent(whole, "main.hot");
    hot.offset = hot.address - section_extent(whole, ".text").address +
                 section_extent(root / "stripped", ".text").offset;
    for (const std::string& path : {root / "stripped", without_sections(root / "stripped")}) {
      EXPECT_THAT(describe_all(names, code_file(path), hot), Contains(inlined)) << path << mode;
    }
  }
}

TEST_F(GoNames, StartLinesOfFunctionsAndInlinedCalls) {
  if (!go_has_pgo()) GTEST_SKIP() << "needs Go 1.20 or later";
  const std::string path = build_go(root, "spin", "-ldflags=-w");
  const Extent hot = symbol_extent(path, "main.hot");
  const CodeFile file = code_file(path);
  std::map<std::string, uint32_t> starts;
  for (uint64_t i = 0; i < hot.size; ++i) {
    for (const binary::SourceFrame& frame : names.locate(file, hot.offset + i).frames)
      starts[frame.function] = frame.start_line;
  }
  EXPECT_THAT(starts, ElementsAre(testing::Pair("main.hot", marked_line("spin.go", "hot") - 2),
                                  testing::Pair("main.mix", marked_line("spin.go", "mix") - 1)));
}

TEST_F(GoNames, MorestackTellsWhereTheGoroutineGoesOn) {
  setenv("GOARCH", "amd64", 1);
  const std::string path = build_go(root, "spin", "");
  unsetenv("GOARCH");
  const auto frames =
      table_of(path).frames_from(symbol_extent(path, "runtime.morestack.abi0").address);
  ASSERT_EQ(frames.size(), 2U);
  EXPECT_EQ(frames[0].size, 0);
  EXPECT_FALSE(frames[0].switches_stack);
  EXPECT_EQ(fmt::format("{:#x}", frames[0].end),
            output_of("go tool objdump -s '^runtime.morestack.abi0$' " + path +
                      " | awk 'moved {print $2; exit} /MOVQ.*, SP/ {moved = 1}'"));
  EXPECT_EQ(frames[1].curg_offset, member_offset(path, "m", "curg"));
  EXPECT_EQ(G_THREAD, member_offset(path, "g", "m"));
  const uint64_t sched = member_offset(path, "g", "sched");
  EXPECT_EQ(G_SAVED_SP, sched + member_offset(path, "gobuf", "sp"));
  EXPECT_EQ(G_SAVED_PC, sched + member_offset(path, "gobuf", "pc"));
}

// By Go's disassembler, a check ends with the first branch of a function that calls morestack.
TEST_F(GoNames, TheStackCheckOfEveryFunctionEndsWhereGoSays) {
  for (const char* arch : {"amd64", "arm64"}) {
    setenv("GOARCH", arch, 1);
    const std::string path = build_go(root, "spin", "");
    unsetenv("GOARCH");
    const binary::GoTable table = table_of(path);
    const std::string functions = output_of("go tool objdump " + path + R"( | awk '
      function end() { if (entry) print entry, (grows ? past : entry), name }
      /^TEXT/ { end(); name = $2; entry = past = grows = branched = 0; next }
      !entry { entry = $2 }
      branched && !past { past = $2 }
      $4 == "JBE" || $4 == "BLS" { branched = 1 }
      past && /CALL runtime.morestack[._]/ { grows = 1 }
      END { end() }')");
    size_t checks = 0;
    for (const std::string_view line : split(functions, '\n')) {
      const auto fields = split(line, ' ');
      const uint64_t entry = parse_number(fields.at(0)).value();
      const uint64_t past = parse_number(fields.at(1)).value();
      EXPECT_EQ(table.past_stack_check(entry), past) << arch << ' ' << line;
      checks += past != entry ? 1 : 0;
    }
    EXPECT_GT(checks, 500U) << arch;
  }
}

}  // namespace
}  // namespace bpfsamp::test
