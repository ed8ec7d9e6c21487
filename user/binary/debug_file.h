#pragma once

#include <optional>
#include <string>

#include "binary/code_file.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

struct DebugFile {
  ElfFile elf;  // Owns its descriptor. Addresses are those of the program; file offsets are not.
  std::string path;
};

// The separate debug file of `file`, whose content is `elf`: by build ID, then by debuglink, inside
// the process's root. A candidate must have the same build ID or else the debuglink's checksum.
[[nodiscard]] std::optional<DebugFile> find_debug_file(const CodeFile& file, const ElfFile& elf);

// Empty if it has no debuglink.
[[nodiscard]] std::string debug_link_name(const ElfFile& elf);

// The build ID of the supplement that dwz made for several files to share; empty if the DWARF of
// `elf` needs none.
[[nodiscard]] std::string supplement_id(const ElfFile& elf);
// That supplement. `path` is where `elf` was found.
[[nodiscard]] std::optional<DebugFile> find_supplement(const CodeFile& file, const ElfFile& elf,
                                                       const std::string& path);

}  // namespace bpfsamp::binary
