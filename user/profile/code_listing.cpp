#include "profile/code_listing.h"

#include <algorithm>

#include "profile/labels.h"

namespace bpfsamp::profile {

ListingWeights weigh_listing(const Profile& profile, const EventProfile& event,
                             const CodeListing& listing) {
  std::vector<bool> is_its(profile.frames.size());
  for (size_t id = 0; id < is_its.size(); ++id) is_its[id] = listing.is_of(profile.frames[id]);
  ListingWeights weights;
  for (const Row& row : event.rows) {
    const auto innermost =
        std::find_if(row.stack.rbegin(), row.stack.rend(), [&](FrameId id) { return is_its[id]; });
    if (innermost == row.stack.rend()) continue;
    const Frame& frame = profile.frames[*innermost];
    const Frame& leaf = profile.frames[row.stack.back()];
    const bool is_self =
        row.stack.rend() - innermost > static_cast<ptrdiff_t>(sampled_function(profile, row));
    uint32_t line = profile.strings[frame.source] == listing.source ? frame.line : 0;
    if (is_self && leaf.is_sampled) {
      weights.instructions[leaf.offset] += row.total;
      // The recording may have left out lines that were costly to read.
      const auto found = std::ranges::lower_bound(listing.instructions, leaf.offset, {},
                                                  &CodeListing::Instruction::offset);
      if (frame.source == 0 && found != listing.instructions.end() && found->offset == leaf.offset)
        line = found->line;
    } else if (is_self) {
      weights.without_instruction += row.total;
    }
    for (ListingWeights::Weight* weight : {&weights.all, &weights.lines[line]}) {
      weight->total += row.total;
      weight->self += is_self ? row.total : 0;
    }
  }
  return weights;
}

}  // namespace bpfsamp::profile
