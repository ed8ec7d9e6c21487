#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cstdio>
#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/text.h"
#include "binary/elf_file.h"
#include "bpfsamp/code_address.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"
#include "unwind/expression.h"
#include "unwind/unwinder.h"

namespace bpfsamp::unwind {
namespace {

using test::must;

std::shared_ptr<binary::CodeFile> code_file_at(const std::string& path) {
  return std::make_shared<binary::CodeFile>(
      binary::CodeFile{.id = 1, .path = path, .fd = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC))});
}

unwind_rule rule_at(Unwinder& unwinder, const binary::CodeFilePtr& file, uint64_t offset) {
  const ChunkRules chunk = unwinder.rules(file, offset - (offset % CHUNK_BYTES), 1, true);
  const auto after =
      std::ranges::upper_bound(chunk.rows, offset % CHUNK_BYTES, {}, &rule_row::offset);
  return chunk.rules.at(std::prev(after)->rule);
}

// A shared library from assembly, mapped whole at kBase.
class Assembled : public testing::Test {
 protected:
  static constexpr uint64_t kBase = 0x10000000;

  void SetUp() override {
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "the assembly is for x86-64";
  }
  void assemble(const std::string& source) {
    const auto built =
        test::run({"gcc", "-shared", "-nostdlib", dir_.write("a.s", source), "-o", path_});
    ASSERT_EQ(built.status, 0) << built.err;
    file_ = code_file_at(path_);
    text_ = must(binary::ElfFile::open(file_->fd.get())).section(".text")->header.sh_offset;
    mapping_ = {kBase, 2 * kBase, code_in_file(1, 0), file_};
  }
  [[nodiscard]] uint64_t pc(uint64_t in_text) const { return kBase + text_ + in_text; }
  [[nodiscard]] uint64_t code(uint64_t in_text) const { return code_in_file(1, text_ + in_text); }
  walk_end end_of(Walk walk) {
    frames_ = std::move(walk.frames);
    return walk.end;
  }

  test::TempDir dir_;
  std::string path_ = dir_ / "a.so";
  std::shared_ptr<binary::CodeFile> file_;
  uint64_t text_ = 0;
  binary::CodeMapping mapping_;
  const FindMapping find_ = [this](uint64_t address) {
    return mapping_.holds(address) ? &mapping_ : nullptr;
  };
  Unwinder unwinder_;
  std::vector<uint64_t> frames_;
};

// At 0 with a frame pointer, at 16 without, at 32 the root, and at 48 no table.
constexpr const char* kFourFunctions = R"(
  .cfi_startproc; .cfi_def_cfa rbp, 16; .cfi_offset rbp, -16; .fill 16, 1, 0x90; .cfi_endproc
  .cfi_startproc; .cfi_def_cfa rsp, 24; .fill 16, 1, 0x90; .cfi_endproc
  .cfi_startproc; .cfi_undefined rip; .fill 16, 1, 0x90; .cfi_endproc
  .fill 16, 1, 0x90
)";

TEST_F(Assembled, ConfirmsGuessesOnlyThroughFramesThatKeepAFramePointer) {
  assemble(kFourFunctions);
  const auto confirm = [&](const std::vector<uint64_t>& guessed) {
    return end_of(unwinder_.confirm(find_, guessed, WALK_COMPLETE));
  };
  EXPECT_EQ(confirm({pc(1), pc(2), pc(33), pc(3)}), WALK_COMPLETE);
  EXPECT_THAT(frames_, testing::ElementsAre(code(1), code(2), code(33)));
  EXPECT_NE(confirm({pc(1), pc(17), pc(33)}), WALK_COMPLETE);
  EXPECT_THAT(frames_, testing::ElementsAre(code(1), code(17)));
  EXPECT_EQ(confirm({pc(1), 42}), WALK_UNMAPPED_CODE);
  EXPECT_THAT(frames_, testing::ElementsAre(code(1)));
  EXPECT_EQ(confirm({pc(1)}), WALK_NO_RULE);
}

TEST_F(Assembled, TellsWhyAWalkEnds) {
  assemble(kFourFunctions);
  const auto finish = [&](uint64_t at, const std::vector<uint64_t>& stack) {
    return end_of(unwinder_.finish(
        find_, {pc(at), 0x1000, 0x1000, {}, 0x1000, std::as_bytes(std::span(stack))},
        MAX_USER_FRAMES));
  };
  EXPECT_EQ(finish(16, {0, 0, pc(48)}), WALK_COMPLETE);
  EXPECT_THAT(frames_, testing::ElementsAre(code(16), code(47)));
  EXPECT_EQ(finish(16, {0, 0, 0}), WALK_NO_RULE);
  EXPECT_EQ(finish(16, {0, 0}), WALK_COPY_EXHAUSTED);
  EXPECT_EQ(finish(16, {0, 0, 42}), WALK_UNMAPPED_CODE);
  EXPECT_THAT(frames_, testing::ElementsAre(code(16)));
  // What looks like a frame is not followed from code that never sets rbp.
  EXPECT_EQ(finish(50, {0, pc(40)}), WALK_NO_RULE);
  EXPECT_EQ(finish(0, {0x1000, pc(1)}), WALK_NO_RULE);
  EXPECT_EQ(finish(16, std::vector<uint64_t>(4000, pc(20))), WALK_TOO_DEEP);
  EXPECT_EQ(frames_.size(), MAX_USER_FRAMES);
}

TEST_F(Assembled, WithoutTablesFollowsRbpOnlyWhereItIsAFramePointer) {
  assemble(R"(
    push %rbp; mov %rsp, %rbp; .fill 250, 1, 0x90; pop %rbp; ret
    push %rbp; push %rbx; mov %rdi, %rbp; .fill 250, 1, 0x90
  )");
  EXPECT_EQ(rule_at(unwinder_, file_, text_).kind, RULE_SP);
  EXPECT_EQ(rule_at(unwinder_, file_, text_ + 200).kind, RULE_FP);
  EXPECT_EQ(rule_at(unwinder_, file_, text_ + 255).kind, RULE_SP);
  const unwind_rule second = rule_at(unwinder_, file_, text_ + 400);
  EXPECT_EQ(std::tuple(second.kind, second.cfa_offset, second.fp_slot),
            std::tuple(RULE_SP, 24, -16));
}

TEST_F(Assembled, AMillionFunctionsTakeLittleMemory) {
  // The entries are spelled out, which the assembler does in a fraction of the time.
  assemble(R"(
    start: .fill 1000000, 2, 0x9090
    .section .eh_frame, "a", @progbits
    cie: .long 20, 0; .byte 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 40, 0x90, 1, 0, 0
    .set n, 0
    .rept 1000000
    .long 16, 28 + 20 * n, start + 2 * n - ., 2, 0
    .set n, n + 1
    .endr
  )");
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const size_t before = heap();
  for (uint64_t at = 0; at < 2'000'000; at += 9973) {
    ASSERT_EQ(rule_at(unwinder_, file_, text_ + at).cfa_offset, 40);
  }
  EXPECT_LT(heap(), before + (2 * kMiB));
}

TEST_F(Assembled, SurvivesCorruptAndShrinkingFiles) {
  assemble(kFourFunctions);
  const std::string clean = must(read_file(path_));
  const auto elf = must(binary::ElfFile::open(file_->fd.get()));
  const uint64_t tables = elf.segment(PT_GNU_EH_FRAME)->p_offset;
  std::mt19937_64 random(2);
  std::vector<uint64_t> stack(64);
  for (uint32_t id = 2; id < 1500; ++id) {
    std::string bytes = clean;
    for (int i = 0; i < 3; ++i) {
      bytes[random() % 4 == 0 ? random() % 512 : tables + (random() % 140)] =
          static_cast<char>(random());
    }
    const auto file = std::make_shared<binary::CodeFile>(
        binary::CodeFile{.id = id, .fd = Fd(memfd_create("corrupt", MFD_CLOEXEC))});
    must(write_all(file->fd.get(), bytes, "memfd"));
    const ChunkRules chunk = unwinder_.rules(file, 0, 1, true);
    ASSERT_EQ(chunk.rows.front().offset, 0U);
    for (const rule_row& row : chunk.rows) ASSERT_LT(row.rule, chunk.rules.size());
    ASSERT_EQ(ftruncate(file->fd.get(), static_cast<off_t>(random() % bytes.size())), 0);
    mapping_ = {kBase, 2 * kBase, code_in_file(id, 0), file};
    for (uint64_t& word : stack) word = pc(random() % 200);
    end_of(unwinder_.finish(find_,
                            {pc(17), 0x1000, 0x1040, {}, 0x1000, std::as_bytes(std::span(stack))},
                            MAX_USER_FRAMES));
    for (const uint64_t frame : frames_) ASSERT_EQ(code_file(frame), id);
    unwinder_.forget(id);
  }
}

TEST(Tables, AgreeWithReadelfOnTheCLibrary) {
  if (kHostArch != Arch::kX86) GTEST_SKIP() << "the register names are those of x86-64";
  Dl_info library{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library), 0);
  const auto file = code_file_at(library.dli_fname);
  const auto elf = must(binary::ElfFile::open(file->fd.get()));
  const std::string dump = test::run({"readelf", "-wFN", file->path}).out;
  Unwinder unwinder;
  size_t compared = 0;
  uint64_t function_end = 0;
  for (const std::string_view line : split(dump, '\n')) {
    const auto words = split(line, ' ');
    if (line.find("..") != line.npos)
      function_end = *parse_digits(line.substr(line.find("..") + 2), 16);
    if (words.size() < 3 || words[0].size() != 16 || !words.back().starts_with("c-")) continue;
    const uint64_t address = parse_digits(words[0], 16).value_or(0);
    const bool by_sp = words[1].starts_with("rsp+");
    if (address == 0 || address >= function_end || !(by_sp || words[1].starts_with("rbp+")))
      continue;
    if (address == elf.header().e_entry) continue;  // The library is a program too.
    const unwind_rule rule = rule_at(unwinder, file, *elf.layout().offset_of(address));
    if (rule.kind == RULE_ASK && line.find('(') != line.npos) continue;  // rbp is in a register.
    ASSERT_EQ(rule.kind, by_sp ? RULE_SP : RULE_FP) << line;
    ASSERT_EQ(std::to_string(rule.cfa_offset), words[1].substr(4)) << line;
    ASSERT_EQ(std::to_string(rule.return_slot), words.back().substr(1)) << line;
    ++compared;
  }
  EXPECT_GT(compared, 10'000U);
}

TEST(Expressions, ComputeBranchAndFailSafely) {
  const std::array<uint64_t, 2> memory = {5, 0x1122334455667788};
  Registers registers;
  registers.set(3, 0x100);
  const auto value = [&](const Expression& expression) {
    StackCopy stack{{0x100, std::as_bytes(std::span(memory))}};
    return evaluate(expression, registers, 0x108, stack);
  };
  EXPECT_EQ(value({{DW_OP_bregx, 3, 0}, {DW_OP_deref}, {DW_OP_lit7}, {DW_OP_swap}, {DW_OP_minus}}),
            2U);
  EXPECT_EQ(value({{DW_OP_call_frame_cfa}, {DW_OP_deref_size, 2}}), 0x7788U);
  EXPECT_EQ(value({{DW_OP_lit1}, {DW_OP_lit2}, {DW_OP_lit3}, {DW_OP_rot}, {DW_OP_pick, 2}}), 3U);
  EXPECT_EQ(value({{DW_OP_lit9, 0, 0, 0},
                   {DW_OP_dup, 0, 0, 1},
                   {DW_OP_bra, 1, 0, 2},
                   {DW_OP_neg, 0, 0, 5},
                   {DW_OP_nop, 0, 0, 6}}),
            9U);
  EXPECT_EQ(value({{DW_OP_skip, static_cast<uint64_t>(-3)}}), std::nullopt);
  EXPECT_EQ(value({{DW_OP_bregx, 4, 0}}), std::nullopt);
  EXPECT_EQ(value({{DW_OP_bregx, 3, 9}, {DW_OP_deref}}), std::nullopt);
  EXPECT_EQ(value({{DW_OP_lit1}, {DW_OP_lit0}, {DW_OP_div}}), std::nullopt);
  EXPECT_EQ(value({{DW_OP_lit1}, {DW_OP_plus}}), std::nullopt);
  EXPECT_EQ(value(Expression(40, {DW_OP_lit1})), std::nullopt);
}

}  // namespace
}  // namespace bpfsamp::unwind
