#pragma once

#include <cstddef>
#include <string>
#include <vector>

// What passes between the view and the terminal, so that the view is tested without one.
namespace bpfsamp::top {

struct Size {
  size_t width = 80;
  size_t height = 24;
};

struct Line {
  enum class Style { kPlain, kStrong, kWarning, kSelected, kFaint };

  std::string text;  // Printable, and no wider than the screen.
  Style style = Style::kPlain;
};
using Screen = std::vector<Line>;

enum class Key {
  kUp,
  kDown,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kStepIn,
  kStepOut,
  kSort,
  kOtherList,
  kNextEvent,
  kSpan,
  kPause,
  kQuit,
  kRedraw,
};

}  // namespace bpfsamp::top
