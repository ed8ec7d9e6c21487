#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/files.h"
#include "base/text.h"
#include "runtimes/perf_map.h"

// A map that is read while it grows must name what one that is read whole names.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using bpfsamp::Fd;
  using bpfsamp::runtimes::PerfMap;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const Fd file(memfd_create("map", MFD_CLOEXEC));
  PerfMap growing{Fd(dup(file.get()))};
  for (const std::string_view half : {text.substr(0, size / 2), text.substr(size / 2)}) {
    if (!bpfsamp::write_all(file.get(), half, "map")) abort();
    growing.refresh();
  }
  PerfMap whole{Fd(dup(file.get()))};
  whole.refresh();
  for (const std::string_view line : bpfsamp::split(text, '\n')) {
    const auto entry = PerfMap::parse_line(line);
    if (!entry) continue;
    for (const uint64_t address : {entry->start, entry->end - 1, entry->end}) {
      if (growing.find(address) != whole.find(address)) abort();
    }
  }
  return 0;
}
