#include "support/browser.h"

#include <stdexcept>

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "support/paths.h"
#include "support/process.h"

namespace bpfsamp::test {
namespace {

// In base 64, since each browser quotes its console in its own way.
constexpr char kSayScript[] = R"js(
  const say = (...parts) => console.log(`SAID:${btoa(unescape(encodeURIComponent(parts.join(' '))))}:`);
  addEventListener('error', event => say(event.message));
)js";

constexpr char kFirefoxSettings[] = R"js(
  user_pref("devtools.console.stdout.content", true);
  user_pref("network.dns.disabled", true);
)js";

Arguments browser_call(const std::string& browser, const TempDir& folder, int width) {
  if (browser == "chromium") {
    return {"env",
            "HOME=" + folder.path(),
            "TMPDIR=" + folder.path(),
            browser,
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--enable-logging=stderr",
            fmt::format("--window-size={},900", width),
            "--user-data-dir=" + folder / "browser"};
  }
  folder.write("browser/user.js", kFirefoxSettings);
  return {"env",
          "HOME=" + folder.path(),
          "TMPDIR=" + folder.path(),
          fmt::format("MOZ_HEADLESS_WIDTH={}", width),
          "MOZ_HEADLESS_HEIGHT=900",
          browser,
          "--headless",
          "--no-remote",
          "--offline",
          "--profile",
          folder / "browser"};
}

}  // namespace

std::vector<std::string> drive_page(const std::string& browser, const std::string& html,
                                    const std::string& script, const std::string& address,
                                    int width) {
  const TempDir folder;
  const std::string page = folder.write(
      "page.html",
      html + "<script>" + kSayScript + "(async () => { try {" + script +
          "} catch (e) { say(e, e.stack); } console.log('FINI' + 'SHED'); })()</script>");
  Arguments call = browser_call(browser, folder, width);
  call.push_back("file://" + page + address);
  const Child child(call);
  std::string console;
  if (!eventually(
          [&] {
            return (console = child.out() + child.err()).find("FINISHED") != std::string::npos;
          },
          kPatience))
    throw std::runtime_error("the script did not end: " + console);
  std::vector<std::string> said;
  for (size_t at = 0; (at = console.find("SAID:", at)) != std::string::npos;) {
    at += std::string_view("SAID:").size();
    absl::Base64Unescape(console.substr(at, console.find(':', at) - at), &said.emplace_back());
  }
  return said;
}

}  // namespace bpfsamp::test
