#include "kernel/loading.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <bpf/bpf.h>

#include "base/kernel_features.h"
#include "base/text.h"
#include "kernel/maps.h"

namespace bpfsamp::kernel {
namespace {

// The verifier's log level: 1 or 2 for its trace, 4 for its statistics.
uint32_t debug_level() {
  const char* level = std::getenv("BPFSAMP_DEBUG");
  return level == nullptr ? 0 : parse_number(level).value_or(1);
}

int print_libbpf_message(libbpf_print_level /*level*/, const char* format, va_list arguments) {
  return debug_level() != 0 ? std::vfprintf(stderr, format, arguments) : 0;
}

Unexpected load_failure(int error_number) {
  if (error_number == EPERM || error_number == ENOMEM || error_number == EMFILE) {
    return bpf_failure("cannot load the BPF program", error_number);
  }
  TRY(require_kernel_features());
  return failure(
      system_failure("the kernel refused the BPF program", error_number).value().cause,
      "bpfsamp needs CAP_BPF and CAP_PERFMON, and no confidentiality "
      "lockdown; bpfsamp doctor checks these, and BPFSAMP_DEBUG=1 shows the kernel's log");
}

}  // namespace

uint32_t nested_pid_namespace() {
  constexpr ino_t kInitialNamespace = 0xEFFFFFFC;
  struct stat status{};
  if (stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kInitialNamespace) return 0;
  return status.st_ino;
}

void set_up_libbpf() {
  static std::once_flag once;
  std::call_once(once, libbpf_set_print, print_libbpf_message);
}

Status share_map(bpf_map& map, int fd) {
  if (bpf_map__reuse_fd(&map, fd) != 0) return load_failure(errno);
  return {};
}

Status load_programs(bpf_object_skeleton& object, std::span<bpf_program* const> wanted) {
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, *object.obj) {
    bpf_program__set_autoload(each, std::ranges::count(wanted, each) > 0);
  }
  bpf_program__set_log_level(wanted.back(), debug_level());
  if (bpf_object__load_skeleton(&object) != 0) return load_failure(errno);
  return {};
}

Result<Fd> attach_hook(const bpf_program& program, const char* name) {
  const std::string section = bpf_program__section_name(&program);
  const std::string tracepoint = name != nullptr ? name : section.substr(section.find('/') + 1);
  const bool knows_its_place = bpf_program__type(&program) == BPF_PROG_TYPE_TRACING;
  Fd link(bpf_raw_tracepoint_open(knows_its_place ? nullptr : tracepoint.c_str(),
                                  bpf_program__fd(&program)));
  if (!link.valid()) return bpf_failure("cannot attach to the tracepoint " + tracepoint, errno);
  return link;
}

}  // namespace bpfsamp::kernel
