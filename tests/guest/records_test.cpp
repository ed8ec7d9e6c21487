// What a precise record holds arrives whole, and what it lacks is never made up.
#include <random>

#include <fmt/format.h>

#include "base/text.h"
#include "guest/in_guest.h"

namespace bpfsamp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// Data sources as Intel's driver encodes them.
constexpr std::string_view kL1Hit = "data_src=0x10268100142";
constexpr std::string_view kLockedL1Hit = "data_src=0x1026a100142";
constexpr std::string_view kL3HitWithTlbMiss = "data_src=0x10650100842";
constexpr std::string_view kHitModified = "data_src=0x10668800842";
constexpr std::string_view kLocalRam = "data_src=0x11a68201042";
constexpr std::string_view kRemoteRam = "data_src=0x13a68202042";
constexpr std::string_view kStoreToL1 = "data_src=0x10269080144";

uint64_t sum_of(const Tally& counts) {
  uint64_t sum = 0;
  for (const auto& [key, count] : counts) sum += count;
  return sum;
}

TEST_P(InGuest, EveryFieldOfEveryRecordArrives) {
  const Arguments hex = {"addr",    "data_src", "txn",     "reg.ax",  "reg.bx",  "reg.cx",
                         "reg.dx",  "reg.si",   "reg.di",  "reg.bp",  "reg.r8",  "reg.r9",
                         "reg.r10", "reg.r11",  "reg.r12", "reg.r13", "reg.r14", "reg.r15"};
  Arguments keys = hex;
  keys.insert(keys.end(), {"ip", "latency", "insn_latency", "exact", "period"});

  std::mt19937_64 random(1);
  std::string records;
  Tally expected;
  for (int i = 0; i < 150; ++i) {
    std::string key;
    for (const std::string& field : hex) {
      const uint64_t value = random();
      records += fmt::format("{}={} ", field.substr(field.find('.') + 1), value);
      key += fmt::format("{:#x} ", value);
    }
    const uint64_t ip = 0x10000 + random() % 0x10000;
    const uint64_t latency = 1000 + random() % 100000;
    const uint64_t instruction = 1 + random() % 0xffff;
    const bool inexact = i % 5 == 0;
    records += fmt::format("ip={} latency={} insn_latency={} inexact={:d} times={}\n", ip, latency,
                           instruction, inexact, 1 + i % 3);
    key += fmt::format("{:#x} {} {} {:d} 1009", ip + (inexact ? 4 : 0), latency, instruction,
                       !inexact);
    expected[key] = 1 + i % 3;
  }
  script("sapphire", records);

  const GuestResult result =
      sample(fmt::format("-e mem-loads -c 1009 --by {} -- replay script", fmt::join(keys, ",")));
  EXPECT_EQ(result.by(keys), expected);
  EXPECT_THAT(result.err, HasSubstr("played=300 overflows=300 bypassed=0"));
  // Level 3 is advertised, but does not open for loads.
  EXPECT_THAT(sh("dmesg"), testing::ContainsRegex("config=0x1cd config1=0x[0-9a-f]+ precise=2"));
}

TEST_P(InGuest, PoisonInUnflaggedFieldsShowsAsNone) {
  script("icelake", fmt::format("addr=0x1040 latency=70 {}\n"
                                "latency=70 {} times=2\n"
                                "addr=0x1040 {} times=3\n"
                                "addr=0x1040 latency=70 times=4\n"
                                "addr=0xffffffffffffffff times=5\n",
                                kL1Hit, kL1Hit, kL1Hit));
  EXPECT_EQ(sample("-e mem-loads --by cacheline,latency,mem.level -- replay script")
                .by({"cacheline", "latency", "mem.level"}),
            (Tally{{"0x1040 70 L1", 1},
                   {"[none] 70 L1", 2},
                   {"0x1040 [none] L1", 3},
                   {"0x1040 70 [none]", 4},
                   {"[none] [none] [none]", 5}}));
}

// The weight is flagged as a whole, but older CPUs and kernels never write its upper parts.
TEST_P(InGuest, UnwrittenPartsOfTheWeightAreRefused) {
  script("icelake", "latency=70 insn_latency=80 retire_latency=90 times=3\n");
  EXPECT_THAT(refusal("-e mem-loads --by insn_latency"), HasSubstr("insn_latency"));
  sh("pmu granite");
  const std::string query = "-e mem-loads --by latency,insn_latency,retire_latency";
  if (on_old_kernel()) {
    EXPECT_THAT(refusal(query), HasSubstr("'retire_latency'"));
  } else {
    EXPECT_EQ(sample(query + " -- replay script").by({"latency", "insn_latency", "retire_latency"}),
              (Tally{{"70 80 90", 3}}));
  }
}

TEST_P(InGuest, DataSourcesAreDecodedAndFiltered) {
  script("icelake",
         fmt::format("latency=50 {} times=1\nlatency=50 {} times=2\nlatency=90 {} times=3\n"
                     "latency=90 {} times=4\nlatency=300 {} times=5\nlatency=500 {} times=6\n"
                     "latency=49 {} times=7\n",
                     kL1Hit, kLockedL1Hit, kL3HitWithTlbMiss, kHitModified, kLocalRam, kRemoteRam,
                     kL1Hit));
  const Arguments keys = {"mem.op",    "mem.level", "mem.remote",
                          "mem.snoop", "mem.tlb",   "mem.locked"};
  const GuestResult result = sample(fmt::format(
      "-e mem-loads --filter 'latency >= 50' --by {} -- replay script", fmt::join(keys, ",")));
  EXPECT_EQ(result.by(keys), (Tally{{"load L1 0 none hit 0", 1},
                                    {"load L1 0 none hit 1", 2},
                                    {"load L3 0 none miss 0", 3},
                                    {"load L3 0 HITM hit 0", 4},
                                    {"load RAM 0 hit hit 0", 5},
                                    {"load RAM 1 hit hit 0", 6}}));
  EXPECT_EQ(result.filtered, 7);
}

TEST_P(InGuest, DataAddressesAreNamed) {
  script("icelake", fmt::format("op=store ip=store_a addr=counters+8 {0}\n"
                                "op=store ip=store_a addr=table+8000 {0} times=2\n"
                                "op=store ip=store_a addr=heap {0} times=3\n"
                                "op=store ip=store_a addr=stack {0} times=4\n"
                                "op=store ip=store_a addr=file {0} times=5\n"
                                "op=load addr=counters latency=100 times=6\n",
                                kStoreToL1));
  EXPECT_THAT(sample("-e mem-stores --by mem.op,sym,data_sym -- replay script")
                  .by({"mem.op", "sym", "data_sym"}),
              testing::UnorderedElementsAre(
                  Pair("store store_a counters", 1), Pair("store store_a table", 2),
                  Pair("store store_a [heap]", 3), Pair("store store_a [stack]", 4),
                  Pair(testing::EndsWith("programs"), 5)));
}

TEST_P(InGuest, PagesComeFromTheKernelWhereItLooksThemUp) {
  script("icelake", "addr=counters+8 latency=70 times=3\naddr=0x1000 latency=70\n");
  const std::string query = "-e mem-loads --by 'page_size,phys_addr & 63'";
  if (on_old_kernel()) {
    EXPECT_THAT(refusal(query), testing::AllOf(HasSubstr("'page_size'"), HasSubstr("6.3")));
    return;
  }
  EXPECT_THAT(sample(query + " -- replay script").by({"page_size", "phys_addr & 63"}),
              ElementsAre(Pair(testing::MatchesRegex("4096 (0x)?8"), 3), Pair("[none] [none]", 1)));
}

// The record's own sp and bp are stale, and the interrupt arrives in skid().
TEST_P(InGuest, APreciseStackEndsInThePreciseInstruction) {
  script("icelake", "ip=load_a latency=70 bp=8 times=300\nip=load_b latency=70 bp=8 times=200\n");
  const GuestResult result = sample("-e mem-loads:u --by reg.bp,stack -- replay script");
  EXPECT_EQ(result.with_stack("_start;*;main;*load_a"), 300) << result.json;
  EXPECT_EQ(result.with_stack("_start;*;main;*load_b"), 200);
}

// The kernel's frames come from the driver's call chain, which starts with a context marker.
TEST_P(InGuest, APreciseKernelStackHasBothSides) {
  const std::string address = sh("grep -m 1 ' T vfs_read$' /proc/kallsyms").substr(0, 16);
  script("icelake", "ip=0x" + address + " in_kernel=1 times=20\n");
  const GuestResult result = sample("-e cycles:pp -- replay script");
  EXPECT_EQ(result.with_stack(R"(_start;*;main;skid;asm_*;hrtimer_interrupt_\[k];*;vfs_read_\[k])"),
            20)
      << result.json;
  for (const std::string& frame : result.rows.at(0).stack) {
    if (frame.ends_with("_[k]")) {
      EXPECT_THAT(frame, testing::MatchesRegex(R"([a-z_][A-Za-z0-9_.]*\[k])"));
    }
  }
}

TEST_P(InGuest, SkidIntoTheKernelStaysOutOfAUserOnlyEvent) {
  script("icelake", "ip=load_a times=3\nip=0xffffffff81000000 times=4\n");
  EXPECT_EQ(sample("-e cycles:upp --by mode -- replay script").by({"mode"}), (Tally{{"user", 3}}));
}

TEST_P(InGuest, TotalsAgreeWithPerfMem) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  std::mt19937_64 random(2);
  const std::vector<std::string_view> sources = {kL1Hit, kHitModified, kLocalRam};
  std::string records;
  for (int i = 0; i < 100; ++i) {
    records += fmt::format("ip=load_{} addr=table+{} latency={} {}\n", i % 3 == 0 ? 'a' : 'b',
                           i * 8, 31 + random() % 1000, sources[random() % sources.size()]);
  }
  script("icelake", records);

  // A line is like "1.00% 5 [.] load_a Local RAM hit 50", and ends in each sample's weight.
  Tally samples;
  Tally weights;
  const std::string report =
      sh("perf mem -t load record -q -N -c 1000 -o perf.data -- replay -r 5 script\n"
         "perf mem -i perf.data report --stdio -q --sort sym,mem,local_weight");
  for (const std::string_view line : split(report, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    const std::string key =
        fmt::format("{} {}", words.at(3), words.at(words.at(4) == "Local" ? 5 : 4));
    samples[key] += parse_number(words[1]).value();
    weights[key] += parse_number(words[1]).value() * parse_number(words.back()).value();
  }
  ASSERT_EQ(sum_of(samples), 500) << report;

  const GuestResult result =
      sample("-e mem-loads -c 1000 --by sym,mem.level --hist latency -- replay -r 5 script");
  EXPECT_EQ(result.by({"sym", "mem.level"}), samples);
  EXPECT_EQ(result.by({"sym", "mem.level"}, "sum"), weights);
}

TEST_P(InGuest, ARealSkylakeRecordingGivesItsKnownTotals) {
  if (skylake_records().empty()) GTEST_SKIP() << "the shared recordings are absent";
  script("icelake", skylake_records());
  const GuestResult result = sample("-e mem-loads --by mem.level --hist latency -- replay script");
  EXPECT_EQ(result.by({"mem.level"}), (Tally{{"LFB", 5}, {"L3", 4}, {"L1", 4}, {"L2", 1}}));
  EXPECT_EQ(result.by({"mem.level"}, "sum"),
            (Tally{{"LFB", 729}, {"L3", 507}, {"L1", 412}, {"L2", 77}}));
}

TEST_P(InGuest, ARealMitosRecordingGivesItsKnownTotals) {
  if (mitos_records().empty()) GTEST_SKIP() << "the shared recordings are absent";
  script("icelake", "");
  const GuestResult result =
      sample("-e cpu/mem-loads,ldlat=3/pp --by ip,cacheline --hist latency -- replay " +
             mitos_script_path());
  EXPECT_EQ(result.counted, 7062);
  EXPECT_EQ(result.by({"ip"}).size(), 106);
  EXPECT_EQ(result.by({"cacheline"}).size(), 2176);
  EXPECT_EQ(sum_of(result.by({}, "sum")), 231511);
  uint64_t longest = 0;
  for (const auto& [key, most] : result.by({"ip", "cacheline"}, "max")) {
    longest = std::max(longest, most);
  }
  EXPECT_EQ(longest, 1172);
}

// Among 1,000 keys, some bucket of the table nearly always gets three.
TEST_P(InGuest, RepeatedKeysStayInTheKernel) {
  script("icelake", "");
  sh("seq 1000 | sed 's/.*/addr=&/' >script");
  const GuestResult result = sample("-e mem-loads --by addr -- replay -b 16 -r 20 script");
  EXPECT_EQ(result.counted, 20000);
  EXPECT_LT(result.details.at("ring_records"), 1100);
}

TEST_P(InGuest, LatencyFromAnEventWithoutItIsRefused) {
  script("icelake", "latency=70\n");
  for (const std::string event : {"cycles", "cycles:pp", "cpu-clock"}) {
    EXPECT_THAT(refusal("--hist latency -e " + event),
                testing::AllOf(HasSubstr("'latency'"), HasSubstr("mem-loads")));
  }
}

}  // namespace
}  // namespace bpfsamp::test
