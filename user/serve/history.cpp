#include "serve/history.h"

#include <algorithm>
#include <ctime>
#include <filesystem>

#include <fmt/core.h>

#include "base/log.h"
#include "base/time.h"
#include "store/coverage.h"

namespace bpfsamp::serve {
namespace {

// Three pushes at 15 s end a file, so that no window has to end for its sake alone.
constexpr uint64_t kShortestFileNs = 44'000'000'000;
constexpr uint64_t kFileSliceNs = 1'000'000'000;
constexpr store::RowBudget kFileRows{.least = 2'000, .most = 5'000, .samples_per_row = 4};

uint64_t boot_ns() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return (now.tv_sec * 1'000'000'000ULL) + now.tv_nsec;
}

bool is_same_folder(const std::filesystem::path& a, const std::filesystem::path& b) {
  return (a / "").lexically_normal() == (b / "").lexically_normal();
}

}  // namespace

Result<std::unique_ptr<StoreThread>> History::prepare(const StoreSettings& settings) const {
  if (settings.folder.empty() || is_same_folder(settings.folder, settings_.folder)) return nullptr;
  return StoreThread::start(settings.folder);
}

void History::configure(const StoreSettings& settings, std::unique_ptr<StoreThread> prepared) {
  settings_ = settings;
  if (prepared || settings.folder.empty()) store_ = std::move(prepared);
  step();
  for (; store_ && !in_memory_.empty(); in_memory_.pop_front()) store_->add(in_memory_.front());
}

void History::step() {
  if (const int64_t jump = clock_.observe(unix_ns(), boot_ns()); jump != 0) {
    ++clock_jumps_;
    log::warning(
        fmt::format("the clock jumped {} by {:.0f} s; profiles keep the times that it gave",
                    jump > 0 ? "ahead" : "back", std::abs(static_cast<double>(jump)) / 1e9));
  }
  if (store_) store_->step({settings_.max_age, settings_.max_bytes}, clock_.now());
}

void History::add(const std::string& query, const profile::Profile& window) {
  const uint32_t form = store::form_of(window);
  const store::Coverage span = store::Coverage::of(window);
  if (const auto open = open_.find(query); open != open_.end()) {
    const uint64_t end_ns = open->second.end_ns;
    const bool follows =
        std::max(end_ns, span.from_ns) - std::min(end_ns, span.from_ns) < kFileSliceNs;
    if (open->second.form != form || !follows) close_file(query);
  }
  if (!open_.contains(query))
    open_.emplace(query, OpenFile{store::BoundedSum(kFileRows, kFileSliceNs), form});
  OpenFile& file = open_.at(query);
  file.sum.add(window);
  file.end_ns = span.to_ns;
  file.duration_ns += window.duration_ns;
  if (file.duration_ns >= kShortestFileNs) close_file(query);
}

uint64_t History::open_ns(const std::string& query) const {
  const auto open = open_.find(query);
  return open == open_.end() ? 0 : open->second.duration_ns;
}

void History::close_file(const std::string& query) {
  auto open = open_.extract(query);
  if (!open) return;
  store::StoredFile file = store::StoredFile::encode(std::move(open.mapped().sum).finish(),
                                                     store::query_in_paths(query));
  if (!store_) return keep_in_memory(std::move(file));
  step();  // The store must know of a jump before it looks at ages.
  store_->add(std::move(file));
}

// A file goes once five minutes of its query follow it, whatever the clock did. Those of a removed
// query go by the clock.
void History::keep_in_memory(store::StoredFile file) {
  const uint64_t now_ns = file.to_ns;
  const std::string query = file.query;
  in_memory_.push_back(std::move(file));
  uint64_t later_ns = 0;
  for (auto each = in_memory_.end(); each != in_memory_.begin();) {
    const bool is_own = (--each)->query == query;
    const bool is_old = is_own ? later_ns >= kInMemoryNs : each->to_ns + (2 * kInMemoryNs) < now_ns;
    if (is_own) later_ns += each->to_ns - each->from_ns;
    if (is_old) each = in_memory_.erase(each);
  }
}

store::Listing History::contents(const std::vector<std::string>& queries) const {
  auto [listing, unwritten] = store_ ? store_->contents() : std::pair(store::Listing(), in_memory_);
  std::vector<std::string> names;
  for (const std::string& query : queries) {
    names.push_back(store::query_in_paths(query));
    if (const auto open = open_.find(query); open != open_.end())
      unwritten.push_back(store::StoredFile::encode(open->second.sum.snapshot(), names.back()));
  }
  const auto is_of_other = [&names](const store::StoredFile& file) {
    return std::ranges::count(names, file.query) == 0;
  };
  std::erase_if(listing.files, is_of_other);
  std::erase_if(unwritten, is_of_other);
  listing.unwritten.assign(unwritten.begin(), unwritten.end());
  return listing;
}

void History::note_unreadable(const std::string& path, const Error& why) {
  if (store_) store_->note_unreadable(path, why);
}

void History::write_metrics(exporting::MetricsPage& page) const {
  page.add({"bpfsamp_clock_jumps_total", "Times that the clock was set by two seconds or more."},
           {}, clock_jumps_);
  if (store_) store_->write_metrics(page);
}

}  // namespace bpfsamp::serve
