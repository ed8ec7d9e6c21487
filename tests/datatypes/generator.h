#pragma once

#include <cstdint>
#include <string>

namespace bpfsamp::test {

enum class Language { kC, kCpp, kRust };

// A program of random structs, and of functions that access them in many ways. Linked with
// programs/watcher.c, it has a page fault at each access, and tells where every member is.
[[nodiscard]] std::string generate_program(Language language, uint32_t seed);

}  // namespace bpfsamp::test
