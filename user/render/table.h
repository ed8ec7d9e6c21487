#pragma once

#include <string>

#include "formats/sink.h"
#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

void write_table(const profile::Profile& profile, const Layout& layout, formats::Sink& sink);
[[nodiscard]] std::string to_table(const profile::Profile& profile, const Layout& layout = {});

}  // namespace bpfsamp::render
