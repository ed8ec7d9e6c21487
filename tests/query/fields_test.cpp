#include <linux/perf_event.h>
#include <sys/user.h>
#include <unistd.h>

#include <bit>
#include <fstream>
#include <map>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "bpfsamp/code_address.h"
#include "frames.h"
#include "support/paths.h"

namespace bpfsamp::query {
namespace {

TEST(Fields, PrintInTheirOwnNotation) {
  const query_frame frame = frame_with(
      {{INPUT_PID, 812}, {INPUT_ADDR, 0x7f00123456ff}, {INPUT_KERNEL, 1}, {INPUT_LATENCY, 300}});
  const std::pair<std::string, std::string> cases[] = {
      {"PID", "812"},
      {"addr", "0x7f00123456ff"},
      {"cacheline", "0x7f00123456c0"},
      {"page", fmt::format("{:#x}", 0x7f00123456ff / getpagesize() * getpagesize())},
      {"addr & 63", "0x3f"},
      {"unsigned(addr & 63)", "63"},
      {"hex(pid)", "0x32c"},
      {"addr > 1", "1"},
      {"log2(addr)", "46"},
      {"signed(latency - pid)", "-512"},
      {"mode", "kernel"},
      {"mode == 'Kernel'", "1"},
      {"mode ~ 'u*'", "0"},
      {"0b101 + 0X10 + 007", "28"},
      {"tid", kNoValue},
      {"!tid", kNoValue},
      {"tid * 0", kNoValue},
      {"tid || pid", "1"},
      {"pid ? latency : tid", "300"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(value_of(text, frame), expected) << text;
  EXPECT_EQ(value_of("cacheline", frame, Arch::kPowerPc), "0x7f0012345680");
}

TEST(Fields, CommTakesTwoWords) {
  query_frame frame = frame_with({{INPUT_COMM_LOW, 0}, {INPUT_COMM_HIGH, 0}});
  std::memcpy(&frame.inputs[INPUT_COMM_LOW], "fifteen-letters", 16);
  EXPECT_EQ(value_of("comm", frame), "fifteen-letters");
}

TEST(Fields, ColumnsCarryTheirSubjects) {
  const Plan plan =
      test::must(compile({.by = {" sym ,dso, stack,pod,", "sym,srcline,Stack,data_sym"}}));
  using Kind = Column::Kind;
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(plan.columns,
              testing::ElementsAre(FieldsAre("sym", Kind::kSym, _, 1, _, _, _),
                                   FieldsAre("dso", Kind::kDso, _, 2, _, _, _),
                                   FieldsAre("stack", Kind::kStack, _, _, _, _, _),
                                   FieldsAre("pod", Kind::kCgroup, Name::kPod, 3, _, _, _),
                                   FieldsAre("srcline", Kind::kSrcline, _, 4, _, _, _),
                                   FieldsAre("data_sym", Kind::kDataSym, _, 5, _, _, _)));
  const std::pair<__u64, __u64> cases[] = {{code_in_file(7, 0x1234), code_in_file(7, 0)},
                                           {0xffffffff81001234, 0xffffffff81001234},
                                           {0x7f0000001234, 0x7f0000001234}};
  for (const auto& [code, file] : cases) {
    query_frame frame = frame_with({{INPUT_CODE, code}, {INPUT_CGROUP, 99}});
    ASSERT_TRUE(plan.evaluate(frame));
    EXPECT_THAT(std::vector(frame.key, frame.key + plan.key_words),
                testing::ElementsAre(1 << 5, code, file, 99, code, 0));
  }
}

query_frame numbered_registers() {
  query_frame frame = frame_with({{INPUT_REGISTERS, 0}});
  for (int i = 0; i < MAX_REGISTERS + MAX_ARGUMENTS; ++i) frame.registers[i] = i;
  return frame;
}

TEST(Fields, RegistersFollowTheKernelsLayout) {
  const auto index_of = [](const std::string& name, Arch arch) {
    return std::stoul(value_of(name, numbered_registers(), arch), nullptr, 16);
  };
#ifdef __x86_64__
#define AT(member) offsetof(user_regs_struct, member) / 8
  const std::pair<std::string, size_t> x86[] = {
      {"reg.ax", AT(rax)},  {"reg.bx", AT(rbx)},       {"reg.cx", AT(rcx)},  {"reg.dx", AT(rdx)},
      {"reg.si", AT(rsi)},  {"reg.RDI", AT(rdi)},      {"reg.bp", AT(rbp)},  {"reg.sp", AT(rsp)},
      {"reg.r8", AT(r8)},   {"reg.r9", AT(r9)},        {"reg.r10", AT(r10)}, {"reg.r11", AT(r11)},
      {"reg.r12", AT(r12)}, {"reg.r13", AT(r13)},      {"reg.r14", AT(r14)}, {"reg.r15", AT(r15)},
      {"reg.ip", AT(rip)},  {"reg.flags", AT(eflags)},
  };
#undef AT
  for (const auto& [name, index] : x86) EXPECT_EQ(index_of(name, Arch::kX86), index) << name;
#endif
  EXPECT_EQ(index_of("arg5", Arch::kArm64), MAX_REGISTERS + 5U);
  EXPECT_EQ(index_of("reg.lr", Arch::kArm64), 30U);
  EXPECT_EQ(index_of("reg.sp", Arch::kArm64), 31U);
  EXPECT_EQ(index_of("reg.r16", Arch::kPowerPc), 16U);
  EXPECT_EQ(index_of("reg.lr", Arch::kPowerPc), 36U);

  query_frame frame = numbered_registers();
  frame.registers[14] = 0x12345678fffffffe;
  EXPECT_EQ(value_of("signed(reg.edi)", frame), "-2");
}

TEST(Fields, LanesComeFromTheWordsThatThePlanLists) {
  const Plan plan = test::must(compile({.by = {"zmm21.u8[63], signed(zmm21.u16[31]), ymm3.f32[7], "
                                               "xmm0.F64 [ 1 ], k7, reg.r31, reg.ssp, "
                                               "denormal(ymm3.f32)"}},
                                       Arch::kX86));
  using File = VectorWord::File;
  EXPECT_EQ(plan.vector_words, (std::vector<VectorWord>{{File::kVector, 21, 7},
                                                        {File::kVector, 3, 3},
                                                        {File::kVector, 0, 1},
                                                        {File::kMask, 7, 0},
                                                        {File::kExtended, 31, 0},
                                                        {File::kShadowStack, 0, 0},
                                                        {File::kVector, 3, 0},
                                                        {File::kVector, 3, 1},
                                                        {File::kVector, 3, 2}}));
  query_frame frame = frame_with({{INPUT_VECTORS, 0}, {INPUT_CODE_VERDICT, 1}});
  std::ranges::copy(
      std::vector<uint64_t>{0xfffeULL << 48, uint64_t{std::bit_cast<uint32_t>(0.1F)} << 32,
                            std::bit_cast<uint64_t>(-2.5e-300), 7, 31, 0x55, 0, 1ULL << 32, 0},
      frame.vectors);
  ASSERT_TRUE(plan.evaluate(frame));
  std::string row;
  for (size_t i = 0; i < plan.columns.size(); ++i) row += column_text(plan, i, frame) + ' ';
  EXPECT_EQ(row, "0xff -2 0.1 -2.5e-300 0x7 0x1f 0x55 1 ");
  EXPECT_EQ(plan.fields[0].registers, RegisterSet::kZmm);
  EXPECT_EQ(plan.fields[0].inputs, INPUT_BIT(INPUT_VECTORS));
}

std::string decoded(const std::string& field, uint64_t source) {
  return value_of(field, frame_with({{INPUT_DATA_SRC, source}}));
}

TEST(DataSource, DecodesWhatDriversReport) {
#define P PERF_MEM_S
  const uint64_t unknown =
      P(OP, NA) | P(LVL, NA) | P(SNOOP, NA) | P(LOCK, NA) | P(TLB, NA) | P(BLK, NA);
  const std::tuple<std::string, uint64_t, std::string> cases[] = {
      {"mem.op", P(OP, STORE) | P(OP, NA), "store"},
      {"mem.op", P(OP, PFETCH), "prefetch"},
      {"mem.level", P(LVL, HIT) | P(LVLNUM, PMEM), "PMEM"},
      {"mem.level", P(LVL, HIT) | P(LVL, REM_CCE1) | P(LVLNUM, L3), "L3"},
      {"mem.level", P(LVL, MISS) | P(LVL, L3) | P(LVLNUM, L3), "L3 miss"},
      {"mem.level == 'L3'", P(LVL, MISS) | P(LVL, L3) | P(LVLNUM, L3), "0"},
      {"mem.level", P(LVL, HIT) | P(LVL, L1), "L1"},
      {"mem.level", P(LVL, HIT) | P(LVL, LFB), "LFB"},
      {"mem.level", P(LVL, HIT) | P(LVL, L2) | P(LVLNUM, NA), "L2"},
      {"mem.level", P(LVL, HIT) | P(LVL, L3) | P(LVL, REM_CCE1), "L3"},
      {"mem.level", P(LVL, HIT) | P(LVL, LOC_RAM), "RAM"},
      {"mem.level", P(LVL, HIT) | P(LVL, REM_RAM2), "RAM"},
      {"mem.level", P(LVL, HIT) | P(LVL, REM_CCE2), "cache"},
      {"mem.level", P(LVL, HIT) | P(LVL, IO), "IO"},
      {"mem.level", P(LVL, HIT) | P(LVL, UNC), "uncached"},
      {"mem.level ~ 'l[12]'", P(LVLNUM, L2), "1"},
      {"mem.hit", P(LVL, MISS), "0"},
      {"mem.hit", P(LVL, HIT), "1"},
      {"mem.remote", P(LVL, LOC_RAM), "0"},
      {"mem.remote", P(LVL, REM_RAM1), "1"},
      {"mem.remote", P(LVLNUM, RAM) | P(REMOTE, REMOTE), "1"},
      {"mem.remote", P(LVL, REM_CCE1) | P(LVLNUM, ANY_CACHE) | P(HOPS, 0), "0"},
      {"mem.hops", P(HOPS, 2), "2"},
      {"mem.snoop", P(SNOOP, HITM) | P(SNOOP, HIT), "HITM"},
      {"mem.snoop == 'hitm'", P(SNOOP, HITM), "1"},
      {"mem.snoop", P(SNOOP, HIT), "hit"},
      {"mem.snoop", P(SNOOP, NONE) | P(SNOOP, MISS), "miss"},
      {"mem.snoop", P(SNOOPX, FWD), "fwd"},
      {"mem.snoop", P(SNOOPX, PEER) | P(SNOOP, NA), "peer"},
      {"mem.blocked", P(BLK, ADDR), "address"},
  };
  for (const auto& [field, source, expected] : cases) {
    EXPECT_EQ(decoded(field, source), expected) << field << ' ' << std::hex << source;
  }
  for (const char* field :
       {"op", "level", "hit", "remote", "hops", "snoop", "tlb", "locked", "blocked"}) {
    for (const uint64_t source : {uint64_t{0}, unknown, uint64_t{unknown | P(LVLNUM, NA)}}) {
      EXPECT_EQ(decoded(std::string("mem.") + field, source), kNoValue) << field;
    }
  }
#undef P
}

TEST(DataSource, AgreesWithPerfOnRealSamples) {
  const std::string path = test::shared_path("reference/pebs/pebs-load-latency.script.txt");
  if (path.empty()) GTEST_SKIP() << "the reference samples are absent";
  std::ifstream script(path);
  std::map<std::string, int> latency_by_level;
  for (std::string line; std::getline(script, line);) {
    if (line.starts_with('#')) continue;
    SCOPED_TRACE(line);
    const uint64_t source =
        std::stoull(line.substr(line.rfind(' ', line.find(" |OP") - 1)), nullptr, 16);
    const std::string level = decoded("mem.level", source);
    latency_by_level[level] += std::stoi(line.substr(line.find("N/A") + 3));
    EXPECT_THAT(line, testing::HasSubstr("|LVL " + level));
    EXPECT_THAT(line, testing::HasSubstr(decoded("mem.tlb", source) + "|LCK"));
    EXPECT_EQ(decoded("mem.locked", source), line.find("LCK Yes") == std::string::npos ? "0" : "1");
    EXPECT_EQ(decoded("mem.op == 'load' && mem.snoop == 'none' && mem.hit && !mem.remote", source),
              "1");
  }
  EXPECT_EQ(latency_by_level,
            (std::map<std::string, int>{{"LFB", 729}, {"L3", 507}, {"L1", 412}, {"L2", 77}}));
}

}  // namespace
}  // namespace bpfsamp::query
