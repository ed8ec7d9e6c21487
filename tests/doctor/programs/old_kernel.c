// With LD_PRELOAD, makes the kernel look like one on which reading user memory can hang.
#include <sys/utsname.h>

int uname(struct utsname* name) {
  *name = (struct utsname){.sysname = "Linux", .release = "6.2.0-20-generic", .version = "#20 SMP"};
  return 0;
}
