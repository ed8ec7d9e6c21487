#pragma once

#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// Whether it has the default keys and histogram of -e syscalls.
[[nodiscard]] bool has_system_call_table(const profile::EventProfile& event);

// Up to `most` system calls by their time, each with its errors.
void print_system_calls(const profile::Profile& profile, const profile::EventProfile& event,
                        size_t most, TablePrinter& printer);

}  // namespace bpfsamp::render
