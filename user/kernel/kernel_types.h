#pragma once

#include "base/fd.h"
#include "base/result.h"

struct btf;

namespace bpfsamp::kernel {

// A BTF file with just those of the kernel's types that an object names. libbpf would read all of
// them for each event, and search them for each name: half of the time to start.
[[nodiscard]] Result<Fd> extract_kernel_types(const btf& object);

}  // namespace bpfsamp::kernel
