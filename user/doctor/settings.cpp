#include "doctor/settings.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

#include <fmt/format.h>

#include "base/files.h"
#include "base/kernel_features.h"
#include "base/text.h"
#include "plan/job.h"

namespace bpfsamp::doctor {
namespace {

using enum Finding::State;

bool has_capability(int number) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number)) != 0;
}

std::string kernel_setting(const std::string& name) {
  return read_value("/proc/sys/kernel/" + name).value_or("unknown");
}

Finding check_kernel() {
  utsname name{};
  uname(&name);
  const std::string kernel = fmt::format("Linux {} on {}", name.release, name.machine);
  if (const Status features = require_kernel_features(); !features) {
    return {"kernel", kFailed, kernel + "; " + features.error().cause, features.error().fix};
  }
  if (user_reads_can_hang_here()) {
    return {"kernel", kLimited, kernel + "; user stacks are off, since reading them can hang it",
            "update to Linux 6.1.36, 6.3.10, 6.4 or later"};
  }
  return {"kernel", kOk, kernel};
}

Finding check_btf() {
  const Status found = require_kernel_types();
  if (!found) return {"BTF", kFailed, found.error().cause, found.error().fix};
  return {"BTF", kOk, "the kernel describes its types"};
}

Finding check_privileges() {
  const bool admin = has_capability(CAP_SYS_ADMIN);
  const std::string fix = "run with sudo; in a container, add the capabilities";
  if (!admin && !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON))) {
    return {"privileges", kFailed, "sampling needs CAP_BPF and CAP_PERFMON", fix};
  }
  std::vector<std::string_view> lacking;
  if (!admin) lacking.emplace_back("CAP_SYS_ADMIN for uprobes");
  if (!has_capability(CAP_SYS_PTRACE)) lacking.emplace_back("CAP_SYS_PTRACE for others' symbols");
  if (!has_capability(CAP_SYSLOG)) lacking.emplace_back("CAP_SYSLOG for kernel symbols");
  if (lacking.empty()) return {"privileges", kOk, "all that are needed"};
  return {"privileges", kLimited, fmt::format("no {}", fmt::join(lacking, ", no ")), fix};
}

// With CAP_PERFMON only the levels that distributions add matter.
Finding check_paranoia() {
  const std::string level = kernel_setting("perf_event_paranoid");
  const std::string detail = "kernel.perf_event_paranoid is " + level;
  if (parse_number(level).value_or(0) < 3 || has_capability(CAP_SYS_ADMIN)) {
    return {"perf access", kOk, detail};
  }
  return {"perf access", kLimited, detail + ", at which Debian and Ubuntu demand CAP_SYS_ADMIN",
          "run with sudo, or sysctl kernel.perf_event_paranoid=2"};
}

Finding check_kernel_addresses() {
  const std::string level = kernel_setting("kptr_restrict");
  const std::string detail = "kernel.kptr_restrict is " + level;
  if (level != "2") return {"kernel names", kOk, detail};
  return {"kernel names", kLimited, detail + ", so kernel frames have no names",
          "sysctl kernel.kptr_restrict=1 shows the addresses to root alone"};
}

Finding check_rate() {
  constexpr uint64_t kUsualRate = 1000;
  const uint64_t rate = plan::kernel_max_rate();
  const std::string detail = fmt::format("at most {} Hz per CPU", rate);
  if (rate >= kUsualRate) return {"sample rate", kOk, detail};
  return {"sample rate", kLimited, detail + "; the kernel lowers this after slow interrupts",
          "sysctl kernel.perf_event_max_sample_rate=100000"};
}

Finding check_lockdown() {
  const std::string modes = read_value("/sys/kernel/security/lockdown").value_or("");
  if (modes.empty()) return {"lockdown", kOk, "none that /sys/kernel/security shows"};
  const size_t start = modes.find('[') + 1;
  const std::string mode = modes.substr(start, modes.find(']') - start);
  if (mode != "confidentiality") return {"lockdown", kOk, mode};
  return {"lockdown", kFailed, "confidentiality mode forbids BPF to read kernel memory",
          "boot with lockdown=integrity"};
}

}  // namespace

Findings check_settings() {
  return {check_kernel(),   check_btf(),  check_privileges(),      check_lockdown(),
          check_paranoia(), check_rate(), check_kernel_addresses()};
}

}  // namespace bpfsamp::doctor
