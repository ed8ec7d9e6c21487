#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/functions.h"
#include "profile/labels.h"
#include "profile/profile.h"
#include "render/grid.h"

namespace bpfsamp::top {

// Rows are known by their text, since IDs change from one profile to the next.
using RowName = std::vector<std::string>;

// One of the lists that a user steps through.
struct Place {
  enum class Kind { kFunctions, kKeys, kHistogram };

  Kind kind = Kind::kFunctions;
  RowName keys;                    // Only the rows with these keys, unless it is empty.
  std::vector<std::string> chain;  // The callers of these functions, innermost first.
};

enum class Order { kWeight, kSecondary, kName };

// The rows of a place in one profile, which must outlive it.
class Listing {
 public:
  Listing(const profile::Profile& profile, const profile::EventProfile& event, Place place,
          Order order);

  [[nodiscard]] std::string caption() const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] RowName name_of(size_t row) const;
  // Where a step into a row leads.
  [[nodiscard]] std::optional<Place> inside(size_t row) const;
  // A line of titles, then one for each of `count` rows from `first`.
  [[nodiscard]] std::vector<std::string> lines(size_t first, size_t count, size_t width) const;

 private:
  [[nodiscard]] RowName keys_of(const profile::Row& row) const;
  void list_functions(const profile::EventProfile& rows);
  void list_keys();

  const profile::Profile& profile_;
  const profile::EventProfile& event_;
  const profile::Labels labels_;
  Place place_;
  Order order_;
  std::vector<profile::FunctionWeight> functions_;
  std::vector<profile::RowGroup> groups_;
  profile::Histogram histogram_;
};

}  // namespace bpfsamp::top
