#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Writes the parts of a jitdump.
namespace bpfsamp::test::jit {

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

inline std::string header(uint64_t flags = 0, uint32_t padding = 0) {
  return "DTiJ" + packed(1U, 40U, 62U, padding, 77U, uint64_t{1}, flags);
}

inline std::string record(uint32_t kind, uint64_t time, const std::string& body) {
  return packed(kind, static_cast<uint32_t>(16 + body.size()), time) + body;
}

// Its code is left out, which a reader of names need not notice.
inline std::string load(uint64_t time, uint64_t address, uint64_t size, uint64_t index,
                        const std::string& name) {
  return record(0, time, packed(77U, 77U, address, address, size, index) + name + '\0');
}

inline std::string move(uint64_t time, uint64_t from, uint64_t to, uint64_t size, uint64_t index) {
  return record(1, time, packed(77U, 77U, to, from, to, size, index));
}

struct Line {
  uint64_t address;
  uint32_t number;
  std::string source;
};

inline std::string lines(uint64_t address, const std::vector<Line>& all) {
  std::string body = packed(address, all.size());
  for (const Line& line : all) body += packed(line.address, line.number, 0U) + line.source + '\0';
  return record(2, 0, body);
}

}  // namespace bpfsamp::test::jit
