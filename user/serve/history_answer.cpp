#include "serve/history_answer.h"

#include <algorithm>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "profile/comparison.h"
#include "render/html.h"
#include "report/stores.h"
#include "serve/pull.h"

namespace bpfsamp::serve {
namespace {

constexpr size_t kAnswerRows = 20'000;
constexpr size_t kMostImagesOffered = 2000;

class HistoryReader {
 public:
  HistoryReader(const HistoryQuestion& question, const store::Listing& listing,
                HistoryAnswer& answer)
      : question_(question), listing_(listing), answer_(answer) {}

  Result<Response> respond() {
    profile::Profile profile = TRY(read(question_.selection));
    if (!question_.is_for_page) return pprof_response(profile);
    std::optional<profile::Comparison> comparison;
    if (question_.base) {
      std::array<std::vector<profile::Profile>, 2> sides;
      sides[0].push_back(TRY(read(*question_.base)));
      sides[1].push_back(std::exchange(profile, {}));
      comparison = TRY(compare(std::move(sides[0]), std::move(sides[1]), profile::Per::kSecond));
    }
    const report::TimeRange kept = usual_range();
    const render::Served served{kept.from_ns,
                                report::last_written_ns(listing_),
                                question_.offered,
                                {images_.begin(), images_.end()}};
    return Response{.body = comparison ? render::to_served_html(*comparison, served)
                                       : render::to_served_html(profile, served),
                    .type = "text/html; charset=utf-8",
                    .headers = {{"X-Frame-Options", "DENY"}}};
  }

 private:
  // Files from a far future would squeeze all else out of the timeline.
  [[nodiscard]] report::TimeRange usual_range() const {
    constexpr uint64_t kDayNs = 86'400'000'000'000;
    report::TimeRange kept = report::span_of(listing_);
    kept.to_ns = std::min(kept.to_ns, report::last_written_ns(listing_) + kDayNs);
    return kept;
  }

  Result<profile::Profile> read(const Selection& selection) {
    const report::TimeRange kept = report::span_of(listing_);
    const std::string span = selection.span();
    const report::TimeRange range =
        span != ".."
            ? TRY(report::parse_time_range(span, report::recorded_for(span, listing_), "the span"))
            : usual_range();
    const bool names_image =
        std::ranges::count(selection.patterns, "image", &NamedValues::value_type::first) > 0;
    const auto select = [&](profile::Profile part) {
      // The page offers the images that the other labels leave.
      if (names_image) note_images(part);
      part = selection.apply(std::move(part));
      if (!names_image) note_images(part);
      return part;
    };
    // Two releases run at different times, and each is judged by its own.
    const bool trims_time =
        question_.base && question_.base->patterns != question_.selection.patterns;
    profile::Profile profile =
        TRY(report::sum_stored(listing_, {range, kAnswerRows, select, trims_time,
                                          std::bind_front(&HistoryReader::may_skip, this)}));
    for (profile::EventProfile& event : profile.events) {
      if (!span.starts_with("..") && range.from_ns == kept.from_ns)
        event.notes.emplace_back("the history goes back no further than this");
    }
    return profile;
  }

  bool may_skip(const store::StoredFile& file, const Error& error) {
    answer_.unreadable.emplace_back(file.path, error);
    return store::is_damage(error) ||
           (error.error_number == ENOENT && question_.skips_missing_files);
  }

  void note_images(const profile::Profile& part) {
    std::vector<bool> is_image(part.strings.size());
    for (const profile::EventProfile& event : part.events) {
      const size_t column = std::ranges::find(event.keys, "image") - event.keys.begin();
      if (column == event.keys.size()) continue;
      for (const profile::Row& row : event.rows) is_image[row.key[column]] = true;
    }
    const std::lock_guard lock(images_mutex_);
    for (size_t id = 0; id < is_image.size() && images_.size() < kMostImagesOffered; ++id) {
      const std::string& text = part.strings[id];
      if (is_image[id] && text != profile::kNone && text != profile::kOther) images_.insert(text);
    }
  }

  const HistoryQuestion& question_;
  const store::Listing& listing_;
  HistoryAnswer& answer_;
  std::mutex images_mutex_;
  std::set<std::string> images_;
};

}  // namespace

HistoryAnswer answer(const HistoryQuestion& question, const store::Listing& listing) {
  if (listing.is_empty())
    return {refusal(503, "nothing has been recorded yet; try again in a moment")};
  HistoryAnswer answer;
  Result<Response> response = HistoryReader(question, listing, answer).respond();
  if (response || response.error().error_number != ENOENT)
    answer.response = response ? std::move(*response) : refusal(response.error());
  return answer;
}

}  // namespace bpfsamp::serve
