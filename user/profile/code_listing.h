#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::profile {

// The source and the instructions of a function, as far as they are known to be what was sampled.
struct CodeListing {
  struct Instruction {
    uint64_t offset = 0;  // Into the module.
    std::string place;    // "+0x1c"; with the function before it, if that is another.
    std::string text;
    uint32_t line = 0;  // In `source`, or 0.
  };

  Frame function;  // One of its frames.
  std::string source;
  std::map<uint32_t, std::string> lines;
  std::vector<Instruction> instructions;  // By offset.
  std::vector<std::string> problems;      // Why either is missing.
  std::array<bool, 2> is_of_side{true,
                                 true};  // In a comparison, whose code it is: the base's, the new.

  [[nodiscard]] bool is_of(const Frame& frame) const {
    return frame.function_key() == function.function_key();
  }
};

// What an event's samples weigh in the parts of a listing.
struct ListingWeights {
  struct Weight {
    uint64_t self = 0;   // In the function's own instructions, and those inlined into it.
    uint64_t total = 0;  // With the calls that it makes.
  };

  Weight all;
  std::map<uint32_t, Weight> lines;           // 0 has those without a line in its source.
  std::map<uint64_t, uint64_t> instructions;  // By offset.
  uint64_t without_instruction = 0;
};

[[nodiscard]] ListingWeights weigh_listing(const Profile& profile, const EventProfile& event,
                                           const CodeListing& listing);

}  // namespace bpfsamp::profile
