#include <map>
#include <set>

#include "fixture.h"
#include "support/report.h"
#include "symbols/kernel_names.h"

namespace bpfsamp::test {
namespace {

using symbols::KernelLookup;

// The names of the kernel's own code, by address.
std::map<uint64_t, std::set<std::string>> kallsyms_code() {
  const std::string text = must(read_file("/proc/kallsyms"));
  std::map<uint64_t, std::set<std::string>> code;
  for (const std::string_view line : split(text, '\n')) {
    if (line.size() < 20 || line.find_first_of("tTwW", 17) != 17 || line.ends_with(']')) continue;
    code[*parse_digits(line.substr(0, 16), 16)].emplace(line.substr(19));
    if (line.ends_with(" _etext")) break;
  }
  return code;
}

TEST_F(Names, KernelNamesAgreeWithKallsyms) {
  SKIP_UNLESS_SAMPLING();
  const auto code = kallsyms_code();
  if (code.size() < 2) GTEST_SKIP() << "needs visible kernel addresses";
  size_t index = 0;
  for (auto next = std::next(code.begin()); next != code.end(); ++next) {
    const auto& [start, aliases] = *std::prev(next);
    const std::string& alias = *aliases.begin();
    if (aliases.contains("__x64_sys_getppid")) {
      EXPECT_EQ(describe(names.locate_kernel(start)), "__x64_sys_getppid");
    }
    if (++index % 50 != 0 || alias.find("_R") != std::string::npos ||
        alias.find(".llvm.") != std::string::npos) {
      continue;
    }
    for (const uint64_t address : {start, next->first - 1}) {
      const Location location = names.locate_kernel(address);
      ASSERT_THAT(aliases, Contains(describe(location)));
      ASSERT_EQ(location.module, "[kernel]");
      ASSERT_EQ(location.offset, address - code.begin()->first);
    }
  }
  EXPECT_THAT(names.take_warnings(), IsEmpty());
}

TEST_F(Names, AnUnknownKernelAddressGivesNothingAway) {
  const Location location = names.locate_kernel(0xffff'dead'beef'0000);
  EXPECT_EQ(describe(location), "[kernel]");
  EXPECT_EQ(location.offset, 0U);
  EXPECT_EQ(names.kernel_variable(0xffff'dead'beef'0000), "");
}

TEST_F(Names, AnUnloadedBpfProgramKeepsItsNameUntilAnotherTakesItsPlace) {
  constexpr uint64_t kStart = 0xffff'dead'0000'0000;
  names.add_kernel_symbol(kStart, 0x100, "bpf_prog_0123456789abcdef_old");
  const Location location = names.locate_kernel(kStart + 0xff);
  EXPECT_EQ(describe(location), "bpf_prog_0123456789abcdef_old");
  EXPECT_EQ(location.module, "[bpf]");
  EXPECT_EQ(location.offset, 0xffU);
  EXPECT_EQ(describe(names.locate_kernel(kStart + 0x100)), "[kernel]");
  names.add_kernel_symbol(kStart + 0x80, 0x100, "bpf_prog_0123456789abcdef_new");
  EXPECT_EQ(describe(names.locate_kernel(kStart + 0xff)), "bpf_prog_0123456789abcdef_new");
  EXPECT_EQ(describe(names.locate_kernel(kStart)), "[kernel]");
}

TEST_F(Names, HiddenKernelAddressesCostOneWarning) {
  root.write("proc/kallsyms", "0000000000000000 A percpu\n0000000000000000 T _text\n");
  symbols::Warnings warnings;
  symbols::KernelNames kernel(warnings, root.path());
  for (const uint64_t address : {0xffffffff81000000, 0xffffffff81200000}) {
    EXPECT_EQ(describe(kernel.locate(address)), "[kernel]");
  }
  EXPECT_THAT(warnings.take(), ElementsAre(HasSubstr("kptr_restrict")));
}

TEST(KernelText, TellsNameOffsetAndModule) {
  for (const char* text : {"xfs_read+0x1f/0x80 [xfs]", "xfs_read+0x1f/0x80 [xfs 0123abcd]"}) {
    const auto symbol = KernelLookup::parse(text);
    ASSERT_TRUE(symbol);
    EXPECT_EQ(symbol->name, "xfs_read");
    EXPECT_EQ(symbol->offset, 0x1fU);
    EXPECT_EQ(symbol->module, "xfs");
  }
  EXPECT_EQ(KernelLookup::parse("__ia32_sys_read+0x0/0x10")->name, "__ia32_sys_read");
  EXPECT_FALSE(KernelLookup::parse("0xffffffffc0201000"));
}

}  // namespace
}  // namespace bpfsamp::test
