#pragma once

#include <string>

#include "output/sink.h"
#include "output/table_printer.h"
#include "profile/profile.h"

namespace bpfsamp::output {

void write_table(const profile::Profile& profile, const Layout& layout, Sink& sink);
[[nodiscard]] std::string to_table(const profile::Profile& profile, const Layout& layout = {});

}  // namespace bpfsamp::output
