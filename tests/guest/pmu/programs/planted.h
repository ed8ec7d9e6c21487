// What planted.c does, for the tests that sample it.
#pragma once

#define FAST_ACCESSES 2000000
#define SLOW_ACCESSES 300000
#define SPLIT_INSTRUCTIONS 100000000
// Plus the register's number: ax, cx, dx, bx, sp, bp, si, di, r8 ... But bx is the load's address.
#define REGISTER_MARK 0x5eed00000000a000
// Plus the number of the 64-bit lane, counted through all XMM registers.
#define LANE_MARK 0xfedcba9876543200
