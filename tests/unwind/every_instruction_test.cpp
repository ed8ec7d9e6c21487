// Steps through whole programs. The truth is a shadow stack, kept by watching calls and returns.
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <ranges>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"
#include "support/libraries.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"
#include "support/tracked.h"
#include "unwind/registers.h"
#include "unwind/unwinder.h"

namespace bpfsamp::unwind {
namespace {

class SteppedProgram {
 public:
  explicit SteppedProgram(const std::string& path) : pid_(fork()) {
    if (pid_ == 0) {
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      execle(path.c_str(), "stepped", nullptr,
             std::array<const char*, 2>{"OPENBLAS_NUM_THREADS=1"}.data());
      _exit(127);
    }
    wait_for_stop();
  }

  void run_to_breakpoint() {
    ptrace(PTRACE_CONT, pid_, nullptr, nullptr);
    wait_for_stop();
  }
  [[nodiscard]] bool is_at_breakpoint() const { return (word_at(pc()) & 0xffff) == 0x03cd; }
  void kill() const {
    ::kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // False once it has exited.
  bool step() {
    const uint64_t old_pc = pc();
    const uint64_t old_sp = sp();
    ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr);
    if (!wait_for_stop()) return false;
    while (!calls_.empty() && calls_.back().first < sp()) calls_.pop_back();
    // A push does not jump, and i386 calls the next instruction only to learn where it is.
    if (sp() == old_sp - word_bytes() && word_at(sp()) - old_pc - 2 <= 7 && word_at(sp()) != pc()) {
      calls_.emplace_back(sp(), word_at(sp()));
    }
    return true;
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] uint64_t pc() const { return registers_[pt_regs_index(kReturnColumn)]; }

  [[nodiscard]] std::vector<uint64_t> true_stack() const {
    std::vector<uint64_t> stack{pc()};
    for (const auto& call : std::views::reverse(calls_)) stack.push_back(call.second - 1);
    return stack;
  }

  [[nodiscard]] Start sample() {
    const uint64_t from = sp() - 128;
    const iovec ours{copy_.data(), copy_.size()};
    const iovec theirs{reinterpret_cast<void*>(from), copy_.size()};  // NOLINT(*-int-to-ptr)
    const ssize_t size = std::max<ssize_t>(process_vm_readv(pid_, &ours, 1, &theirs, 1, 0), 0);
    return {pc(),       sp(), registers_[pt_regs_index(kFp)],
            registers_, from, std::span(copy_).first(size)};
  }

 private:
  [[nodiscard]] uint64_t sp() const { return registers_[pt_regs_index(kSp)]; }
  [[nodiscard]] uint64_t word_bytes() const { return sp() <= UINT32_MAX ? 4 : 8; }
  [[nodiscard]] uint64_t word_at(uint64_t address) const {
    return static_cast<uint64_t>(ptrace(PTRACE_PEEKDATA, pid_, address, nullptr)) &
           (UINT64_MAX >> (64 - (8 * word_bytes())));
  }
  bool wait_for_stop() {
    int status = 0;
    waitpid(pid_, &status, 0);
    // x86-64's PTRACE_GETREGS, which gives a 32-bit program's registers in the same layout.
    constexpr int kGetRegisters = 12;
    return WIFSTOPPED(status) &&
           syscall(SYS_ptrace, kGetRegisters, pid_, nullptr, registers_.data()) == 0;
  }

  pid_t pid_;
  std::array<__u64, 64> registers_{};
  std::vector<std::pair<uint64_t, uint64_t>>
      calls_;  // Where each return address is, and its value.
  std::vector<std::byte> copy_ = std::vector<std::byte>(64 << 10);
};

struct Comparison {
  size_t instructions = 0;
  std::vector<std::string> wrong;
  std::vector<std::string> cut;
};

// Of each instruction, the first time that it runs. Between two breakpoints, if the program has
// them.
Comparison compare_stacks(const std::string& path, bool has_breakpoints) {
  constexpr int kMaxSteps = 400'000;
  test::Tracked tracked;
  tracked.watching = test::must(tracked.tracker.rings().watch({.threads = {getpid()}}));
  SteppedProgram program(path);
  std::optional<binary::CodeMapping> found;
  const FindMapping find = [&](uint64_t address) {
    found = tracked.tracker.code_at(program.pid(), monotonic_ns(), address);
    return found ? &*found : nullptr;
  };
  Unwinder unwinder;
  Walk to_main;
  if (has_breakpoints) {
    program.run_to_breakpoint();
    to_main = unwinder.finish(find, program.sample(), MAX_USER_FRAMES);
    EXPECT_EQ(to_main.end, WALK_COMPLETE);
  }
  std::set<uint64_t> seen;
  Comparison result;
  for (int steps = 0; steps < kMaxSteps && (steps == 0 || program.step()); ++steps) {
    if (!seen.insert(program.pc()).second) continue;
    if (program.is_at_breakpoint()) break;
    std::vector<uint64_t> truth = program.true_stack();
    for (uint64_t& pc : truth) {
      const binary::CodeMapping* mapping = find(pc);
      pc = mapping != nullptr ? mapping->code_of(pc) : 0;
    }
    if (has_breakpoints)
      truth.insert(truth.end(), to_main.frames.begin() + 1, to_main.frames.end());
    const auto [frames, costly, end, corrected, jit_frame] =
        unwinder.finish(find, program.sample(), MAX_USER_FRAMES);
    if (end == WALK_COMPLETE && frames == truth) continue;
    truth.resize(std::min(truth.size(), frames.size()));
    (end != WALK_COMPLETE && frames == truth ? result.cut : result.wrong)
        .push_back(fmt::format("{}+{:#x} ends {} at {:#x}", find(program.pc())->file->path,
                               code_offset(frames[0]), static_cast<int>(end), frames.back()));
  }
  if (has_breakpoints) program.kill();
  result.instructions = seen.size();
  fmt::print("{} instructions: {} cut, {} wrong\n", seen.size(), result.cut.size(),
             result.wrong.size());
  return result;
}

void expect_true_stacks(const std::string& compiler) {
  if (kHostArch != Arch::kX86 || geteuid() != 0) GTEST_SKIP() << "needs root on x86-64";
  const test::TempDir dir;
  const auto built = test::shell(fmt::format("{} -O2 {} -o {}", compiler,
                                             test::source_path("tests/unwind/stepped_program.c"),
                                             dir / "stepped"));
  ASSERT_EQ(built.status, 0) << built.err;
  const Comparison result = compare_stacks(dir / "stepped", false);
  EXPECT_GT(result.instructions, 1500U);
  EXPECT_THAT(result.wrong, testing::IsEmpty());
  EXPECT_THAT(result.cut, testing::IsEmpty());
}

class EveryInstructionOf : public testing::TestWithParam<test::LibraryProgram> {};

TEST_P(EveryInstructionOf, ALibrary) {
  const test::TempDir dir;
  if (geteuid() != 0 || !GetParam().build(dir / "a"))
    GTEST_SKIP() << "needs root, and " << GetParam().compiler << ' ' << GetParam().flags;
  const Comparison result = compare_stacks(dir / "a", true);
  EXPECT_GT(result.instructions, 1500U);
  EXPECT_THAT(result.wrong, testing::IsEmpty());
  EXPECT_THAT(result.cut, testing::SizeIs(testing::Le(result.instructions / 50)));
}

INSTANTIATE_TEST_SUITE_P(, EveryInstructionOf, testing::ValuesIn(test::library_programs()),
                         testing::PrintToStringParamName());

TEST(EveryInstruction, Gcc) { expect_true_stacks("gcc -Wl,-z,lazy"); }
TEST(EveryInstruction, ClangAndLld) {
  expect_true_stacks("clang -fuse-ld=lld -no-pie -Wl,-z,lazy");
}
TEST(EveryInstruction, StaticWithoutIndex) {
  expect_true_stacks("gcc -static -Wl,--no-eh-frame-hdr");
}
TEST(EveryInstruction, CompressedDebugFrame) {
  expect_true_stacks("gcc -static -g -gz -fno-asynchronous-unwind-tables");
}

}  // namespace
}  // namespace bpfsamp::unwind
