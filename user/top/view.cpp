#include "top/view.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "formats/heading.h"
#include "formats/numbers.h"
#include "render/grids.h"

namespace bpfsamp::top {
namespace {

constexpr std::string_view kHelp = "q quit  Enter callers  ← back  s sort  Tab keys  e event";
constexpr std::string_view kLiveHelp = "  a all/recent  p pause";

}  // namespace

void View::update() {
  if (!paused_) load();
}

void View::load() {
  if (sums_ == nullptr) return;
  listing_.reset();
  shown_ = since_start_ ? sums_->since_start() : sums_->recent();
  list();
}

void View::list() {
  if (shown_.events.empty()) return;
  event_ %= shown_.events.size();
  const profile::EventProfile& event = shown_.events[event_];
  if (trail_.empty()) {
    trail_.push_back({{event.has_stack() ? Place::Kind::kFunctions : Place::Kind::kKeys}});
  }
  Visit& visit = trail_.back();
  listing_.emplace(shown_, event, visit.place, order_);
  const size_t rows = listing_->size();
  for (size_t row = 0; row < rows && !visit.followed.empty(); ++row) {
    if (listing_->name_of(row) != visit.followed) continue;
    visit.cursor = row;
    break;
  }
  visit.cursor = std::min(visit.cursor, std::max<size_t>(rows, 1) - 1);
}

void View::move_cursor(ptrdiff_t rows) {
  if (listing_->size() == 0) return;
  Visit& visit = trail_.back();
  const auto last = static_cast<ptrdiff_t>(listing_->size()) - 1;
  visit.cursor = std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(visit.cursor) + rows, 0, last);
  visit.followed = visit.cursor == 0 ? RowName() : listing_->name_of(visit.cursor);
}

void View::step_in() {
  if (listing_->size() == 0) return;
  if (std::optional<Place> place = listing_->inside(trail_.back().cursor)) {
    trail_.push_back({std::move(*place)});
  }
}

void View::switch_list() {
  const bool to_functions =
      trail_.front().place.kind == Place::Kind::kKeys && shown_.events[event_].has_stack();
  trail_ = {{{to_functions ? Place::Kind::kFunctions : Place::Kind::kKeys}}};
}

// The place carries over to an event that has the same keys.
void View::next_event() {
  const size_t next = (event_ + 1) % shown_.events.size();
  if (shown_.events[next].keys != shown_.events[event_].keys) trail_.clear();
  event_ = next;
}

void View::press(Key key) {
  if (!listing_) return;
  const auto page = static_cast<ptrdiff_t>(page_rows_);
  const auto all = static_cast<ptrdiff_t>(listing_->size());
  switch (key) {
    case Key::kUp:
      return move_cursor(-1);
    case Key::kDown:
      return move_cursor(1);
    case Key::kPageUp:
      return move_cursor(-page);
    case Key::kPageDown:
      return move_cursor(page);
    case Key::kHome:
      return move_cursor(-all);
    case Key::kEnd:
      return move_cursor(all);
    case Key::kSpan:
      since_start_ = !since_start_;
      return load();
    case Key::kPause:
      paused_ = !paused_;
      return update();
    case Key::kQuit:
    case Key::kRedraw:
      return;
    case Key::kStepIn:
      step_in();
      break;
    case Key::kStepOut:
      if (trail_.size() > 1) trail_.pop_back();
      break;
    case Key::kSort:
      order_ = static_cast<Order>((static_cast<int>(order_) + 1) % 3);
      trail_.back() = {trail_.back().place};
      break;
    case Key::kOtherList:
      switch_list();
      break;
    case Key::kNextEvent:
      next_event();
      break;
  }
  list();
}

Screen View::header(size_t width) const {
  const uint64_t lost = sums_ != nullptr ? sums_->lost() : 0;
  const std::string span = sums_ == nullptr
                               ? ""
                               : fmt::format(" · {} {}{}", since_start_ ? "all" : "last",
                                             formats::amount(shown_.duration_ns, "nanoseconds"),
                                             paused_ ? " · PAUSED" : "");
  const size_t room = width - std::min(width, render::width_of(span));
  Screen screen{{render::shorten(sums_ != nullptr ? printable("bpfsamp top · " + shown_.scope)
                                                  : formats::title(shown_),
                                 room) +
                     span,
                 Line::Style::kStrong}};
  if (lost > 0) {
    screen.push_back(
        {formats::counted(lost, "sample") + " lost since the start", Line::Style::kWarning});
  }
  for (const formats::HeadingLine& line : formats::heading(shown_.events[event_])) {
    screen.push_back({line.text, line.is_warning ? Line::Style::kWarning : Line::Style::kPlain});
  }
  if (!shown_.metrics.empty())
    screen.push_back({render::describe_metrics(shown_), Line::Style::kStrong});
  if (shown_.events.size() > 1) {
    screen[lost > 0 ? 2 : 1].text +=
        fmt::format(" · event {} of {}", event_ + 1, shown_.events.size());
  }
  return screen;
}

Screen View::draw(Size size) {
  Screen screen{{sums_ != nullptr ? "bpfsamp top · waiting for samples" : "No samples",
                 Line::Style::kStrong}};
  if (listing_) {
    screen = header(size.width);
    screen.resize(std::min(screen.size(), size.height / 2));
    screen.emplace_back();
    constexpr size_t kOtherLines = 3;  // The caption, the titles and the help.
    page_rows_ =
        std::max(size.height, screen.size() + kOtherLines + 1) - screen.size() - kOtherLines;

    Visit& visit = trail_.back();
    const size_t rows = listing_->size();
    const size_t count = std::min(page_rows_, rows);
    const size_t lowest_first = visit.cursor + 1 - std::min(visit.cursor + 1, page_rows_);
    visit.first_shown =
        std::clamp(visit.first_shown, lowest_first, std::min(visit.cursor, rows - count));
    const std::string range = count == rows ? ""
                                            : fmt::format(" · {}-{} of {}", visit.first_shown + 1,
                                                          visit.first_shown + count, rows);
    screen.push_back({listing_->caption() + range});
    const std::vector<std::string> lines = listing_->lines(visit.first_shown, count, size.width);
    screen.push_back({lines[0], Line::Style::kStrong});
    for (size_t i = 0; i < count; ++i) {
      const bool selected = visit.first_shown + i == visit.cursor;
      screen.push_back({lines[i + 1], selected ? Line::Style::kSelected : Line::Style::kPlain});
    }
  }
  screen.resize(size.height);
  if (size.height > 1)
    screen.back() = {std::string(kHelp).append(sums_ != nullptr ? kLiveHelp : ""),
                     Line::Style::kFaint};
  for (Line& line : screen) line.text = render::shorten(line.text, size.width);
  return screen;
}

}  // namespace bpfsamp::top
