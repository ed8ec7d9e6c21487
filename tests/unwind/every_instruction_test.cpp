// Steps through whole programs. The truth is a shadow stack, kept by watching calls and returns.
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <ranges>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/arch.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"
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
      execle(path.c_str(), "stepped", nullptr, std::array<char*, 1>{}.data());
      _exit(127);
    }
    wait_for_stop();
  }

  // False once it has exited.
  bool step() {
    const uint64_t old_pc = pc();
    const uint64_t old_sp = sp();
    ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr);
    if (!wait_for_stop()) return false;
    while (!calls_.empty() && calls_.back().first < sp()) calls_.pop_back();
    if (sp() == old_sp - 8 && pc() - old_pc > 7) {
      calls_.emplace_back(sp(), ptrace(PTRACE_PEEKDATA, pid_, sp(), nullptr));
    } else if (sp() == old_sp - 8) {
      const uint64_t top = ptrace(PTRACE_PEEKDATA, pid_, sp(), nullptr);
      if (top - old_pc - 2 <= 5 && top != pc()) calls_.emplace_back(sp(), top);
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
  bool wait_for_stop() {
    int status = 0;
    waitpid(pid_, &status, 0);
    iovec into{registers_.data(), sizeof registers_};
    return WIFSTOPPED(status) && ptrace(PTRACE_GETREGSET, pid_, NT_PRSTATUS, &into) == 0;
  }

  pid_t pid_;
  std::array<__u64, 64> registers_{};
  std::vector<std::pair<uint64_t, uint64_t>>
      calls_;  // Where each return address is, and its value.
  std::vector<std::byte> copy_ = std::vector<std::byte>(64 << 10);
};

void expect_true_stacks(const std::string& compiler) {
  if (kHostArch != Arch::kX86 || geteuid() != 0) GTEST_SKIP() << "needs root on x86-64";
  const test::TempDir dir;
  const auto built = test::shell(fmt::format("{} -O2 {} -o {}", compiler,
                                             test::source_path("tests/unwind/stepped_program.c"),
                                             dir / "stepped"));
  ASSERT_EQ(built.status, 0) << built.err;
  test::Tracked tracked;
  tracked.watching = test::must(tracked.tracker.rings().watch({.threads = {getpid()}}));
  SteppedProgram program(dir / "stepped");
  std::optional<binary::CodeMapping> found;
  const FindMapping find = [&](uint64_t address) {
    found = tracked.tracker.code_at(program.pid(), monotonic_ns(), address);
    return found ? &*found : nullptr;
  };
  Unwinder unwinder;
  std::set<uint64_t> seen;
  std::vector<std::string> wrong;
  std::vector<std::string> cut;
  do {
    if (!seen.insert(program.pc()).second) continue;
    std::vector<uint64_t> truth = program.true_stack();
    for (uint64_t& pc : truth) {
      const binary::CodeMapping* mapping = find(pc);
      pc = mapping != nullptr ? mapping->code_of(pc) : 0;
    }
    const auto [frames, costly, end] = unwinder.finish(find, program.sample(), MAX_USER_FRAMES);
    if (end == WALK_COMPLETE && frames == truth) continue;
    truth.resize(std::min(truth.size(), frames.size()));
    (end != WALK_COMPLETE && frames == truth ? cut : wrong)
        .push_back(fmt::format("{}+{:#x} ends {} at {:#x}", find(program.pc())->file->path,
                               code_offset(frames[0]), static_cast<int>(end), frames.back()));
  } while (program.step());
  EXPECT_GT(seen.size(), 1500U);
  EXPECT_THAT(wrong, testing::IsEmpty());
  // In static programs, a few instructions of the start files have neither tables nor frames.
  EXPECT_THAT(cut, testing::SizeIs(testing::Le(compiler.find("-static") != compiler.npos ? 8 : 0)));
}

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
