#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <set>

#include "base/text.h"
#include "store/retention.h"

// The names in a folder, between spaces. One that starts with + is a summary. Their content is
// saved_result_fuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bpfsamp::store;
  std::vector<StoredFile> all;
  for (const std::string_view name :
       bpfsamp::split({reinterpret_cast<const char*>(data), size}, ' ')) {
    std::optional<StoredFile> file =
        StoredFile::from_name(name.substr(name.starts_with('+') ? 1 : 0));
    if (!file || std::ranges::count(all, name, &StoredFile::path) > 0) continue;
    file->is_summary = name.starts_with('+');
    file->path = name;
    file->bytes = 1;
    all.push_back(*file);
  }
  if (all.empty()) return 0;
  const Now now{all.back().to_ns};

  // Merging comes to an end, and at each step every file is read or stands in one that is.
  for (size_t merges = 0;; ++merges) {
    const Listing listing = Listing::of(all);
    std::set<std::string> paths;
    const std::vector<StoredFile> read = listing.covering(0, UINT64_MAX);
    for (const StoredFile& file : read) {
      if (!paths.insert(file.path).second) std::abort();
    }
    for (const StoredFile& file : all) {
      const auto includes = [&](const StoredFile& other) { return other.includes(file); };
      if (!file.is_summary && file.to_ns > 0 && std::ranges::none_of(read, includes)) std::abort();
    }
    if (!beyond_limits(listing, {std::chrono::nanoseconds::max(), UINT64_MAX}, now).empty())
      std::abort();
    std::ignore = beyond_limits(listing, {.bytes = size}, now);

    const std::optional<Merge> merge = next_merge(listing, now);
    if (!merge) return 0;
    if (merges > size) std::abort();
    all.push_back(merge->result());
    all.back().path = std::to_string(merges);
  }
}
