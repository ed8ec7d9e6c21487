#pragma once

#include "runtimes/runtime.h"

namespace bpfsamp::runtimes {

// Its values are "version", as in PY_VERSION_HEX, and "_PyRuntime".
[[nodiscard]] RuntimeFile describe_python(const binary::ElfFile& elf);
[[nodiscard]] Result<python_layout> python_layout_of(const RuntimeFile& file);

}  // namespace bpfsamp::runtimes
