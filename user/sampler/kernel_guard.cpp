#include "sampler/kernel_guard.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::sampler {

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

}  // namespace bpfsamp::sampler
