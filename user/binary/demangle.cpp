#include "binary/demangle.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#define HAVE_DECL_BASENAME 1  // Or libiberty declares it a second time, differently.
#include <libiberty/demangle.h>

#include "binary/file_range.h"

namespace bpfsamp::binary {
namespace {

using Demangler = int(const char*, int, demangle_callbackref, void*);

struct DemangledText {
  std::string text;
  bool folds = false;  // Template arguments become "...".
  size_t depth = 0;
  size_t folded_bytes = 0;
  std::jmp_buf full;

  void fold(char letter) {
    const std::string_view before =
        std::string_view(text).substr(0, text.find_last_not_of('<') + 1);
    // Neither opens a list of arguments: operator<<, and Rust's <T as Trait>.
    const bool is_plain = depth == 0 && (before.empty() || before.ends_with("operator"));
    if (depth == 0) text += letter;
    if (letter == '<' && !is_plain) ++depth;
    if (letter == '>' && depth > 0 && --depth == 0) text += "...>";
  }
};

// A short symbol can stand for gigabytes, and the demanglers offer no other way to stop.
void append_demangled(const char* piece, size_t size, void* opaque) {
  constexpr size_t kMaxFoldedBytes = 1 << 20;
  auto& output = *static_cast<DemangledText*>(opaque);
  if (output.folds) {
    for (const char letter : std::string_view(piece, size)) output.fold(letter);
    output.folded_bytes += size;
  } else {
    output.text.append(piece, size);
  }
  if (output.text.size() > kMaxNameBytes || output.folded_bytes > kMaxFoldedBytes)
    std::longjmp(output.full, 1);
}

bool demangle_once(Demangler* demangler, const char* symbol, int options, DemangledText& output) {
  output.text.clear();
  if (setjmp(output.full) != 0) return true;
  return demangler(symbol, options, append_demangled, &output) != 0;
}

std::string checksum_mark(std::string_view symbol) {
  return fmt::format("...{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(symbol.data()), symbol.size()));
}

// What tells a method from its neighbours is at the end, so a long name loses its arguments first.
bool run_demangler(Demangler* demangler, const char* symbol, int options, DemangledText& output) {
  if (!demangle_once(demangler, symbol, options, output)) return false;
  if (output.text.size() <= kMaxNameBytes) return true;
  DemangledText folded{.folds = true};
  if (!demangle_once(demangler, symbol, options, folded) || folded.depth != 0) return true;
  // The checksum keeps instances apart.
  if (const size_t first = folded.text.find("<...>"); first != std::string::npos)
    output.text = std::move(folded.text.replace(first + 1, 3, checksum_mark(symbol)));
  return true;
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

std::optional<std::string> take_text(char* allocated) {
  const std::unique_ptr<char, decltype(&free)> text(allocated, free);
  return text ? std::optional<std::string>(text.get()) : std::nullopt;
}

// D's demangler builds its whole text at once, and each reference to an earlier type can double
// that. A reference is Q and a distance in base 26, whose last digit is in lower case.
bool may_grow_for_ever(std::string_view symbol) {
  constexpr double kMaxBytes = 1 << 22;
  std::vector<double> bytes_before{0};
  for (size_t at = 0; at < symbol.size() && bytes_before.back() <= kMaxBytes; ++at) {
    size_t distance = 0;
    for (size_t digit = at + 1; symbol[at] == 'Q' && digit < symbol.size() && distance <= at;) {
      const char letter = symbol[digit++];
      distance = (distance * 26) + ((letter - 1) & 31);
      if (!absl::ascii_isupper(letter)) break;
    }
    const size_t target = at - std::min(at, distance);
    // An identifier, which starts with its length, holds no references.
    const double repeated = absl::ascii_isdigit(symbol[target])
                                ? static_cast<double>(distance)
                                : bytes_before[at] - bytes_before[target];
    bytes_before.push_back(bytes_before[at] + 1 + repeated);
  }
  return bytes_before.back() > kMaxBytes;
}

std::optional<std::string> demangle_d(const std::string& symbol) {
  if (!symbol.starts_with("_D") || may_grow_for_ever(symbol)) return std::nullopt;
  std::optional<std::string> name =
      take_text(dlang_demangle(symbol.substr(0, symbol.find('.')).c_str(), DMGL_NO_OPTS));
  if (!name) return std::nullopt;
  // Only words such as "const" follow the parameters.
  size_t at = name->find_last_not_of("abcdefghijklmnopqrstuvwxyz ");
  if (at == std::string::npos || (*name)[at] != ')') return name;
  for (int depth = 0; at > 0; --at) {
    depth += ((*name)[at] == ')' ? 1 : 0) - ((*name)[at] == '(' ? 1 : 0);
    if (depth == 0) return name->substr(0, at);
  }
  return name;
}

// "camlShop__total_81". Later releases part modules with "." or "$". A function's name ends in a
// number, but for the code that initializes its module.
std::optional<std::string> demangle_ocaml(std::string_view symbol) {
  constexpr std::string_view kPrefix = "caml";
  if (!symbol.starts_with(kPrefix)) return std::nullopt;
  std::string_view rest = symbol.substr(kPrefix.size());
  if (rest.empty() || !absl::ascii_isupper(rest[0])) return std::nullopt;
  const auto take = [&rest](std::string_view start) {
    const bool found = rest.starts_with(start);
    if (found) rest.remove_prefix(start.size());
    return found;
  };
  // A character of an operator, in hexadecimal. No name starts with a digit.
  const auto take_escape = [&](std::string_view mark) {
    const std::string_view digits = rest.substr(std::min(mark.size(), rest.size()), 2);
    return digits.size() == 2 && digits[0] >= '2' && digits[0] <= '7' &&
           absl::ascii_isxdigit(digits[1]) && take(mark);
  };
  std::string name;
  while (!rest.empty()) {
    if (take_escape("$$") || take_escape("$")) {
      name += absl::HexStringToBytes({rest.data(), 2});
      rest.remove_prefix(2);
    } else if ((rest.size() > 2 && !absl::ascii_isdigit(rest[2]) && take("__")) || take("$")) {
      name += '.';
    } else {
      name += rest.front();
      rest.remove_prefix(1);
    }
  }
  const size_t stem = name.find_last_not_of("0123456789");
  const bool is_numbered = stem + 1 < name.size() && name[stem] == '_';
  if (name.find('.') == std::string::npos || (!is_numbered && !name.ends_with(".entry")))
    return std::nullopt;
  return name;
}

std::string without_suffixes(std::string_view symbol) {
  symbol = symbol.substr(0, FileRange::kMaxTextBytes);
  // ThinLTO adds a number that changes with every build.
  return std::string(symbol.substr(0, std::min(symbol.find('@'), symbol.find(".llvm."))));
}

std::string within_limit(std::string name, const std::string& symbol) {
  if (name.size() <= kMaxNameBytes) return name;
  const std::string mark = checksum_mark(symbol);
  return name.substr(0, kMaxNameBytes - mark.size()) + mark;
}

}  // namespace

std::string demangle(std::string_view symbol) {
  const std::string plain = without_suffixes(symbol);
  DemangledText output;
  // Rust's older scheme is valid C++ too, so it goes first. The C++ demangler's own limit refuses
  // any symbol beyond 1 KiB; ours keeps its stack use below 1 MiB.
  if (run_demangler(rust_demangle_callback, plain.c_str(), DMGL_NO_OPTS, output) ||
      (!may_search_for_ever(plain) &&
       run_demangler(cplus_demangle_v3_callback, plain.c_str(), DMGL_NO_RECURSE_LIMIT, output))) {
    return within_limit(std::move(output.text), plain);
  }
  std::optional<std::string> name = demangle_d(plain);
  if (!name) name = demangle_ocaml(plain);
  return within_limit(std::move(name).value_or(plain), plain);
}

std::string demangle_ada(std::string_view symbol) {
  const std::string plain = without_suffixes(symbol);
  // libiberty's buffer has room for one attribute, such as the 'Output that "SO" stands for.
  if (std::ranges::count(plain, 'S') > 1) return demangle(plain);
  // Nested subprograms and clones have suffixes that it does not know.
  const std::optional<std::string> name =
      take_text(ada_demangle(plain.substr(0, plain.find('.')).c_str(), DMGL_NO_OPTS));
  return name && !name->starts_with('<') ? within_limit(*name, plain) : demangle(plain);
}

}  // namespace bpfsamp::binary
