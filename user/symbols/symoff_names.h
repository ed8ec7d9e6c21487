#pragma once

#include <vector>

#include "profile/builder.h"
#include "symbols/symbolize.h"

namespace bpfsamp::symbols {

// "function+0x1c" by raw frame, for those that the key symoff holds. Empty without that key.
[[nodiscard]] std::vector<profile::StringId> name_symoffs(const profile::RawProfile& raw,
                                                          const query::Plan& plan,
                                                          const NameSources& sources,
                                                          profile::Builder& builder);

}  // namespace bpfsamp::symbols
