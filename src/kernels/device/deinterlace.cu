// SPDX-License-Identifier: MPL-2.0
// Makes a frame of one field, with the help of the two fields before it and the two after. docs/deinterlace.md has the methods.
//
// Source and output have one format, so a plane is only words with samples in them. A thread takes eight bytes of
// ROWS missing rows, and copies the row above each. The grid's z walks the planes that are packed alike.
//
// Samples stay denormals, whose sums and differences are exact. A mean of two is kept as their sum.
#include "read.cuh"

constexpr int LANES = 32, WARPS = 4, ROWS = 2, MOST_SAMPLES = 12;
// yadif looks so many samples to each side, which may be as many cells.
constexpr int REACH = 3, ACROSS = 2 * REACH + 1;

enum Method : u32 { BWDIF, YADIF, LINEAR };
enum Field { EARLIER, PREVIOUS, CURRENT, NEXT, LATER, FIELDS };

struct Sample {
  u32 depth;       // 0 if the cell has fewer samples
  u32 selector;    // as a Channel's
  u32 bit[ACROSS]; // of its channel's samples round it, from the start of the cell that is REACH to the left
  u32 place, step; // in the cell, and to the channel's next sample, in the unit of Channel's step
  float share;     // of its largest code, that a filter's unit is
  u32 sparse;      // it is chroma, in a plane that has luma too
};

struct Spec {
  u32 method, overlaps;
  u32 cell_length; // in the unit of Channel's step
  u32 used[2];     // the bits that samples have
  u32 filler, big_endian;
  Sample sample[MOST_SAMPLES];
};

struct Sheet {
  u64 field[FIELDS], target;
  u32 pitch[FIELDS], target_pitch;
  int height, row_bytes;
  int parity;    // of the current field's rows
  int length[2]; // of a row's samples, and of its sparse ones, in the unit of Channel's step
  u32 unused;
};

struct Params {
  u32 sheets[CHANNELS * sizeof(Sheet) / 4];
  float motion; // added to what is measured. It is large for a field with no neighbours
  u32 unused;
};

// What the methods know of one missing sample. Arrays run downwards.
struct Neighbours {
  float column[4];                   // of the current field
  float above[ACROSS], below[ACROSS]; // its nearest rows
  float earlier[2], later[2];        // in those rows
  float previous[5], next[5];        // round the sample's own row
};

// Filters give codes in units of 2^-23, as `weigh` does.
constexpr float ONE = 0x1p126f, HALF = ONE / 2;

// Twice the distance that the sample may be from the mean of the fields on either side.
DEVICE float temporal_change(const Neighbours &n, float across) {
  const float earlier = magnitude(n.earlier[0] - n.column[1]) + magnitude(n.earlier[1] - n.column[2]);
  const float later = magnitude(n.later[0] - n.column[1]) + magnitude(n.later[1] - n.column[2]);
  return maximum(across, maximum(earlier, later));
}

// The same, if weaving would make a comb: the mean stands out from both rows beside it, and so does the next mean on one side.
DEVICE float comb(const Neighbours &n, const float (&sum)[5]) {
  const float up = fused(n.column[1], -2, sum[2]), down = fused(n.column[2], -2, sum[2]);
  const float over = fused(n.column[1], -2, sum[1]), under = fused(n.column[2], -2, sum[3]);
  return maximum(minimum(minimum(up, down), maximum(over, under)), -maximum(maximum(up, down), minimum(over, under)));
}

// The mean along the direction in which the rows above and below agree best.
DEVICE float along_edge(const Neighbours &n, bool has_sides) {
  const auto cost = [&](int slope) {
    const float *above = n.above + REACH + slope, *below = n.below + REACH - slope;
    return magnitude(above[-1] - below[-1]) + magnitude(above[0] - below[0]) + magnitude(above[1] - below[1]);
  };
  float least = has_sides ? cost(0) - as_float(1) : 0, sum = n.column[1] + n.column[2];
  UNROLL for (int side = -1; side <= 1; side += 2) {
    bool better = true;
    UNROLL for (int steps = 1; steps <= 2; steps++) {
      const float own = cost(side * steps);
      better &= own < least;
      least = better ? own : least;
      sum = better ? n.above[REACH + side * steps] + n.below[REACH - side * steps] : sum;
    }
  }
  return sum * HALF;
}

// Weston's three-field filter where the picture has more vertical detail than motion, and otherwise a cubic.
DEVICE float weston(const Neighbours &n, const float (&sum)[5], float across) {
  constexpr float K = ONE / 8192;
  const float near = n.column[1] + n.column[2], far = n.column[0] + n.column[3];
  const float detail = fused(sum[2], 5570 / 4.0f * K, fused(sum[1] + sum[3], -3801 / 4.0f * K, (sum[0] + sum[4]) * (1016 / 4.0f * K)));
  const float three_fields = fused(near, 4309 * K, fused(far, -213 * K, detail)), cubic = fused(near, 5077 * K, far * (-981 * K));
  return magnitude(n.column[1] - n.column[2]) > across ? three_fields : cubic;
}

// An `inner` row has two rows on each side of it.
DEVICE float interpolate(u32 method, const Neighbours &n, float motion, bool has_sides, bool inner) {
  if (method == LINEAR) return (n.column[1] + n.column[2]) * HALF;
  float sum[5];
  UNROLL for (int r = 0; r < 5; r++) sum[r] = n.previous[r] + n.next[r];
  const float across = magnitude(n.previous[2] - n.next[2]) + motion, change = temporal_change(n, across);
  float limit = inner ? maximum(change, comb(n, sum)) : change, guess;
  if (method == YADIF) guess = along_edge(n, has_sides);
  else guess = weston(n, sum, across), limit = change < as_float(2) ? 0 : limit;
  const float mean = sum[2] * HALF;
  return minimum(maximum(guess, fused(limit, -HALF, mean)), fused(limit, HALF, mean));
}

// The rows that a thread needs of each field. Loads that no output depends on are dropped when the module is specialised.
struct Window {
  u32 current[ROWS + 3][ACROSS * 2], same[2][ROWS + 1][2], opposite[2][ROWS + 4][2];
};

// Rows beyond the picture repeat the field's first or last.
DEVICE void read_cell(const Sheet &sheet, int field, int column, int row, u32 *words) {
  const int parity = sheet.parity ^ (field & 1), last = (sheet.height - 1 - parity) >> 1;
  const u32x2 cell = load<u32x2>(indexed(sheet.field[field] + (u32)(column * 8), clamped(row, 0, last), sheet.pitch[field]));
  words[0] = cell.x, words[1] = cell.y;
}

DEVICE void write_cell(const Sheet &sheet, int column, int y, const u32 (&words)[2]) {
  if (y < 0 || y >= sheet.height) return;
  // Ahead of the branch, ptxas would move this wait above all the loads.
  if (specialisation<Spec>().overlaps) await_previous_launch();
  const u64 at = indexed(sheet.target + (u32)(column * 8), y, sheet.target_pitch);
  const int room = sheet.row_bytes - column * 8;
  if (room >= 8) store(at, u32x2{words[0], words[1]});
  else NO_UNROLL for (int b = 0; b < room; b++) store(at + b, (u8)permute(words[0], words[1], b));
}

KERNEL void BLOCK_OF(LANES * WARPS) deinterlace(Params p) {
  const Spec &spec = specialisation<Spec>();
  if (spec.overlaps) admit_next_launch();
  u32 words[sizeof(Sheet) / 4];
  UNROLL for (u32 i = 0; i < sizeof(Sheet) / 4; i++) words[i] = (p.sheets + block_z() * (sizeof(Sheet) / 4))[i];
  const Sheet sheet = __builtin_bit_cast(Sheet, words);
  // Row `first` of the missing field lies under row `first - parity` of the current one.
  const int column = block_x() * LANES + thread_x(), first = (block_y() * WARPS + thread_y()) * ROWS, above = first - sheet.parity;
  const int last_column = (sheet.row_bytes - 1) >> 3, top = first * 2 - sheet.parity;
  if (column > last_column || top >= sheet.height) return;

  Window window;
  UNROLL for (int r = 0; r < ROWS + 3; r++) UNROLL for (int i = 0; i < ACROSS; i++)
    read_cell(sheet, CURRENT, i == REACH ? column : clamped(column + i - REACH, 0, last_column), above - 1 + r, window.current[r] + i * 2);
  UNROLL for (int side = 0; side < 2; side++) {
    UNROLL for (int r = 0; r < ROWS + 1; r++) read_cell(sheet, side ? LATER : EARLIER, column, above + r, window.same[side][r]);
    UNROLL for (int r = 0; r < ROWS + 4; r++) read_cell(sheet, side ? NEXT : PREVIOUS, column, first - 2 + r, window.opposite[side][r]);
  }

  u32 made[ROWS][2];
  UNROLL for (int r = 0; r < ROWS; r++) made[r][0] = made[r][1] = spec.filler;
  UNROLL for (int s = 0; s < MOST_SAMPLES; s++) {
    const Sample &sample = spec.sample[s];
    if (!sample.depth) continue;
    Channel channel = {};
    channel.depth = sample.depth, channel.selector = sample.selector;
    const u32 own = sample.bit[REACH] % 64, largest = (1u << sample.depth) - 1;
    const auto at = [&](const u32 *row, u32 bit) { return as_float(extract(channel, row[bit / 32], bit % 32)); };
    const int place = column * spec.cell_length + sample.place, reach = REACH * sample.step;
    const bool has_sides = (place >= reach) & (place + reach < (sample.sparse ? sheet.length[1] : sheet.length[0]));
    UNROLL for (int r = 0; r < ROWS; r++) {
      Neighbours n;
      UNROLL for (int i = 0; i < 4; i++) n.column[i] = at(window.current[r + i], sample.bit[REACH]);
      UNROLL for (int i = 0; i < ACROSS; i++) n.above[i] = at(window.current[r + 1], sample.bit[i]), n.below[i] = at(window.current[r + 2], sample.bit[i]);
      UNROLL for (int i = 0; i < 2; i++) n.earlier[i] = at(window.same[0][r + i], own), n.later[i] = at(window.same[1][r + i], own);
      UNROLL for (int i = 0; i < 5; i++) n.previous[i] = at(window.opposite[0][r + i], own), n.next[i] = at(window.opposite[1][r + i], own);
      const int y = top + r * 2 + 1;
      const bool inner = (y >= 2) & (y + 2 < sheet.height);
      // The product is a denormal whose bits are the nearest code.
      made[r][own / 32] += as_bits(saturate(interpolate(spec.method, n, p.motion, has_sides, inner) * sample.share) * as_float(largest)) << own % 32;
    }
  }

  UNROLL for (int r = 0; r < ROWS; r++) {
    const u32 *kept = window.current[r + 1] + REACH * 2;
    write_cell(sheet, column, top + r * 2, {(kept[0] & spec.used[0]) | spec.filler, (kept[1] & spec.used[1]) | spec.filler});
    if (spec.big_endian) UNROLL for (int i = 0; i < 2; i++) made[r][i] = permute(made[r][i], 0, 0x2301);
    write_cell(sheet, column, top + r * 2 + 1, made[r]);
  }
}
