#include <fmt/core.h>
#include <gmock/gmock.h>

#include "frames.h"

namespace bpfsamp::query {
namespace {

using testing::HasSubstr;

std::string refusal_of(const Request& request, Arch arch = Arch::kX86) {
  const Result<Plan> plan = compile(request, arch);
  EXPECT_TRUE(plan || plan.error().kind == Error::Kind::kMistake);
  return test::error_of(plan);
}

std::string repeated(const std::string& pattern, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(pattern), i);
  return text;
}

TEST(Errors, PointAtTheirPlace) {
  EXPECT_EQ(refusal_of({"comm == 'é' &&\tpid = 3"}),
            "--filter at position 20: syntax error: expected an operator or the end\n"
            "  comm == 'é' && pid = 3\n"
            "                     ^; the comparisons are == != < <= > >=");
  EXPECT_EQ(refusal_of({.by = {"sym, latancy"}}),
            "--by at position 6: unknown field 'latancy'\n  sym, latancy\n       ^; did you mean "
            "'latency'?");
}

TEST(Errors, NameTheCauseAndTheFix) {
  const std::pair<std::string, std::string> cases[] = {
      {"pid ==", "position 7: syntax error: expected a field"},
      {"(pid", "expected an operator or ')'"},
      {"pid ? 1", "expected an operator or ':'"},
      {"sym == \"f", "expected a closing quote"},
      {"sym == “f”", "use straight quotes"},
      {"sym =~ 'f'", "match a pattern with ~"},
      {"pid == 1 AND cpu == 2", "join conditions with && and ||"},
      {"pid == 1, cpu == 2", "join conditions with && and ||"},
      {"comm == my-app && pid", "write comm == \"my-app\""},
      {"dso ~ /usr/lib/*", "write dso ~ \"/usr/lib/*\""},
      {"mem.level != L1", "write mem.level != \"L1\""},
      {"mem.snoop == 'dirty'", R"(it is one of "none" "miss" "hit" "fwd" "peer" "HITM")"},
      {"rdi == 1", "did you mean 'reg.rdi'?"},
      {"popcnt(pid)", "did you mean 'popcount'?"},
      {"pid == '1'", "\"1\" is a name, not a number"},
      {"pid ~ '1*'", "~ matches a name with a quoted pattern"},
      {"comm > 'a'", "comm is a name, not a number"},
      {"comm", "comm is a name, not a number"},
      {"stack ~ '*main*'", "stack can only be a key of its own"},
      {"data_sym == 'x'", "data_sym can only be a key of its own"},
      {"pid > 18446744073709551616", "not a number that fits 64 bits"},
      {"period > 10kb", "'10kb' is not a number"},
      {"pid == 010", "could be octal or decimal"},
      {"latency > 1.5", "a float literal can only be compared with an f32 or f64 lane"},
      {"xmm0.f32[0] > 1e60", "1e60 is outside the range of f32"},
      {"xmm0.f32[0] * 2", "xmm0.f32[0] is a float"},
      {"xmm0.f32[0] > xmm1.f64[0]", "another f32 lane"},
      {"xmm0.f32 > 1", "pick one, as in xmm0.f32[0]"},
      {"nan(xmm0.u32[0])", "nan() takes float lanes"},
      {"ymm3.f32[8] > 0", "ymm3.f32 has the lanes 0 to 7"},
      {"xmm0.u8[99999999999999999999]", "is out of range"},
      {"xmm0", "'xmm0' does not name a lane"},
      {"zmm32.u8[0]", "there is no register zmm32"},
      {"k8", "there is no register k8"},
      {"k1[3]", "k1 has no lanes"},
      {"reg.r32", "there is no register reg.r32"},
  };
  for (const auto& [filter, expected] : cases)
    EXPECT_THAT(refusal_of({filter}), HasSubstr(expected));
  EXPECT_THAT(refusal_of({"k1"}, Arch::kArm64), HasSubstr("k1 exists only on x86"));
  EXPECT_THAT(refusal_of({.hist = "sym"}), HasSubstr("--hist at position 1: sym is a name"));
}

TEST(Errors, SpacesAndLetterCaseAreNone) {
  EXPECT_EQ(value_of("\xef\xbb\xbf PopCount ( PID )\r\n+\u00a01\r\n", frame_with({{INPUT_PID, 7}})),
            "4");
}

TEST(Errors, StateTheLimits) {
  EXPECT_EQ(refusal_of({repeated("(", 64) + "pid" + repeated(")", 64)}), "no error");
  for (const char* opening : {"(", "-", "log2(", "1?2:"}) {
    EXPECT_THAT(refusal_of({repeated(opening, 65) + "1"}),
                HasSubstr("deeper than the limit of 64"));
  }
  EXPECT_THAT(refusal_of({repeated("pid+", 20000) + "1"}), HasSubstr("limit of 65536 bytes"));
  EXPECT_THAT(refusal_of({repeated("pid+", 16000) + "1"}), HasSubstr("limit of 12000"));
  EXPECT_EQ(refusal_of({.by = {repeated("pid+{},", 39)}}), "no error");
  EXPECT_THAT(refusal_of({.by = {repeated("pid+{},", 39)}, .hist = "1"}),
              HasSubstr("limit of 39 keys"));
  EXPECT_THAT(refusal_of({.by = {repeated("pid+{},", 900)}}), HasSubstr("limit of 39 keys"));
  EXPECT_THAT(refusal_of({repeated("sym ~ '*{}*' &&", 32) + "1"}),
              HasSubstr("limit of 31 separate tests"));
  EXPECT_THAT(refusal_of({repeated("nan(zmm{}.f64) ||", 17) + "0"}),
              HasSubstr("limit of 1024 bytes"));
  EXPECT_THAT(
      refusal_of({.by = {repeated("(pid^{})+", 200) + "1", repeated("(pid^{})*", 200) + "1"}}),
      HasSubstr("limit of 96 intermediate values"));
}

}  // namespace
}  // namespace bpfsamp::query
