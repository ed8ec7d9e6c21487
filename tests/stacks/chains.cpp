#include "stacks/chains.h"

#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "stacks/stack_checks.h"

namespace bpfsamp::test {
namespace {

constexpr int kLinks = 30;
constexpr int kLeaves = 60;

std::string random_locals(std::mt19937& random) {
  switch (random() % 5) {
    case 0:
      return "volatile char* a = __builtin_alloca(sink % 64 + 8);";
    case 1:
      return "_Alignas(128) volatile char a[64];";
    case 2:
      return "_Alignas(64) volatile char b[64]; b[0] = 0; volatile char a[sink % 64 + 8];";
    default:
      return fmt::format("volatile char a[{}];", 1 + (random() % (random() % 4 == 0 ? 6000 : 100)));
  }
}

}  // namespace

Chains generate_chains(int leaf_rounds) {
  std::mt19937 random(6);
  Chains chains{R"(
    #include <time.h>
    typedef struct step { void (*call)(const struct step*); } step;
    static volatile unsigned long sink;
  )"};
  for (int i = 0; i < kLinks; ++i) {
    chains.source += fmt::format(
        "void link{0}(const step* s) {{ {1} a[0] = {0}; s->call(s + 1); sink += a[0]; }}\n", i,
        random_locals(random));
  }
  std::string calls;
  for (int i = 0; i < kLeaves; ++i) {
    chains.source += fmt::format(
        "void leaf{0}(const step* s) {{ {1} for (int i = 0; i < {2}; ++i) a[0] += i + {0}; }}\n"
        "const step chain{0}[] = {{",
        i, random_locals(random), leaf_rounds);
    std::string stack = "main";
    for (auto depth = random() % 60; depth > 0; --depth) {
      const std::string link = fmt::format("link{}", random() % kLinks);
      chains.source += fmt::format("{{{}}}, ", link);
      chains.stacks.insert(stack += ";" + link);
    }
    chains.source += fmt::format("{{leaf{}}}}};\n", i);
    chains.stacks.insert(fmt::format("{};leaf{}", stack, i));
    calls += fmt::format("chain = chain{}; chain->call(chain + 1);\n", i);
  }
  chains.source += fmt::format(
      "int main() {{ const step* volatile chain; while (clock() < CLOCKS_PER_SEC / 2) {{ {} }} "
      "}}\n",
      calls);
  return chains;
}

void expect_exact(const ReportEvent& event, const Chains& chains, const std::string& root,
                  uint64_t per_mille) {
  uint64_t exact = 0;
  uint64_t all = 0;
  Tally others;
  for (const auto& [stack, samples] : event.by("stack")) {
    if (stack.find("link") == stack.npos && stack.find("leaf") == stack.npos) continue;
    all += samples;
    const size_t main = stack.find(";main;");
    if (stack.starts_with(root + ";") && main != stack.npos &&
        chains.stacks.contains(stack.substr(main + 1))) {
      exact += samples;
    } else {
      others[stack] = samples;
    }
  }
  EXPECT_GT(all, 200U);
  EXPECT_GE(exact * 1000, all * per_mille) << heaviest(others) << event.text;
}

}  // namespace bpfsamp::test
