// DWARF that is split off or compressed must tell what the same build tells when it is not.
#include <random>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

class OtherDwarf : public Names {
 protected:
  void in_root(const std::string& script) const {
    output_of("cd " + root.path() + " && " + script);
  }

  // Two units, so that the second one's tables do not start at 0.
  void build(const std::string& name, const std::string& compiler) const {
    in_root(
        fmt::format("{1} -O2 -x c -DHOT=hot_a -c {2} -o {0}1.o && {1} -O2 -c {3} -o {0}2.o && "
                    "g++ {0}1.o {0}2.o -o {0}",
                    name, compiler, program_source("hot.c"), program_source("templates.cpp")));
  }

  // Of every byte of code, with the lines where its functions start.
  static std::vector<std::string> places(const std::string& path, const std::string& root = "") {
    Symbolizer full(Detail::kFull);
    const CodeFile file = code_file(path, root);
    const Extent code = section_extent(root + path, ".text");
    std::vector<std::string> all;
    for (uint64_t i = 0; i < code.size; ++i) {
      const Location location = full.locate(file, code.offset + i);
      if (location.frames[0].function.find("+0x") != std::string::npos) continue;
      std::string& text = all.emplace_back(describe(location));
      for (const binary::SourceFrame& frame : location.frames)
        text += fmt::format(" @{}", frame.start_line);
    }
    EXPECT_THAT(full.take_warnings(), IsEmpty()) << path;
    return all;
  }
};

TEST_F(OtherDwarf, SplitIntoFilesOrAPackage) {
  for (const std::string compiler :
       {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5",
        "gcc -gdwarf-5 -fdebug-types-section", "clang -gdwarf-5 -ffunction-sections"}) {
    SCOPED_TRACE(compiler);
    build("whole", compiler);
    const std::vector<std::string> expected = places(root / "whole");
    ASSERT_THAT(expected, Contains(StartsWith(hot_loop())));
    build("split", compiler + " -gsplit-dwarf");
    EXPECT_EQ(places(root / "split"), expected);

    // binutils packs only DWARF 4.
    const std::string packer = compiler == "gcc -gdwarf-4" ? "dwp" : "llvm-dwp";
    in_root(packer + " -o split.dwp split1.dwo split2.dwo && rm *.dwo");
    EXPECT_EQ(places(root / "split"), expected);
    in_root("rm split.dwp");
  }
}

TEST_F(OtherDwarf, SplitFilesAreLookedForOnlyInTheRootAndMustBeOfTheBuild) {
  build("app", "gcc -g -gsplit-dwarf");
  const std::vector<std::string> expected = places(root / "app");
  const Extent hot = symbol_extent(root / "app", "hot_a");
  const auto expect_only_lines = [&] {
    Symbolizer full(Detail::kFull);
    EXPECT_THAT(describe_all(full, code_file("/bin/app", root / "container"), hot),
                Contains(fmt::format("hot_a hot.c:{}", marked_line("hot.c", "innermost"))));
    EXPECT_THAT(full.take_warnings(), ElementsAre(HasSubstr("a .dwo file is missing")));
  };
  in_root("mkdir -p container/bin && cp app container/bin");
  expect_only_lines();
  in_root("cp app2.dwo container/bin/app1.dwo");
  expect_only_lines();
  in_root("cp *.dwo container/bin");
  EXPECT_EQ(places("/bin/app", root / "container"), expected);
}

TEST_F(OtherDwarf, CorruptSplitFilesCostOnlyInlinedCalls) {
  for (const char* version : {"4", "5"}) {
    build("app", std::string("clang -gsplit-dwarf -gdwarf-") + version);
    in_root("llvm-dwp -o app.dwp app1.dwo app2.dwo && rm *.dwo");
    const std::string original = must(read_file(root / "app.dwp"));
    const Extent hot = symbol_extent(root / "app", "hot_a");
    std::vector<Extent> parts;
    for (const char* name : {".debug_cu_index", ".debug_info.dwo", ".debug_abbrev.dwo"})
      parts.push_back(section_extent(root / "app.dwp", name));
    for (uint64_t seed = 0; seed < 150; ++seed) {
      std::mt19937 random(seed);
      Extent part = parts[seed % parts.size()];
      part.size = std::min<uint64_t>(part.size, 400);  // The first unit's.
      root.write("app.dwp", mutated(original, part, random));
      Symbolizer fresh(Detail::kCheap);
      ASSERT_THAT(describe_all(fresh, code_file(root / "app"), hot),
                  testing::Each(StartsWith("hot_a")))
          << seed;
    }
  }
}

TEST_F(OtherDwarf, CompressedInEveryWay) {
  const std::vector<std::string> expected = places(program("templates_gcc"));
  for (const std::string method : {"zlib", "zlib-gnu", "zstd"}) {
    in_root(fmt::format("objcopy --compress-debug-sections={0} {1} {0}", method,
                        program("templates_gcc")));
    EXPECT_EQ(places(root / method), expected) << method;
  }
  std::string bytes = must(read_file(root / "zstd"));
  ++bytes[section_extent(root / "zstd", ".debug_info").offset + offsetof(Elf64_Chdr, ch_size)];
  Symbolizer full(Detail::kFull);
  EXPECT_EQ(describe(full.locate(code_file(root.write("lying", bytes)),
                                 symbol_extent(root / "zstd", "main").offset)),
            "main");
  EXPECT_THAT(full.take_warnings(), ElementsAre(HasSubstr("cannot be inflated")));
}

}  // namespace
}  // namespace bpfsamp::test
