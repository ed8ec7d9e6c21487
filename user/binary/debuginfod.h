#pragma once

#include <string>

#include "base/fd.h"
#include "base/result.h"

// The servers in DEBUGINFOD_URLS. Without that variable, not even the library is loaded.
namespace bpfsamp::binary {

[[nodiscard]] bool has_debuginfod_servers();
// Into libdebuginfod's usual cache. Blocks. An invalid descriptor if no server has the file.
[[nodiscard]] Result<Fd> download_debug_file(const std::string& build_id);

}  // namespace bpfsamp::binary
