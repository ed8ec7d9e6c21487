#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "store/stored_file.h"

namespace bpfsamp::store {

// What a store holds.
struct Listing {
  // Each sample is in exactly one of these. They are in the order of query, writer and number.
  std::vector<StoredFile> files;
  std::vector<StoredFile> summaries;
  // Files that a merged one has replaced, and summaries of files that are gone.
  std::vector<StoredFile> obsolete;
  std::vector<StoredFile> damaged;
  std::vector<StoredFile> unwritten;  // Only in a daemon's memory; the newest last.

  [[nodiscard]] static Listing of(std::vector<StoredFile> all);
  // Of one moment, even while a daemon changes the folders.
  [[nodiscard]] static Result<Listing> read(const std::vector<std::string>& folders);

  [[nodiscard]] bool is_empty() const { return files.empty() && unwritten.empty(); }
  // A part of `files`, with summaries no longer than `longest_ns` in the place of those that they
  // repeat whole.
  [[nodiscard]] std::vector<StoredFile> summarized(std::span<const StoredFile> part,
                                                   uint64_t longest_ns) const;
  // The files to read for a span. Only a long one gets summaries.
  [[nodiscard]] std::vector<StoredFile> covering(uint64_t from_ns, uint64_t to_ns) const;
};

}  // namespace bpfsamp::store
