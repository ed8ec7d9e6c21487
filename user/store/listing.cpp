#include "store/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

namespace bpfsamp::store {
namespace {

// A file comes before all that it includes.
bool comes_before(const StoredFile& a, const StoredFile& b) {
  return std::tie(a.query, a.writer, a.first, b.last, a.from_ns, b.to_ns) <
         std::tie(b.query, b.writer, b.first, a.last, b.from_ns, a.to_ns);
}

// Whether the files that it repeats are still there, and none reaches beyond it.
bool is_current(const StoredFile& summary, const std::vector<StoredFile>& files) {
  auto file = std::ranges::lower_bound(files, summary, comes_before);
  if (file == files.end() || file->first != summary.first) return false;
  for (; file != files.end() && summary.includes(*file); ++file) {
    if (file->last == summary.last) return true;
  }
  return false;
}

// `place` has the query and the kind of the files in the folder.
Status find_files(const std::filesystem::path& folder, const StoredFile& place,
                  std::vector<StoredFile>& found) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::string_view stem = name;
    if (stem.ends_with(kDamagedSuffix)) stem.remove_suffix(kDamagedSuffix.size());
    std::error_code ignored;
    if (std::optional<StoredFile> file = StoredFile::from_name(stem)) {
      struct stat status{};
      if (stat(entry->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      file->query = place.query;
      file->is_summary = place.is_summary;
      file->path = entry->path();
      file->bytes = status.st_size;
      found.push_back(std::move(*file));
    } else if (place.is_summary || !entry->is_directory(ignored) || entry->is_symlink(ignored)) {
      continue;
    } else if (name == kSummaryFolder) {
      TRY(find_files(entry->path(), {.query = place.query, .is_summary = true}, found));
    } else if (place.query.empty() && name.starts_with(kQueryFolderPrefix)) {
      TRY(find_files(entry->path(), {.query = name.substr(kQueryFolderPrefix.size())}, found));
    }
  }
  if (error) return system_failure("cannot list " + folder.string(), error.value());
  return {};
}

}  // namespace

Listing Listing::of(std::vector<StoredFile> all) {
  std::ranges::stable_sort(all, comes_before);
  Listing listing;
  std::vector<StoredFile> summaries;
  for (StoredFile& file : all) {
    const bool is_replaced = !listing.files.empty() && listing.files.back().includes(file);
    (file.path.ends_with(kDamagedSuffix) ? listing.damaged
     : file.is_summary                   ? summaries
     : is_replaced                       ? listing.obsolete
                                         : listing.files)
        .push_back(std::move(file));
  }
  for (StoredFile& summary : summaries) {
    (is_current(summary, listing.files) ? listing.summaries : listing.obsolete)
        .push_back(std::move(summary));
  }
  return listing;
}

// One pass could miss both a merged file and those that it replaces, so two must agree.
Result<Listing> Listing::read(const std::vector<std::string>& folders) {
  constexpr int kMostPasses = 100;
  std::vector<StoredFile> earlier;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    std::vector<StoredFile> found;
    for (const std::string& folder : folders) TRY(find_files(folder, {}, found));
    if (pass > 0 && std::ranges::equal(found, earlier, {}, &StoredFile::path, &StoredFile::path))
      return of(std::move(found));
    earlier = std::move(found);
  }
  return failure("the files of the store keep changing", "try again");
}

std::vector<StoredFile> Listing::summarized(std::span<const StoredFile> part,
                                            uint64_t longest_ns) const {
  std::vector<StoredFile> chosen;
  for (auto file = part.begin(); file != part.end();) {
    const StoredFile* best = &*file;
    auto next = file + 1;
    const StoredFile widest{
        .writer = file->writer, .first = file->first, .last = UINT64_MAX, .query = file->query};
    for (auto summary = std::ranges::lower_bound(summaries, widest, comes_before);
         summary != summaries.end() && summary->is_in_series_of(*file) &&
         summary->first == file->first;
         ++summary) {
      const auto end = std::find_if_not(
          file, part.end(), [&](const StoredFile& each) { return summary->includes(each); });
      const auto all = std::ranges::lower_bound(files, *summary, comes_before);
      const bool is_whole =
          end > next && end[-1].last == summary->last && all[end - file - 1].last == summary->last;
      if (!is_whole || summary->to_ns - summary->from_ns > longest_ns) continue;
      best = &*summary;
      next = end;
    }
    chosen.push_back(*best);
    file = next;
  }
  return chosen;
}

std::vector<StoredFile> Listing::covering(uint64_t from_ns, uint64_t to_ns) const {
  const auto overlaps = [&](const StoredFile& file) {
    return file.from_ns < to_ns && from_ns < file.to_ns;
  };
  std::vector<StoredFile> within;
  std::vector<StoredFile> at_ends;
  for (const StoredFile& file : files) {
    if (!overlaps(file)) continue;
    (from_ns <= file.from_ns && file.to_ns <= to_ns ? within : at_ends).push_back(file);
  }
  std::vector<StoredFile> chosen = summarized(within, (to_ns - from_ns) / 2);
  chosen.insert(chosen.end(), at_ends.begin(), at_ends.end());
  std::ranges::copy_if(unwritten, std::back_inserter(chosen), overlaps);
  return chosen;
}

}  // namespace bpfsamp::store
