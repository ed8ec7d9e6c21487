// data_type and data_field on PEBS and IBS.
#include <fmt/format.h>

#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

TEST_P(OnPmu, LoadsHaveTheirFieldsByCacheLine) {
  const std::string query = fmt::format(
      R"(-e mem-loads:u -c {} --filter 'mem.snoop == "HITM"' --by data_type,data_field)",
      cpu().ibs ? 10000 : 101);
  const GuestResult result = sample(query + " -o saved.json -- sharing 100000 heap");
  const Tally fields = result.by({"data_type", "data_field", "data_offset", "data_access", "sym"});
  const std::string table = sh("bpfsamp report saved.json");
  if (cpu().original_pebs) {
    // Its records have the ip of the next instruction.
    EXPECT_THAT(result.by({"data_field"}), testing::ElementsAre(testing::Key("[none]")));
    return;
  }
  EXPECT_THAT(fields,
              testing::Contains(testing::Key("struct stats produced 8 read-write produce")));
  EXPECT_THAT(fields, testing::Contains(testing::Key("struct stats limit 0 read check")));
  EXPECT_THAT(table, testing::ContainsRegex("Cache line 0x[0-9a-f]+, struct stats: "));
  EXPECT_THAT(table, testing::ContainsRegex(
                         " 0 +0 +8 +[0-9,]+ +limit +check \\([0-9,]+\\) +-\n"
                         " +8 +8 +8 +[0-9,]+ +produced +produce \\([0-9,]+\\) +produce "));
}

TEST_P(OnPmu, AnImpreciseEventHasNoFields) {
  EXPECT_THAT(refusal("-e cycles --by data_field"),
              testing::HasSubstr("does not supply 'data_field'"));
}

}  // namespace
}  // namespace bpfsamp::test
