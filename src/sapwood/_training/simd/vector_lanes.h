/* The logical lane counts of the vector interface, which portable code needs for its padding.

   They are the same for every instruction set: narrower hardware uses several registers for one
   vector. So masks, memory layouts and the order of floating-point additions never vary. */
#pragma once

#define LOG2_LANES 4
#define N_LANES 16       /* Of 32 bits. */
#define N_DOUBLE_LANES 8 /* Of 64 bits. */
#define N_SHORT_LANES 32 /* Of 16 bits. */
#define ALL_LANES 0xFFFF
#define ALL_DOUBLE_LANES 0xFF
