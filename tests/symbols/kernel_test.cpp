#include <map>
#include <set>

#include "fixture.h"
#include "support/report.h"
#include "symbols/kernel_names.h"

namespace bpfsamp::test {
namespace {

using symbols::KernelLookup;

class Kernel : public testing::Test {
 protected:
  TempDir root;
  Warnings warnings;
  symbols::KernelNames names{warnings};
};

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

TEST_F(Kernel, NamesAgreeWithKallsyms) {
  SKIP_UNLESS_SAMPLING();
  const auto code = kallsyms_code();
  if (code.size() < 2) GTEST_SKIP() << "needs visible kernel addresses";
  size_t index = 0;
  for (auto next = std::next(code.begin()); next != code.end(); ++next) {
    const auto& [start, aliases] = *std::prev(next);
    const std::string& alias = *aliases.begin();
    if (aliases.contains("__x64_sys_getppid")) {
      EXPECT_EQ(names.locate(start).function, "__x64_sys_getppid");
    }
    if (++index % 50 != 0 || alias.find("_R") != std::string::npos ||
        alias.find(".llvm.") != std::string::npos) {
      continue;
    }
    for (const uint64_t address : {start, next->first - 1}) {
      const symbols::KernelLocation location = names.locate(address);
      ASSERT_THAT(aliases, Contains(location.function));
      ASSERT_EQ(location.module, "[kernel]");
      ASSERT_EQ(location.offset, address - code.begin()->first);
    }
  }
  EXPECT_THAT(warnings.take(), IsEmpty());
}

TEST_F(Kernel, AnUnknownKernelAddressGivesNothingAway) {
  const symbols::KernelLocation location = names.locate(0xffff'dead'beef'0000);
  EXPECT_EQ(location.function, "[kernel]");
  EXPECT_EQ(location.offset, 0U);
  EXPECT_EQ(names.variable(0xffff'dead'beef'0000), "");
}

TEST_F(Kernel, AnUnloadedBpfProgramKeepsItsNameEvenIfAnotherTakesItsPlace) {
  constexpr uint64_t kStart = 0xffff'dead'0000'0000;
  names.announce(kStart, 0x100, "bpf_prog_0123456789abcdef_old", 10);
  const symbols::KernelLocation location = names.locate(kStart + 0xff);
  EXPECT_EQ(location.function, "bpf_prog_0123456789abcdef_old");
  EXPECT_EQ(location.module, "[bpf]");
  EXPECT_EQ(location.offset, 0xffU);
  EXPECT_EQ(names.locate(kStart + 0x100).function, "[kernel]");
  names.announce(kStart + 0x80, 0x100, "bpf_prog_0123456789abcdef_new", 20);
  EXPECT_EQ(names.locate(kStart + 0xff).function, "bpf_prog_0123456789abcdef_new");
  EXPECT_EQ(names.locate(kStart + 0xff, 15).function, "bpf_prog_0123456789abcdef_old");
  EXPECT_EQ(names.locate(kStart + 0xff, 5).function, "[kernel]");
}

TEST_F(Kernel, HiddenKernelAddressesCostOneWarning) {
  root.write("proc/kallsyms", "0000000000000000 A percpu\n0000000000000000 T _text\n");
  symbols::KernelNames kernel(warnings, root.path());
  for (const uint64_t address : {0xffffffff81000000, 0xffffffff81200000}) {
    EXPECT_EQ(kernel.locate(address).function, "[kernel]");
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
