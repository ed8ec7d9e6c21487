#include "cross/foreign_guest.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <fmt/core.h>

#include "stacks/stack_checks.h"
#include "support/paths.h"

namespace bpfsamp::test {
namespace {

Platform chosen_platform() {
  const char* variable = std::getenv("BPFSAMP_GUEST_ARCH");
  const std::string name = variable != nullptr ? variable : "";
  Platform chosen{.builds = {{"fp", "-fno-omit-frame-pointer"},
                             {"nofp", "-fomit-frame-pointer"},
                             {"bare", "-fno-asynchronous-unwind-tables -fno-unwind-tables"}}};
  if (name == "arm64") {
    chosen.is_arm = true;
    chosen.compiler = "aarch64-linux-gnu-gcc";
    // A Neoverse N1 by its ID, but with pointer authentication.
    chosen.guest_options = {"--cpu", "max,pauth-impdef=on,sve=off,midr=0x414fd0c1"};
    chosen.root = "_start";
    chosen.page_size = 4096;
    chosen.cycles = "cpu_cycles";
    chosen.instructions = "inst_retired";
    chosen.builds["signed"] = "-fomit-frame-pointer -mbranch-protection=pac-ret+leaf";
    chosen.builds["signed-fp"] = "-fno-omit-frame-pointer -mbranch-protection=standard";
  } else if (name == "ppc64el") {
    chosen.compiler = "powerpc64le-linux-gnu-gcc";
    chosen.root = "__libc_start_main";  // _start jumps there.
    chosen.page_size = 65536;
    chosen.cycles = "pm_cyc";
    chosen.instructions = "pm_inst_cmpl";
  } else {
    throw std::runtime_error("run this through tools/test --cross");
  }
  // One CPU whose clock follows its instructions samples the same under any load on the host.
  // Emulated interrupts are so slow that the kernel would lower its limit on their rate.
  chosen.guest_options.insert(
      chosen.guest_options.end(),
      {"--icount", "--cpus", "1", "--append", "sysctl.kernel.perf_cpu_time_max_percent=0"});
  return chosen;
}

const TempDir& program_folder() {
  static const TempDir folder;
  return folder;
}

std::vector<std::string> build_programs() {
  std::vector<std::string> programs;
  const auto build = [&](const std::string& name, const std::string& arguments) {
    programs.push_back(program_folder() / name);
    must_run(
        fmt::format("{} -O1 -pthread {} -o {}", platform().compiler, arguments, programs.back()));
  };
  build("known_work", source_path("tests/cross/programs/known_work.c"));
  build("workload", "-no-pie " + source_path("tests/run/programs/workload.c"));
  const std::string chains = program_folder().write("chains.c", guest_chains().source);
  for (const auto& [suffix, flags] : platform().builds) {
    build("chains-" + suffix, fmt::format("-O2 {} {}", flags, chains));
    build("scenarios-" + suffix, fmt::format("-rdynamic -Wl,-z,lazy {} {}", flags,
                                             source_path("tests/stacks/programs/scenarios.c")));
  }
  return programs;
}

}  // namespace

const Platform& platform() {
  static const Platform chosen = chosen_platform();
  return chosen;
}

std::string from_main(const std::string& rest) { return platform().root + ";*;main;" + rest; }

const Chains& guest_chains() {
  static const Chains chains = generate_chains(20);
  return chains;
}

void ForeignGuest::SetUp() {
  static const std::vector<std::string> programs = build_programs();
  static std::map<std::string, std::unique_ptr<Guest>> guests;
  std::unique_ptr<Guest>& guest = guests[GetParam()];
  if (!guest) {
    guest = std::make_unique<Guest>(
        GuestOptions{.kernel = GetParam(), .files = programs, .more = platform().guest_options});
  }
  ASSERT_EQ(guest->unavailable(), "");
  guest_ = guest.get();
  if (shell("test -e /sys/kernel/btf/vmlinux").status != 0) GTEST_SKIP() << "the kernel has no BTF";
}

std::string ForeignGuest::output(const std::string& script) {
  const Outcome outcome = shell(script);
  if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.err);
  return outcome.out;
}

ReportEvent ForeignGuest::sample(const std::string& arguments) {
  return parse_report(output("bpfsamp run --format json " + arguments)).at(0);
}

std::string ForeignGuest::path_of(const std::string& program) { return program_folder() / program; }

INSTANTIATE_TEST_SUITE_P(Linux, ForeignGuest, testing::ValuesIn(kGuestKernels));

}  // namespace bpfsamp::test
