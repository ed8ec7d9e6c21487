#include "formats/folded.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "profile/labels.h"

namespace bpfsamp::formats {
namespace {

std::string folded_field(std::string_view text) {
  if (text.empty()) return "[empty]";
  std::string field = absl::StrReplaceAll(printable(text), {{";", "\\x3b"}});
  // flamegraph.pl takes a line that ends in two numbers for a comparison. Names that are not last
  // change too, so that a function has one spelling.
  const size_t space = field.find_last_not_of("0123456789.");
  if (space != std::string::npos && field[space] == ' ' && absl::ascii_isdigit(field[space + 1]) &&
      std::ranges::count(std::string_view(field).substr(space), '.') <= 1) {
    field.replace(space, 1, "\\x20");
  }
  return field;
}

}  // namespace

void write_folded(const profile::Profile& profile, Sink& sink) {
  const profile::Labels labels(profile);
  std::vector<std::string> frames;
  for (const std::string& label : labels.texts) frames.push_back(folded_field(label));
  for (const profile::EventProfile& event : profile.events) {
    const std::vector<size_t> columns = event.plain_keys();
    const std::string name = folded_field(event.name);
    for (const profile::RowGroup& group : group_by_labels(event, labels)) {
      const profile::Row& row = group.first();
      Separator semicolon(";");
      if (profile.events.size() > 1) sink << semicolon() << name;
      for (const size_t column : columns) {
        sink << semicolon() << folded_field(profile.strings[row.key[column]]);
      }
      for (const profile::FrameId id : row.stack)
        sink << semicolon() << frames[labels.of_frame[id]];
      if (columns.empty() && row.stack.empty()) sink << semicolon() << profile::kNone;
      sink.print(" {}\n", event.is_count ? group.total : group.samples);
    }
  }
}

std::string to_folded(const profile::Profile& profile) {
  return collect([&](Sink& sink) { write_folded(profile, sink); });
}

}  // namespace bpfsamp::formats
