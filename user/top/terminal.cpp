#include "top/terminal.h"

#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdlib>

#define NCURSES_NOMACROS
#include <curses.h>
#include <fmt/core.h>

#include "base/shared_library.h"
#include "render/grid.h"

namespace bpfsamp::top {
namespace {

constexpr int kEscapeDelayMilliseconds = 25;
constexpr short kWarningColors = 1;
constexpr int kEscape = 27;
constexpr int kControlL = 12;
// SIGINT, SIGTERM and SIGHUP end the sampling in good order instead.
constexpr int kFatalSignals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,  SIGFPE,  SIGSEGV,
                                 SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGXCPU, SIGXFSZ, SIGSYS};

int (*restore_terminal)() = nullptr;

void restore_and_die(int signal_number) {
  restore_terminal();
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

void replace_handlers(sighandler_t from, sighandler_t to) {
  for (const int signal_number : kFatalSignals) {
    const sighandler_t before = std::signal(signal_number, to);
    if (before != from) std::signal(signal_number, before);
  }
}

Key meaning_of(int code) {
  constexpr struct {
    Key key;
    int codes[5];
  } kBindings[] = {
      {Key::kUp, {KEY_UP, 'k'}},
      {Key::kDown, {KEY_DOWN, 'j'}},
      {Key::kPageUp, {KEY_PPAGE}},
      {Key::kPageDown, {KEY_NPAGE}},
      {Key::kHome, {KEY_HOME}},
      {Key::kEnd, {KEY_END}},
      {Key::kStepIn, {KEY_RIGHT, KEY_ENTER, '\n', '\r', 'l'}},
      {Key::kStepOut, {KEY_LEFT, KEY_BACKSPACE, kEscape, 'h'}},
      {Key::kSort, {'s'}},
      {Key::kOtherList, {'\t'}},
      {Key::kNextEvent, {'e'}},
      {Key::kSpan, {'a'}},
      {Key::kPause, {'p', ' '}},
      {Key::kQuit, {'q'}},
  };
  if (code >= 'A' && code <= 'Z') code += 'a' - 'A';
  for (const auto& binding : kBindings) {
    for (const int bound : binding.codes) {
      if (bound == code && code != 0) return binding.key;
    }
  }
  return Key::kRedraw;
}

}  // namespace

// Loaded on demand, so that the other commands do not pay for it at their start.
struct Terminal::Curses {
  SharedLibrary library;
  WINDOW* window = nullptr;
  bool taken_over = false;
};

#define LOADED(name) LIBRARY_FUNCTION(curses_->library, name)

Result<std::unique_ptr<Terminal>> Terminal::open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    return mistake("this view needs a terminal on stdin and stdout",
                   "in scripts, use `bpfsamp run`, or `report` without --browse");
  }
  const SharedLibrary library = TRY(SharedLibrary::open("libncursesw.so.6", "libncursesw6"));
  // Names are UTF-8 whatever the locale, which sudo may have dropped.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  const bool known = LIBRARY_FUNCTION(library, newterm)(nullptr, stdout, stdin) != nullptr;
  if (known) LIBRARY_FUNCTION(library, endwin)();
  if (!known || LIBRARY_FUNCTION(library, tigetstr)("cup") == nullptr) {
    const char* type = std::getenv("TERM");
    return failure(
        fmt::format("cannot draw on a terminal of type '{}'", type != nullptr ? type : ""),
        "set TERM, for example to xterm-256color");
  }
  WINDOW* window = *LIBRARY_FUNCTION(library, stdscr);
  return std::unique_ptr<Terminal>(new Terminal(std::make_unique<Curses>(Curses{library, window})));
}

Terminal::Terminal(std::unique_ptr<Curses> curses) : curses_(std::move(curses)) {}

Terminal::~Terminal() {
  if (!curses_->taken_over) return;
  LOADED(endwin)();
  replace_handlers(restore_and_die, SIG_DFL);
}

void Terminal::take_over() {
  curses_->taken_over = true;
  restore_terminal = LOADED(endwin);
  replace_handlers(SIG_DFL, restore_and_die);
  LOADED(wrefresh)(curses_->window);
  LOADED(cbreak)();
  LOADED(noecho)();
  LOADED(curs_set)(0);
  LOADED(keypad)(curses_->window, true);
  LOADED(nodelay)(curses_->window, true);
  LOADED(set_escdelay)(kEscapeDelayMilliseconds);
  LOADED(start_color)();
  LOADED(use_default_colors)();
  LOADED(init_pair)(kWarningColors, COLOR_YELLOW, -1);
}

Size Terminal::size() const {
  return {static_cast<size_t>(LOADED(getmaxx)(curses_->window)),
          static_cast<size_t>(LOADED(getmaxy)(curses_->window))};
}

void Terminal::show(const Screen& screen) {
  if (!curses_->taken_over) take_over();
  const attr_t attributes[] = {A_NORMAL, A_BOLD, A_BOLD | LOADED(COLOR_PAIR)(kWarningColors),
                               A_REVERSE, A_DIM};
  const size_t width = size().width;
  int row = 0;
  for (const Line& line : screen) {
    const std::string padding(width - std::min(width, render::width_of(line.text)), ' ');
    LOADED(wattrset)(curses_->window, static_cast<int>(attributes[static_cast<int>(line.style)]));
    LOADED(mvwaddstr)(curses_->window, row++, 0, (line.text + padding).c_str());
  }
  LOADED(wrefresh)(curses_->window);
}

std::optional<Key> Terminal::read_key() {
  pollfd input{STDIN_FILENO, POLLIN};
  if (poll(&input, 1, 0) > 0 && (input.revents & (POLLHUP | POLLERR)) != 0) return Key::kQuit;
  const int code = LOADED(wgetch)(curses_->window);
  if (code == ERR) return std::nullopt;
  if (code == kControlL) LOADED(clearok)(curses_->window, true);
  return meaning_of(code);
}

#undef LOADED

}  // namespace bpfsamp::top
