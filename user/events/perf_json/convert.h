#pragma once

#include <string>

#include "base/arch.h"
#include "base/result.h"

// Turns perf's JSON into the lines that events/README.md describes. The committed tables, the CMake
// option and --event-tables all go through here.
namespace bpfsamp::events {

// The formulas of metrics go with them.
enum class Descriptions { kDrop, kKeep };

// The folder with the architecture's mapfile.csv. `tree` is that folder, or a kernel tree, or any
// folder between the two.
[[nodiscard]] Result<std::string> find_perf_folder(const std::string& tree, Arch arch);

[[nodiscard]] Result<std::string> convert_perf_table(const std::string& folder,
                                                     const std::string& table,
                                                     Descriptions descriptions);

}  // namespace bpfsamp::events
