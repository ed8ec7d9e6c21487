#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "binary/code_file.h"
#include "binary/elf_file.h"
#include "events/event.h"

namespace bpfsamp::events {

// A program or library to put probes in.
[[nodiscard]] Result<binary::ElfFile> open_probed_file(const std::string& path);
// The same as the readers of symbols and debug files take it.
[[nodiscard]] Result<binary::CodeFile> probed_code_file(const std::string& path,
                                                        const binary::ElfFile& elf);

struct UprobeTarget {
  std::string path;
  // In the file, of every function of that name: overloads, versions and static namesakes.
  std::vector<uint64_t> offsets;
  Convention arguments = Convention::kC;
};

// Takes PATH:NAME, with a function's name as a report shows it. There is no +OFFSET, since a probe
// inside an instruction corrupts the program.
[[nodiscard]] Result<UprobeTarget> find_uprobe_target(std::string_view text);

}  // namespace bpfsamp::events
