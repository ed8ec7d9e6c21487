#pragma once

#include <string>
#include <vector>

#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::render {

// One page that loads nothing: a timeline, a flame graph, tables, histograms and the listings of
// the layout's view. What it shows is kept in the address, as in
// "#key.container=web&search=malloc".
void write_html(const profile::Profile& profile, const Layout& layout, formats::Sink& sink);
[[nodiscard]] std::string to_html(const profile::Profile& profile);
// The same page, red where something grew beyond noise and blue where it shrank.
void write_comparison_html(const profile::Comparison& comparison, const Layout& layout,
                           formats::Sink& sink);

// What a daemon adds to a page, for its controls that ask for another one.
struct Served {
  uint64_t from_ns = 0;  // The span of the history.
  uint64_t to_ns = 0;
  std::vector<std::string> queries;  // The page's own first.
  std::vector<std::string> images;
};

[[nodiscard]] std::string to_served_html(const profile::Profile& profile, const Served& served);
[[nodiscard]] std::string to_served_html(const profile::Comparison& comparison,
                                         const Served& served);

}  // namespace bpfsamp::render
