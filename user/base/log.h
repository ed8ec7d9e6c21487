#pragma once

#include <string_view>

#include "base/result.h"

// Messages for people, on stderr. Control characters other than newlines are shown as text.
namespace bpfsamp::log {

void note(std::string_view message);
void warning(std::string_view message);
void error(const Error& error);

}  // namespace bpfsamp::log
