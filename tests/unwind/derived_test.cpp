// Hides the tables of real files, and compares what their instructions give with the tables.
#include <fcntl.h>

#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/arch.h"
#include "support/hidden_tables.h"
#include "support/paths.h"
#include "support/results.h"
#include "unwind/file_cfi.h"
#include "unwind/x86_step.h"

namespace bpfsamp::unwind {
namespace {

binary::CodeFilePtr opened(const std::string& path) {
  return std::make_shared<binary::CodeFile>(
      binary::CodeFile{.id = 1, .path = path, .fd = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC))});
}

// A saved fp is still in its register at first, and its slot still holds it after the pop. So where
// only one of two rules names a slot, it must be the one that is sure to be right.
bool gives_same_caller(const unwind_rule& table, const unwind_rule& derived) {
  if (table.kind == RULE_ROOT || derived.kind == RULE_ROOT) return table.kind == derived.kind;
  const int word = table.is_32_bit != 0 ? 4 : 8;
  const bool is_popped = table.kind == RULE_SP && table.fp_slot < -table.cfa_offset;
  const bool has_same_fp = table.fp_slot == derived.fp_slot || table.fp_slot == SLOT_UNSAVED ||
                           derived.fp_slot == SLOT_LOST ||
                           (is_popped && derived.fp_slot == SLOT_UNSAVED);
  if (table.return_slot != derived.return_slot || !has_same_fp) return false;
  // Where fp points at its own slot, either register leads to the CFA.
  if (table.kind == RULE_SP && derived.kind == RULE_FP)
    return derived.cfa_offset == -derived.fp_slot && table.cfa_offset >= 2 * word;
  return table.kind == derived.kind && table.cfa_offset == derived.cfa_offset &&
         table.addend == derived.addend && table.base_register == derived.base_register;
}

struct Agreement {
  double agree = 0;
  double decline = 0;
  double differ = 0;
  std::string examples;
};

// By instruction, over those whose table says something that the kernel could follow.
Agreement compare_with_tables(const std::string& path) {
  const test::TempDir dir;
  test::copy_without_tables(path, dir / "hidden");
  const binary::CodeFilePtr file = opened(path);
  const binary::ElfFile elf = test::must(binary::ElfFile::open(file->fd.get()));
  binary::FrameTable functions = binary::FrameTable::of_eh_frame(elf).value();
  FileCfi real(file);
  FileCfi hidden(opened(dir / "hidden"));
  const binary::Section& text = *elf.section(".text");
  const std::string code = elf.content(text).bytes(0, text.header.sh_size);
  Agreement sum;
  for (uint64_t at = 0; at < code.size();) {
    const uint64_t address = text.header.sh_addr + at;
    const binary::FrameTable::Found found = functions.find(address);
    if (!found.entry) {
      at = found.gap_end - text.header.sh_addr;
      continue;
    }
    const X86Step step = X86Step::decode(std::string_view(code).substr(at), !elf.is_64_bit());
    const uint64_t offset =
        text.header.sh_offset +
        std::exchange(at, std::min(at + step.length, found.entry->end - text.header.sh_addr));
    const CfiRow row = real.at(offset).row;
    const unwind_rule table = simplify(row);
    if (step.kind == X86Step::Kind::kPadding || row.kind != CfiRow::Kind::kTable ||
        table.kind == RULE_ASK)
      continue;
    const unwind_rule derived = simplify(hidden.at(offset).row);
    if (derived.kind == RULE_STOP || derived.kind == RULE_ASK) {
      ++sum.decline;
    } else if (gives_same_caller(table, derived)) {
      ++sum.agree;
    } else if (++sum.differ < 20) {
      sum.examples += fmt::format("{:#x}: kind {} cfa {} fp {}, derived kind {} cfa {} fp {}\n",
                                  address, table.kind, table.cfa_offset, table.fp_slot,
                                  derived.kind, derived.cfa_offset, derived.fp_slot);
    }
  }
  const double all = sum.agree + sum.decline + sum.differ;
  fmt::print("{}: of {} instructions, {:.3f}% agree, {:.3f}% decline and {:.3f}% differ\n", path,
             all, 100 * sum.agree / all, 100 * sum.decline / all, 100 * sum.differ / all);
  return {sum.agree / all, sum.decline / all, sum.differ / all, sum.examples};
}

void expect_agreement(const std::string& path, double least_agreement) {
  if (kHostArch != Arch::kX86 || access(path.c_str(), R_OK) != 0)
    GTEST_SKIP() << "needs x86-64 and " << path;
  const Agreement shares = compare_with_tables(path);
  EXPECT_LT(shares.differ, 0.001) << shares.examples;
  EXPECT_GT(shares.agree, least_agreement);
}

TEST(Derived, AgreesWithTheTablesOfTheCLibrary) {
  expect_agreement("/lib/x86_64-linux-gnu/libc.so.6", 0.97);
}
TEST(Derived, AgreesWithTheTablesOfACppProgram) {
  expect_agreement("/usr/bin/x86_64-linux-gnu-ld.gold", 0.95);
}

TEST(Derived, AnyBytesGiveOrderedSpansInLittleMemory) {
  using namespace std::string_view_literals;
  constexpr size_t kBytes = 256 << 10;
  std::mt19937_64 random(3);
  // Uniform bytes soon fail to decode. These others are calls, branches, pushes and returns.
  for (const std::string_view alphabet :
       {""sv, "\xe8\x74\xeb\x53\x5b\xc3\x90\x05\0\0\0"sv, "\x75\xf0\x53\xff\xd0"sv}) {
    std::string bytes(kBytes, '\0');
    for (char& byte : bytes)
      byte = alphabet.empty() ? static_cast<char>(random()) : alphabet[random() % alphabet.size()];
    const DerivedCfi cfi({0x1000, bytes});
    EXPECT_LT(cfi.memory(), kBytes * 32);
    for (uint64_t at = 0x1000; at < 0x1000 + kBytes; at = cfi.at(at).end)
      ASSERT_GT(cfi.at(at).end, at);
  }
}

}  // namespace
}  // namespace bpfsamp::unwind
