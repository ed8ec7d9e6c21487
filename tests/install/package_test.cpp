#include <unistd.h>

#include <gmock/gmock.h>

#include "base/text.h"
#include "support/paths.h"
#include "support/report.h"

namespace bpfsamp::test {
namespace {

using testing::HasSubstr;

std::string output_of(const Arguments& arguments) {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 0) << arguments.front() << ": " << outcome.out << outcome.err;
  return outcome.out;
}

void expect_installed(const std::string& prefix, const std::string& zsh_folder) {
  for (const std::string& file :
       Arguments{"bin/bpfsamp", "lib/systemd/system/bpfsamp.service", "lib/sysusers.d/bpfsamp.conf",
                 "share/man/man1/bpfsamp.1", "share/bash-completion/completions/bpfsamp",
                 "share/zsh/" + zsh_folder + "/_bpfsamp", "share/doc/bpfsamp/bpfsamp.toml",
                 "share/doc/bpfsamp/copyright", "share/doc/bpfsamp/docs/memory.md"}) {
    EXPECT_EQ(access((prefix + '/' + file).c_str(), R_OK), 0) << file;
  }
}

TEST(Install, PutsEverythingUnderThePrefix) {
  const TempDir prefix;
  output_of({"cmake", "--install", build_path(""), "--prefix", prefix.path()});
  expect_installed(prefix.path(), "site-functions");
}

TEST(Install, TheManPageHasEveryOptionOfTheHelp) {
  if (!has_program("groff")) GTEST_SKIP() << "groff is not installed";
  const Outcome page = run({"groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n",
                            build_path("tools/install/bpfsamp.1")});
  EXPECT_EQ(page.err, "");
  for (const char* verb : {"run", "top", "serve", "report", "list", "resolve", "doctor"}) {
    EXPECT_THAT(page.out, HasSubstr(std::string("\nbpfsamp ") + verb + '\n'));
    const std::string options =
        shell(build_path("bpfsamp ") + verb + " --help | grep -oE -- '--[a-z-]+'").out;
    for (const std::string_view option : split(options, '\n')) {
      EXPECT_TRUE(option == "--help" || page.out.find(option) != std::string::npos) << option;
    }
  }
}

TEST(Package, NeedsOnlyLibrariesThatKeepTheirNames) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer has libraries of its own";
  if (run({"grep", "-qx", "BPFSAMP_STATIC:BOOL=ON", build_path("CMakeCache.txt")}).status != 0)
    GTEST_SKIP() << "BPFSAMP_STATIC is off";
  const std::string needed =
      shell("readelf -d " + build_path("bpfsamp") + R"( | grep -oP 'NEEDED.*\[\Klib[^]]+')").out;
  EXPECT_THAT(split(needed, '\n'),
              testing::AllOf(testing::Contains("libc.so.6"),
                             testing::IsSubsetOf({"libc.so.6", "libm.so.6", "libbpf.so.1",
                                                  "libdw.so.1", "libelf.so.1", "liblzma.so.5",
                                                  "libz.so.1", "libzstd.so.1"})));
}

TEST(Package, DeclaresItsLibrariesAndSamplesWithTheCheckoutGone) {
  if (!has_program("dpkg-shlibdeps")) GTEST_SKIP() << "dpkg-dev is not installed";
  const TempDir folder;
  output_of({"cpack", "--config", build_path("CPackConfig.cmake"), "-B", folder.path()});
  const std::string package(trim(shell("ls " + folder / "*.deb").out));

  const std::string needs = output_of({"dpkg-deb", "-f", package, "Depends", "Recommends"});
  EXPECT_THAT(needs, HasSubstr("libbpf"));
  const std::string loaded = output_of(
      {"grep", "-rhozP", R"(SharedLibrary::open\([^,]+,\s+"\K[^"]+)", source_path("user")});
  EXPECT_NE(loaded, "");
  for (const std::string_view library : split(loaded, '\0')) {
    EXPECT_THAT(needs, HasSubstr(std::string(library)));
  }
  // Installing it does not enable the service.
  EXPECT_THAT(shell("dpkg-deb -I " + package + " postinst").out,
              testing::AllOf(HasSubstr("try-restart"), testing::Not(HasSubstr("enable "))));
  EXPECT_THAT(output_of({"dpkg-deb", "-c", package}), testing::Not(HasSubstr(" -> ")));

  output_of({"dpkg-deb", "-x", package, folder / "root"});
  expect_installed(folder / "root/usr", "vendor-completions");
  SKIP_UNLESS_SAMPLING();
  const std::string script = R"(
      cd / && mount -t tmpfs none "$1" && mount -t tmpfs none "$2" &&
      "$0" resolve --cpuid GenuineIntel-6-8F-8 mem_load_retired.l3_miss >&2 &&
      "$0" run -e page-faults --format json -- sleep 0)";
  const std::string json =
      output_of({"unshare", "-m", "sh", "-c", script, folder / "root/usr/bin/bpfsamp",
                 build_path(""), source_path("")});
  EXPECT_GT(parse_report(json).at(0).with_stack("*__libc_start_main*"), 0);
}

}  // namespace
}  // namespace bpfsamp::test
