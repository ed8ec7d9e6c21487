// SPDX-License-Identifier: MIT OR GPL-2.0-only
// /dev/scripted_pmu: plays a task's script while that task runs in user mode on its CPU. Records
// pass whether or not an event is running, as a program's loads do.
#include <asm/irq_regs.h>
#include <linux/hrtimer.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "scripted_pmu.h"

#define TICK_NS (200 * NSEC_PER_USEC)

struct player {
  struct hrtimer timer;
  struct task_struct* task;  // Only compared.
  struct script* script;
  size_t capacity;
  u64 round;
  u64 index;
  u64 repeat;
};

static bool finished(const struct player* player) {
  return player->round >= player->script->rounds || player->script->size == 0;
}

static void play_next(struct player* player, struct pt_regs* regs) {
  struct script* script = player->script;
  const struct script_record* record = &script->records[player->index];

  script->played++;
  deliver(script, record, regs);
  if (++player->repeat < record->times) return;
  player->repeat = 0;
  if (++player->index < min_t(u64, script->size, player->capacity)) return;
  player->index = 0;
  player->round++;
}

static enum hrtimer_restart tick(struct hrtimer* timer) {
  struct player* player = container_of(timer, struct player, timer);
  struct pt_regs* regs = get_irq_regs();
  u64 i;

  if (current == player->task && regs && user_mode(regs)) {
    for (i = 0; i < player->script->burst && !finished(player); i++) play_next(player, regs);
  }
  if (finished(player)) {
    WRITE_ONCE(player->script->done, 1);
    return HRTIMER_NORESTART;
  }
  // From now, not from the tick's start, so that the task always gets to run.
  hrtimer_set_expires(timer, ktime_add_ns(ktime_get(), TICK_NS));
  return HRTIMER_RESTART;
}

static int player_open(struct inode* inode, struct file* file) {
  struct player* player = kzalloc(sizeof *player, GFP_KERNEL);

  if (!player) return -ENOMEM;
  hrtimer_init(&player->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
  player->timer.function = tick;
  file->private_data = player;
  return 0;
}

static int player_mmap(struct file* file, struct vm_area_struct* area) {
  struct player* player = file->private_data;
  const size_t bytes = area->vm_end - area->vm_start;

  if (player->script) return -EBUSY;
  player->script = vmalloc_user(bytes);
  if (!player->script) return -ENOMEM;
  player->capacity = (bytes - sizeof(struct script)) / sizeof(struct script_record);
  return remap_vmalloc_range(area, player->script, 0);
}

static long player_ioctl(struct file* file, unsigned int command, unsigned long argument) {
  struct player* player = file->private_data;

  if (command != SCRIPT_PLAY || !player->script || player->task) return -EINVAL;
  player->task = current;
  hrtimer_start(&player->timer, TICK_NS, HRTIMER_MODE_REL_PINNED);
  return 0;
}

static int player_release(struct inode* inode, struct file* file) {
  struct player* player = file->private_data;

  hrtimer_cancel(&player->timer);
  vfree(player->script);
  kfree(player);
  return 0;
}

// Gives a timer-driven sampler some module code to name.
static noinline int spin_in_module(const char* rounds, const struct kernel_param* unused) {
  volatile unsigned long left = simple_strtoul(rounds, NULL, 10);

  while (left) left--;
  return 0;
}
module_param_call(spin, spin_in_module, NULL, NULL, 0200);

static const struct file_operations operations = {.owner = THIS_MODULE,
                                                  .open = player_open,
                                                  .mmap = player_mmap,
                                                  .unlocked_ioctl = player_ioctl,
                                                  .release = player_release};
static struct miscdevice device = {MISC_DYNAMIC_MINOR, "scripted_pmu", &operations};

int player_init(void) { return misc_register(&device); }

void player_exit(void) { misc_deregister(&device); }
