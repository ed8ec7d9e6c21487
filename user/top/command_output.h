#pragma once

#include <array>
#include <string>

#include "base/fd.h"
#include "base/result.h"

namespace bpfsamp::top {

// Keeps a command off the screen: it reads nothing from the terminal, and the end of what it prints
// there is shown when the view has closed.
class CommandOutput {
 public:
  // Until end_redirection(), forked children get the redirected descriptors.
  [[nodiscard]] static Result<CommandOutput> redirect();
  void end_redirection();

  // Readable when the command has printed something or a key was pressed.
  [[nodiscard]] int input_fd() const { return input_.get(); }
  void collect();
  void replay();

 private:
  std::array<Fd, 3> originals_;
  Fd pipe_;
  Fd input_;
  std::string tail_;
  size_t dropped_ = 0;
};

}  // namespace bpfsamp::top
