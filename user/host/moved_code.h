// Programs that move their text to huge pages put anonymous memory with the same bytes in its
// place.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "binary/code_mapping.h"
#include "host/mapping.h"

namespace bpfsamp::host {

// The mappings of files on both sides of one of a process's mappings.
[[nodiscard]] std::vector<Mapping> neighbouring_files(std::span<const Mapping> mappings,
                                                      size_t index);

// The part of `anonymous` around `address` that holds code of `file`, which is mapped at `origin`.
// It compares the bytes, so it can block.
[[nodiscard]] std::optional<binary::CodeMapping> find_moved_code(pid_t thread,
                                                                 const Mapping& anonymous,
                                                                 uint64_t address,
                                                                 const Mapping& origin,
                                                                 const binary::CodeFilePtr& file);

}  // namespace bpfsamp::host
