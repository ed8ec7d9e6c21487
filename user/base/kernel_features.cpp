#include "base/kernel_features.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <bpf/btf.h>
#include <fmt/core.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

namespace bpfsamp {

Status require_kernel_types() {
  if (access(kKernelTypes, R_OK) == 0) return {};
  return failure(fmt::format("this kernel does not describe its types in {}", kKernelTypes),
                 "mount sysfs, or boot a kernel built with CONFIG_DEBUG_INFO_BTF");
}

// Linux 6.16 lets the file be mapped, which saves 3 ms of reading it a page at a time.
btf* read_kernel_types() {
  const Fd file(open(kKernelTypes, O_RDONLY | O_CLOEXEC));
  struct stat status{};
  fstat(file.get(), &status);
  void* bytes = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) return btf__parse_raw(kKernelTypes);
  btf* types = btf__new(bytes, status.st_size);
  munmap(bytes, status.st_size);
  return types;
}

// The series that moved perf_prepare_sample ahead of the program also added dyn_size.
bool kernel_prepares_samples() {
  const std::unique_ptr<btf, decltype(&btf__free)> types(read_kernel_types(), btf__free);
  if (!types) return true;  // Loading the program will name the real trouble.
  const int id = btf__find_by_name_kind(types.get(), "perf_sample_data", BTF_KIND_STRUCT);
  if (id < 0) return true;
  const btf_type* data = btf__type_by_id(types.get(), id);
  return std::ranges::any_of(
      std::span(btf_members(data), btf_vlen(data)), [&types](const btf_member& member) {
        return std::string_view(btf__name_by_offset(types.get(), member.name_off)) == "dyn_size";
      });
}

bool user_reads_can_hang(std::string_view descriptions) {
  std::optional<std::pair<int, int>> series;
  int patch_level = 0;
  for (const std::string_view word : split(descriptions, ' ')) {
    std::pair<int, int> its_series;
    int patch = 0;
    if (std::sscanf(std::string(word).c_str(), "%4d.%4d.%4d", &its_series.first, &its_series.second,
                    &patch) < 2) {
      continue;
    }
    if (!series) series = its_series;
    if (its_series == series) patch_level = std::max(patch_level, patch);
  }
  if (series == std::pair(6, 1)) return patch_level < 36;
  if (series == std::pair(6, 3)) return patch_level < 10;
  return series >= std::pair(5, 19) && series < std::pair(6, 4);
}

bool user_reads_can_hang_here() {
  utsname name{};
  uname(&name);
  return user_reads_can_hang(fmt::format("{} {} {}", name.release, name.version,
                                         read_value("/proc/version_signature").value_or("")));
}

}  // namespace bpfsamp
