#pragma once

struct Remote {
  long spare;
  long used;
};
struct Hidden;

extern Remote remote;
Remote* find_remote();
