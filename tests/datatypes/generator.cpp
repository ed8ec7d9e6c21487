#include "generator.h"

#include <random>
#include <vector>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace bpfsamp::test {
namespace {

constexpr size_t kStructs = 8;
constexpr size_t kRounds = 3;         // Of all shapes.
constexpr size_t kLargestNested = 8;  // In scalars.

// Some code in C, which also serves for C++, and in Rust.
struct Text {
  const char* c;
  const char* rust;
};

constexpr Text kScalars[] = {{"uint8_t", "u8"},
                             {"uint16_t", "u16"},
                             {"uint32_t", "u32"},
                             {"uint64_t", "u64"},
                             {"double", "f64"}};

constexpr Text kPrologue{R"(#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
void watch(void*, size_t); void unwatch(void); void unwatch_all(void); void* new_pages(size_t);
void tell(const void*, size_t, const char*, const char*); size_t opaque(size_t);
uint64_t call_deeper(uint64_t (*)(size_t), size_t);
#ifdef __cplusplus
}
#endif
#define OWN __attribute__((noinline))
)",
                         R"(#![allow(warnings)]
use std::mem::{size_of, size_of_val, zeroed};
extern "C" {
  fn watch(at: *mut u8, size: usize); fn unwatch(); fn unwatch_all(); fn new_pages(size: usize) -> *mut u8;
  fn tell(at: *const u8, size: usize, of: *const u8, member: *const u8); fn opaque(n: usize) -> usize;
  fn call_deeper(f: unsafe extern "C" fn(usize) -> u64, n: usize) -> u64;
}
#[repr(align(4096))] struct Page<T>(T);
)"};

// $S is a struct, of which the pool has eight in a list. $F is the function's name, and each $A(x)
// some accesses to the object x. They may use `sum`, and `k`, which is 1.
struct Shape {
  Text code;
  Text call;
};

constexpr Text kOnPool{"$F(pool_$S, opaque(1))", "$F(&mut *pool_$S, opaque(1))"};
constexpr Text kOnSlice{"$F(pool_$S, opaque(7), opaque(1))",
                        "$F(std::slice::from_raw_parts_mut(pool_$S, opaque(7)), opaque(1))"};
constexpr Text kOnItsOwn{"$F(opaque(1))", "$F(opaque(1))"};

constexpr Shape kShapes[] = {
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; $A((*p)) $A((*p)) return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut $S, k: usize) -> u64 { let mut sum = 1; $A(p) $A(p) "
      "sum }"},
     kOnPool},
    {{"OWN uint64_t $F(struct $S* p, size_t n, size_t k) { uint64_t sum = k; for (size_t i = 0; i "
      "< n; ++i) { $A(p[i]) } return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut [$S], k: usize) -> u64 { let mut sum = 1; for i in "
      "0..p.len() { $A(p[i]) } sum }"},
     kOnSlice},
    {{"OWN uint64_t $F(struct $S* p, size_t n, size_t k) { uint64_t sum = k; for (struct $S* end = "
      "p + n; p != end; ++p) { $A((*p)) } return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut [$S], k: usize) -> u64 { let mut sum = 1; for q in "
      "p.iter_mut() { $A(q) } sum }"},
     kOnSlice},
    {{"OWN uint64_t $F(struct $S* p, size_t n, size_t k) { uint64_t sum = k; while (n-- > 0) { "
      "$A(p[n]) } return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut [$S], k: usize) -> u64 { let mut sum = 1; for q in "
      "p.iter_mut().rev() { $A(q) } sum }"},
     kOnSlice},
    {{"OWN uint64_t $F(struct $S* p, size_t n, size_t k) { uint64_t sum = k; for (size_t i = 0; i "
      "< n; ++i) { size_t j = opaque(i) * 5 % n; $A(p[j]) } return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut Vec<$S>, k: usize) -> u64 { let mut sum = 1; for i in "
      "0..7 { let j = opaque(i) * 5 % 7; $A(p[j]) } sum }"},
     {kOnSlice.c,
      "$F(&mut std::mem::ManuallyDrop::new(Vec::from_raw_parts(pool_$S, opaque(8), 8)), "
      "opaque(1))"}},
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; for (; p; p = p->next) { "
      "$A((*p)) } return sum; }",
      "#[inline(never)] unsafe fn $F(mut p: *mut $S, k: usize) -> u64 { let mut sum = 1; while "
      "!p.is_null() { $A((*p)) p = (*p).next; } sum }"},
     kOnPool},
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; $A((*p->next->next)) return "
      "sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut $S, k: usize) -> u64 { let mut sum = 1; "
      "$A((*(*p.next).next)) sum }"},
     kOnPool},
    {{"OWN uint64_t $F(size_t k) { uint64_t sum = k; $A(global_$S[0]) $A(global_$S[k]) "
      "$A((*pool_$S)) return sum; }",
      "#[inline(never)] unsafe fn $F(k: usize) -> u64 { let mut sum = 1; $A(global_$S.0[0]) "
      "$A(global_$S.0[k]) $A((*pool_$S)) sum }"},
     kOnItsOwn},
    {{"OWN uint64_t $F(size_t k) { uint64_t sum = k; for (size_t i = 0; i < k + 2; ++i) { "
      "$A(global_$S[i]) } return sum; }",
      "#[inline(never)] unsafe fn $F(k: usize) -> u64 { let mut sum = 1; for i in 0..k + 2 { "
      "$A(global_$S.0[i]) } sum }"},
     kOnItsOwn},
    {{"OWN uint64_t $F(size_t k) { uint64_t sum = k; struct $S own; set_up_$S(&own, 0); "
      "watch(&own, sizeof own); $A(own) $A(own) unwatch(); return sum; }",
      "#[inline(never)] unsafe extern \"C\" fn $F(k: usize) -> u64 { let mut sum = 1; let mut own: "
      "$S = zeroed(); set_up_$S(&mut own, 0 as _); watch(&mut own as *mut _ as _, "
      "size_of::<$S>()); $A(own) $A(own) unwatch(); sum }"},
     {"call_deeper($F, 1)", "call_deeper($F, 1)"}},
    {{"OWN struct $S* $F_find(size_t k) { return pool_$S + opaque(k); } OWN uint64_t $F(size_t k) "
      "{ uint64_t sum = k; $A((*$F_find(k))) return sum; }",
      "#[inline(never)] unsafe fn $F_find(k: usize) -> *mut $S { pool_$S.add(opaque(k)) } "
      "#[inline(never)] unsafe fn $F(k: usize) -> u64 { let mut sum = 1; $A((*$F_find(k))) sum }"},
     kOnItsOwn},
    {{"static inline uint64_t $F_inner(struct $S* q, size_t k) { uint64_t sum = k; $A((*q)) return "
      "sum; } OWN uint64_t $F(void* p, size_t k) { return $F_inner((struct $S*)p, k) + "
      "$F_inner(((struct $S*)p)->next, k); }",
      "#[inline(always)] unsafe fn $F_inner(q: &mut $S, k: usize) -> u64 { let mut sum = 1; $A(q) "
      "sum } #[inline(never)] unsafe fn $F(p: &mut $S, k: usize) -> u64 { $F_inner(p, k) + "
      "$F_inner(&mut *p.next, k) }"},
     kOnPool},
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; for (size_t i = 0; i < 6; ++i) "
      "switch (opaque(i)) { case 0: $A((*p)) break; case 1: $A((*p->next)) break; case 2: $A((*p)) "
      "case 3: $A(p[k]) break; case 4: p = p->next; break; case 5: $A((*p)) } return sum; }",
      "#[inline(never)] unsafe fn $F(mut p: &mut $S, k: usize) -> u64 { let mut sum = 1; for i in "
      "0..6 { match opaque(i) { 0 => { $A(p) } 1 => { $A((*p.next)) } 2 => { $A(p) } 3 => p = &mut "
      "*p.next, 4 => { $A(p) } _ => {} } } sum }"},
     kOnPool},
    // More pointers than registers.
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; struct $S *a = p->next, *b = "
      "a->next, *c = b->next, *d = c->next, *e = d->next, *f = e->next; sum += opaque(k); $A((*f)) "
      "$A((*a)) sum += opaque(k); $A((*d)) $A((*b)) sum += opaque(k); $A((*e)) $A((*c)) $A((*p)) "
      "return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut $S, k: usize) -> u64 { let mut sum = 1; let a = &mut "
      "*p.next; let b = &mut *a.next; let c = &mut *b.next; let d = &mut *c.next; let e = &mut "
      "*d.next; opaque(k); $A(e) $A(a) opaque(k); $A(d) $A(b) opaque(k); $A(c) $A(p) sum }"},
     kOnPool},
    {{"OWN uint64_t $F(struct $S* p, size_t k) { uint64_t sum = k; for (size_t i = 0; i < 2; ++i) "
      "{ struct $S* q = opaque(i) ? p : &global_$S[2]; $A((*q)) } return sum; }",
      "#[inline(never)] unsafe fn $F(p: &mut $S, k: usize) -> u64 { let mut sum = 1; for i in 0..2 "
      "{ let q = if opaque(i) > 0 { &mut *p } else { &mut global_$S.0[2] }; $A(q) } sum }"},
     kOnPool},
};

struct Field {
  enum Kind { kScalar, kArray, kPointer, kNested, kNestedArray, kBits, kUnion, kBase };

  Kind kind;
  std::string name;
  size_t type;  // Into kScalars, or a struct's number.
};

class Generator {
 public:
  Generator(Language language, uint32_t seed) : language_(language), random_(seed) {}

  std::string program() {
    std::string text = pick(kPrologue);
    std::string main;
    std::string watches;
    for (size_t index = 0; index < kStructs; ++index) {
      text += new_struct();
      text +=
          expand({"struct $S* pool_$S; __attribute__((aligned(4096))) struct $S global_$S[4];\n",
                  "static mut pool_$S: *mut $S = 0 as _; static mut global_$S: Page<[$S; 4]> = "
                  "unsafe { std::mem::transmute([0u8; size_of::<Page<[$S; 4]>>()]) };\n"},
                 index);
      text += set_up(index);
      main += expand({"pool_$S = (struct $S*)new_pages(8 * sizeof(struct $S)); for (int i = 0; i < "
                      "8; ++i) set_up_$S(pool_$S + i, i < 7 ? pool_$S + i + 1 : 0); for (int i = "
                      "0; i < 4; ++i) set_up_$S(global_$S + i, 0);\n",
                      "pool_$S = new_pages(8 * size_of::<$S>()) as _; for i in 0..8 { "
                      "set_up_$S(&mut *pool_$S.add(i), if i < 7 { pool_$S.add(i + 1) } else { 0 as "
                      "_ }); } for i in 0..4 { set_up_$S(&mut global_$S.0[i], 0 as _); }\n"},
                     index);
      watches +=
          expand({"watch(pool_$S, 8 * sizeof(struct $S)); watch(global_$S, sizeof global_$S);\n",
                  "watch(pool_$S as _, 8 * size_of::<$S>()); watch(global_$S.0.as_mut_ptr() as _, "
                  "4 * size_of::<$S>());\n"},
                 index);
    }
    main += watches;
    for (size_t i = 0; i < kRounds * std::size(kShapes); ++i) {
      const Shape& shape = kShapes[i % std::size(kShapes)];
      const size_t index = below(kStructs);
      function_ = fmt::format("f{}", i);
      text += with_accesses(expand(shape.code, index), index) + '\n';
      main += fmt::format("opaque({}{});\n", expand(shape.call, index), pick({"", " as usize"}));
    }
    return text + pick({"int main(void) {{\n", "fn main() { unsafe {\n"}) + main +
           "unwatch_all(); }}\n";
  }

 private:
  [[nodiscard]] size_t below(size_t limit) { return random_() % limit; }
  [[nodiscard]] std::string pick(const Text& text) const {
    return language_ == Language::kRust ? text.rust : text.c;
  }
  [[nodiscard]] std::string expand(const Text& text, size_t index) const {
    return absl::StrReplaceAll(pick(text), {{"$S", fmt::format("S{}", index)}, {"$F", function_}});
  }
  // $N is its name, $T its scalar type and $S its struct.
  [[nodiscard]] std::string expand(const Text& text, const Field& field) const {
    return absl::StrReplaceAll(
        expand(text, field.type),
        {{"$N", field.name}, {"$T", pick(kScalars[field.type % std::size(kScalars)])}});
  }

  Field new_field(bool is_first, size_t& scalars) {
    const std::string name = fmt::format("m{}", ++fields_);
    const size_t earlier = structs_.empty() ? 0 : below(structs_.size());
    const bool may_nest = !structs_.empty() && scalars_[earlier] <= 2 * kLargestNested;
    auto kind = static_cast<Field::Kind>(below(2) == 0 ? 0 : below(Field::kBase));
    if (is_first && language_ == Language::kCpp && below(2) == 0) kind = Field::kBase;
    const bool nests =
        kind == Field::kNested || kind == Field::kNestedArray || kind == Field::kBase;
    if ((nests && !may_nest) || (kind == Field::kPointer && structs_.empty()) ||
        (kind >= Field::kBits && language_ == Language::kRust))
      kind = Field::kScalar;
    scalars += nests && may_nest ? scalars_[earlier] * (kind == Field::kNestedArray ? 3 : 1) : 1;
    return {kind, name,
            (nests && may_nest) || kind == Field::kPointer ? earlier : below(std::size(kScalars))};
  }

  std::string new_struct() {
    // Of the bit fields and of a union's members, only $N is ever used.
    constexpr Text kDeclarations[] = {
        {"$T $N;", "$N: $T,"},
        {"$T $N[4];", "$N: [$T; 4],"},
        {"struct $S* $N;", "$N: *mut $S,"},
        {"struct $S $N;", "$N: $S,"},
        {"struct $S $N[3];", "$N: [$S; 3],"},
        {"uint64_t $N_before; uint32_t $N_low : 3, $N : 9, $N_high : 20;", ""},
        {"union { $T $N; uint8_t $N_bytes[9]; };", ""},
        {"", ""}};
    std::vector<Field> fields;
    std::string body;
    size_t scalars = 1;
    const size_t count = 3 + below(6);
    const size_t before_next = below(count);
    for (size_t i = 0; i < count; ++i) {
      fields.push_back(new_field(i == 0, scalars));
      if (i == before_next)
        body += expand({"struct $S* next; ", "next: *mut $S, "}, structs_.size());
      body += expand(kDeclarations[fields.back().kind], fields.back()) + ' ';
    }
    const std::string base = fields[0].kind == Field::kBase ? expand({" : $S", ""}, fields[0]) : "";
    structs_.push_back(fields);
    scalars_.push_back(scalars);
    return fmt::format("struct S{}{} {{ {}}}{}\n", structs_.size() - 1, base, body,
                       pick({";", ""}));
  }

  // Zeroes an object, points its pointers into the pools, and tells of its members.
  std::string set_up(size_t index) {
    constexpr Text kTell{"tell(&p->$N, sizeof p->$N, \"$O\", \"$M\"); ",
                         "tell(&p.$N as *const _ as _, size_of_val(&p.$N), \"$O\\0\".as_ptr(), "
                         "\"$M\\0\".as_ptr()); "};
    constexpr Text kFill[] = {{"p->$N = 0;", ""},
                              {"for (int i = 0; i < 4; ++i) p->$N[i] = 0;", ""},
                              {"p->$N = pool_$S;", "p.$N = pool_$S;"},
                              {"set_up_$S(&p->$N, 0);", "set_up_$S(&mut p.$N, 0 as _);"},
                              {"for (int i = 0; i < 3; ++i) set_up_$S(&p->$N[i], 0);",
                               "for q in &mut p.$N { set_up_$S(q, 0 as _); }"},
                              {"tell(&p->$N_before + 1, 4, \"$O\", \"$N\"); p->$N = 0;", ""},
                              {"p->$N = 0;", ""},
                              {"tell(($S*)p, sizeof($S), \"$O\", \"-\"); set_up_$S(p, 0);", ""}};
    std::string text = expand(
        {"OWN void set_up_$S(struct $S* p, struct $S* next) { p->next = next; ",
         "#[inline(never)] unsafe fn set_up_$S(p: &mut $S, next: *mut $S) { p.next = next; "},
        index);
    std::vector<Field> fields = structs_[index];
    fields.push_back({Field::kScalar, "next"});
    for (const Field& field : fields) {
      const bool is_array = field.kind == Field::kArray || field.kind == Field::kNestedArray;
      if (field.kind != Field::kBits && field.kind != Field::kBase)
        text += absl::StrReplaceAll(expand(kTell, field),
                                    {{"$M", field.name + (is_array ? "[]" : "")}});
      if (field.name != "next") text += expand(kFill[field.kind], field) + ' ';
    }
    return absl::StrReplaceAll(text, {{"$O", fmt::format("S{}", index)}}) + "}\n";
  }

  std::string access(const std::string& object, size_t index) {
    constexpr Text kUses[] = {{"sum += (uint64_t)$P; ", "sum += $P as u64; "},
                              {"$P = ($T)sum; ", "$P = sum as $T; "},
                              {"$P += 3; ", "$P += 3 as $T; "}};
    const Field field = structs_[index][below(structs_[index].size())];
    std::string place = object + '.' + field.name;
    if (field.kind == Field::kArray || field.kind == Field::kNestedArray)
      place += below(2) == 0 ? "[k]" : "[2]";
    switch (field.kind) {
      case Field::kBase:
        return access(object, field.type);
      case Field::kPointer:
        return access("(*" + place + ')', field.type);
      case Field::kNested:
      case Field::kNestedArray:
        return access(place, field.type);
      default:
        return absl::StrReplaceAll(expand(kUses[below(std::size(kUses))], field), {{"$P", place}});
    }
  }

  std::string with_accesses(std::string code, size_t index) {
    for (size_t start = 0; (start = code.find("$A(")) != std::string::npos;) {
      size_t end = start + 3;
      for (int depth = 1; depth > 0; ++end)
        depth += code[end] == '(' ? 1 : code[end] == ')' ? -1 : 0;
      std::string accesses;
      for (size_t left = 1 + below(3); left > 0; --left)
        accesses += access(code.substr(start + 3, end - start - 4), index);
      code.replace(start, end - start, accesses);
    }
    return code;
  }

  const Language language_;
  std::mt19937 random_;
  std::vector<std::vector<Field>> structs_;
  std::vector<size_t> scalars_;  // How many each struct has in all.
  size_t fields_ = 0;
  std::string function_;
};

}  // namespace

std::string generate_program(Language language, uint32_t seed) {
  return Generator(language, seed).program();
}

}  // namespace bpfsamp::test
