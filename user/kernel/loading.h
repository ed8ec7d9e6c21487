// What it takes to load any of the BPF objects.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>

#include <bpf/libbpf.h>

#include "kernel/kernel_types.h"

namespace bpfsamp::kernel {

// The inode number of our PID namespace, or 0 if it is the initial one.
[[nodiscard]] uint32_t nested_pid_namespace();

void set_up_libbpf();

template <typename Skeleton>
[[nodiscard]] Result<Skeleton*> open_skeleton(const char* types_path) {
  const bpf_object_open_opts options{.sz = sizeof options, .btf_custom_path = types_path};
  if (Skeleton* object = Skeleton::open(&options)) return object;
  return system_failure("cannot open the BPF object");
}

// The path of a file with those of the kernel's types that an object uses.
template <typename Skeleton>
[[nodiscard]] Result<std::string> kernel_types_of() {
  static std::mutex mutex;
  static Fd types;
  const std::scoped_lock lock(mutex);
  if (!types.valid()) {
    set_up_libbpf();
    const std::unique_ptr<Skeleton, decltype(&Skeleton::destroy)> first(
        TRY(open_skeleton<Skeleton>(nullptr)), Skeleton::destroy);
    types = TRY(extract_kernel_types(*bpf_object__btf(first->obj)));
  }
  return "/proc/self/fd/" + std::to_string(types.get());
}

// The caller destroys it. It uses no other types of the kernel than `Wider` does.
template <typename Skeleton, typename Wider = Skeleton>
[[nodiscard]] Result<Skeleton*> open_object() {
  return open_skeleton<Skeleton>(TRY(kernel_types_of<Wider>()).c_str());
}

[[nodiscard]] Status share_map(bpf_map& map, int fd);
// Loads only those. The last is the one that BPFSAMP_DEBUG is about.
[[nodiscard]] Status load_programs(bpf_object_skeleton& object,
                                   std::span<bpf_program* const> wanted);
// To a raw tracepoint, by default the one that its section names, for as long as the descriptor is
// open.
[[nodiscard]] Result<Fd> attach_hook(const bpf_program& program, const char* name = nullptr);

}  // namespace bpfsamp::kernel
