#include <dlfcn.h>

#include <cstdlib>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

// For each address, "file:line" of every frame, outermost first.
std::vector<std::string> addr2line_places(const std::string& path, const Extent& code) {
  const std::string text = output_of(fmt::format(
      "seq {} {} | xargs printf '%x\\n' | addr2line -ais -e {} | sed 's/ (discriminator.*//'",
      code.address, code.address + code.size - 1, path));
  std::vector<std::string> places;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("0x")) {
      places.emplace_back();
    } else if (!line.ends_with(":?") && !line.ends_with(":0")) {
      places.back().insert(0, std::string(line) + ' ');
    }
  }
  return places;
}

TEST_F(Names, InlinedFramesAndLinesByDefault) {
  for (const std::string name :
       {"bfd_pie", "bfd_fixed", "lld_pie", "lld_fixed", "two_segments", "shared_dwarf"}) {
    const Extent hot =
        symbol_extent(program(name), "hot_a", name == "two_segments" ? ".far" : ".text");
    const CodeFile file = code_file(program(name));
    EXPECT_THAT(describe_all(names, file, hot), Contains(hot_loop())) << name;
    EXPECT_THAT(names.locate(file, hot.offset).frames[0].source,
                testing::MatchesRegex("/.*/programs/hot.c"));
  }
}

TEST_F(Names, EveryByteOfOptimizedCppAgreesWithAddr2line) {
  for (const char* name : {"templates_gcc", "templates_clang"}) {
    const CodeFile file = code_file(program(name));
    const Extent code = symbol_extent(file.path, "_ZN4shop6BasketIlE5totalEi");
    const std::vector<std::string> expected = addr2line_places(file.path, code);
    ASSERT_EQ(expected.size(), code.size);
    size_t deepest = 0;
    for (uint64_t i = 0; i < code.size; ++i) {
      const Location location = names.locate(file, code.offset + i);
      std::string places;
      for (const binary::SourceFrame& frame : location.frames) {
        if (frame.line == 0) continue;
        places +=
            fmt::format("{}:{} ", frame.source.substr(frame.source.rfind('/') + 1), frame.line);
      }
      ASSERT_EQ(places, expected[i]) << name << " at " << i;
      ASSERT_EQ(location.frames[0].function, "shop::Basket<long>::total");
      deepest = std::max(deepest, location.frames.size());
    }
    EXPECT_GT(deepest, 4U);
    EXPECT_THAT(describe_all(names, file, code), Contains(HasSubstr("> std::map<int, long, ")));
  }
}

TEST_F(Names, FunctionsAndInlinedCallsHaveTheLinesWhereTheyStart) {
  for (const char* name : {"bfd_pie", "lld_pie", "shared_dwarf", "split_dwarf"}) {
    const CodeFile file = code_file(program(name));
    const Extent hot = symbol_extent(file.path, "hot_a");
    std::map<std::string, uint32_t> starts;
    for (uint64_t i = 0; i < hot.size; ++i) {
      for (const binary::SourceFrame& frame : names.locate(file, hot.offset + i).frames)
        starts[frame.function] = frame.start_line;
    }
    EXPECT_EQ(starts["hot_a"], marked_line("hot.c", "hot") - 1) << name;
    EXPECT_EQ(starts["between"], marked_line("hot.c", "between") - 1) << name;
    EXPECT_EQ(starts["innermost"], marked_line("hot.c", "innermost") - 1) << name;
  }
}

TEST_F(Names, ThePackagedDwarfOfLibcIsReadOnlyOnRequest) {
  Dl_info libc;
  ASSERT_NE(dladdr(dlsym(RTLD_NEXT, "qsort"), &libc), 0);
  const std::string id = build_id(libc.dli_fname);
  const std::string debug =
      fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
  if (access(debug.c_str(), R_OK) != 0) GTEST_SKIP() << "needs libc6-dbg";
  const CodeFile file = code_file(libc.dli_fname);
  const Extent text = section_extent(file.path, ".text");
  const uint64_t offset =
      *parse_digits(output_of("nm " + debug + " | awk '$3 == \"_int_malloc\" {print $1}'"), 16) -
      text.address + text.offset;
  EXPECT_EQ(describe(names.locate(file, offset)), "_int_malloc");
  EXPECT_LT(names.memory(), kMiB);
  EXPECT_THAT(describe(Symbolizer(Detail::kFull).locate(file, offset)),
              StartsWith("_int_malloc malloc.c:"));
}

}  // namespace
}  // namespace bpfsamp::test
