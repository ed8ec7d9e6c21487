
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "fixtures.h"
#include "support/process.h"

namespace bpfsamp::events {
namespace {

nlohmann::json json_output(test::Arguments arguments) {
  arguments.insert(arguments.end(), {"--format", "json"});
  const test::Outcome outcome = test::run_bpfsamp(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

std::string listed_names(test::Arguments words, const char* cpuid) {
  words.insert(words.begin(), {"list", "--format", "names", "--cpuid", cpuid});
  return test::run_bpfsamp(words).out;
}

TEST(ResolveCommand, PrintsOneObjectPerEventAndPmu) {
  const auto objects = json_output({"resolve", "--cpuid", kPantherLake, "L2_Request.All:u", "cs"});
  ASSERT_EQ(objects.size(), 3);
  const auto expected = nlohmann::json::parse(R"({
      "spec": "L2_Request.All:u", "pmu": "cpu_atom", "type": 10, "config": "0x1000000ff24",
      "config1": "0x0", "config2": "0x0", "period": 1000003, "precise_ip": 0,
      "exclude_user": false, "exclude_kernel": true})");
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(objects[1].at(key), value) << key;
  EXPECT_EQ(
      json_output({"resolve", "--cpuid", kSkylake, "inst_retired.any/period=5/"})[0]["period"], 5);
}

TEST(ResolveCommand, TextAndExitStatus) {
  const test::Outcome text =
      test::run_bpfsamp({"resolve", "--cpuid", kSapphireRapids, "mem-loads"});
  EXPECT_THAT(text.out, AllOf(testing::ContainsRegex("config +0x1cd"), HasSubstr("0x8203")));
  const test::Outcome wrong = test::run_bpfsamp({"resolve", "cs", "cpu-clok"});
  EXPECT_EQ(wrong.status, 2);
  EXPECT_EQ(wrong.out, "");
  EXPECT_THAT(wrong.err, HasSubstr("did you mean 'cpu-clock'?"));
  EXPECT_EQ(test::run_bpfsamp({"resolve"}).status, 2);
  EXPECT_EQ(test::run_bpfsamp({"resolve", "cs", "--format", "xml"}).status, 2);
}

TEST(ListCommand, SearchesNamesAndDescriptions) {
  EXPECT_EQ(listed_names({"MEM_LOAD_RETIRED.L3_*"}, kSapphireRapids),
            "mem_load_retired.l3_hit\nmem_load_retired.l3_miss\n");
  EXPECT_EQ(listed_names({"divider_active"}, kSapphireRapids), "");
  EXPECT_THAT(listed_names({"divider_active", "--deprecated"}, kSapphireRapids),
              HasSubstr("arith.divider_active\n"));
  EXPECT_THAT(listed_names({"dispatched_fpu"}, kJaguar), HasSubstr("DISPATCHED_FPU:PIPE0\n"));
  // These words are only in libpfm4's description of the same code.
  EXPECT_THAT(listed_names({"mispredicted", "TAKEN"}, kZen3), HasSubstr("ex_ret_brn_tkn_misp\n"));
}

TEST(ListCommand, EveryListedNameResolves) {
  for (const char* cpuid : {kSkylake, kAlderLake, kZen3, kJaguar}) {
    const std::string text = listed_names({}, cpuid);
    const std::vector<std::string_view> names = split(text, '\n');
    EXPECT_GT(names.size(), 250);
    const MachineOptions counting{.cpuid = cpuid, .only_counts = true};
    EXPECT_EQ(test::error_of(resolve({names.begin(), names.end()}, counting)), "no error");
  }
}

TEST(ListCommand, ShowsThePmuAndWhatCanBeSampled) {
  const auto loads = json_output({"list", "--cpuid", kAlderLake, "mem-load[s]"});
  ASSERT_EQ(loads.size(), 2);
  EXPECT_EQ(loads[1]["pmu"], "cpu_atom");
  EXPECT_TRUE(loads[1]["can_sample"] && loads[1]["data_address"] && loads[1]["latency"]);

  FakeSysfs sysfs;
  const test::Outcome bare = test::run_bpfsamp(
      {"list", "--cpuid", kSkylake, "--sysfs", sysfs.pmu("software", 1).with("").sysfs});
  EXPECT_THAT(bare.out, testing::ContainsRegex("\npage-faults +software +yes +addr "));
  EXPECT_THAT(bare.out, testing::ContainsRegex("\ncycles +cpu +no +- "));
  EXPECT_THAT(bare.out,
              testing::ContainsRegex("\nmem_load_retired.l3_miss +cpu +no +addr with :p"));
  EXPECT_THAT(bare.err, HasSubstr("no PMU"));
}

}  // namespace
}  // namespace bpfsamp::events
