// The formats of tracepoints, and the operands of static probes.
#include <elf.h>

#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "events/tracepoint_format.h"
#include "events/usdt_operands.h"

namespace bpfsamp::events {
namespace {

constexpr char kFormat[] = R"(name: example
format:
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:char comm[16];	offset:8;	size:16;	signed:0;
	field:short Level;	offset:24;	size:2;	signed:1;
	field:__u8 saddr[2];	offset:26;	size:2;	signed:0;
	field:__data_loc char[] name;	offset:28;	size:4;	signed:0;
	field:const void * page;	offset:32;	size:8;	signed:0;
	field:struct timespec64 when;	offset:40;	size:16;	signed:0;

print fmt: "field:%d;", REC->Level
)";
constexpr char kOperands[] =
    "-4@%eax 8@-16(%rbp) -2@4(%rdx,%rcx,2) -4@$-1 1@%bh 8@x(%rip) 8f@%xmm0 4@8+stats(%rip)";

const ProbePlace kPlace{1000, [](std::string_view symbol) {
                          return symbol == "stats" || symbol == "count.0"
                                     ? std::optional<uint64_t>(5000)
                                     : std::nullopt;
                        }};

// As "SIZE OFFSET BASE INDEX<<SCALE", with * before one in memory.
std::vector<std::string> operands_in(std::string_view text, uint16_t machine) {
  std::vector<std::string> described;
  for (const probe_operand& each : parse_usdt_operands(text, machine, kPlace)) {
    described.push_back(each.size == 0
                            ? "unreadable"
                            : fmt::format("{}{} {} {} {}<<{}", each.is_in_memory ? "*" : "",
                                          each.is_signed ? -each.size : each.size, each.offset,
                                          each.base, each.index, each.scale));
  }
  return described;
}

TEST(TracepointFormat, GivesWhatBpfCanRead) {
  using Type = Field::Type;
  EXPECT_EQ(parse_tracepoint_format(kFormat),
            (std::vector<Field>{{"args.comm", Type::kCharacters, 8, 16},
                                {"args.level", Type::kSigned, 24, 2},
                                {"args.saddr[0]", Type::kUnsigned, 26, 1},
                                {"args.saddr[1]", Type::kUnsigned, 27, 1},
                                {"args.name", Type::kDataLoc, 28, 4},
                                {"args.page", Type::kAddress, 32, 8}}));
}

TEST(UsdtOperands, AreReadInEachAssembly) {
  EXPECT_THAT(operands_in(kOperands, EM_X86_64),
              testing::ElementsAre("-4 0 10 255<<0", "*8 -16 4 255<<0", "*-2 4 12 11<<1",
                                   "-4 -1 255 255<<0", "1 0 5 255<<0", "unreadable", "unreadable",
                                   "*4 4008 16 255<<0"));
  EXPECT_THAT(operands_in("-4@stats-8(%rip) 8@count.0(%rip) 8@$stats 4@stats+4 4@stats(,%rax,4)",
                          EM_X86_64),
              testing::ElementsAre("*-4 3992 16 255<<0", "*8 4000 16 255<<0", "8 5000 255 255<<0",
                                   "*4 5004 255 255<<0", "*4 5000 255 10<<2"));
  EXPECT_THAT(operands_in("8@8(%rip) 8@stats@GOTPCREL(%rip) 8@%fs:stats@tpoff 8@stats+stats(%rip)",
                          EM_X86_64),
              testing::Each("unreadable"));
  EXPECT_THAT(operands_in("8@x1 -4@[sp, 12] 4@7", EM_AARCH64),
              testing::ElementsAre("8 0 1 255<<0", "*-4 12 31 255<<0", "4 7 255 255<<0"));
  EXPECT_THAT(operands_in("8@3 -4@32(31) 4@i7", EM_PPC64),
              testing::ElementsAre("8 0 3 255<<0", "*-4 32 31 255<<0", "4 7 255 255<<0"));
}

TEST(DamagedText, NeverMakesBpfReadOutOfBounds) {
  std::mt19937 random(1);
  const auto damaged = [&random](std::string text) {
    for (int i = 0; i < 4; ++i)
      text.replace(random() % text.size(), random() % 3, 1, "[]();@,-% 9x"[random() % 12]);
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    for (const Field& field : parse_tracepoint_format(damaged(kFormat))) {
      ASSERT_LE(field.offset + field.size, 8192U);
      ASSERT_TRUE(field.is_text() || field.size <= 8);
    }
    for (const uint16_t machine : {EM_X86_64, EM_AARCH64, EM_PPC64}) {
      for (const probe_operand& each : parse_usdt_operands(damaged(kOperands), machine, kPlace)) {
        const auto is_register = [](int index) { return index == NO_REGISTER || index < 32; };
        ASSERT_TRUE(each.size == 0 ||
                    (each.size <= 8 && is_register(each.base) && is_register(each.index)));
      }
    }
  }
}

}  // namespace
}  // namespace bpfsamp::events
