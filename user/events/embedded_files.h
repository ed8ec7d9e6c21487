#pragma once

#include <string_view>
#include <vector>

namespace bpfsamp::events {

struct EmbeddedFile {
  std::string_view name;  // Relative to events/.
  std::string_view content;
};

// Defined by tools/cmake/EmbedEventTables.cmake.
[[nodiscard]] std::vector<EmbeddedFile> embedded_files();

}  // namespace bpfsamp::events
