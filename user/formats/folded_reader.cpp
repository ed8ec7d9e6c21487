#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "base/text.h"
#include "formats/readers.h"
#include "profile/builder.h"

namespace bpfsamp::formats {
namespace {

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix) || text == suffix) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Cuts it off the end of a line. Some tools write "12.0".
std::optional<uint64_t> take_count(std::string_view& line) {
  const size_t space = line.find_last_of(" \t");
  if (space == std::string_view::npos) return std::nullopt;
  std::string_view digits = line.substr(space + 1);
  if (const size_t point = digits.find('.'); digits.find_last_not_of('0') == point)
    digits = digits.substr(0, point);
  const std::optional<uint64_t> count = parse_digits(digits, 10);
  if (count) line = trim(line.substr(0, space));
  return count;
}

class FoldedReader {
 public:
  profile::Profile read(std::string_view text) && {
    builder_.add_event({.name = "samples", .keys = {std::string(profile::kStackKey)}});
    for (size_t number = 1; !text.empty(); ++number) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      const std::string_view line = trim(text.substr(0, end));
      text.remove_prefix(
          std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
      if (!line.empty()) read_line(line, number);
    }
    if (rows_ == 0) throw Unreadable("it has no stacks", kNotOurs);
    if (rows_ == rows_with_two_counts_ && rows_ > 1)
      throw Unreadable("each line ends in two numbers, as in a comparison",
                       "give the two profiles, one with --base");
    profile::Profile profile = std::move(builder_).finish();
    profile.events[0].samples = {.seen = samples_, .counted = samples_};
    return profile;
  }

 private:
  void read_line(std::string_view line, size_t number) {
    constexpr size_t kShownBytes = 60;
    if (line.starts_with("# ") || line == "#") return;
    std::string_view stack = line;
    const std::optional<uint64_t> count = take_count(stack);
    if (!count && line.starts_with('#')) return;
    if (!count || *count > UINT64_MAX - samples_) {
      throw Unreadable(
          fmt::format("{}line {} does not end in a space and a whole number: {}{}",
                      rows_ == 0 ? "it is neither JSON, nor pprof, nor folded stacks: " : "",
                      number, line.size() > kShownBytes ? "..." : "",
                      printable(line.substr(line.size() - std::min(line.size(), kShownBytes)))),
          rows_ == 0 ? kNotOurs : "write it as in: main;parse 12");
    }
    check_limit(++rows_, kMostRows, "rows");
    if (std::string_view shorter = stack; take_count(shorter)) ++rows_with_two_counts_;
    check_limit(std::ranges::count(stack, ';'), kDeepestStack - 1, "frames in a stack");
    profile::Row row{.samples = *count, .total = *count};
    for (const std::string_view name : split(stack, ';')) {
      const auto [place, is_new] = frames_.try_emplace(name);
      if (is_new) place->second = frame_of(name);
      row.stack.push_back(place->second);
    }
    check_limit(frames_in_rows_ += row.stack.size(), kMostFrames, "frames");
    samples_ += *count;
    if (*count > 0) builder_.add_row(0, std::move(row));
  }

  // With the marks of FlameGraph's scripts, and with py-spy's "name (file.py:12)".
  profile::FrameId frame_of(std::string_view name) {
    profile::Frame frame{.kernel = take_suffix(name, profile::kKernelSuffix),
                         .inlined = take_suffix(name, "_[i]")};
    take_suffix(name, "_[j]");
    const size_t open = name.rfind(" (");
    const size_t colon = name.rfind(':');
    if (name.ends_with(')') && open != name.npos && colon != name.npos && colon > open) {
      if (const auto line = parse_digits(name.substr(colon + 1, name.size() - colon - 2), 10)) {
        frame.source = builder_.intern(name.substr(open + 2, colon - open - 2));
        frame.line = *line;
        name = name.substr(0, open);
      }
    }
    frame.function =
        builder_.intern(absl::StrReplaceAll(std::string(name), {{"\\x3b", ";"}, {"\\x20", " "}}));
    return builder_.intern(frame);
  }

  profile::Builder builder_;
  absl::flat_hash_map<std::string_view, profile::FrameId> frames_;
  uint64_t samples_ = 0;
  size_t rows_ = 0;
  size_t rows_with_two_counts_ = 0;
  size_t frames_in_rows_ = 0;
};

}  // namespace

profile::Profile read_folded(std::string_view text) { return FoldedReader().read(text); }

}  // namespace bpfsamp::formats
