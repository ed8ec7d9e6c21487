#pragma once

#include <string>
#include <vector>

#include "profile/code_listing.h"
#include "profile/comparison.h"

// Reads what a result does not hold from the profiled program's files, as they are now.
namespace bpfsamp::annotate {

// Of the functions that a pattern matches, the heaviest first.
[[nodiscard]] std::vector<profile::CodeListing> list_matching(const profile::Profile& profile,
                                                              const std::string& glob, size_t most);
// Those of the new side first. Code that both sides ran is listed once.
[[nodiscard]] std::vector<profile::CodeListing> list_matching(const profile::Comparison& comparison,
                                                              const std::string& glob, size_t most);
// Of those that a reader is most likely to open, with only the debug information that is cheap.
[[nodiscard]] std::vector<profile::CodeListing> list_hottest(const profile::Profile& profile);

// By FrameId, "function+0x1c" for the frames that were sampled at an instruction, and else empty.
// Where the file is missing or has changed it is "file+0x1040", and `notes` says why.
[[nodiscard]] std::vector<std::string> name_symoffs(const profile::Profile& profile,
                                                    std::vector<std::string>& notes);

}  // namespace bpfsamp::annotate
