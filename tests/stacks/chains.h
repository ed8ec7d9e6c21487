#pragma once

#include <set>
#include <string>

#include "support/report.h"

// A generated program in which each leaf is reached by one known chain of calls.
namespace bpfsamp::test {

struct Chains {
  std::string source;
  std::set<std::string> stacks;  // From main to every function on the way to a leaf.
};

// With few rounds of a leaf's loop, many samples fall into prologues and epilogues.
[[nodiscard]] Chains generate_chains(int leaf_rounds);
void expect_exact(const ReportEvent& event, const Chains& chains,
                  const std::string& root = "_start", uint64_t per_mille = 995);

}  // namespace bpfsamp::test
