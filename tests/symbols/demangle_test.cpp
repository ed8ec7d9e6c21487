#include "binary/demangle.h"

#include <random>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

using binary::demangle;

// Template arguments that each hold the one before twice. `first` is that of B<C, C>.
std::string doubling_arguments(const std::string& start, int first, int levels) {
  std::string symbol = start;
  for (int i = first; i < first + levels; ++i) {
    symbol += fmt::format("S1_IS{0}_S{0}_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i]);
  }
  return symbol + "EEvv";
}

TEST(Demangle, GivesNamesAsPeopleKnowThem) {
  for (const auto& [symbol, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"main", "main"},
           {"i", "i"},
           {"_Z", "_Z"},
           {"_RUN", "_RUN"},
           {"memcpy@@GLIBC_2.14", "memcpy"},
           {"parse.isra.0", "parse.isra.0"},
           {"parse.cold", "parse.cold"},
           {"parse.llvm.1234567", "parse"},
           {"_ZN4shop6BasketIlE5totalEi", "shop::Basket<long>::total"},
           {"_ZNK4shop4Cart3sumEv.cold", "shop::Cart::sum"},
           {"_ZN12_GLOBAL__N_14workEv", "(anonymous namespace)::work"},
           {"_Znwm@GLIBCXX_3.4", "operator new"},
           {"_ZN3app4math3mix17h0123456789abcdefE", "app::math::mix"},
           {"_ZN3app3mix17h0123456789abcdefE.llvm.99", "app::mix"},
           {"_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
            "app::main::{{closure}}"},
           {"_Dmain", "D main"},
           {"_D4shop4Cart5totalMxFiZl", "shop.Cart.total"},
           {"_D4shop__T5twiceTiZQjFNaNbNiNfiZi", "shop.twice!(int).twice"},
           {"_DYNAMIC", "_DYNAMIC"},
           {"camlShop__total_price_81", "Shop.total_price_81"},
           {"camlStdlib__List.map_334", "Stdlib.List.map_334"},
           {"camlStdlib__List$add_7", "Stdlib.List.add_7"},
           {"camlStdlib__$40_192", "Stdlib.@_192"},
           {"camlStdlib__Set__of_enum__68", "Stdlib.Set.of_enum__68"},
           {"camlShop__entry", "Shop.entry"},
           {"caml_alloc__small_2", "caml_alloc__small_2"},
           {"camlCase__helper", "camlCase__helper"},
           {"camlCase_2", "camlCase_2"},
           {"uv__io_poll", "uv__io_poll"},
           {"_RNvNtCs1234_3app4math3mix", "app::math::mix"}}) {
    EXPECT_EQ(demangle(symbol), name);
  }
}

TEST(Demangle, LongNamesAreDemangledThenCutAndStayDistinct) {
  const auto name_of = [](size_t size, char last) {
    return demangle(fmt::format("_ZN2ns{}{}{}Ev", size + 1, std::string(size, 'x'), last));
  };
  EXPECT_EQ(name_of(1500, 'a'), "ns::" + std::string(1500, 'x') + 'a');
  EXPECT_EQ(name_of(5000, 'a').size(), binary::kMaxNameBytes);
  EXPECT_THAT(name_of(5000, 'a'), StartsWith("ns::xxx"));
  EXPECT_NE(name_of(5000, 'a'), name_of(5000, 'b'));
}

TEST(Demangle, LongTemplateArgumentsGoBeforeTheMethod) {
  const auto name_of = [](char last) {
    return demangle(fmt::format("_ZN2ns3BoxI3001{}{}EltIiEEbv", std::string(3000, 'x'), last));
  };
  EXPECT_THAT(name_of('a'),
              testing::MatchesRegex(R"(ns::Box<\.\.\.[0-9a-f]{8}>::operator< <\.\.\.>)"));
  EXPECT_NE(name_of('a'), name_of('b'));
}

TEST(Demangle, SymbolsThatExplodeAreBounded) {
  const std::string huge = demangle(doubling_arguments("_Z1fI1AI1BI1CS2_E", 3, 32));
  EXPECT_THAT(huge, StartsWith("f<A<B<C, C>, B<B<C, C>, B<C, C> >"));
  EXPECT_EQ(huge.size(), binary::kMaxNameBytes);
  const std::string endless = doubling_arguments("_Z1fIDp1AI1BI1CS2_E", 3, 32);
  EXPECT_EQ(demangle(endless), endless);
  for (const char* start : {"_Z1fI", "_RINvC1a1f"}) {
    EXPECT_LE(demangle(start + std::string(100000, 'P')).size(), binary::kMaxNameBytes);
  }
}

TEST(Demangle, DSymbolsThatExplodeAreBounded) {
  // Each parameter is a map whose key and value are both the parameter before.
  std::string symbol = "_D1fFHiiHQeQg";
  EXPECT_EQ(demangle(symbol + "HQgQiZv"), "f");
  for (int i = 0; i < 60; ++i) symbol += "HQgQi";
  EXPECT_EQ(demangle(symbol + "Zv"), symbol + "Zv");
}

TEST(Demangle, AdaNeverOutgrowsItsBuffer) {
  EXPECT_EQ(binary::demangle_ada("shop__cart__Oadd__2"), "shop.cart.\"+\"");
  std::string symbol = "a";
  for (int i = 0; i < 100; ++i) symbol += "SO__a";
  EXPECT_EQ(binary::demangle_ada(symbol), symbol);
}

TEST(Demangle, AgreesWithCppFiltOnRealSymbolsAndSurvivesTheirMutations) {
  const std::string list = "nm -j " + build_path("tests/symbols/symbols_test") +
                           " | grep '^_Z[^@.]*$' | awk 'length < 300 && NR % 10 == 0'";
  const std::string mangled = output_of(list);
  const std::string plain = output_of(list + " | c++filt -p -i");
  const auto expected = split(plain, '\n');
  ASSERT_GT(expected.size(), 100U);
  std::mt19937 random(1);
  size_t index = 0;
  for (const std::string_view symbol : split(mangled, '\n')) {
    if (const std::string_view name = expected.at(index++); name.size() <= binary::kMaxNameBytes) {
      EXPECT_EQ(demangle(symbol), name);
    }
    std::string changed(symbol);
    changed[random() % changed.size()] = symbol[random() % symbol.size()];
    EXPECT_LE(demangle(changed).size(), binary::kMaxNameBytes);
  }
}

}  // namespace
}  // namespace bpfsamp::test
