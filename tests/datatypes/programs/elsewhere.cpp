#include "elsewhere.h"

struct Hidden {
  long first;
  long second;
} hidden;

Remote remote;
Remote* find_remote() { return &remote; }
