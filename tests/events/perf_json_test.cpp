#include "base/files.h"
#include "events/catalog.h"
#include "fixtures.h"
#include "support/process.h"

namespace bpfsamp::events {
namespace {

constexpr const char* kFutureCpu = "GenuineIntel-20-1-0";

class PerfTree : public ::testing::Test {
 protected:
  PerfTree() {
    write("x86/mapfile.csv",
          "\uFEFF"
          "Family-model,Version,Filename,EventType\r\n# Comment\r\n\r\n"
          "GenuineIntel-20-[[:xdigit:]]+,v1,future,core\r\nGenuineIntel-6-CC,v1,pantherlake,"
          "core\r\n");
    write("x86/future/counter.json", R"([{"Unit": "core", "CountersNumFixed": "4"}])");
    write("x86/future/metricgroups.json", R"({"Mem": "Memory"})");
    write("x86/future/other.json",
          "\uFEFF"
          R"([
      {"EventName": "OCR.NEW", "EventCode": "0XB7, 0xBB", "UMask": "0x01", "Invert": "1",
       "CounterMask": "10", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x3FBC000004",
       "SampleAfterValue": "100003", "PEBS": "2", "Data_LA": "1", "Mispelt": {},
       "BriefDescription": "Counts\tzebra\ncrossings"},
      {"EventName": "OLD", "EventCode": 7, "Deprecated": "1"},
      {"EventName": "FABRIC.HOPS", "EventCode": "1", "Unit": "CHA"},
      {"EventName": "UNC_X", "EventCode": "1", "Unit": "CHA"},
      {"MetricName": "Speed", "MetricExpr": "a / b"}])");
    write("x86/pantherlake/p.json", R"([
      {"EventName": "BR_INST_RETIRED.FAR_BRANCH", "EventCode": "0xc4", "Unit": "cpu_core"},
      {"EventName": "UOPS_RETIRED.X87", "EventCode": "0xc2", "UMask": "0x200", "Unit": "cpu_atom"}])");
    write("arm64/mapfile.csv", "0x00000000411fd990,v1,arm/next,core\n");
    write("arm64/common.json", R"([{"EventName": "CPU_CYCLES", "EventCode": "0x11"},
                                   {"MetricName": "ipc"}])");
    write("arm64/arm/next/a.json", R"([{"ArchStdEvent": "cpu_cycles"}, {"ArchStdEvent": "IPC"}])");
    write("powerpc/mapfile.csv", "0x0090[[:xdigit:]]{4},1,power99,core\n");
    write("powerpc/power99/a.json",
          R"([{"EventName": "PM_WIDE", "EventCode": "0x0F4040000020C040"}])");
  }

  void write(const std::string& name, const std::string& text) const {
    tree_.write("tools/perf/pmu-events/arch/" + name, text);
  }
  [[nodiscard]] MachineOptions on(const char* cpuid) const { return {cpuid, "", tree_.path()}; }

  test::TempDir tree_;
};

TEST_F(PerfTree, ANewCpuNeedsNoNewRelease) {
  for (const char* depth : {"", "tools/perf/pmu-events/arch", "tools/perf/pmu-events/arch/x86"}) {
    const Counter counter = counter_of("ocr.new", {kFutureCpu, "", tree_ / depth});
    EXPECT_EQ(counter.attr.config, 0xa8001b7);
    EXPECT_EQ(counter.attr.config1, 0x3fbc000004);
    EXPECT_EQ(counter.default_period, 100003);
    EXPECT_TRUE(counter.supplies.address);
  }
  EXPECT_EQ(counter_of("old", on(kFutureCpu)).attr.config, 7);
  EXPECT_EQ(counter_of("pm_wide", on("0x00900100")).attr.config, 0x0f4040000020c040);
  EXPECT_THAT(refusal("fabric.hops", on(kFutureCpu)), HasSubstr("uncore"));
  EXPECT_THAT(refusal("speed", on(kFutureCpu)), HasSubstr("metric"));
  const auto found = test::must(list_events({{"ZEBRA"}}, on(kFutureCpu)));
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].description, "Counts zebra crossings");
}

TEST_F(PerfTree, AMidrMatchesFromItsRevisionOn) {
  EXPECT_EQ(counter_of("cpu_cycles", on("0x412fd990")).attr.config, 0x11);
  EXPECT_THAT(refusal("ipc", on("0x411fd990")), HasSubstr("metric"));
  EXPECT_THAT(refusal("cpu_cycles", on("0x410fd99f")), HasSubstr("another CPU"));
}

TEST_F(PerfTree, CorrectionsFillGapsButYieldToARepairedTable) {
  EXPECT_EQ(counter_of("br_inst_retired.far_branch", on(kPantherLake)).attr.config, 0x100000000c4);
  EXPECT_EQ(counter_of("uops_retired.x87", on(kPantherLake)).attr.config, 0x200000000c2);
}

TEST_F(PerfTree, BrokenFilesAreNamedWithThePlace) {
  const auto with = [&](const std::string& json) {
    write("x86/future/bad.json", json);
    return refusal("ocr.new", on(kFutureCpu));
  };
  EXPECT_THAT(with("[\n{\"EventName\": \"A\",,}]"),
              AllOf(HasSubstr("future/bad.json"), HasSubstr("line 2, column 19")));
  EXPECT_THAT(with(""), HasSubstr("bad.json: broken JSON"));
  EXPECT_THAT(with("{}"), HasSubstr("bad.json: expected an array"));
  EXPECT_THAT(with(std::string(100000, '[') + std::string(100000, ']')),
              HasSubstr("bad.json: entry 1: expected an object"));
  EXPECT_THAT(with(R"([{}, {"EventName": "A", "UMask": "0xZZ"}])"),
              HasSubstr("bad.json: entry 2 (a): UMask is not a number: '0xZZ'"));
  EXPECT_THAT(with(R"([{"EventCode": "1"}])"), HasSubstr("entry 1: the event has no EventName"));
  EXPECT_THAT(with(R"([{"EventName": "A", "MSRIndex": "0x1"}])"), HasSubstr("unknown MSRIndex"));
  EXPECT_THAT(with(R"([{"ArchStdEvent": "NONE"}])"), HasSubstr("ArchStdEvent 'NONE'"));
  write("x86/mapfile.csv", "\nGenuineIntel-20-(1,v1,future,core\n");
  EXPECT_THAT(with("[]"), HasSubstr("mapfile.csv:2: 'GenuineIntel-20-(1' is not a regular"));
  write("x86/mapfile.csv", "GenuineIntel-20-1,v1,gone,core\n");
  EXPECT_THAT(with("[]"), HasSubstr("x86/gone has no events"));
  EXPECT_THAT(refusal("a.b", {kSkylake, "", tree_ / "tools/perf/pmu-events/arch/x86/future"}),
              HasSubstr("holds no x86/mapfile.csv"));
}

TEST_F(PerfTree, TheGeneratorWritesOneEventALineAndNoSentences) {
  const test::TempDir output;
  const std::string stale = output.write("x86/stale.tsv", "old");
  const test::Arguments generate = {test::build_path("tools/convert_events/convert_events"),
                                    tree_.path(), output.path()};
  const std::string expected =
      "fabric.hops\tuncore\n"
      "ocr.new\tcpu\tevent=0xb7,umask=0x1,cmask=0xa,inv=0x1,offcore_rsp=0x3fbc000004,period=100003"
      "\tprecise,address\n"
      "old\tcpu\tevent=0x7\tdeprecated\n"
      "speed\tmetric\n";
  ASSERT_EQ(test::run(generate).status, 0);
  EXPECT_EQ(test::must(read_file(output / "x86/future.tsv")), expected);
  EXPECT_FALSE(read_file(stale));

  write("powerpc/power99/a.json", "[");
  EXPECT_EQ(test::run(generate).status, 2);
  EXPECT_EQ(test::must(read_file(output / "x86/future.tsv")), expected);
}

}  // namespace
}  // namespace bpfsamp::events
