#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serve/http_message.h"
#include "serve/selection.h"
#include "store/listing.h"

namespace bpfsamp::serve {

// A request about the past. It owns all that it needs, so any thread can answer it.
struct HistoryQuestion {
  bool is_for_page = false;
  Selection selection;
  std::optional<Selection> base;     // For a comparison.
  std::vector<std::string> queries;  // Whose files to read.
  std::vector<std::string> offered;  // The queries that the page lets one choose.
  bool skips_missing_files = false;
};

struct HistoryAnswer {
  std::optional<Response> response;  // None if a file of the listing is gone: ask again.
  std::vector<std::pair<std::string, Error>> unreadable;  // By path.
};

// Reads files, so it may take long.
[[nodiscard]] HistoryAnswer answer(const HistoryQuestion& question, const store::Listing& listing);

}  // namespace bpfsamp::serve
