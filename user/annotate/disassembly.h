#pragma once

#include <set>

#include "annotate/binaries.h"
#include "profile/code_listing.h"

namespace bpfsamp::annotate {

// Gives a listing its instructions, from the functions of `file` that hold the offsets, and the
// source that the file's debug information names for them.
void add_instructions(Binaries& binaries, const binary::CodeFilePtr& file,
                      const std::string& function, const std::set<uint64_t>& offsets, size_t most,
                      profile::CodeListing& listing);

}  // namespace bpfsamp::annotate
