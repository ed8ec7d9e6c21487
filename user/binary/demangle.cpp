#include "binary/demangle.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <map>

#include <fmt/core.h>

#define HAVE_DECL_BASENAME 1  // Or libiberty declares it a second time, differently.
#include <libiberty/demangle.h>

#include "binary/file_range.h"

namespace bpfsamp::binary {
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

// Before it prints a pack expansion, the C++ demangler searches it, following every reference to
// an earlier part anew: 400 bytes can take days, with no output to stop it at. This bounds the
// search from above. About one real symbol in 100,000 goes beyond and stays mangled.
bool may_search_for_ever(std::string_view symbol) {
  constexpr double kMaxSteps = 1 << 28;
  if (std::ranges::none_of(std::array{"Dp", "sp", "sZ"}, [&](const char* pack) {
        return symbol.find(pack) != std::string_view::npos;
      })) {
    return false;
  }
  std::map<std::string_view, int> references;
  for (size_t start = 0; (start = symbol.find('S', start)) != std::string_view::npos;) {
    const size_t end = symbol.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", ++start);
    if (end != std::string_view::npos && symbol[end] == '_') {
      ++references[symbol.substr(start, end - start)];
    }
  }
  auto steps = static_cast<double>(symbol.size());
  for (const auto& [part, count] : references) steps *= count + 1;
  return steps > kMaxSteps;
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
      (may_search_for_ever(plain) ||
       !run_demangler(cplus_demangle_v3_callback, plain.c_str(), DMGL_NO_RECURSE_LIMIT, output))) {
    output.text = plain;
  }
  if (output.text.size() <= kMaxNameBytes) return std::move(output.text);
  const std::string mark = fmt::format(
      "...{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size()));
  return output.text.substr(0, kMaxNameBytes - mark.size()) + mark;
}

}  // namespace bpfsamp::binary
