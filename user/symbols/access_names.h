#pragma once

#include <vector>

#include "profile/builder.h"
#include "profile/raw_profile.h"
#include "query/plan.h"
#include "symbols/names.h"

namespace bpfsamp::symbols {

// The values of data_type and its kin for a raw profile. Each file is asked once, and only if the
// query has such a key.
class AccessNames {
 public:
  AccessNames(const profile::RawProfile& raw, const query::Plan& plan, NameSource& source,
              profile::Builder& builder);

  [[nodiscard]] profile::StringId value(query::Column::Kind kind, profile::RawFrameId id) const;

 private:
  profile::Builder& builder_;
  std::vector<Names::Access> accesses_;  // By raw frame, with the builder's strings.
};

}  // namespace bpfsamp::symbols
