#include "base/text.h"

#include <gmock/gmock.h>

#include "base/cpus.h"
#include "base/time.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, NumbersAreWholeOrRefused) {
  EXPECT_EQ(parse_number(" 0XfF\r\n"), 255U);
  EXPECT_EQ(parse_number("18446744073709551615"), UINT64_MAX);
  for (const char* bad : {"", "0x", "-1", "1k", "18446744073709551616"}) {
    EXPECT_EQ(parse_number(bad), std::nullopt) << bad;
  }
}

TEST(Text, NearestNameForgivesSlipsOnly) {
  EXPECT_EQ(nearest_name("CYLCES", {"cs", "cycles", "ref-cycles"}), "cycles");
  EXPECT_EQ(nearest_name("bananas", {"cs", "cycles"}), "");
}

TEST(Text, UntrustedNamesStayText) {
  EXPECT_EQ(valid_utf8("ab\xe2\x82"), "ab\uFFFD\uFFFD");
  EXPECT_EQ(printable("\x1b[2J\n\u009b€"), "\\x1b[2J\\x0a\\x9b€");
}

TEST(Text, CpuLists) {
  EXPECT_THAT(must(parse_cpu_list("8, 0-2,1\n")), ElementsAre(0, 1, 2, 8));
  EXPECT_THAT(error_of(parse_cpu_list("3-1")), HasSubstr("'3-1'"));
}

TEST(Text, Durations) {
  EXPECT_EQ(must(parse_duration("1.5")), 1500ms);
  EXPECT_EQ(must(parse_duration("250 MS")), 250ms);
  for (const char* bad : {"0", "", "-1s", "inf", "soon"}) EXPECT_FALSE(parse_duration(bad)) << bad;
}

}  // namespace
}  // namespace bpfsamp::test
