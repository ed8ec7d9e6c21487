#pragma once

#include <string>

#include "base/result.h"

namespace bpfsamp::kernel {

// The path of a BTF file with just those of the kernel's types that the programs name. libbpf would
// read all of them for each event, and search them for each name: half of the time to start.
// It is made at the first call. For one thread.
[[nodiscard]] Result<std::string> kernel_types_file();

}  // namespace bpfsamp::kernel
