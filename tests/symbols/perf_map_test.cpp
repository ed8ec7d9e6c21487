#include <random>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

class JitNames : public Names {
 protected:
  JitNames() {
    file.kind = CodeFile::Kind::kAnonymous;
    file.base = 0x1000;
    file.inner_pid = 7;
    file.owner = getuid();
    root.write("tmp/other", "");
    file.held = file.find_held();
  }
  void write(const std::string& text) const { root.write("tmp/perf-7.map", text); }
  void append(const std::string& text) const {
    const Fd map(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    must(write_all(map.get(), text, path));
  }
  std::string at(uint64_t address) { return names.function(file, address - file.base); }

  const std::string path = root / "tmp/perf-7.map";
  CodeFile file = code_file("[jit]", root.path());
};

TEST_F(JitNames, ReadsLinesAsRuntimesWriteThem) {
  write(
      "\xef\xbb\xbf"
      "1000 10 JS:*hot /app/a b.js:1:2\r\n"
      "0x0000000000001010 0X10\tint Main.run()\n\nrubbish\n1020 0 empty\n1030 10\n"
      "1040 ffffffffffffffff wraps\n  10A0 10 last");
  EXPECT_EQ(at(0x100f), "JS:*hot /app/a b.js:1:2");
  EXPECT_EQ(at(0x1010), "int Main.run()");
  EXPECT_EQ(at(0x1020), "[jit]");
  EXPECT_EQ(at(0x1030), "[jit]");
  EXPECT_EQ(at(0x1040), "[jit]");
  EXPECT_EQ(at(0x10a0), "last");
}

TEST_F(JitNames, FollowsAFileThatAppearsGrowsIsRewrittenAndGoes) {
  EXPECT_EQ(at(0x1000), "[jit]");
  write("1000 10 one\n1010 10 tw");
  EXPECT_EQ(at(0x1000), "one");
  append("o\n1000 10 three\n");
  EXPECT_EQ(at(0x1010), "two");
  EXPECT_EQ(at(0x1000), "three");
  write("1010 10 a new file that is longer than the old one was\n");
  EXPECT_EQ(at(0x1000), "[jit]");
  unlink(path.c_str());
  EXPECT_THAT(at(0x1010), StartsWith("a new file"));
  write("1010 10 again\n");
  EXPECT_EQ(at(0x1010), "again");
  EXPECT_THAT(names.take_warnings(), IsEmpty());
}

TEST_F(JitNames, LaterLinesWinWhereverTheFileIsCut) {
  std::mt19937 random(2);
  std::vector<std::string> truth(600);
  write("");
  for (int line = 0; line < 300; ++line) {
    const size_t start = random() % 500;
    const size_t size = 1 + (random() % 100);
    const std::string name = "f" + std::to_string(line);
    std::fill_n(truth.data() + start, size, name);
    const std::string text = fmt::format("{:x} {:x} {}\n", 0x1000 + start, size, name);
    const size_t cut = random() % text.size();
    append(text.substr(0, cut));
    (void)at(0x1000);
    append(text.substr(cut));
    for (size_t i = line % 7; i < truth.size(); i += 7) {
      ASSERT_EQ(at(0x1000 + i), truth[i].empty() ? "[jit]" : truth[i]);
    }
  }
}

TEST_F(JitNames, AnotherUsersFileIsRefused) {
  if (getuid() != 0) GTEST_SKIP() << "needs root";
  write("1000 10 planted\n");
  ASSERT_EQ(chown(path.c_str(), 1234, 1234), 0);
  EXPECT_EQ(at(0x1000), "[jit]");
  EXPECT_EQ(at(0x1001), "[jit]");
  EXPECT_THAT(names.take_warnings(), ElementsAre(HasSubstr("belongs to user 1234")));
  file.owner = 1234;
  EXPECT_EQ(at(0x1000), "planted");
}

TEST_F(JitNames, AFifoIsRefused) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(at(0x1000), "[jit]");
  EXPECT_THAT(names.take_warnings(), ElementsAre(HasSubstr("not a regular file")));
}

TEST_F(JitNames, OfAnEnormousFileTheEndCounts) {
  write("1000 10 early\n");
  ASSERT_EQ(truncate(path.c_str(), off_t{100} << 30), 0);
  append("\n1010 10 " + std::string(200000, 'x') + " 1020 10 inside\n1030 10 late\n");
  EXPECT_EQ(at(0x1030), "late");
  EXPECT_EQ(at(0x1010).size(), 2048U);
  EXPECT_EQ(at(0x1000), "[jit]");
  EXPECT_THAT(names.take_warnings(), ElementsAre(HasSubstr("too large")));
}

TEST_F(JitNames, OfTooManyLinesTheLaterOnesCount) {
  std::string text;
  for (int i = 0; i < 510'000; ++i) text += fmt::format("{:x} 1 f\n", 0x1000 + i);
  write(text);
  EXPECT_EQ(at(0x1000 + 509'999), "f");
  EXPECT_EQ(at(0x1000), "[jit]");
  EXPECT_LT(names.memory(), 16 * kMiB);
  EXPECT_THAT(names.take_warnings(), ElementsAre(HasSubstr("too large")));
}

}  // namespace
}  // namespace bpfsamp::test
