#include <set>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

class Cases : public DataTypes {
 protected:
  void build(const std::string& command) const {
    in_folder(fmt::format("{} -O2 -g {} {} -o app", command, source("cases.cpp"),
                          source("elsewhere.cpp")));
  }
  std::set<std::string> accesses_of(const CodeFile& file, const std::string& function) {
    const std::vector<std::string> all =
        accesses_in(symbolizer, file, extent_of(file.path, function));
    return {all.begin(), all.end()};
  }
  // The code lies at the same offset as its address.
  Extent extent_of(const std::string& path, const std::string& function) {
    if (listing.empty()) listing = '\n' + output_of("nm -P " + path);
    Extent extent;
    std::istringstream(
        listing.substr(listing.find('\n' + function + " T ") + function.size() + 4)) >>
        std::hex >> extent.offset >> extent.size;
    return extent;
  }
  void expect_all_as_commented() {
    const CodeFile file = code_file(folder / "app");
    const std::string text = must(read_file(source("cases.cpp")));
    size_t cases = 0;
    for (size_t at = text.find("extern \"C\"");
         (at = text.find("\n// ", at + 1)) != std::string::npos; ++cases) {
      const size_t end = text.find('\n', at + 1);
      const size_t bracket = text.find('(', end);
      const size_t name = text.rfind(' ', bracket) + 1;
      std::set<std::string> expected;
      for (const std::string_view each :
           split(std::string_view(text).substr(at + 4, end - at - 4), ';'))
        expected.emplace(trim(each));
      EXPECT_EQ(accesses_of(file, text.substr(name, bracket - name)), expected)
          << text.substr(name, bracket - name);
    }
    EXPECT_GT(cases, 25U);
    EXPECT_THAT(symbolizer.take_warnings(), IsEmpty());
  }

  std::string listing;
  symbols::Symbolizer symbolizer{Detail::kFull};
};

TEST_F(Cases, Gcc) {
  build("g++ -fno-ipa-icf");
  expect_all_as_commented();
}

TEST_F(Cases, Clang) {
  if (!has_program("clang++")) GTEST_SKIP() << "needs clang++";
  build("clang++ -fstandalone-debug");
  expect_all_as_commented();
}

TEST_F(Cases, TypesThatDwzHasMovedToAnotherFile) {
  if (!has_program("dwz")) GTEST_SKIP() << "needs dwz";
  build("g++ -fno-ipa-icf");
  in_folder(fmt::format("cp app twin && dwz -m {} app twin", folder / "common"));
  expect_all_as_commented();
}

TEST_F(Cases, ALibraryReachesItsGlobalsThroughTheOffsetTable) {
  build("g++ -fPIC -shared");
  EXPECT_THAT(accesses_of(code_file(folder / "app"), "global_of_another_unit"),
              ElementsAre("none", "struct Remote used"));
}

TEST_F(Cases, AFileWithoutDwarfSaysSo) {
  in_folder(fmt::format("gcc -O2 {} -o app", source("sharing.c")));
  EXPECT_THAT(accesses_of(code_file(folder / "app"), "check"), IsEmpty());
  EXPECT_THAT(symbolizer.take_warnings(), ElementsAre(HasSubstr("build it with -g")));
}

TEST_F(Cases, LinesReadNoTypes) {
  build("g++");
  const CodeFile file = code_file(folder / "app");
  Symbolizer lines(Detail::kFull);
  EXPECT_GT(lines.locate(file, symbol_extent(file.path, "nested").offset).frames.at(0).line, 0U);
  const size_t before = lines.memory();
  EXPECT_THAT(accesses_in(lines, file, symbol_extent(file.path, "nested")),
              Contains("class shop::Order at.y"));
  EXPECT_GT(lines.memory(), before + section_extent(file.path, ".debug_info").size);
}

}  // namespace
}  // namespace bpfsamp::test
