// With LD_PRELOAD, makes the kernel seem to be the release in $KERNEL_RELEASE.
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

int uname(struct utsname* name) {
  *name = (struct utsname){.sysname = "Linux", .version = "#20 SMP"};
  snprintf(name->release, sizeof name->release, "%s", getenv("KERNEL_RELEASE"));
  return 0;
}
