#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/arch.h"
#include "base/result.h"

namespace bpfsamp::events {

// The folder of an architecture, in perf's tree and in ours.
[[nodiscard]] std::string arch_folder(Arch arch);

struct MapfileRow {
  std::string pattern;
  std::string version;
  std::string table;
  std::string place;  // FILE:LINE
};

// perf's mapfile.csv, which assigns tables to CPUs.
[[nodiscard]] Result<std::vector<MapfileRow>> parse_mapfile(std::string_view text,
                                                            const std::string& path);

}  // namespace bpfsamp::events
