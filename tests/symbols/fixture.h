#pragma once

#include <fcntl.h>

#include <random>
#include <sstream>

#include "programs.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::test {

using binary::CodeFile;
using symbols::Detail;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

struct Location {
  std::vector<binary::SourceFrame> frames;
};

// Asks for one offset at a time.
class Symbolizer : public symbols::Symbolizer {
 public:
  using symbols::Symbolizer::Symbolizer;

  Location locate(const CodeFile& file, uint64_t offset) {
    return ask(file, symbols::Question::kFrames, offset);
  }
  std::string function(const CodeFile& file, uint64_t offset) {
    return ask(file, symbols::Question::kFunction, offset).frames.at(0).function;
  }
  std::string variable(const CodeFile& file, uint64_t offset) {
    return ask(file, symbols::Question::kVariable, offset).frames.at(0).function;
  }

 private:
  Location ask(const CodeFile& file, symbols::Question question, uint64_t offset) {
    const symbols::Names answer =
        names({binary::CodeFilePtr(), &file}, question, std::span(&offset, 1));
    Location location;
    for (const symbols::Names::Frame& frame : answer.of(0)) {
      location.frames.push_back(
          {answer.strings[frame.name], answer.strings[frame.source], frame.line, frame.start_line});
    }
    return location;
  }
};

// `path` as a process sees it whose root is `root`.
inline CodeFile code_file(const std::string& path, const std::string& root = "") {
  static uint32_t last_id = 0;
  CodeFile file{.id = ++last_id,
                .path = path,
                .fd = Fd(open((root + path).c_str(), O_RDONLY | O_CLOEXEC)),
                .root = std::make_shared<Fd>(open((root + '/').c_str(), O_PATH | O_CLOEXEC))};
  file.summary = binary::ElfSummary::of(file.fd.get());
  file.held = file.find_held();
  return file;
}

struct Extent {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

// These three ask binutils, not the code under test.
inline Extent section_extent(const std::string& path, const std::string& name) {
  Extent extent;
  std::istringstream(
      output_of(fmt::format("readelf -SW {} | sed 's/.*]//' | awk '$1 == \"{}\" "
                            "{{print $3, $5, $4}}'",
                            path, name))) >>
      std::hex >> extent.address >> extent.size >> extent.offset;
  if (extent.size == 0) throw std::runtime_error(path + " has no " + name);
  return extent;
}

inline Extent symbol_extent(const std::string& path, const std::string& name,
                            const std::string& section = ".text") {
  Extent extent;
  std::istringstream(
      output_of(fmt::format("nm -P {} | awk '$1 == \"{}\" {{print $3, $4}}'", path, name))) >>
      std::hex >> extent.address >> extent.size;
  if (extent.address == 0) throw std::runtime_error(path + " has no " + name);
  const Extent around = section_extent(path, section);
  extent.offset = extent.address - around.address + around.offset;
  return extent;
}

inline std::string build_id(const std::string& path) {
  return output_of("readelf -n " + path + " | awk '/Build ID/ {print $3}'");
}

// With a few bytes of that part changed.
inline std::string mutated(std::string bytes, const Extent& part, std::mt19937& random) {
  for (uint64_t left = 1 + (random() % 12); left > 0; --left) {
    bytes[part.offset + (random() % part.size)] =
        static_cast<char>(random() % 3 == 0 ? 0xff : random());
  }
  return bytes;
}

// "hot_a hot.c:25 > between hot.c:17"
inline std::string describe(const Location& location) {
  std::string text;
  for (const binary::SourceFrame& frame : location.frames) {
    text += (text.empty() ? "" : " > ") + frame.function;
    if (frame.line == 0) continue;
    text += fmt::format(" {}:{}", frame.source.substr(frame.source.rfind('/') + 1), frame.line);
  }
  return text;
}

inline std::vector<std::string> describe_all(Symbolizer& symbolizer, const CodeFile& file,
                                             const Extent& code) {
  std::vector<std::string> places;
  for (uint64_t i = 0; i < code.size; ++i) {
    places.push_back(describe(symbolizer.locate(file, code.offset + i)));
  }
  return places;
}

inline std::string hot_loop() {
  return fmt::format("hot_a hot.c:{} > between hot.c:{} > innermost hot.c:{}",
                     marked_line("hot.c", "hot"), marked_line("hot.c", "between"),
                     marked_line("hot.c", "innermost"));
}

// The hot function of bfd_pie, and of everything that was made from it.
inline Extent hot_code() {
  static const Extent code = symbol_extent(program("bfd_pie"), "hot_a");
  return code;
}

class Names : public testing::Test {
 protected:
  std::vector<std::string> hot_places(const CodeFile& file) {
    return describe_all(names, file, hot_code());
  }

  const int servers_unset = unsetenv("DEBUGINFOD_URLS");
  Symbolizer names{Detail::kCheap};
  TempDir root;
};

}  // namespace bpfsamp::test
