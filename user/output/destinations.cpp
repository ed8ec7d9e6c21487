#include "output/destinations.h"

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "formats/heading.h"
#include "output/format_list.h"
#include "output/output_file.h"

namespace bpfsamp::output {
namespace {

// For a user who does not see the table, which would say it.
void warn_about(const profile::EventProfile& event) {
  for (const formats::HeadingLine& line : formats::heading(event)) {
    if (line.is_warning) log::warning(event.name + ": " + line.text);
  }
}

}  // namespace

struct Destinations::State {
  struct Destination {
    const Format* format;
    std::optional<OutputFile> file;  // Else stdout.
  };

  // Stdout is last, since its reader may be slow.
  std::vector<Destination> all;

  Status write(
      const std::function<void(const Format&, const render::Layout&, formats::Sink&)>& render) {
    Status result;
    for (Destination& to : all) {
      const render::Layout layout = to.file ? render::Layout() : render::Layout::of_stdout();
      const auto content = [&](formats::Sink& sink) { render(*to.format, layout, sink); };
      Status status =
          to.file ? to.file->write(content) : write_to(STDOUT_FILENO, "stdout", content);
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
    if (format->is_binary && isatty(STDOUT_FILENO) != 0) {
      return mistake(fmt::format("{} is binary, and stdout is a terminal", format->name),
                     fmt::format("use -o FILE{}", format->extension));
    }
    state->all.push_back({format});
  }
  return Destinations(std::move(state));
}

bool Destinations::wants_source_lines() const {
  return std::ranges::any_of(state_->all, [](const auto& to) { return to.format->shows_lines; });
}

bool Destinations::needs_clean_stdout() const {
  return !state_->all.back().file && state_->all.back().format->name != "table";
}

Status Destinations::write(const profile::Profile& profile) {
  if (const auto& last = state_->all.back(); last.file || last.format->name != "table") {
    std::ranges::for_each(profile.events, warn_about);
  }
  return state_->write([&](const Format& format, const render::Layout& layout,
                           formats::Sink& sink) { format.write(profile, layout, sink); });
}

Status Destinations::check_comparable() const {
  for (const State::Destination& to : state_->all) {
    if (to.format->compare != nullptr) continue;
    return mistake(fmt::format("the format {} cannot show a comparison", to.format->name),
                   "use table or html with --base");
  }
  return {};
}

Status Destinations::write_comparison(const profile::Comparison& comparison) {
  TRY(check_comparable());
  return state_->write([&](const Format& format, const render::Layout& layout,
                           formats::Sink& sink) { format.compare(comparison, layout, sink); });
}

}  // namespace bpfsamp::output
