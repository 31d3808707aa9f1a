// SPDX-License-Identifier: MPL-2.0
// The last stage: rounds a cell's values to the output's codes, packs them and stores them.
#pragma once
#include "frame.cuh"

struct Rounding {
  u32 floats; // the output holds IEEE values, or with 2 bfloat16 ones: share * gain + bias
  float gain[3], bias[3];
  float dither[3]; // a 64th of a step, or 0
};

// Each channel's samples, from the top left of its own grid.
template <int WIDTH, int ROWS> struct Codes {
  u32 code[CHANNELS][ROWS][WIDTH];
};

DEVICE int grid_of(const Packing &target, int c) { return is_chroma(c) && target.shift_x; }

// 0 to 63: the 8x8 Bayer matrix, which interleaves the bits of x ^ y and y in reverse.
DEVICE u32 bayer(u32 x, u32 y) {
  return (0x1505110114041000ull >> ((x ^ y) & 7) * 8 & 63) * 2 + (0x1505110114041000ull >> (y & 7) * 8 & 63);
}

// The upper half of a finite float, rounded to the nearest and on a tie to even.
DEVICE u32 bfloat_bits(u32 bits) { return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }

// `cell` holds shares of each channel's largest code, and its first pixel is (left, top).
template <int WIDTH, int ROWS>
DEVICE void round_cell(const Packing &target, const Rounding &spec, const Cell<WIDTH, ROWS> &cell, int left, int top,
                       Codes<WIDTH, ROWS> &codes) {
  UNROLL for (int c = 0; c < CHANNELS; c++) {
    const u32 depth = target.channel[c].depth, subsampled = grid_of(target, c);
    const int x = subsampled ? left >> target.shift_x : left, y = subsampled ? top >> target.shift_y : top;
    float share[ROWS][WIDTH];
#define EACH_SAMPLE UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int i = 0; i < WIDTH; i++)
    EACH_SAMPLE share[r][i] = subsampled && i < WIDTH / 2 ? cell.value[CHROMA_GRID][r][c][i] : cell.value[PIXEL_GRID][r][c][i];
    if (c != ALPHA && as_bits(spec.dither[0]))
      EACH_SAMPLE share[r][i] = fused((float)bayer(x + i, y + r) - 31.5f, spec.dither[c % 3], share[r][i]);
    if (c != ALPHA && spec.floats) {
      EACH_SAMPLE codes.code[c][r][i] = as_bits(fused(saturate(share[r][i]), spec.gain[c % 3], spec.bias[c % 3]));
      if (spec.floats == 2) EACH_SAMPLE codes.code[c][r][i] = bfloat_bits(codes.code[c][r][i]);
      else if (depth == 16) EACH_SAMPLE codes.code[c][r][i] = half_bits(as_float(codes.code[c][r][i]));
    } else {
      // The product is a denormal whose bits are the nearest code.
      EACH_SAMPLE codes.code[c][r][i] = as_bits(saturate(share[r][i]) * as_float((1u << (depth & 31)) - 1));
    }
#undef EACH_SAMPLE
  }
}

// The words cannot be indexed by `b`.
template <int WORDS> DEVICE void write_bytes(const Channel &channel, const Row<WORDS> &row, u64 at, int count) {
  NO_UNROLL for (int b = 0; b < count; b++) {
    u32 word = row.word[0];
    UNROLL for (int i = 1; i < WORDS; i++)
      if (i * 4 < (int)channel.cell_bytes) word = permute(word, row.word[i], b >= i * 4 ? 0x7654 : 0x3210);
    store(at + b, (u8)(word >> b % 4 * 8));
  }
}

// For a row that has room for the cell, and an access that is aligned.
template <int WORDS> DEVICE void write_row(const Channel &channel, const Row<WORDS> &row, u64 at) {
  const auto &word = row.word;
  const int bytes = channel.cell_bytes;
  if (channel.access == 16) {
    UNROLL for (int i = 0; i + 4 <= WORDS; i += 4)
      if (i * 4 < bytes) store(at + i * 4, u32x4{word[i], word[i + 1], word[i + 2], word[i + 3]});
  } else if (channel.access == 8) {
    UNROLL for (int i = 0; i < 6 && i < WORDS; i += 2)
      if (i * 4 < bytes) store(at + i * 4, u32x2{word[i], word[i + 1]});
  } else if (channel.access == 4) {
    UNROLL for (int i = 0; i < 9 && i < WORDS; i++) if (i * 4 < bytes) store(at + i * 4, word[i]);
  } else if (channel.access == 2) {
    store(at, (u16)word[0]);
    if (bytes == 6) store(at + 2, (u16)(word[0] >> 16)), store(at + 4, (u16)word[1]);
  } else {
    store(at, (u8)word[0]);
    if (bytes == 3) store(at + 1, (u8)(word[0] >> 8)), store(at + 2, (u8)(word[0] >> 16));
  }
}

// For a cell wider than one access, whose stores would each fill half of many sectors: `lanes`
// neighbouring threads pass their rows through shared memory at `relay`, and write them densely
// from `at` on. The whole block must call this, with `active` false for a row outside the frame.
template <int WORDS>
DEVICE void write_together(const Channel &channel, const Row<WORDS> &row, int lanes, u32 relay, u64 at, bool active) {
  const auto &word = row.word;
  const int bytes = channel.cell_bytes, lane = thread_x();
  UNROLL for (int i = 0; i + 4 <= WORDS; i += 4)
    if (bytes % 16 == 0 && i * 4 < bytes)
      store_shared(relay + lane * bytes + i * 4, u32x4{word[i], word[i + 1], word[i + 2], word[i + 3]});
  UNROLL for (int i = 0; i < 9 && i < WORDS; i++)
    if (bytes % 16 && i * 4 < bytes) store_shared(relay + lane * bytes + i * 4, as_float(word[i]));
  barrier();
  UNROLL for (int i = 0; i < WORDS; i += 4) {
    const u32 offset = (i / 4 * lanes + lane) * 16;
    if (i * 4 < bytes && active && (i * 4 + 16 <= bytes || (int)offset < lanes * bytes))
      store(at + offset, load_shared<f32x4>(relay + offset));
  }
}

// Stores the cell in column `column` of cells, whose top row is `top`. `relay_lanes` is the block's
// width if its rows are to be written together, and otherwise 0.
template <int WORDS, int WIDTH, int ROWS>
DEVICE void store_cell(const Packing &target, const Plane (&planes)[CHANNELS], const Codes<WIDTH, ROWS> &codes, int column,
                       int top, int relay_lanes = 0) {
  const bool whole = (column + 1) * WIDTH <= planes[0].width && top + ROWS <= planes[0].height;
  Rows rows;
  UNROLL for (int r = 0; r < ROWS; r++) {
    Row<WORDS> row;
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      const Channel &channel = target.channel[c];
      if (c == 0 || channel.opens) UNROLL for (int i = 0; i < WORDS; i++) row.word[i] = channel.filler;
      if (!channel.depth || (is_chroma(c) && r >= ROWS >> target.shift_y)) continue;
      UNROLL for (int i = 0; i < WIDTH; i++) {
        if (is_chroma(c) && i >= WIDTH >> target.shift_x) continue;
        const u32 bit = bit_of(target, c, i);
        row.word[bit / 32] += codes.code[c][r][i] << bit % 32;
      }
      rows.open(target, planes, c);
      if (!channel.closes) continue;
      // Only grey is.
      if (c == 0 && is_big_endian(channel)) UNROLL for (int i = 0; i < WIDTH / 2; i++) row.word[i] = permute(row.word[i], 0, 0x2301);
      const Plane &plane = planes[c];
      const int y = (is_chroma(c) ? top >> target.shift_y : top) + r, at = column * channel.cell_bytes;
      const int run = relay_lanes * channel.cell_bytes;
      if (relay_lanes && (block_x() + 1) * run <= plane.row_bytes)
        write_together(channel, row, relay_lanes, shared_origin() + (thread_y() * ROWS + r) * run,
                       indexed(plane.address + (u32)(block_x() * run), y, plane.pitch), y < plane.height);
      else if (whole && channel.access)
        write_row(channel, row, rows.at(at, y));
      else if (y < plane.height) // Nothing beyond the picture is touched.
        write_bytes(channel, row, rows.at(at, y), lesser(plane.row_bytes - at, channel.cell_bytes));
    }
  }
}
