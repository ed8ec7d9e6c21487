#include "host/tracker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"
#include "bpfsamp/records.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/results.h"
#include "support/tracked.h"

namespace bpfsamp::host {
namespace {

using test::must;
using testing::Contains;

constexpr size_t kSpan = 64 << 10;
char zeroed[1 << 20];  // NOLINT(*-avoid-c-arrays)

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

std::string elf_like(const std::string& mark) { return "\177ELF" + mark; }

std::string content_of(const binary::CodeFile& file) {
  std::string bytes(64, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file.fd.get(), bytes.data(), bytes.size(), 0)));
  return bytes;
}

// Watches the test's own process, and the children that it starts.
class Tracking : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    watch({});
    area_ = mmap(nullptr, kSpan, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  void TearDown() override { munmap(area_, kSpan); }

  void watch(Watch options) {
    options.threads = {getpid()};
    tracker_ = &tracked_.emplace().tracker;
    tracked_->watching = must(tracker_->rings().watch(options));
    tracker_->all_code(getpid(), monotonic_ns());
  }
  // Returns a time at which it was mapped.
  uint64_t map_code(int fd) {
    const int flags = MAP_PRIVATE | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS : 0);
    EXPECT_EQ(mmap(area_, kSpan, PROT_READ | PROT_EXEC, flags, fd, 0), area_);
    return monotonic_ns();
  }
  uint64_t map_code(const std::string& path) {
    return map_code(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
  std::shared_ptr<const binary::CodeFile> file_at(pid_t pid, uint64_t time, uint64_t address = 0) {
    const auto mapping = tracker_->code_at(pid, time, address != 0 ? address : address_of(area_));
    if (!mapping) throw std::runtime_error("nothing is mapped there");
    return mapping->file;
  }
  // Maps the file in a child that is gone before any record is read.
  std::pair<pid_t, uint64_t> map_in_short_lived_child(const std::string& path) {
    const pid_t child = fork();
    if (child == 0) _exit(map_code(path) == 0 ? 1 : 0);
    waitpid(child, nullptr, 0);
    return {child, monotonic_ns()};
  }

  test::TempDir dir_;
  std::optional<test::Tracked> tracked_;
  Tracker* tracker_ = nullptr;
  void* area_ = nullptr;
};

TEST_F(Tracking, AgreesWithProcAboutAProgramThatHasExited) {
  test::Child child({"cat", "/proc/self/maps"});
  const pid_t pid = child.pid();
  const std::string maps = child.wait().out;
  size_t compared = 0;
  for (const std::string_view line : split(maps, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 6 || words[1] != "r-xp") continue;
    const auto mapping =
        tracker_->code_at(pid, monotonic_ns(), *parse_digits(split(line, '-')[0], 16));
    ASSERT_TRUE(mapping) << line;
    EXPECT_EQ(fmt::format("{:x}-{:x}", mapping->start, mapping->end), words[0]);
    EXPECT_EQ(fmt::format("{:08x}", code_offset(mapping->code)), words[2]);
    EXPECT_EQ(mapping->file->path, words.back());
    EXPECT_THAT(content_of(*mapping->file), testing::StartsWith(elf_like("")));
    ++compared;
  }
  EXPECT_GE(compared, 4U);  // cat, libc, the loader and the vDSO
}

TEST_F(Tracking, KeepsWhatAnAddressHeldAtEachTime) {
  const uint64_t first = map_code(dir_.write("a", elf_like("a")));
  const uint64_t second = map_code(dir_.write("b", elf_like("b")));
  const uint64_t third = map_code(-1);
  pollfd ready{.fd = tracker_->rings().poll_fd(), .events = POLLIN};
  EXPECT_EQ(poll(&ready, 1, 30'000), 1);
  EXPECT_EQ(content_of(*file_at(getpid(), first)), elf_like("a"));
  EXPECT_EQ(content_of(*file_at(getpid(), second)), elf_like("b"));
  EXPECT_EQ(file_at(getpid(), third)->kind, binary::CodeFile::Kind::kAnonymous);
  EXPECT_EQ(file_at(getpid(), third)->inner_pid, getpid());
  EXPECT_THAT(tracked_->replaced, Contains(getpid()).Times(2));
}

TEST_F(Tracking, AChildsMappingsDoNotReachItsParent) {
  map_code(dir_.write("parent", elf_like("parent")));
  const auto [child, time] = map_in_short_lived_child(dir_.write("child", elf_like("child")));
  EXPECT_EQ(content_of(*file_at(child, time)), elf_like("child"));
  EXPECT_EQ(content_of(*file_at(getpid(), time)), elf_like("parent"));
  const uint64_t vdso = getauxval(AT_SYSINFO_EHDR);
  EXPECT_EQ(file_at(child, time, vdso), file_at(getpid(), time, vdso));
}

TEST_F(Tracking, OpensDeletedFilesAndMemfds) {
  const uint64_t deleted = map_code(dir_.write("gone", elf_like("gone")));
  unlink((dir_ / "gone").c_str());
  dir_.write("gone", elf_like("impostor"));
  EXPECT_EQ(content_of(*file_at(getpid(), deleted)), elf_like("gone"));

  const Fd library(memfd_create("library", MFD_CLOEXEC));
  must(write_all(library.get(), elf_like("memfd"), "memfd"));
  EXPECT_EQ(content_of(*file_at(getpid(), map_code(library.get()))), elf_like("memfd"));
  const Fd generated(memfd_create("jit", MFD_CLOEXEC));
  EXPECT_EQ(file_at(getpid(), map_code(generated.get()))->kind, binary::CodeFile::Kind::kAnonymous);
}

TEST_F(Tracking, NeverTakesASuccessorForTheFileOfAnExitedProcess) {
  for (const bool in_place : {false, true}) {
    const std::string path = dir_.write(fmt::format("program-{}", in_place), elf_like("old"));
    const auto [child, time] = map_in_short_lived_child(path);
    std::this_thread::sleep_for(std::chrono::milliseconds(25));  // File times are coarse.
    if (!in_place) unlink(path.c_str());
    dir_.write(fmt::format("program-{}", in_place), elf_like("new"));
    EXPECT_EQ(file_at(child, time)->path, path);
    EXPECT_FALSE(file_at(child, time)->fd.valid());
  }
}

TEST_F(Tracking, GivesAFileOneIdUntilItIsRewritten) {
  const std::string path = dir_.write("a", elf_like("a"));
  const uint32_t id = file_at(getpid(), map_code(path))->id;
  ASSERT_EQ(link(path.c_str(), (dir_ / "alias").c_str()), 0);
  EXPECT_EQ(file_at(getpid(), map_code(dir_ / "alias"))->id, id);
  dir_.write("a", elf_like("longer"));
  EXPECT_NE(file_at(getpid(), map_code(path))->id, id);
}

TEST_F(Tracking, FallsBackToProcWhenRecordsAreLost) {
  const std::string flood = dir_.write("flood", elf_like("flood"));
  // One record goes to the ring of another CPU, which has room.
  cpu_set_t usual;
  ASSERT_EQ(sched_getaffinity(0, sizeof usual, &usual), 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  cpu_set_t others;
  CPU_XOR(&others, &usual, &one);
  sched_setaffinity(0, sizeof one, &one);
  for (int i = 0; i < 8000; ++i) map_code(flood);
  sched_setaffinity(0, sizeof others, &others);
  map_code(flood);
  sched_setaffinity(0, sizeof one, &one);
  const uint64_t time = map_code(dir_.write("last", elf_like("last")));
  sched_setaffinity(0, sizeof usual, &usual);
  EXPECT_EQ(content_of(*file_at(getpid(), time)), elf_like("last"));
  EXPECT_EQ(content_of(*file_at(getpid(), map_code(flood))), elf_like("flood"));
}

TEST_F(Tracking, FindsCodeThatMovedWithoutARecord) {
  map_code(dir_.write("a", elf_like("a")));
  void* target = mmap(nullptr, kSpan, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_EQ(mremap(area_, kSpan, kSpan, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
  area_ = target;
  const auto mapping = tracker_->code_at(getpid(), monotonic_ns(), address_of(target), true);
  ASSERT_TRUE(mapping);
  EXPECT_EQ(content_of(*mapping->file), elf_like("a"));
}

TEST_F(Tracking, ReadsAProcessWhoseMainThreadIsGone) {
  tracked_.reset();
  const pid_t child = fork();
  if (child == 0) {
    map_code(dir_.write("a", elf_like("a")));
    unlink((dir_ / "a").c_str());
    std::thread([] { sleep(120); }).detach();
    syscall(SYS_exit, 0);
  }
  EXPECT_TRUE(test::eventually([&] {
    return must(read_file(fmt::format("/proc/{}/stat", child))).find(") Z") != std::string::npos;
  }));
  watch({});
  EXPECT_EQ(content_of(*file_at(child, monotonic_ns())), elf_like("a"));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_F(Tracking, RetiresFilesOnceNothingMapsThem) {
  const auto [child, time] = map_in_short_lived_child(dir_.write("a", elf_like("a")));
  const uint32_t id = file_at(child, time)->id;
  FileTable& files = tracked_->files;
  files.mark_used(id);
  const uint64_t much_later = monotonic_ns() + 3'600'000'000'000;
  files.drop_idle(much_later);
  EXPECT_NE(files.find(id), nullptr) << "a mapping still holds it";
  tracker_->forget_before(much_later);
  files.drop_idle(monotonic_ns());
  EXPECT_NE(files.find(id), nullptr) << "the next exec may need it";
  files.drop_idle(much_later);
  EXPECT_EQ(files.find(id), nullptr);
  EXPECT_THAT(tracked_->forgotten, testing::ElementsAre(id));
}

TEST_F(Tracking, ClosesFilesThatNobodyAskedAbout) {
  const size_t before = list_directory("/proc/self/fd").size();
  for (int i = 0; i < 400; ++i) {
    map_code(dir_.write(std::to_string(i), elf_like("")));
    tracker_->update();
  }
  tracker_->forget_before(monotonic_ns());
  tracked_->files.drop_idle(monotonic_ns());
  EXPECT_TRUE(
      test::eventually([&] { return list_directory("/proc/self/fd").size() < before + 140; }));
}

TEST_F(Tracking, TellsWhatLiesBehindDataAddresses) {
  watch({.data_mappings = true});
  const auto place = [&](const void* pointer, uint64_t area = DATA_UNKNOWN) {
    return tracker_->data_place(getpid(), monotonic_ns(), address_of(pointer), area);
  };
  map_code(-1);
  EXPECT_EQ(place(area_).region, "[anon]");
  const Fd table(open(dir_.write("table", "x").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(mmap(area_, kSpan, PROT_READ, MAP_PRIVATE | MAP_FIXED, table.get(), 0), area_);
  EXPECT_EQ(place(area_).region, dir_ / "table");
  // No record tells that memory has been unmapped or moved.
  EXPECT_EQ(place(area_, DATA_ANONYMOUS).region, "[anon]");
  const std::vector<char> elsewhere(1 << 20);
  EXPECT_EQ(
      place(elsewhere.data(), DATA_FIRST_FILE + binary::cached_status(table.get()).stx_ino).region,
      dir_ / "table");

  const char* in_bss = &zeroed[sizeof zeroed - 1];
  Dl_info program{};
  ASSERT_NE(dladdr(in_bss, &program), 0);
  EXPECT_THAT(place(in_bss).region, testing::EndsWith("host_test"));
  EXPECT_EQ(place(in_bss).offset, address_of(in_bss) - address_of(program.dli_fbase));
}

}  // namespace
}  // namespace bpfsamp::host
