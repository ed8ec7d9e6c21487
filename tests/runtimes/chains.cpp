#include "runtimes/chains.h"

#include <array>
#include <random>

#include <fmt/format.h>

namespace bpfsamp::test {
namespace {

// In the links {0} is the function, {1} its callee, and {2} a number.
struct Templates {
  const char* start;
  std::vector<const char*> links;
  const char* leaf;
  const char* end;  // With the first functions of all chains.
  const char* first;
};

const Templates kPythonChains{
    R"(import asyncio, hashlib, sys, threading
try: from ctypes import CFUNCTYPE
except ImportError: CFUNCTYPE = lambda _: lambda function: function
told = set()
noise = bytes(i * i % 251 for i in range(2000)) * 2000
def tell():
    frame, names = sys._getframe(1), []
    if frame.f_code in told: return
    told.add(frame.f_code)
    while frame:
        code = frame.f_code
        if code.co_filename == __file__:
            names.insert(0, f"{getattr(code, 'co_qualname', code.co_name)}:{frame.f_lineno}")
        frame = frame.f_back
    print(*names, flush=True)
def finish(coroutine):
    for _ in coroutine.__await__(): pass
)",
    {"def {0}():\n    x = {2}\n    {1}()\n",
     "class C{0}:\n    def __init__(self):\n        {1}()\ndef {0}():\n    C{0}()\n",
     "def g{0}():\n    yield 1\n    yield {1}()\ndef {0}():\n    for _ in g{0}(): pass\n",
     "async def a{0}(): {1}()\nasync def b{0}(): await a{0}()\ndef {0}():\n    finish(b{0}())\n",
     "def {0}():\n    sorted([{2}],\n           key=lambda _: {1}())\n",
     "def {0}():\n    return [{1}() for _ in range(1)]\n",
     "def größe_函数{0}():\n    {1}()\ndef {0}():\n    größe_函数{0}()\n",
     // A C library calls back, and so has let go of the GIL.
     "c{0} = CFUNCTYPE(None)(lambda: {1}())\ndef {0}():\n    c{0}()\n"},
    "def {0}():\n    tell()\n    x = 0\n    for i in range(1000000): x += i\n    "
    "hashlib.blake2b(noise)\n",
    R"(async def serve():
    for turn in range(10**9):
        for chain in ({}): chain()
        if turn == 0: print("ready", flush=True)
        await asyncio.sleep(0)
def work():
    asyncio.run(serve())
thread = threading.Thread(target=work)
thread.start()
thread.join()
)",
    "{},"};

const Templates kJavaChains{
    R"(public class Main {
  static long sum;
  static int steps = 10;
  static boolean tells;
  interface Link { void go(); }
  static void tell() {
    String names = "";
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      if (frame.getMethodName().equals("tell") || !"Main.java".equals(frame.getFileName())) continue;
      names = frame.getClassName() + "." + frame.getMethodName() + ":" + frame.getLineNumber() + " " + names;
    }
    System.out.println(names);
  }
)",
    {"  static void {0}() {{\n    sum += {2};\n    {1}();\n  }}\n",
     "  static class C{0} implements Link {{\n    public void go() {{ {1}(); }}\n  }}\n  static "
     "Link l{0} = new C{0}();\n  static void {0}() {{ l{0}.go(); }}\n",
     "  static void {0}() {{\n    Link link = () -> {1}();\n    link.go();\n  }}\n",
     "  static synchronized void {0}() {{\n    try {{\n      {1}();\n    }} finally {{ ++sum; }}\n "
     " }}\n",
     "  static class D{0} {{\n    D{0}() {{ {1}(); }}\n  }}\n  static void {0}() {{ new D{0}(); "
     "}}\n"},
    // Its loop has a safepoint, which tells what was inlined.
    "  static void {0}() {{\n    if (tells) tell();\n    for (long x = sum | 1; (x = x * "
    "6364136223846793005L + 1) >>> 33 > Integer.MAX_VALUE / steps;) sum = x;\n  }}\n",
    R"(  static void all() {{
{}  }}
  public static void main(String[] arguments) {{
    for (int turn = 0;; ++turn) {{
      tells = turn == 0;
      if (turn == Integer.parseInt(arguments[0])) {{
        steps = 3000000;
        System.out.println("ready");
      }}
      all();
    }}
  }}
}}
)",
    "    {}();\n"};

const Templates kJavaScriptChains{
    R"(let sum = 0, steps = 10, tells = false;
Error.stackTraceLimit = 1000;
Error.prepareStackTrace = (_, frames) => frames;
function tell() {
  const frames = new Error().stack.slice(1).filter(frame => frame.getFileName() == __filename);
  const name = frame => frame.getFunctionName() || '(anonymous)';
  require('fs').writeSync(1, frames.reverse().map(frame => name(frame) + ':' + frame.getLineNumber()).join(' ') + '\n');
}
)",
    {"function {0}() {{\n  sum += {2};\n  {1}();\n}}\n",
     "class C{0} {{\n constructor() {{\n  {1}();\n }}\n}}\nfunction {0}() {{\n new C{0}();\n}}\n",
     "const o{0} = {{\n  m{0}() {{\n    {1}();\n  }}\n}};\nfunction {0}() {{\n  o{0}.m{0}();\n}}\n",
     "function* g{0}() {{\n  yield {1}();\n}}\nfunction {0}() {{\n  for (const _ of g{0}());\n}}\n",
     "function {0}() {{\n  [{2}].forEach(() =>\n    {1}());\n}}\n",
     "const größe_函数{0} = () => {{\n  {1}();\n}};\nfunction {0}() {{\n  größe_函数{0}();\n}}\n",
     // The runtime calls back.
     "function {0}() {{\n  JSON.parse('1', function r{0}() {{\n    {1}();\n  }});\n}}\n"},
    "function {0}() {{\n  if (tells) tell();\n  let x = 1;\n  for (let i = 0; i < steps; ++i) x = "
    "(x * 31 + i) & 0xfffff;\n  sum = x;\n}}\n",
    R"(function all() {{
{}}}
for (let turn = 0;; ++turn) {{
  tells = turn == 0;
  if (turn == process.argv[2]) {{
    steps = 20000000;
    require('fs').writeSync(1, 'ready\n');
  }}
  all();
}}
)",
    "  {}();\n"};

}  // namespace

std::string chains_program(Language language, unsigned seed) {
  constexpr int kChains = 12;
  const Templates& templates = language == Language::kPython ? kPythonChains
                               : language == Language::kJava ? kJavaChains
                                                             : kJavaScriptChains;
  std::mt19937 random(seed);
  std::string source = templates.start;
  std::string firsts;
  for (int chain = 0; chain < kChains; ++chain) {
    std::string callee = fmt::format("leaf{}", chain);
    source += fmt::format(fmt::runtime(templates.leaf), callee);
    for (unsigned links = 3 + (random() % 20); links > 0; --links) {
      std::string name = fmt::format("f{}_{}", chain, links);
      source += fmt::format(fmt::runtime(templates.links[random() % templates.links.size()]), name,
                            callee, random() % 100);
      callee = std::move(name);
    }
    firsts += fmt::format(fmt::runtime(templates.first), callee);
  }
  return source + fmt::format(fmt::runtime(templates.end), firsts);
}

}  // namespace bpfsamp::test
