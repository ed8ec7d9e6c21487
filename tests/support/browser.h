#pragma once

#include <string>
#include <vector>

// Runs a script in a page, in a headless browser that reaches no network.
namespace bpfsamp::test {

// `browser` is "chromium" or "firefox-esr". The script may await, and calls say(...) for each line
// that it wants returned; an exception is such a line too. `address` is empty or starts with #.
[[nodiscard]] std::vector<std::string> drive_page(const std::string& browser,
                                                  const std::string& html,
                                                  const std::string& script,
                                                  const std::string& address = "",
                                                  int width = 1200);

}  // namespace bpfsamp::test
