#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "../symbols/jit_records.h"
#include "base/byte_reader.h"
#include "base/files.h"
#include "runtimes/jit_dump.h"

// The input is the records. A dump that is read while it grows must name what one that is read
// whole names.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using bpfsamp::Fd;
  using bpfsamp::runtimes::JitDump;
  const std::string_view records(reinterpret_cast<const char*>(data), size);
  const std::string start = bpfsamp::test::jit::header(size % 2);
  const Fd file(memfd_create("dump", MFD_CLOEXEC));
  JitDump growing{Fd(dup(file.get()))};
  for (const std::string_view part :
       {std::string_view(start), records.substr(0, size / 2), records.substr(size / 2)}) {
    if (!bpfsamp::write_all(file.get(), part, "dump")) abort();
    growing.refresh();
  }
  JitDump whole{Fd(dup(file.get()))};
  whole.refresh();
  // Any word may be an address.
  for (size_t at = 0; at < size; ++at) {
    const auto address = bpfsamp::ByteReader(records.substr(at)).get<uint64_t>();
    const auto one = growing.find(address, address % 256);
    const auto other = whole.find(address, address % 256);
    if (one.function != other.function || one.source != other.source || one.line != other.line) {
      abort();
    }
  }
  return 0;
}
