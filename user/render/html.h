#pragma once

#include <string>

#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"

namespace bpfsamp::render {

// One page that loads nothing: a flame graph, tables and histograms, with a filter for each key.
// The view is kept in the address, as in "#key.container=web&search=malloc".
void write_html(const profile::Profile& profile, formats::Sink& sink);
[[nodiscard]] std::string to_html(const profile::Profile& profile);
// The same page, red where a share grew and blue where it shrank.
void write_comparison_html(const profile::Comparison& comparison, formats::Sink& sink);

}  // namespace bpfsamp::render
