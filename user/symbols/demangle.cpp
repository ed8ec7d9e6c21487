#include "symbols/demangle.h"

#include <zlib.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include <fmt/core.h>

#define HAVE_DECL_BASENAME 1  // Or libiberty declares it a second time, differently.
#include <libiberty/demangle.h>

#include "symbols/file_range.h"

namespace bpfsamp::symbols {
namespace {

using Demangler = int(const char*, int, demangle_callbackref, void*);

struct DemangledText {
  std::string text;
  std::jmp_buf full;
};

// A short symbol can stand for gigabytes, and the demanglers offer no other way to stop.
void append_demangled(const char* piece, size_t size, void* opaque) {
  auto& output = *static_cast<DemangledText*>(opaque);
  output.text.append(piece, size);
  if (output.text.size() > kMaxNameBytes) std::longjmp(output.full, 1);
}

bool run_demangler(Demangler* demangler, const char* symbol, int options, DemangledText& output) {
  output.text.clear();
  if (setjmp(output.full) != 0) return true;
  return demangler(symbol, options, append_demangled, &output) != 0;
}

}  // namespace

std::string demangle(std::string_view symbol) {
  symbol = symbol.substr(0, FileRange::kMaxTextBytes);
  // ThinLTO adds a number that changes with every build.
  const std::string plain(symbol.substr(0, std::min(symbol.find('@'), symbol.find(".llvm."))));
  DemangledText output;
  // Rust's older scheme is valid C++ too, so it goes first. The C++ demangler's own limit refuses
  // any symbol beyond 1 KiB; ours keeps its stack use below 1 MiB.
  if (!run_demangler(rust_demangle_callback, plain.c_str(), DMGL_NO_OPTS, output) &&
      !run_demangler(cplus_demangle_v3_callback, plain.c_str(), DMGL_NO_RECURSE_LIMIT, output)) {
    output.text = plain;
  }
  if (output.text.size() <= kMaxNameBytes) return std::move(output.text);
  const std::string mark = fmt::format(
      "...{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size()));
  return output.text.substr(0, kMaxNameBytes - mark.size()) + mark;
}

}  // namespace bpfsamp::symbols
