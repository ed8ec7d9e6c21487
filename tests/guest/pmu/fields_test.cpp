// Each field of docs/memory.md, against what the program planted and against perf.
#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "base/text.h"
#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;
using Keys = std::map<std::string, std::string>;

constexpr uint64_t kR15 = REGISTER_MARK + 15;
constexpr char kEveryKindOfLoad[] = "l1 l2 l3 ram locked blocked";

std::string key_list(const Keys& keys) {
  std::string list;
  for (const auto& [name, value] : keys) list += (list.empty() ? "" : ",") + name;
  return shell_word(list);
}

// The keys of nearly all the rows that have these `chosen` keys. Another task may evict a line.
Keys usual_keys(const GuestResult& result, const Keys& chosen) {
  const ReportRow* heaviest = nullptr;
  uint64_t samples = 0;
  for (const ReportRow& row : result.rows) {
    if (!std::ranges::includes(row.key, chosen)) continue;
    samples += row.samples;
    if (heaviest == nullptr || row.samples > heaviest->samples) heaviest = &row;
  }
  if (heaviest == nullptr) return {};
  EXPECT_GE(heaviest->samples, samples * 8 / 10) << testing::PrintToString(heaviest->key);
  return heaviest->key;
}

struct PlantedLoad {
  std::string function, array;
  int offset;
  std::string level;
  int latency;
};

Keys keys_of(const PlantedLoad& load, const CpuModel& cpu) {
  const bool hits_l1 = load.level == "L1", in_ram = load.level == "RAM";
  const auto timed = [&](int more) {
    return cpu.ibs && hits_l1 ? "[none]" : std::to_string(load.latency + more);
  };
  Keys keys = {
      {"sym", load.function},
      {"data_sym", load.array},
      {"addr & 63", fmt::format("{:#x}", load.offset)},
      {"mode", "user"},
      {"exact", cpu.original_pebs ? "0" : "1"},
      {"latency", timed(0)},
      {"mem.op", "load"},
      {"mem.level", load.level},
      {"mem.hit", "1"},
      {"mem.remote", "0"},
      {"mem.tlb", in_ram ? "miss" : "hit"},
      {"mem.locked", load.function == "locked" ? "1"
                     : cpu.ibs                 ? "[none]"
                                               : "0"},
      {"mem.blocked", cpu.two_latencies && load.function == "blocked" ? "data" : "[none]"}};
  if (cpu.original_pebs) keys["mem.tlb"] = keys["mem.locked"] = "[none]";
  if (cpu.two_latencies || cpu.ibs) keys["insn_latency"] = timed(2);
  if (cpu.retire_latency) keys["retire_latency"] = timed(1);
  return keys;
}

TEST_P(OnPmu, LoadsHaveTheirAddressSourceAndLatency) {
  const std::vector<PlantedLoad> planted = {
      {"l1", "in_l1", 8, "L1", 5},        {"l2", "in_l2", 16, "L2", 14},
      {"l3", "in_l3", 24, "L3", 50},      {"ram", "in_ram", 32, "RAM", 200},
      {"locked", "counter", 40, "L1", 5}, {"blocked", "narrow", 48, "L1", 13}};
  for (const int number : core_types()) {
    const GuestResult result =
        sample(fmt::format("{} --by {} -- planted cpu={} {}", loads(),
                           key_list(keys_of(planted[0], cpu())), number, kEveryKindOfLoad));
    for (const PlantedLoad& load : planted) {
      EXPECT_EQ(usual_keys(result, {{"sym", load.function}}), keys_of(load, cpu())) << number;
    }
    EXPECT_THAT(result.by({"sym"}, "total")["l2"], about_accesses(FAST_ACCESSES));
  }
}

TEST_P(OnPmu, AHistogramHasEachLatency) {
  const GuestResult result =
      sample(loads() + "--filter 'latency == 50 || latency == 200' --by sym" +
             " --hist latency -- planted l2 l3 ram");
  Tally samples = result.by({"sym"});
  EXPECT_GT(samples["ram"], 20);
  EXPECT_EQ(result.by({"sym"}, "sum")["ram"], 200 * samples["ram"]);
  EXPECT_EQ(result.by({"sym"}, "p50")["l3"], 50);
  EXPECT_GT(result.filtered, 50);
}

TEST_P(OnPmu, TheCpuSkipsLoadsBelowTheThreshold) {
  if (cpu().ibs) GTEST_SKIP() << "IBS has no threshold before Zen 5";
  for (const int number : core_types()) {
    Tally totals = sample(fmt::format("-e mem-loads/ldlat=60/u -c 10007 --by sym --"
                                      " planted cpu={} l2 l3 ram",
                                      number))
                       .by({"sym"}, "total");
    EXPECT_THAT(totals["ram"], about(SLOW_ACCESSES, 0.1));
    EXPECT_LE(totals["l2"] + totals["l3"], 10007);
  }
}

TEST_P(OnPmu, StoresComeApartFromLoads) {
  if (cpu().original_pebs) {
    const Outcome outcome = guest().shell("bpfsamp run -e mem-stores -- true");
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("mem-stores"));
    return;
  }
  for (const int number : core_types()) {
    const GuestResult result = sample(
        fmt::format("-e mem-stores:u -c {} --filter 'sym == \"stores\" || sym == \"l1\"'"
                    " --by 'sym,data_sym,addr & 63,mem.op,mem.level' -- planted cpu={} l1 stores",
                    memory_period(), number));
    EXPECT_THAT(result.by({"sym", "data_sym", "addr & 63", "mem.op", "mem.level"}, "total"),
                testing::ElementsAre(
                    testing::Pair("stores written 0x38 store L1", about_accesses(FAST_ACCESSES))))
        << number;
  }
}

TEST_P(OnPmu, MemoryWithoutASymbolIsNamedByItsMapping) {
  EXPECT_THAT(sample(loads() + R"(--filter 'sym == "read_word"' --by data_sym -- planted places)")
                  .by({"data_sym"}),
              testing::UnorderedElementsAre(testing::Key("[stack]"), testing::Key("[heap]"),
                                            testing::Key(testing::EndsWith("programs"))));
}

TEST_P(OnPmu, FalseSharingShowsBothOffsetsAndTheOtherSocket) {
  const Arguments keys = {"data_sym", "addr & 63", "cpu", "mem.remote", "mem.hops"};
  const auto sharers = [&](int other) {
    return sample(fmt::format(R"({} --filter 'sym == "contend" && mem.snoop == "HITM"' --by '{}')"
                              " -- planted share={}",
                              loads(), fmt::join(keys, ","), other))
        .by(keys);
  };
  using testing::Key;
  EXPECT_THAT(sharers(1),
              testing::ElementsAre(Key("shared 0x0 0 0 [none]"), Key("shared 0x20 1 0 [none]")));
  const std::string far = cpu().hybrid ? "0 [none]" : cpu().ibs && !on_6_1() ? "1 1" : "1 [none]";
  EXPECT_THAT(sharers(2),
              testing::ElementsAre(Key("shared 0x0 0 " + far), Key("shared 0x20 2 " + far)));
}

TEST_P(OnPmu, AnAbortedTransactionHasItsFlags) {
  if (!cpu().tsx) GTEST_SKIP() << "this CPU has no TSX";
  const GuestResult result = sample(
      "-e rtm_retired.aborted:upp -e mem-loads:u -c 10007 --by sym,txn -- planted aborts l1");
  // PERF_TXN_TRANSACTION and PERF_TXN_SYNC.
  EXPECT_THAT(result.by({"sym", "txn"}, "total"),
              testing::ElementsAre(testing::Pair("aborts 0x6", about(SLOW_ACCESSES, 0.05))));
  EXPECT_THAT(result.events.at(1).by("txn"), testing::ElementsAre(testing::Key("[none]")));
}

// The registers that `planted registers` keeps the same throughout its loop.
Keys constant_registers() {
  Keys keys;
  uint64_t mark = REGISTER_MARK;
  for (const std::string_view name :
       split("ax cx dx bx sp bp si di r8 r9 r10 r11 r12 r13 r14 r15", ' ')) {
    keys[fmt::format("reg.{}", name)] = fmt::format("{:#x}", mark++);
  }
  for (const char* name : {"reg.ax", "reg.bx", "reg.sp"}) keys.erase(name);
  return keys;
}

TEST_P(OnPmu, ARecordHasTheRegistersAndPagesOfItsInstruction) {
  // Values in angle brackets are those that the program prints.
  Keys keys = constant_registers();
  keys.insert({{"ip", cpu().original_pebs ? "<next>" : "<load>"},
               {"addr", "<word>"},
               {"cacheline & 0xfff", "0x340"},
               {"page & 0x1fffff", "0x12000"},
               {"reg.bx", "<word>"},
               {"reg.sp", "<sp>"},
               {"period", std::to_string(memory_period())}});
  if (!cpu().ibs) {
    // The load has filled ax. A moment before and after, it is 0 and the flags are others.
    keys["reg.ax"] = fmt::format("{:#x}", REGISTER_MARK);
    if (!on_6_1() || !cpu().adaptive_pebs) keys["reg.flags & 0x8c5"] = "0x45";
    int number = 0;
    for (const char* name : {"reg.di", "reg.si", "reg.dx", "reg.cx", "reg.r8", "reg.r9"}) {
      keys[fmt::format("arg{}", number++)] = keys[name];
    }
  }
  if (!on_6_1() || cpu().ibs) keys["phys_addr"] = "<physical>";
  if (!on_6_1()) keys["page_size"] = "2097152";

  for (const int number : core_types()) {
    const GuestResult result =
        sample(fmt::format("{} --filter 'addr == reg.bx && reg.r15 == {}' --by {} --"
                           " planted cpu={} registers",
                           loads(), kR15, key_list(keys), number));
    Keys expected = keys;
    for (auto& [name, value] : expected) {
      std::smatch printed;
      const std::regex pattern(value.substr(1, value.size() - 2) + "=(\\w+)");
      if (value[0] == '<' && std::regex_search(result.err, printed, pattern)) value = printed[1];
    }
    ASSERT_EQ(result.rows.size(), 1) << result.json;
    EXPECT_EQ(result.rows[0].key, expected) << number;
    EXPECT_THAT(result.rows[0].total, about_accesses(FAST_ACCESSES));
  }
}

TEST_P(OnPmu, ARecordHasEveryXmmLane) {
  if (!cpu().adaptive_pebs) GTEST_SKIP() << "this CPU's records have no XMM registers";
  Keys lanes;
  for (int i = 0; i < 32; ++i) {
    lanes[fmt::format("xmm{}.u64[{}]", i / 2, i % 2)] = fmt::format("{:#x}", LANE_MARK + i);
  }
  for (const int number : core_types()) {
    const GuestResult result =
        sample(fmt::format("{} --filter 'reg.r15 == {}' --by {} -- planted cpu={} registers",
                           loads(), kR15, key_list(lanes), number));
    EXPECT_THAT(result.text, HasSubstr("\"pebs\""));
    EXPECT_EQ(usual_keys(result, {}), lanes) << number;
  }
}

TEST_P(OnPmu, WiderVectorsAreDeclaredToBeLater) {
  const GuestResult result = sample("-e cycles:uP -c 1000003 --by 'ymm0.u64[3]' -- planted split");
  EXPECT_THAT(result.text, testing::AllOf(HasSubstr("switch-out"), HasSubstr("later")));
  EXPECT_GT(result.counted, 50);
}

TEST_P(OnPmu, FieldsThatTheEventLacksAreRefused) {
  const auto expect_refusal = [this](const std::string& event, const std::string& field) {
    EXPECT_THAT(refusal("-e " + event + " --by " + field), HasSubstr('\'' + field + '\''));
  };
  expect_refusal("cycles", "latency");
  if (!cpu().ibs) expect_refusal("cycles:P", "latency");
  if (!cpu().two_latencies && !cpu().ibs) expect_refusal("mem-loads", "insn_latency");
  if (!cpu().retire_latency) expect_refusal("mem-loads", "retire_latency");
  if (on_6_1()) expect_refusal("mem-loads", "page_size");
}

// Each loop of the program has one load, so the ip tells them apart.
TEST_P(OnPmu, RecordsAgreeWithPerf) {
  if (!has_program("perf")) GTEST_SKIP() << "perf is not installed";
  const bool two_latencies = cpu().two_latencies || cpu().ibs;
  const std::string program = fmt::format(" -- planted {} registers", kEveryKindOfLoad);
  const std::string listing = sh(
      fmt::format("perf record -q -N -B -m 8M -o perf.data -e '{0}' -c {1} -d -W {3}"
                  " --intr-regs=r15 {2} {4}\n"
                  "perf script -i perf.data -F ip,addr,data_src,weight,ins_lat,iregs{5} |"
                  " grep 'OP LOAD.* 40[0-9a-f]\\{{4\\}} ABI'",
                  cpu().perf_loads, memory_period(), cpu().ibs ? "-C 0" : "",
                  on_6_1() ? "" : "--data-page-size", program, on_6_1() ? "" : ",data_page_size"));

  Arguments keys = {"ip", "addr & 63", "data_src", "latency", fmt::format("reg.r15 == {}", kR15)};
  if (two_latencies) keys.emplace_back("insn_latency");
  if (!on_6_1()) keys.emplace_back("page_size");
  const std::regex line(
      R"( *(\w+) +(\w+) \|.* (\d+) +(\d+) +(\w+) ABI:2 .*R15:(\w+) *(\d*)([KM]?).*\n)");
  const auto hex = [](const std::string& text) { return std::stoull(text, nullptr, 16); };
  const auto unless_zero = [](const std::string& text) { return text == "0" ? "[none]" : text; };
  Tally by_perf;
  for (std::sregex_iterator at(listing.begin(), listing.end(), line), end; at != end; ++at) {
    const std::smatch& field = *at;
    std::string key = fmt::format("0x{} {:#x} 0x{} {} {:d}", field.str(5), hex(field[1]) & 63,
                                  field.str(2), unless_zero(field[3]), hex(field[6]) == kR15);
    if (two_latencies) key += ' ' + unless_zero(field[4]);
    if (field[8] != "") {
      key += ' ' + std::to_string(std::stoi(field[7]) << (field[8] == "K" ? 10 : 20));
    }
    by_perf[key] += memory_period();
  }
  const Tally by_us = sample(fmt::format("{} --filter 'ip < 0x410000' --by '{}'{}", loads(),
                                         fmt::join(keys, ","), program))
                          .by(keys, "total");

  // The usual record of each loop. The rare ones differ from run to run.
  const auto loops_of = [](const Tally& totals) {
    std::map<std::string, std::pair<uint64_t, std::string>> heaviest;
    for (const auto& [key, total] : totals) {
      auto& of_ip = heaviest[key.substr(0, key.find(' '))];
      of_ip = std::max(of_ip, {total, key});
    }
    Tally loops;
    for (const auto& [ip, row] : heaviest) {
      if (row.first >= SLOW_ACCESSES * 2 / 3) loops[row.second] = row.first;
    }
    return loops;
  };
  ASSERT_GE(loops_of(by_perf).size(), 8) << listing.substr(0, 2000);
  std::vector<testing::Matcher<Tally::value_type>> expected;
  for (const auto& [key, total] : loops_of(by_perf)) {
    expected.push_back(testing::Pair(key, about(total, cpu().ibs ? 0.6 : 0.1)));
  }
  EXPECT_THAT(loops_of(by_us), testing::IsSupersetOf(expected));
}

}  // namespace
}  // namespace bpfsamp::test
