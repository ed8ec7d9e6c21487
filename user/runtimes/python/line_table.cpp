#include "runtimes/python/line_table.h"

#include "base/byte_reader.h"

namespace bpfsamp::runtimes {
namespace {

// Pairs of steps. Up to 3.9 a step in lines takes effect after its step in bytes, and then before.
uint32_t line_by_pairs(ByteReader table, bool line_comes_first, uint32_t line, uint32_t offset) {
  constexpr int8_t kNoLine = -128;
  for (uint64_t end = 0; table.rest().size() >= 2;) {
    end += table.get<uint8_t>();
    const auto step = table.get<int8_t>();
    if (end > offset && !line_comes_first) break;
    if (step != kNoLine || !line_comes_first) line += step;
    if (end > offset) break;
  }
  return line;
}

uint32_t six_bit_number(ByteReader& table) {
  uint32_t value = 0;
  for (int shift = 0; shift < 32; shift += 6) {
    const uint32_t byte = table.get<uint8_t>();
    value |= (byte & 63) << shift;
    if ((byte & 64) == 0) break;
  }
  return value;
}

// Only the first byte of an entry has its top bit set. It holds a form and a length.
uint32_t line_by_locations(ByteReader table, uint32_t line, uint32_t offset) {
  enum Form { kSameLine = 10, kNoColumns = 13, kLong = 14 };
  for (uint64_t end = 0; end <= offset && !table.done();) {
    const auto first = table.get<uint8_t>();
    if (first < 0x80) continue;
    end += ((first & 7) + 1) * uint64_t{2};
    const int form = first >> 3 & 15;
    if (form == kNoColumns || form == kLong) {
      const uint32_t step = six_bit_number(table);
      line += (step & 1) != 0 ? -(step >> 1) : step >> 1;
    } else if (form > kSameLine && form < kNoColumns) {
      line += form - kSameLine;
    }
  }
  return line;
}

}  // namespace

uint32_t python_line(int minor_version, std::string_view table, uint32_t first_line,
                     uint32_t offset) {
  return minor_version >= 11
             ? line_by_locations(ByteReader(table), first_line, offset)
             : line_by_pairs(ByteReader(table), minor_version == 10, first_line, offset);
}

}  // namespace bpfsamp::runtimes
