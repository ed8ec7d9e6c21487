#!/bin/sh
# Runs the known work, from /opt/known_work. Generated and script code is named from the live
# process, which under emulation can take seconds. So those two stay until `run.sh end`.
# `run.sh install` only puts the debug file in its place.
set -e
cd /opt/known_work
if [ "${1:-}" = end ]; then
  xargs kill </tmp/known_work.pids
  exit
fi
mkdir -p /usr/lib/debug/.build-id/33
cp known_debug /usr/lib/debug/.build-id/33/33333333333333.debug
[ "${1:-}" != install ] || exit 0
{
  ./known_work all 2>/dev/null &
  echo $! >/tmp/known_work.pids
} | cat
./known_stripped
./known_short
python3 -I -S -c '
import time
def spin_in_python():
    for i in range(20000): pass
while True:
    spin_in_python()
    time.sleep(0.1)' >/dev/null 2>&1 &
echo $! >>/tmp/known_work.pids
