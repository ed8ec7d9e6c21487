// one_file_mount FILE MOUNTPOINT: a FUSE mount that shows FILE as "program", and that hangs for as
// long as this process is stopped.
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int file;

static int get_status(const char* path, struct stat* status, struct fuse_file_info* info) {
  (void)info;
  if (strcmp(path, "/") == 0) return stat("/", status);
  return strcmp(path, "/program") == 0 ? fstat(file, status) : -ENOENT;
}

static int read_bytes(const char* path, char* bytes, size_t size, off_t offset,
                      struct fuse_file_info* info) {
  (void)path;
  (void)info;
  return (int)pread(file, bytes, size, offset);
}

// So that opening and closing hang too.
static int agree(const char* path, struct fuse_file_info* info) {
  (void)path;
  info->keep_cache = 1;
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 3 || (file = open(argv[1], O_RDONLY)) < 0) return 2;
  const struct fuse_operations operations = {
      .getattr = get_status, .read = read_bytes, .open = agree, .flush = agree};
  char* arguments[] = {argv[0], "-f", "-s", "-oattr_timeout=0,entry_timeout=0", argv[2]};
  return fuse_main(5, arguments, &operations, NULL);
}
