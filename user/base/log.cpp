#include "base/log.h"

#include <cstdio>

#include <absl/strings/str_split.h>

#include "base/text.h"

namespace bpfsamp::log {
namespace {

void write_message(std::string_view prefix, std::string_view message) {
  std::string text(prefix);
  for (const absl::string_view line : absl::StrSplit(std::string(message), '\n')) {
    text += printable({line.data(), line.size()}) + '\n';
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

void note(std::string_view message) { write_message("bpfsamp: ", message); }

void warning(std::string_view message) { write_message("bpfsamp: warning: ", message); }

void error(const Error& error) {
  write_message("bpfsamp: error: ", error.cause);
  if (!error.fix.empty()) write_message("  fix: ", error.fix);
}

}  // namespace bpfsamp::log
