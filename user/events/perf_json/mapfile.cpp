#include "events/perf_json/mapfile.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::events {

std::string arch_folder(Arch arch) {
  if (arch == Arch::kX86) return "x86";
  return arch == Arch::kArm64 ? "arm64" : "powerpc";
}

Result<std::vector<MapfileRow>> parse_mapfile(std::string_view text, const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<MapfileRow> rows;
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n');
  for (const std::string& line : lines) {
    std::string place = fmt::format("{}:{}", path, ++number);
    const std::vector<std::string_view> cells = split(line, ',');
    if (cells.empty() || cells[0].starts_with('#') || cells[0] == "Family-model") continue;
    if (cells.size() < 3) return mistake(place + ": expected CPU,VERSION,TABLE,core");
    rows.push_back(
        {std::string(cells[0]), std::string(cells[1]), std::string(cells[2]), std::move(place)});
  }
  return rows;
}

}  // namespace bpfsamp::events
