#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {

enum class Language : uint8_t { kPython, kJava, kJavaScript };

// A runtime on this machine: Debian's, or one that `tools/test --runtimes` has installed.
struct Installed {
  std::string name;
  Language language;
  std::string program;
};

// NOLINTNEXTLINE(*-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Installed& runtime, std::ostream* out) { *out << runtime.name; }

// Where that option installs them, or empty without it.
[[nodiscard]] std::string runtimes_folder();
[[nodiscard]] std::vector<Installed> installed_runtimes();
[[nodiscard]] std::vector<Installed> installed_runtimes(Language language);

struct ScriptFrame {
  std::string function;
  std::string source;
  uint32_t line = 0;
  uint32_t start_line = 0;
};

// Some samples of a result.
struct ScriptStack {
  std::vector<ScriptFrame> frames;  // Those of scripts, root first.
  std::string text;                 // All frames, joined with semicolons.
  uint64_t samples = 0;

  [[nodiscard]] bool is_whole() const { return !text.starts_with("[truncated]"); }
};

// Throws unless the result adds up.
[[nodiscard]] std::vector<ScriptStack> script_stacks(const std::string& json);
// Samples whose text matches a glob.
[[nodiscard]] uint64_t samples_with(const std::vector<ScriptStack>& stacks,
                                    const std::string& glob);

class InRuntime : public testing::TestWithParam<Installed> {
 protected:
  void SetUp() override;

  [[nodiscard]] static Language language() { return GetParam().language; }
  // Of three things, the one for Python, Java or JavaScript.
  [[nodiscard]] static std::string by_language(const std::string& python, const std::string& java,
                                               const std::string& javascript);
  // Writes the program as main.py, Main.java or main.js, and gives the command that runs it.
  [[nodiscard]] Arguments command_of(const std::string& source,
                                     const Arguments& options = {}) const;
  // The JSON of `bpfsamp run OPTIONS -- COMMAND`.
  [[nodiscard]] static std::string sample_json(Arguments options, const Arguments& command = {});

  TempDir folder;
};

}  // namespace bpfsamp::test
