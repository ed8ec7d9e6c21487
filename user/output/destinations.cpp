#include "output/destinations.h"

#include <algorithm>
#include <optional>

#include "annotate/annotate.h"
#include "base/log.h"
#include "formats/heading.h"
#include "formats/numbers.h"
#include "output/format_list.h"
#include "output/output_file.h"
#include "profile/comparison_views.h"
#include "profile/labels.h"
#include "profile/reshape.h"

namespace bpfsamp::output {
namespace {

// For a user who does not see the table, which would say it.
void warn_about(const profile::Profile& profile, const profile::EventProfile& event) {
  if (const auto hint = formats::waiting_hint(profile, event)) log::note(hint->text);
  for (const formats::HeadingLine& line : formats::heading(event)) {
    if (line.is_warning) log::warning(event.name + ": " + line.text);
  }
}

// A format for programs has no views, so it gets the rows that the view is about.
bool takes_all_rows(const Format& format, const render::ReportView& view) {
  // Listings refer to the names of the whole profile.
  const bool has_listings =
      view.kind == render::ReportView::Kind::kAnnotation && format.has(Format::kHasListings);
  return format.has(Format::kForPeople) || has_listings || (view.function.empty() && !view.rows);
}

profile::Profile rows_in_view(profile::Profile part, const render::ReportView& view) {
  if (!view.function.empty()) {
    const std::vector<bool> marked = frames_matching(part, {view.function});
    part = narrow_rows(std::move(part), [&marked](const profile::EventProfile&, profile::Row& row) {
      if (!has_frame(row, marked)) row.samples = row.total = 0;
    });
  }
  return view.rows ? keep_heaviest(std::move(part), *view.rows) : part;
}

profile::Comparison rows_in_view(profile::Comparison part, const render::ReportView& view) {
  if (!view.function.empty()) {
    const std::vector<bool> marked = frames_matching(part.both, {view.function});
    part = keep_stacks_with(std::move(part), marked);
  }
  return view.rows ? keep_largest_changes(std::move(part), *view.rows, view.in_shares) : part;
}

}  // namespace

struct Destinations::State {
  struct Destination {
    const Format* format;
    std::optional<OutputFile> file;  // Else stdout.
  };

  // Stdout is last, since its reader may be slow.
  std::vector<Destination> all;

  [[nodiscard]] bool any_has(Format::Trait trait) const {
    return std::ranges::any_of(all,
                               [trait](const Destination& to) { return to.format->has(trait); });
  }

  Status write(
      const render::ReportView& view,
      const std::function<void(const Format&, const render::Layout&, formats::Sink&)>& render) {
    Status result;
    for (Destination& to : all) {
      render::Layout layout = to.file ? render::Layout() : render::Layout::of_stdout();
      layout.view = &view;
      layout.rows = view.rows.value_or(layout.rows);
      uint64_t bytes = 0;
      const auto content = [&](formats::Sink& sink) {
        render(*to.format, layout, sink);
        bytes = sink.size();
      };
      Status status =
          to.file ? to.file->write(content) : write_to(STDOUT_FILENO, "stdout", content);
      if (status && to.file)
        log::note(fmt::format("wrote {}: {}, {}", to.file->path(), to.format->name,
                              formats::amount(bytes, "bytes")));
      if (status) continue;
      if (!result) log::error(result.error());
      result = std::move(status);
    }
    return result;
  }
};

Destinations::Destinations(std::unique_ptr<State> state) : state_(std::move(state)) {}
Destinations::Destinations(Destinations&& other) noexcept = default;
Destinations::~Destinations() = default;

Result<Destinations> Destinations::open(const std::vector<std::string>& paths,
                                        const std::string& stdout_format) {
  auto state = std::make_unique<State>();
  for (const std::string& path : paths) {
    const Format* format = TRY(format_of_file(path));
    OutputFile file = TRY(OutputFile::open(path));
    state->all.push_back({format, std::move(file)});
  }
  if (paths.empty() || !stdout_format.empty()) {
    const Format* format = TRY(format_named(stdout_format.empty() ? "table" : stdout_format));
    if (format->has(Format::kBinary) && isatty(STDOUT_FILENO) != 0) {
      return mistake(fmt::format("{} is binary, and stdout is a terminal", format->name),
                     fmt::format("use -o FILE{}", format->extension));
    }
    state->all.push_back({format});
  }
  return Destinations(std::move(state));
}

bool Destinations::wants_source_lines() const { return state_->any_has(Format::kShowsLines); }

bool Destinations::keeps_details() const { return state_->any_has(Format::kKeepsDetails); }

bool Destinations::needs_clean_stdout() const {
  return !state_->all.back().file && state_->all.back().format->name != "table";
}

Status Destinations::write(const profile::Profile& profile, render::ReportView view) {
  if (const auto& last = state_->all.back(); last.file || last.format->name != "table") {
    for (const profile::EventProfile& event : profile.events) warn_about(profile, event);
  }
  if (view.kind != render::ReportView::Kind::kAnnotation && state_->any_has(Format::kShowsCode))
    view.listings = annotate::list_hottest(profile);
  return state_->write(
      view, [&](const Format& format, const render::Layout& layout, formats::Sink& sink) {
        if (takes_all_rows(format, view)) return format.write(profile, layout, sink);
        format.write(rows_in_view(profile, view), layout, sink);
      });
}

Status Destinations::write_comparison(const profile::Comparison& comparison,
                                      const render::ReportView& view) {
  return state_->write(
      view, [&](const Format& format, const render::Layout& layout, formats::Sink& sink) {
        if (takes_all_rows(format, view)) return format.compare(comparison, layout, sink);
        format.compare(rows_in_view(comparison, view), layout, sink);
      });
}

}  // namespace bpfsamp::output
