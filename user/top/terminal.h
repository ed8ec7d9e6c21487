#pragma once

#include <memory>
#include <optional>

#include "base/result.h"
#include "top/screen.h"

namespace bpfsamp::top {

// The terminal of stdin and stdout, through ncurses. It is given back as it was found when this
// object goes, and on any fatal signal that a process can catch.
class Terminal {
 public:
  // Leaves the screen alone until the first show().
  [[nodiscard]] static Result<std::unique_ptr<Terminal>> open();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  [[nodiscard]] Size size() const;
  void show(const Screen& screen);
  // Does not wait.
  [[nodiscard]] std::optional<Key> read_key();

 private:
  struct Curses;
  explicit Terminal(std::unique_ptr<Curses> curses);
  void take_over();

  std::unique_ptr<Curses> curses_;
};

}  // namespace bpfsamp::top
