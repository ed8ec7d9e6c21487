#pragma once

#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// Whether it has the keys of that table: addr, and data_type and all its kin.
[[nodiscard]] bool has_cache_lines(const profile::EventProfile& event);

// The sampled members of each cache line, with who reads and who writes them, over all such events.
void print_cache_lines(const profile::Profile& profile, const Layout& layout,
                       TablePrinter& printer);

}  // namespace bpfsamp::render
