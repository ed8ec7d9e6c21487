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
#include <string>

#include <bpf/btf.h>
#include <fmt/format.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

namespace bpfsamp {
namespace {

using OwnedBtf = std::unique_ptr<btf, decltype(&btf__free)>;

// Of a struct or an enum. Those of a struct's nameless members count too.
bool has_member(const btf& types, int id, std::string_view member) {
  const btf_type* type = id > 0 ? btf__type_by_id(&types, id) : nullptr;
  if (type == nullptr || !(btf_is_enum(type) || btf_is_composite(type))) return false;
  for (int i = 0; i < btf_vlen(type); ++i) {
    const uint32_t name =
        btf_is_enum(type) ? btf_enum(type)[i].name_off : btf_members(type)[i].name_off;
    if (name == 0 ? has_member(types, static_cast<int>(btf_members(type)[i].type), member)
                  : btf__name_by_offset(&types, name) == member)
      return true;
  }
  return false;
}

int find_struct(const btf& types, const char* name) {
  return btf__find_by_name_kind(&types, name, BTF_KIND_STRUCT);
}

}  // namespace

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

std::vector<std::string_view> features_missing_from(const btf& types) {
  std::vector<std::string_view> missing;
  const int helpers = btf__find_by_name_kind(&types, "bpf_func_id", BTF_KIND_ENUM);
  // The helpers in use that came after Linux 5.10.
  for (const std::string_view helper :
       {"bpf_get_current_task_btf", "bpf_task_storage_get", "bpf_get_attach_cookie",
        "bpf_task_pt_regs", "bpf_find_vma", "bpf_loop", "bpf_copy_from_user_task"}) {
    const std::string constant = fmt::format("BPF_FUNC_{}", helper.substr(sizeof "bpf"));
    if (!has_member(types, helpers, constant)) missing.push_back(helper);
  }
  if (!has_member(types, find_struct(types, "mm_struct"), "mm_mt"))
    missing.emplace_back("the maple tree of memory areas");
  return missing;
}

Status require_kernel_features() {
  const OwnedBtf types(read_kernel_types(), btf__free);
  if (!types) return {};
  const std::vector<std::string_view> missing = features_missing_from(*types);
  if (missing.empty()) return {};
  return unsupported(failure(fmt::format("this kernel lacks {}", fmt::join(missing, ", ")),
                             "boot Linux 6.1 or later, or a kernel with those backported"));
}

// The series that moved perf_prepare_sample ahead of the program also added dyn_size.
bool kernel_prepares_samples() {
  const OwnedBtf types(read_kernel_types(), btf__free);
  if (!types) return true;  // Loading the program will name the real trouble.
  return has_member(*types, find_struct(*types, "perf_sample_data"), "dyn_size");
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
