#include <set>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

TEST_F(Names, EveryLayoutNamesTheFirstAndLastByteOfItsFunctions) {
  for (const std::string name :
       {"bfd_pie", "bfd_fixed", "bfd_static", "lld_pie", "lld_fixed", "two_segments"}) {
    const CodeFile file = code_file(program(name));
    for (const std::string function : {"hot_a", "is_over", "main"}) {
      const bool far = name == "two_segments" && function == "hot_a";
      const Extent code = symbol_extent(file.path, function, far ? ".far" : ".text");
      EXPECT_EQ(names.function(file, code.offset), function) << name;
      EXPECT_EQ(names.function(file, code.offset + code.size - 1), function) << name;
      EXPECT_NE(names.function(file, code.offset + code.size), function) << name;
      EXPECT_EQ(names.locate(file, code.offset).frames.at(0).function, function);
    }
    EXPECT_EQ(file.summary.build_id, build_id(file.path));
  }
  EXPECT_THAT(names.take_warnings(), IsEmpty());
}

TEST_F(Names, AliasesLabelsGapsAndVersions) {
  const CodeFile file = code_file(program("shapes"));
  const uint64_t start = section_extent(file.path, ".text").offset;
  const auto at = [&](uint64_t position) { return names.function(file, start + position); };
  EXPECT_EQ(at(0), "write");
  EXPECT_EQ(at(16), fmt::format("shapes+{:#x}", start + 16));
  EXPECT_EQ(at(32 + 10), "outer");
  EXPECT_EQ(at(32 + 16), "nested");
  EXPECT_EQ(at(32 + 32), "outer");
  EXPECT_EQ(at(80 + 31), "without_size");
  EXPECT_EQ(at(112), "versioned");
}

TEST_F(Names, StrippedCodeGetsOneNamePerFunction) {
  const Extent hot = hot_code();
  EXPECT_THAT(hot_places(code_file(program("stripped"))),
              testing::Each(fmt::format("stripped+{:#x}", hot.offset)));
}

TEST_F(Names, AStrippedLibraryNamesItsExportsAndGuessesNoOthers) {
  output_of("strip -o " + root / "lib.so " + program("libhot.so"));
  const CodeFile file = code_file(root / "lib.so");
  EXPECT_EQ(names.function(file, symbol_extent(program("libhot.so"), "hot_a").offset + 1), "hot_a");
  const uint64_t hidden = symbol_extent(program("libhot.so"), "is_over").offset;
  EXPECT_EQ(names.function(file, hidden + 1), fmt::format("lib.so+{:#x}", hidden));
}

TEST_F(Names, A32BitLibrary) {
  const CodeFile file = code_file(program("i386.so"));
  EXPECT_EQ(names.function(file, symbol_extent(file.path, "caller").offset + 1), "caller");
}

TEST_F(Names, PltStubsAgreeWithObjdump) {
  for (const char* name : {"bfd_pie", "bfd_fixed", "lld_pie", "templates_gcc"}) {
    const CodeFile file = code_file(program(name));
    const std::string stubs =
        output_of("objdump -dFC " + file.path +
                  R"( | sed -nE 's/^[0-9a-f]+ <([a-z_]+@plt)> \(File Offset: (.*)\):$/\1 \2/p')");
    ASSERT_THAT(stubs, HasSubstr("@plt")) << name;
    for (const std::string_view line : split(stubs, '\n')) {
      const auto fields = split(line, ' ');
      EXPECT_EQ(names.function(file, *parse_number(fields.at(1))), fields[0]) << name;
      EXPECT_EQ(names.function(file, *parse_number(fields.at(1)) + 5), fields[0]) << name;
    }
  }
}

TEST_F(Names, PltStubsOfArm64AndOfBranchProtection) {
  for (const auto& [name, section, header] : {std::tuple{"arm64.so", ".plt", 32},
                                              {"arm64_bti.so", ".plt", 32},
                                              {"x86_ibt.so", ".plt.sec", 0}}) {
    const CodeFile file = code_file(program(name));
    const Extent table = section_extent(file.path, section);
    const uint64_t size = (table.size - header) / 2;
    const uint64_t first = table.offset + header;
    EXPECT_THAT(describe_all(names, file, {0, size, first}), testing::Each("first@plt")) << name;
    EXPECT_THAT(describe_all(names, file, {0, size, first + size}), testing::Each("second@plt"))
        << name;
  }
}

TEST_F(Names, StubsOfIndirectFunctionsInAStaticProgram) {
  const CodeFile file = code_file(program("bfd_static"));
  EXPECT_THAT(describe_all(names, file, section_extent(file.path, ".plt")), Contains("strlen@plt"));
}

TEST_F(Names, VariablesInDataAndBss) {
  for (const auto& [name, lowest] : {std::pair{"bfd_pie", 0}, {"bfd_fixed", 0x400000}}) {
    const CodeFile file = code_file(program(name));
    for (const char* variable : {"table_in_data", "buffer_in_bss"}) {
      const Extent data = symbol_extent(file.path, variable);
      EXPECT_EQ(names.variable(file, data.address - lowest), variable);
      EXPECT_EQ(names.variable(file, data.address - lowest + data.size - 1), variable);
      EXPECT_NE(names.variable(file, data.address - lowest + data.size), variable);
    }
    EXPECT_EQ(names.variable(file, symbol_extent(file.path, "main").address - lowest), "");
  }
}

TEST_F(Names, TheVdsoNamesTheTargetOfAnExportedJump) {
  const std::string source = root.write("vdso.s", R"(
	.globl __vdso_time
	.type __vdso_time, @function
	.weak time
	.set time, __vdso_time
__vdso_time:
	{disp32} jmp work
	.size __vdso_time, . - __vdso_time
	.size time, . - __vdso_time
work:	.cfi_startproc
	.skip 32
	.cfi_endproc
)");
  if (shell("gcc -dumpmachine | grep x86_64").status != 0) GTEST_SKIP() << "needs an x86 assembler";
  output_of(fmt::format("gcc -nostdlib -shared -s -o {} {}", root / "[vdso]", source));
  const CodeFile file = code_file("[vdso]", root / "");
  EXPECT_THAT(describe_all(names, file, section_extent(root / "[vdso]", ".text")),
              testing::Each("__vdso_time"));
}

TEST_F(Names, StrippedGoAgreesWithGosOwnTool) {
  if (!has_program("go")) GTEST_SKIP() << "needs go";
  for (const std::string mode : {"", "-buildmode=pie"}) {
    const std::string whole = build_go(root, "whole", mode);
    output_of(fmt::format("strip -o {} {}", root / "stripped", whole));
    Extent hot = symbol_extent(whole, "main.hot");
    hot.offset = hot.address - section_extent(whole, ".text").address +
                 section_extent(root / "stripped", ".text").offset;
    const CodeFile file = code_file(root / "stripped");
    EXPECT_EQ(names.function(file, hot.offset), "main.hot");
    EXPECT_THAT(
        describe_all(names, file, hot),
        Contains(fmt::format("main.hot spin.go:{} > main.mix spin.go:{}",
                             marked_line("spin.go", "hot"), marked_line("spin.go", "mix"))));

    if (!mode.empty()) continue;  // The tool cannot read it.
    const Extent large = symbol_extent(whole, "runtime.mallocgc");
    const std::string lines = output_of(
        fmt::format("seq {} 7 {} | xargs printf '%x\\n' | go tool addr2line {} | sed -n 's|.*/||p'",
                    large.address, large.address + large.size - 1, whole));
    uint64_t offset = large.address - hot.address + hot.offset;
    for (const std::string_view line : split(lines, '\n')) {
      EXPECT_THAT(
          describe(names.locate(file, offset)),
          testing::AllOf(StartsWith("runtime.mallocgc "), testing::EndsWith(std::string(line))));
      offset += 7;
    }
    EXPECT_GT(lines.size(), 300U);
  }
}

TEST_F(Names, WithoutSectionHeadersExportsAndStubsKeepTheirNames) {
  std::vector<std::string> paths;
  for (const char* options : {"-Wl,--hash-style=sysv", "-Wl,--hash-style=gnu", "-fuse-ld=lld",
                              "-fcf-protection -Wl,-z,ibtplt"}) {
    paths.push_back(root / std::to_string(paths.size()));
    output_of(fmt::format("gcc -O1 -s -shared -fpic -DHOT=hot_a {} -o {} {} {}", options,
                          paths.back(), program_source("hot.c"), program_source("spin.c")));
  }
  for (const char* name : {"arm64.so", "arm64_bti.so", "i386.so", "bfd_fixed", "templates_gcc"}) {
    paths.push_back(root / name);
    output_of(fmt::format("llvm-strip -o {} {}", paths.back(), program(name)));
  }
  for (const std::string& path : paths) {
    const CodeFile whole = code_file(path);
    const CodeFile bare = code_file(without_sections(path));
    const auto real_name = [&](const CodeFile& file, uint64_t offset) {
      const std::string name = names.function(file, offset);
      return name.find("+0x") == std::string::npos ? name : "";
    };
    std::set<std::string> seen;
    for (const binary::ElfSummary::Segment& code : whole.summary.code) {
      for (uint64_t offset = code.offset; offset < code.offset + code.size; ++offset) {
        const std::string expected = real_name(whole, offset);
        ASSERT_EQ(real_name(bare, offset), expected) << path << " at " << offset;
        seen.insert(expected);
      }
    }
    EXPECT_GT(seen.size(), 1U) << path;
  }
  EXPECT_THAT(names.take_warnings(), IsEmpty());
}

}  // namespace
}  // namespace bpfsamp::test
