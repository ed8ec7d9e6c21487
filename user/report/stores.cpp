#include "report/stores.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/reshape.h"
#include "profile/time_axis.h"
#include "report/inputs.h"
#include "store/bounded_sum.h"
#include "store/coverage.h"
#include "store/resample.h"

namespace bpfsamp::report {
namespace {

TimeRange span_of_files(const std::vector<store::StoredFile>& files) {
  TimeRange span = kNoTime;
  for (const store::StoredFile& file : files) span = span.joined({file.from_ns, file.to_ns});
  return span;
}

// The sum of the files of one query in one form.
struct FormSum {
  std::string query;
  profile::Profile profile;
};

// The query without a name never runs beside another, so it continues any.
void name_events_apart(std::vector<FormSum>& sums) {
  std::map<std::string, std::set<std::string>> queries;
  for (const FormSum& sum : sums) {
    for (const profile::EventProfile& event : sum.profile.events) {
      if (!sum.query.empty()) queries[event.name].insert(sum.query);
    }
  }
  std::map<std::string, std::vector<std::string>> measures;
  for (FormSum& sum : sums) {
    for (profile::EventProfile& event : sum.profile.events) {
      if (queries[event.name].size() > 1 && !sum.query.empty())
        event.name += fmt::format(" ({})", sum.query);
      std::vector<std::string>& known = measures[event.name];
      const std::string measure = fmt::format("{}\n{}\n{}", event.unit, event.weight, event.hist);
      const size_t age = std::ranges::find(known, measure) - known.begin();
      if (age == known.size()) known.push_back(measure);
      if (age > 0) event.name += age == 1 ? " (earlier)" : fmt::format(" (earlier {})", age);
    }
  }
}

// A key that a reload added is "[none]" before it.
void give_all_keys(std::vector<FormSum>& sums) {
  std::map<std::string, profile::EventProfile> newest;
  for (FormSum& sum : sums) {
    for (profile::EventProfile& event : sum.profile.events) {
      profile::EventProfile& known =
          newest.try_emplace(event.name, event.description()).first->second;
      for (const std::string& key : event.keys) {
        if (std::ranges::count(known.keys, key) == 0)
          known.keys.insert(std::ranges::find(known.keys, profile::kStackKey), key);
      }
      if (std::tie(event.frequency, event.period) != std::tie(known.frequency, known.period))
        event.notes.emplace_back("a part was sampled at another rate; totals allow for that");
    }
  }
  for (FormSum& sum : sums) {
    for (profile::EventProfile& event : sum.profile.events) {
      const std::vector<std::string>& keys = newest.at(event.name).keys;
      if (event.keys != keys) choose_keys(sum.profile, event, keys);
    }
  }
}

class StoreReader {
 public:
  StoreReader(const store::Listing& listing, const StoreQuestion& question)
      : listing_(listing), question_(question) {}

  Result<profile::Profile> read() && {
    const std::vector<store::StoredFile> files =
        listing_.covering(question_.range.from_ns, question_.range.to_ns);
    const TimeRange span = span_of_files(files);
    if (!files.empty()) slice_ns_ = profile::slice_length_for(span.to_ns - span.from_ns, 0);
    for (const store::StoredFile& file : files)
      sampled_ns_ += std::min(file.to_ns, question_.range.to_ns) -
                     std::max(file.from_ns, question_.range.from_ns);
    TRY(add(files));
    if (parts_.empty() && skipped_ > 0) return failure("no file of that time can be read");
    if (parts_.empty()) return mistake("nothing was recorded in that time");

    std::vector<FormSum> sums;
    for (auto& [form, sum] : sums_) sums.push_back({form.first, std::move(sum).finish()});
    std::ranges::stable_sort(sums, std::greater(), [](const FormSum& sum) {
      return store::Coverage::of(sum.profile).to_ns;
    });
    name_events_apart(sums);
    give_all_keys(sums);
    std::vector<profile::Profile> profiles;
    for (FormSum& sum : sums) profiles.push_back(std::move(sum.profile));
    profile::Profile whole = TRY(merge_results(std::move(profiles)));
    describe(whole);
    return whole;
  }

 private:
  // Decoding is most of the work, so the next files are decoded while one is added.
  Status add(const std::vector<store::StoredFile>& listed) {
    constexpr size_t kFilesAtOnce = 3;
    // All are read first, which leaves a merge little time to take one away.
    std::vector<store::StoredFile> files;
    for (store::StoredFile file : listed) {
      if (const Status status = file.read(); status) {
        files.push_back(std::move(file));
      } else {
        TRY(skip(file, status.error()));
      }
    }
    std::deque<std::future<Result<std::optional<profile::Profile>>>> loading;
    for (size_t next = 0; const store::StoredFile& file : files) {
      while (next < files.size() && loading.size() < kFilesAtOnce)
        loading.push_back(std::async(&StoreReader::load, this, std::cref(files[next++])));
      Result<std::optional<profile::Profile>> part = loading.front().get();
      loading.pop_front();
      if (!part) {
        TRY(skip(file, part.error()));
      } else if (*part) {
        add_part(file, **part);
      }
    }
    return {};
  }

  // On any thread. A bounded answer needs no more of a file than twice its share of the time.
  [[nodiscard]] Result<std::optional<profile::Profile>> load(const store::StoredFile& file) const {
    constexpr double kFewestRows = 2000;
    std::optional<profile::Profile> part = cut_to(TRY(file.load()), question_.range);
    if (!part) return part;
    if (question_.select) part = question_.select(std::move(*part));
    if (question_.rows == SIZE_MAX) return part;
    const double share = static_cast<double>(part->duration_ns) /
                         static_cast<double>(std::max<uint64_t>(sampled_ns_, 1));
    store::resample_stacks(
        *part, static_cast<size_t>(std::max(
                   2 * static_cast<double>(question_.rows) * std::min(share, 1.0), kFewestRows)));
    return part;
  }

  void add_part(const store::StoredFile& file, const profile::Profile& part) {
    parts_.push_back(store::Coverage::of(part));
    if (question_.trims_time) widen_sampled_time(part);
    sums_.try_emplace({file.query, file.form}, store::RowBudget{question_.rows}, slice_ns_)
        .first->second.add(part);
  }

  Status skip(const store::StoredFile& file, const Error& error) {
    if (!question_.may_skip || !question_.may_skip(file, error)) return Unexpected(error);
    if (!file.is_summary) {
      ++skipped_;
      return {};
    }
    std::vector<store::StoredFile> repeated;
    std::ranges::copy_if(listing_.files, std::back_inserter(repeated),
                         std::bind_front(&store::StoredFile::includes, file));
    return add(repeated);
  }

  void widen_sampled_time(const profile::Profile& part) {
    for (const profile::EventProfile& event : part.events) {
      for (const profile::Row& row : event.rows) {
        if (row.slices.empty()) continue;
        const store::Coverage own = parts_.back().within(
            row.slices.front().start_ns, row.slices.back().start_ns + part.slice_ns);
        sampled_ = sampled_.joined({own.from_ns, own.to_ns});
      }
    }
  }

  void describe(profile::Profile& whole) {
    if (sampled_.from_ns < sampled_.to_ns) {
      for (store::Coverage& part : parts_) part = part.within(sampled_.from_ns, sampled_.to_ns);
    }
    store::Coverage::join(std::move(parts_)).describe(whole);
    for (profile::EventProfile& event : whole.events) {
      if (skipped_ > 0)
        event.notes.push_back(formats::counted(skipped_, "file") +
                              " of the store could not be read, so some time is missing");
    }
  }

  const store::Listing& listing_;
  const StoreQuestion& question_;
  uint64_t slice_ns_ = 0;
  uint64_t sampled_ns_ = 0;  // Of all the files together, within the range.
  std::map<std::pair<std::string, uint32_t>, store::BoundedSum> sums_;  // By query and form.
  std::vector<store::Coverage> parts_;
  TimeRange sampled_ = kNoTime;
  size_t skipped_ = 0;
};

}  // namespace

TimeRange span_of(const store::Listing& listing) {
  return span_of_files(listing.files).joined(span_of_files(listing.unwritten));
}

uint64_t last_written_ns(const store::Listing& listing) {
  if (!listing.unwritten.empty()) return listing.unwritten.back().to_ns;
  const std::vector<store::StoredFile>& files = listing.files;
  uint64_t end_ns = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    if (i + 1 == files.size() || !files[i].is_in_series_of(files[i + 1]))
      end_ns = std::max(end_ns, files[i].to_ns);
  }
  return end_ns;
}

TimeRange recorded_for(std::string_view text, const store::Listing& listing) {
  TimeRange span = span_of(listing);
  if (trim(text).starts_with('-')) span.to_ns = last_written_ns(listing);
  return span;
}

Result<profile::Profile> sum_stored(const store::Listing& listing, const StoreQuestion& question) {
  return StoreReader(listing, question).read();
}

}  // namespace bpfsamp::report
