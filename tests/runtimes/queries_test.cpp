// Script frames in keys, filters and options.
#include <fmt/format.h>

#include "runtimes/installed.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

// In each, line 3 does the work of a tenth of a second or so, and then it exits.
constexpr char kShortPython[] = R"(class Cart:
    def total(self, x=1):
        for i in range(1500000): x = (x * 31 + i) % 1000003
Cart().total()
)";
constexpr char kShortJava[] = R"(public class Main {
  static class Cart { long total(long x) {
    for (long i = 0; i < 40000000; ++i) x = (x * 31 + i) % 1000003;
    return x; } }
  public static void main(String[] arguments) { new Cart().total(1); }
})";
constexpr char kShortJavaScript[] = R"(class Cart {
  total(x) {
    for (let i = 0; i < 40000000; ++i) x = (x * 31 + i) % 1000003;
    return x; } }
new Cart().total(1);
)";

class Queries : public InRuntime {
 protected:
  [[nodiscard]] ReportEvent sample_short(Arguments options) const {
    options.insert(options.end(), {"-e", "cpu-clock:u", "-F", "1999"});
    return parse_report(sample_json(options, command_of(by_language(kShortPython, kShortJava,
                                                                    kShortJavaScript))))
        .at(0);
  }

  static std::string hottest(const Tally& tally) {
    return std::ranges::max_element(tally, {}, &Tally::value_type::second)->first;
  }
};

TEST_P(Queries, AScriptThatHasExitedIsInItsPlaceAmongNativeFrames) {
  const ReportEvent event = sample_short({});
  const uint64_t named = event.with_stack(by_language("_start;*;PyEval_EvalCode;*<module>;*total*",
                                                      "*;call_stub;Main.main;Main$Cart.total*",
                                                      "*node::Start*;(anonymous);total*"));
  EXPECT_GT(named * 3, event.counted) << hottest(event.by("stack"));
  EXPECT_LT((event.with_stack(R"(*\[jit\]*)") + event.with_stack(R"(*\[unknown\]*)")) * 10,
            event.counted);
}

TEST_P(Queries, KeysAndFiltersTakeTheScriptsFunctionAndLine) {
  EXPECT_THAT(hottest(sample_short({"--by", "sym"}).by("sym")), testing::EndsWith("total"));
  const ReportEvent event = sample_short({"--by", "srcline", "--filter", "sym ~ '*total'"});
  EXPECT_GT(event.counted * 2, event.filtered);
  EXPECT_THAT(hottest(event.by("srcline")),
              testing::EndsWith(by_language("main.py:3", "Main.java:3", "main.js:3")));
}

TEST_P(Queries, ARuntimeThatTheCommandDoesNotMentionIsFoundToo) {
  const Arguments command = command_of(by_language(kShortPython, kShortJava, kShortJavaScript));
  const std::string script =
      folder.write("go", fmt::format("{0}; sleep 1; {0}", fmt::join(command, " ")));
  const ReportEvent event = parse_report(sample_json({"-e", "cpu-clock:u"}, {"sh", script})).at(0);
  EXPECT_GT(event.with_stack("*total*") * 6, event.counted) << hottest(event.by("stack"));
}

TEST_P(Queries, NativeLeavesThemOut) {
  const ReportEvent event = sample_short({"--native"});
  EXPECT_EQ(event.with_stack("*total*"), 0);
  EXPECT_GT(
      event.with_stack(by_language("*_PyEval_EvalFrameDefault*", R"(*\[jit\]*)", R"(*\[jit\]*)")) *
          4,
      event.counted);
}

INSTANTIATE_TEST_SUITE_P(Installed, Queries, testing::ValuesIn(installed_runtimes()),
                         testing::PrintToStringParamName());

TEST(UnknownRuntime, HasNativeFramesAndOneNote) {
  SKIP_UNLESS_SAMPLING();
  const TempDir folder;
  const std::string source = folder.write("future.c", R"(
    char _PyRuntime[4096] = "xdebugpy";
    const unsigned long Py_Version = 0x036300f0;
    void _PyEval_EvalFrameDefault(void) { for (volatile int i = 0; i < 100000000; ++i) {} }
    int main(void) { _PyEval_EvalFrameDefault(); })");
  ASSERT_EQ(run({"cc", "-rdynamic", "-o", folder / "future", source}).status, 0);
  const Outcome outcome = run_bpfsamp({"run", "-e", "cpu-clock", "--format", "json", "--", "sh",
                                       "-c", "$0; $0", folder / "future"});
  const ReportEvent event = parse_report(outcome.out).at(0);
  EXPECT_GT(event.with_stack("_start;*;main;_PyEval_EvalFrameDefault") * 2, event.counted);
  EXPECT_THAT(
      outcome.out,
      HasSubstr(
          "future shows only native frames: Python 3.99 is not known; use Python 3.9 to 3.15"));
  EXPECT_EQ(outcome.out.find("only native"), outcome.out.rfind("only native"));
}

}  // namespace
}  // namespace bpfsamp::test
