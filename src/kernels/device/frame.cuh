// SPDX-License-Identifier: MPL-2.0
// How samples are packed in a frame. The structures mirror those in abi/conversion.rs.
//
// A kernel may index its arrays by expressions of the specialisation alone: the loader turns the
// elements into registers, and refuses a module with an index that is known only at run time.
#pragma once
#include <device.cuh>

// Channels are Y, U, V, A or R, G, B, A. Those that share a plane are neighbours.
constexpr int CHANNELS = 4, ALPHA = 3;

struct Channel {
  u32 depth;      // bits; 0 where the format lacks the channel
  u32 step;       // bits from one sample to the next
  u32 offset;     // the first sample's lowest bit
  u32 unit;       // bytes of the aligned word that holds a sample
  u32 opens;      // the first channel of its plane
  u32 closes;     // the last channel of its plane
  u32 cell_bytes; // what one row of a thread's cell takes in the plane
  u32 access;     // the widest access that is aligned for every cell; 0 for none
  u32 filler;     // the bits of each word that are set though no channel has them
  u32 selector;   // for `permute`, of a word's first sample: if that is one byte, or two that are big-endian. Else 0
};

struct Packing {
  Channel channel[CHANNELS];
  u32 shift_x, shift_y; // chroma subsampling
  u32 triples;          // three 10-bit samples to a word, as in v210; step and offset count samples
};

// The plane that holds one channel.
struct Plane {
  u64 address;
  u32 pitch;
  int width, height; // in samples of the channel
  int row_bytes;
};

DEVICE float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
DEVICE u32 as_bits(float value) { return __builtin_bit_cast(u32, value); }
DEVICE int lesser(int a, int b) { return a < b ? a : b; }
DEVICE int greater(int a, int b) { return a > b ? a : b; }
DEVICE int clamped(int x, int low, int high) { return lesser(greater(x, low), high); }
DEVICE bool is_chroma(int channel) { return channel == 1 || channel == 2; }

// x rounded down, in the low bits of a float, for a magnitude under 2^22.
constexpr float WHOLE = 0x1.8p23f;
DEVICE float floor_of(float x) { return fused_down(x, 1, WHOLE); }
DEVICE int as_int(float floor) { return as_bits(floor) - as_bits(WHOLE); }

// Where a channel's rows are. Channels of one plane get the very same values, so that the
// compiler sees that they can share addresses.
struct Rows {
  u64 address;
  u32 pitch;

  DEVICE_METHOD void open(const Packing &packing, const Plane (&planes)[CHANNELS], int c) {
    if (c == 0 || packing.channel[c].opens) address = planes[c].address, pitch = planes[c].pitch;
  }
  DEVICE_METHOD u64 at(u32 bytes, u32 y) const { return indexed(address + bytes, y, pitch); }
};

// Whether a channel's sample is in the unit that holds the previous channel's.
DEVICE bool shares_unit(const Packing &packing, int c) {
  return c && !packing.channel[c].opens && packing.channel[c].unit * 8 == packing.channel[c].step;
}

DEVICE bool is_big_endian(const Channel &channel) { return channel.selector & 1; }

DEVICE u32 bit_of(const Packing &packing, int c, u32 x) {
  u32 at = x * packing.channel[c].step + packing.channel[c].offset;
  return packing.triples ? at * 10 + at / 3 * 2 : at;
}

// One row of a cell, as the words that it takes in a plane.
template <int WORDS> struct Row {
  u32 word[WORDS];
};

// A thread makes a cell of WIDTH x ROWS pixels, and takes it through the stages. It has a value wherever the
// output has a sample: on the pixel grid and, if the output is subsampled, on the chroma grid.
constexpr int GRIDS = 2, PIXEL_GRID = 0, CHROMA_GRID = 1;
// Source channels come in two classes: those with a sample for each pixel, and subsampled chroma.
constexpr int CLASSES = 2;

template <int WIDTH, int ROWS> struct Cell {
  float value[GRIDS][ROWS][CHANNELS][WIDTH];
};

// Whether a cell of the output has a sample at column `i` and row `r` of a grid.
template <int WIDTH, int ROWS> DEVICE bool has_sample(const Packing &target, int grid, int i, int r) {
  return grid == PIXEL_GRID || (target.shift_x && i < WIDTH >> target.shift_x && r < ROWS >> target.shift_y);
}
