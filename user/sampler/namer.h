#pragma once

#include "profile/profile.h"
#include "sampler/job.h"
#include "sampler/key.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::sampler {

// Gives a batch its names. `events` describes each of its events, without rows or accounting.
[[nodiscard]] profile::Profile name_batch(Batch batch, std::vector<profile::EventProfile> events,
                                          const Job& job, symbols::Symbolizer& symbolizer);

// Calls `visit` with each code address of a key. Return addresses point into their call.
template <typename Visit>
void for_each_code(const Key& key, const query::Plan& plan, Visit visit) {
  using Kind = query::Column::Kind;
  for (const query::Column& column : plan.columns) {
    if (column.kind == Kind::kSym || column.kind == Kind::kDso || column.kind == Kind::kSrcline) {
      visit(key.words[column.word]);
    }
  }
  for (size_t i = plan.key_words; i < key.words.size(); ++i) visit(key.words[i]);
  if (key.precise_leaf != 0) visit(key.precise_leaf);
}

}  // namespace bpfsamp::sampler
