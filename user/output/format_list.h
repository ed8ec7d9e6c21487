#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::output {

struct Format {
  enum Trait : unsigned {
    kForPeople = 1,     // Its lists can be shortened without dropping a row of the result.
    kKeepsDetails = 2,  // Threads and instructions.
    kShowsLines = 4,    // Also those that are costly to read.
    kShowsCode = 8,     // Listings of the hottest functions.
    kBinary = 16,
    kHasListings = 32,  // Those of --annotate, though it is for programs.
  };

  std::string_view name;
  std::string_view extension;
  void (*write)(const profile::Profile& profile, const render::Layout& layout, formats::Sink& sink);
  void (*compare)(const profile::Comparison& comparison, const render::Layout& layout,
                  formats::Sink& sink);
  unsigned traits = 0;

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

// Both ignore letter case. A format also goes by its extension.
[[nodiscard]] Result<const Format*> format_named(std::string_view name);
[[nodiscard]] Result<const Format*> format_of_file(const std::string& path);

}  // namespace bpfsamp::output
