// What it takes to load any of the BPF objects.
#pragma once

#include <memory>
#include <span>
#include <string>

#include <bpf/libbpf.h>

#include "kernel/kernel_types.h"

namespace bpfsamp::kernel {

// The inode number of our PID namespace, or 0 if it is the initial one.
[[nodiscard]] uint32_t nested_pid_namespace();

void set_up_libbpf();

// The caller destroys it. For one thread.
template <typename Skeleton>
[[nodiscard]] Result<Skeleton*> open_object() {
  const auto open = [](const bpf_object_open_opts* options) -> Result<Skeleton*> {
    if (Skeleton* object = Skeleton::open(options)) return object;
    return system_failure("cannot open the BPF object");
  };
  static Fd types;
  if (!types.valid()) {
    set_up_libbpf();
    const std::unique_ptr<Skeleton, decltype(&Skeleton::destroy)> first(TRY(open(nullptr)),
                                                                        Skeleton::destroy);
    types = TRY(extract_kernel_types(*bpf_object__btf(first->obj)));
  }
  const std::string path = "/proc/self/fd/" + std::to_string(types.get());
  const bpf_object_open_opts options{.sz = sizeof options, .btf_custom_path = path.c_str()};
  return open(&options);
}

[[nodiscard]] Status share_map(bpf_map& map, int fd);
// Loads only those. The last is the one that BPFSAMP_DEBUG is about.
[[nodiscard]] Status load_programs(bpf_object_skeleton& object,
                                   std::span<bpf_program* const> wanted);
// To a raw tracepoint, by default the one that its section names, for as long as the descriptor is
// open.
[[nodiscard]] Result<Fd> attach_hook(const bpf_program& program, const char* name = nullptr);

}  // namespace bpfsamp::kernel
