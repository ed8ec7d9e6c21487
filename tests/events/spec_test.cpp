#include "events/spec.h"

#include <linux/hw_breakpoint.h>

#include <random>

#include <fmt/format.h>

#include "events/generic_events.h"
#include "events/pmu.h"
#include "fixtures.h"

namespace bpfsamp::events {
namespace {

std::vector<std::string> spec_texts(const std::string& argument) {
  std::vector<std::string> texts;
  for (const Spec& spec : test::must(parse_specs(argument))) texts.push_back(spec.text);
  return texts;
}

TEST(Syntax, AnyListOfSpecsSplitsBackIntoThem) {
  const std::vector<std::string> shapes = {"cycles",
                                           "cs:u",
                                           "cpu/event=0x3c,umask=1/pp",
                                           "ibs_op//",
                                           "mem:0x10/8:w",
                                           "mem:0x10/8:w/period=2,name=x/",
                                           "mem:0x10/name=y/",
                                           "sched:sched_*",
                                           "skl::INST_RETIRED:ANY_P:c=1",
                                           "uprobe:/a/b.so:f",
                                           "uprobe:prog:f",
                                           "uprobe:/a,b/c:ns::f(int, std::pair<a, b>)/period=3/",
                                           "cs/name='a,b/c'/",
                                           "uprobe:go:net/http.Get",
                                           "uprobe:go:a.org/b/c.(*T).F/name=x.y/"};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> specs(1 + random() % 5);
    for (std::string& spec : specs) spec = shapes[random() % shapes.size()];
    const std::string list = fmt::format("{}", fmt::join(specs, round % 2 == 0 ? "," : " , "));
    EXPECT_EQ(spec_texts(round % 3 == 0 ? "{" + list + "}:u" : " " + list + "\r\n"), specs);
  }
}

TEST(Syntax, ErrorsGiveThePosition) {
  EXPECT_THAT(refusal(""), HasSubstr("expected an event name at position 1"));
  EXPECT_THAT(refusal("cs,,cs"), HasSubstr("expected an event name at position 4"));
  EXPECT_THAT(refusal("{cs,faults"), HasSubstr("expected '}' at position 11"));
  EXPECT_THAT(refusal("{{cs}}"), HasSubstr("position 2"));
  EXPECT_THAT(refusal("cs}"), HasSubstr("expected a comma at position 3"));
  EXPECT_THAT(refusal("cpu/event=1"), HasSubstr("expected a closing '/' at position 12"));
  EXPECT_THAT(refusal("cs/period=/"), HasSubstr("'period=' is incomplete"));
  EXPECT_THAT(refusal(std::string(kMaxSpecBytes + 1, 'a')), HasSubstr("at most 65536 bytes"));
}

TEST(Syntax, GroupsAreNumberedAcrossArgumentsAndShareModifiers) {
  const auto events = test::must(resolve({"{cs,faults:k}:uD,cpu-clock", "{dummy}"}));
  std::vector<int> groups;
  for (const Event& event : events) groups.push_back(event.group);
  EXPECT_THAT(groups, ElementsAre(0, 0, -1, 1));
  const auto attr = [&](int i) { return events[i].counters[0].attr; };
  EXPECT_TRUE(attr(0).exclude_kernel && attr(0).pinned);
  EXPECT_FALSE(attr(1).exclude_kernel || attr(1).exclude_user || attr(1).pinned);
  EXPECT_FALSE(attr(2).exclude_kernel);
}

TEST(Syntax, CommonTerms) {
  const Event event = event_of("Page-Faults/PERIOD=0x10, name='Mine'/u");
  EXPECT_EQ(event.period, 16);
  EXPECT_EQ(event.name, "Mine");
  EXPECT_TRUE(event.counters[0].attr.exclude_kernel);
  EXPECT_EQ(event_of("cpu-clock/freq=99/").frequency, 99);
  EXPECT_THAT(refusal("cs/period=0/"), HasSubstr("'period' needs a value"));
  EXPECT_THAT(refusal("cs/period/"), HasSubstr("'period' needs a value"));
  EXPECT_THAT(refusal("cs/period=1,freq=1/"), HasSubstr("both a period and a frequency"));
  EXPECT_THAT(refusal("cs/period=1k/"), HasSubstr("not a 64-bit number"));
  EXPECT_THAT(refusal("cs/umask=1/"), HasSubstr("no term 'umask'"));
}

TEST(Syntax, Modifiers) {
  const perf_event_attr user = counter_of("cycles:upp", {kSkylake}).attr;
  EXPECT_TRUE(!user.exclude_user && user.exclude_kernel && user.exclude_hv);
  EXPECT_EQ(uint64_t{user.precise_ip}, 2);
  const perf_event_attr kernel = counter_of("cpu/event=0x3c/kHI", {kSkylake}).attr;
  EXPECT_TRUE(kernel.exclude_user && !kernel.exclude_kernel);
  EXPECT_TRUE(kernel.exclude_guest && !kernel.exclude_host && kernel.exclude_idle);
  for (const char* spec : {"cpu-clock:P", "cpu-clock:pp", "faults:p", "mem:0x1000:w:p"}) {
    EXPECT_EQ(uint64_t{counter_of(spec).attr.precise_ip}, 0) << spec;
  }
  EXPECT_THAT(refusal("cs:z"), HasSubstr("unknown modifier 'z'"));
  EXPECT_THAT(refusal("inst_retired.any:z", {kSkylake}), HasSubstr("unknown modifier 'z'"));
  EXPECT_THAT(refusal("cs:pppp"), HasSubstr("highest precision is ppp"));
}

TEST(GenericEvents, HaveTheKernelsNumbers) {
  const auto encoding = [](const char* spec) {
    const perf_event_attr attr = counter_of(spec, {kSkylake}).attr;
    return fmt::format("{} {:x}", attr.type, attr.config);
  };
  EXPECT_EQ(encoding("CS"), "1 3");
  EXPECT_EQ(encoding("major-faults"), "1 6");
  EXPECT_EQ(encoding("cgroup-switches"), "1 b");
  EXPECT_EQ(encoding("cpu-cycles"), "0 0");
  EXPECT_EQ(encoding("branch-misses"), "0 5");
  EXPECT_EQ(encoding("ref-cycles"), "0 9");
  EXPECT_EQ(encoding("branch-load-misses"), "3 10005");
  EXPECT_EQ(encoding("LLC-stores"), "3 102");
  EXPECT_EQ(encoding("l1d-prefetch-miss"), "3 10200");
  EXPECT_EQ(encoding("dTLB-misses"), "3 10003");
  EXPECT_EQ(encoding("r1A8"), "4 1a8");
  EXPECT_EQ(encoding("cpu/r0x1a8,cmask=1/"), "4 10001a8");
  EXPECT_THAT(refusal("iTLB-stores", {kSkylake}), HasSubstr("unknown event"));
  for (const GenericEvent& event : generic_events()) {
    EXPECT_EQ(encoding(event.name.c_str()), fmt::format("{} {:x}", event.type, event.config));
  }
}

TEST(GenericEvents, OnlyPageFaultsSupplyAnAddress) {
  for (const char* spec : {"faults", "minor-faults", "major-faults", "software/config=2/"}) {
    EXPECT_EQ(counter_of(spec).supplies, Supplies{.address = true}) << spec;
  }
  for (const char* spec : {"cpu-clock:pp", "cs"}) EXPECT_EQ(counter_of(spec).supplies, Supplies{});
}

TEST(Breakpoints, AddressLengthAndAccess) {
  const Counter counter = counter_of("mem:0xFFFFFFFF81000008/8:W:k");
  EXPECT_EQ(counter.attr.type, PERF_TYPE_BREAKPOINT);
  EXPECT_EQ(counter.attr.bp_addr, 0xffffffff81000008);
  EXPECT_EQ(counter.attr.bp_len, 8);
  EXPECT_EQ(counter.attr.bp_type, HW_BREAKPOINT_W);
  EXPECT_TRUE(counter.attr.exclude_user && counter.supplies.address);
  EXPECT_EQ(counter_of("mem:0x1000:u").attr.bp_type, HW_BREAKPOINT_RW);
  EXPECT_EQ(counter_of("mem:0x1000").attr.bp_len, 4);
  EXPECT_EQ(counter_of("mem:0x1002").attr.bp_len, 2);
  EXPECT_EQ(counter_of("mem:0x1001:x").attr.bp_type, HW_BREAKPOINT_X);
  EXPECT_THAT(refusal("mem:main"), HasSubstr("'main' is not an address"));
  EXPECT_THAT(refusal("mem:0x1000:wx"), HasSubstr("cannot watch for 'wx'"));
  EXPECT_THAT(refusal("mem:0x1000/0"), HasSubstr("length cannot be 0"));
  if (kHostArch != Arch::kX86) return;
  EXPECT_THAT(refusal("mem:0x1000/3"), HasSubstr("cannot cover 3 bytes"));
  EXPECT_THAT(refusal("mem:0x1004/8"), HasSubstr("not aligned"));
  EXPECT_THAT(refusal("mem:0x1000:r"), HasSubstr("reads alone"));
}

TEST(Fields, AValueFillsAnyMaskFromTheLowestBitAndLeavesTheRest) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 500; ++round) {
    std::vector<int> bits;
    for (int bit = 0; bit < 64; ++bit) {
      if (bit == round % 64 || random() % 3 == 0) bits.push_back(bit);
    }
    Pmu pmu;
    pmu.fields["f"] = parse_field(fmt::format("config1:{}", fmt::join(bits, ","))).value();
    const uint64_t value = random() >> (64 - bits.size());
    perf_event_attr attr{.config1 = random()};
    uint64_t expected = attr.config1;
    for (size_t i = 0; i < bits.size(); ++i) {
      expected = (expected & ~(1ULL << bits[i])) | (value >> i & 1) << bits[i];
    }
    test::must(encode_terms(pmu, {{"f", std::to_string(value)}}, attr));
    EXPECT_EQ(attr.config1, expected);
    EXPECT_FALSE(encode_terms(pmu, {{"f", std::to_string(1ULL << bits.size())}}, attr));
  }
}

}  // namespace
}  // namespace bpfsamp::events
