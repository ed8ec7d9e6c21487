#pragma once

#include <numeric>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "../symbols/fixture.h"
#include "base/arch.h"
#include "base/files.h"
#include "base/text.h"
#include "support/paths.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::test {

// "TYPE FIELD" or "none" for each byte of some code that belongs to an access.
inline std::vector<std::string> accesses_in(symbols::Symbolizer& symbolizer, const CodeFile& file,
                                            const Extent& code) {
  std::vector<uint64_t> offsets(code.size);
  std::iota(offsets.begin(), offsets.end(), code.offset);
  const symbols::Names names =
      symbolizer.names({binary::CodeFilePtr(), &file}, symbols::Question::kAccess, offsets);
  std::vector<std::string> accesses;
  for (const symbols::Names::Access& access : names.accesses) {
    if (access.direction == 0) continue;
    accesses.emplace_back(
        access.type == 0 ? "none"
                         : trim(names.strings[access.type] + ' ' + names.strings[access.field]));
  }
  return accesses;
}

class DataTypes : public testing::Test {
 protected:
  void SetUp() override {
    if (kHostArch != Arch::kX86) GTEST_SKIP() << "needs x86-64";
  }

  std::string in_folder(const std::string& script) const {
    return output_of(fmt::format("cd {} && {}", folder.path(), script));
  }
  [[nodiscard]] static std::string source(const std::string& name) {
    return source_path("tests/datatypes/programs/" + name);
  }

  const int servers_unset = unsetenv("DEBUGINFOD_URLS");
  TempDir folder;
};

}  // namespace bpfsamp::test
