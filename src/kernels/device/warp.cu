// SPDX-License-Identifier: MPL-2.0
// Samples a frame through a lens's map, into one of the same format. docs/camera.md defines it.
//
// A warp of threads takes a row of cells, so its taps lie along a slanted line of the source. Global memory would serve
// that a source row at a time. So a block first copies the box that its tile comes from to shared memory, if it fits.
#include "conversion.cuh"
#include "lens.cuh"
#include "weights.cuh"

constexpr int THREADS = 128, WIDTH = 4, ROWS = 2;
// A block copies this many rows at a time, in pieces of 16 bytes, and this many times at most.
constexpr int COPY_ROWS = 8, COPY_PIECES = THREADS / COPY_ROWS, COPIES = 8;
// What rounds a position to the nearest sample. A tie goes up, whichever way the arithmetic has erred.
constexpr float PAST_A_TIE = 0.5f + 0x1p-16f;
using Strip = Cell<WIDTH, ROWS>;

struct Spec {
  Conversion conversion;
  u32 method, misaligned;
  float tolerance;      // of a fit, in pixels. With 0 every position is exact
  float siting[2];      // of the first chroma sample, in pixels
  u32 box[2];           // the most pixels that shared memory has room for; 0 if the frame cannot be copied there
  u32 box_at[CHANNELS]; // each channel's plane in it
  u32 box_pitch[CHANNELS];
};

struct Params {
  Plane source[CHANNELS], target[CHANNELS];
  Lens lens;
  int first[2], last[2]; // the crop's pixels
  float border[CHANNELS]; // as sums of codes
};

// How much of each sample is the picture's, and not the border's.
struct Coverage {
  float share[GRIDS][ROWS][WIDTH];
};

DEVICE u32 load_shared_unit(const Channel &channel, u32 at) {
  return channel.unit == 1 ? load_shared<u8>(at) : channel.unit == 2 ? load_shared<u16>(at) : as_bits(load_shared<float>(at));
}

struct Tile {
  const Spec &spec;
  const Params &p;
  Fit fit;
  int low[2], high[2]; // the box: the pixels of the crop that any tap can touch
  bool boxed, inside;

  DEVICE_METHOD const Packing &packing() const { return spec.conversion.source; }
  DEVICE_METHOD int shift(int grid, int axis) const { return !grid ? 0 : axis ? packing().shift_y : packing().shift_x; }
  DEVICE_METHOD bool is_on(int grid, int c) const { return packing().channel[c].depth && grid_of(packing(), c) == grid; }
  // Where a sample of a grid lies among the pixels, and the reverse.
  DEVICE_METHOD float pixel_of(int grid, int axis, int sample) const {
    return grid ? (sample << shift(grid, axis)) + spec.siting[axis] : sample;
  }
  DEVICE_METHOD float sample_of(int grid, int axis, float pixel) const {
    const float scale = as_float((127 - shift(grid, axis)) << 23);
    return grid ? fused(pixel, scale, -spec.siting[axis] * scale) : pixel;
  }
  DEVICE_METHOD float covered(int axis, int whole, float part) const {
    const float after = whole - p.first[axis] + 1 + part, before = p.last[axis] + 1 - whole - part;
    if (spec.method == NEAREST) return after + PAST_A_TIE >= 1 && before > PAST_A_TIE;
    return saturate(after) * saturate(before);
  }

  DEVICE_METHOD void find_box() {
    boxed = inside = fit.smooth && spec.box[0];
    UNROLL for (int a = 0; a < 2; a++) {
      const int margin = (1 << shift(CHROMA_GRID, a)) - 1, from = fit.low[a] - margin, to = fit.high[a] + margin;
      low[a] = clamped(from, p.first[a], p.last[a]), high[a] = clamped(to, p.first[a], p.last[a]);
      boxed &= high[a] - low[a] < (int)spec.box[a];
      inside &= from >= p.first[a] && to <= p.last[a];
    }
    inside &= boxed;
  }

  // Of the box in a channel's plane.
  DEVICE_METHOD u32 first_byte(int c) const {
    return (low[0] >> shift(is_chroma(c), 0)) * (packing().channel[c].step / 8) & -16;
  }

  DEVICE_METHOD void copy_box() const {
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      if (!packing().channel[c].opens) continue;
      const int down = shift(is_chroma(c), 1), row = thread_x() / COPY_PIECES, y = (low[1] >> down) + row;
      const u32 end = ((high[0] >> shift(is_chroma(c), 0)) + 1) * (packing().channel[c].step / 8), pitch = spec.box_pitch[c];
      ROLLED for (u32 across = 0; across < pitch; across += COPY_PIECES * 16) {
        const u32 x = across + thread_x() % COPY_PIECES * 16;
        const int rows = first_byte(c) + x < end ? (high[1] >> down) + 1 - y : 0;
        const u64 from = indexed(p.source[c].address + (first_byte(c) + x), y, p.source[c].pitch);
        // All the loads are in flight together.
        u32x4 pieces[COPIES];
#define EACH_PIECE UNROLL for (int n = 0; n < COPIES; n++) if (n < COPIES >> down && n * COPY_ROWS < rows)
        EACH_PIECE pieces[n] = load<u32x4>(indexed(from, n * COPY_ROWS, p.source[c].pitch));
        EACH_PIECE store_shared(shared_origin() + spec.box_at[c] + (row + n * COPY_ROWS) * pitch + x, pieces[n]);
#undef EACH_PIECE
      }
    }
  }

  // Bilinear, at a position in a grid's samples from the fit's origin. A tap just past the box has no weight.
  DEVICE_METHOD void from_box(int grid, float x, float y, f32x4 &sum) const {
    const float column = floor_of(x), row = floor_of(y), down = y - (row - WHOLE);
    const float across = x - (column - WHOLE), right = across * 0x1p126f, left = fused(across, -0x1p126f, 0x1p126f);
    u32 units[4] = {}, skipped = 0;
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      const Channel &channel = packing().channel[c];
      if (channel.opens) skipped = first_byte(c);
      if (!is_on(grid, c)) continue;
      const u32 pitch = spec.box_pitch[c], step = channel.step / 8;
      const u32 first_row = (fit.origin[1] >> shift(grid, 1)) - (low[1] >> shift(grid, 1)) - as_bits(WHOLE);
      const u32 corner = shared_origin() + spec.box_at[c] + first_row * pitch - skipped +
                         unit_offset(packing(), c, (fit.origin[0] >> shift(grid, 0)) - as_bits(WHOLE));
      const u32 at = stepped(stepped(corner, as_bits(row), pitch), as_bits(column), step);
      u32 codes[4];
      UNROLL for (int t = 0; t < 4; t++) {
        if (!shares_unit(packing(), c)) units[t] = load_shared_unit(channel, at + t / 2 * pitch + t % 2 * step);
        codes[t] = sample_in_unit(packing(), c, units[t], 0);
      }
      const float upper = weigh(codes[1], right, as_float(codes[0]) * left), lower = weigh(codes[3], right, as_float(codes[2]) * left);
      sum[c] = fused(down, lower - upper, upper);
    }
  }

  // For the cell whose first pixel is at `x` in its patch, and at `y` in the tile.
  template <bool CLIPPED> DEVICE_METHOD void fill_from_box(int patch, int x, int y, Strip &cell, Coverage &coverage) const {
    UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int r = 0; r < ROWS; r++) {
      if (!has_sample<WIDTH, ROWS>(packing(), g, 0, r)) continue;
      const Cubics cubics(g, (y >> shift(g, 1)) + r, patch);
      UNROLL for (int i = 0; i < WIDTH >> g; i++) {
        if (!has_sample<WIDTH, ROWS>(packing(), g, i, r)) continue;
        float at[2], share = 1;
        UNROLL for (int a = 0; a < 2; a++) {
          const float pixel = cubics.at(a, x + pixel_of(g, 0, i));
          const int s = shift(g, a), origin = fit.origin[a] >> s;
          at[a] = sample_of(g, a, pixel);
          if (CLIPPED) at[a] = minimum(maximum(at[a], (low[a] >> s) - origin), (high[a] >> s) - origin);
          if (CLIPPED) share *= covered(a, fit.origin[a], pixel);
        }
        f32x4 sum = {};
        from_box(g, at[0], at[1], sum);
        UNROLL for (int c = 0; c < CHANNELS; c++) cell.value[g][r][c][i] = sum[c];
        coverage.share[g][r][i] = share;
      }
    }
  }

  // By any method, from global memory.
  DEVICE_METHOD f32x4 gather(int grid, const Point &position) const {
    const int taps = spec.method == NEAREST ? 1 : spec.method == BILINEAR ? 2 : 4;
    int index[2][4];
    float weight[2][4];
    UNROLL for (int a = 0; a < 2; a++) {
      const int s = shift(grid, a);
      const float at = sample_of(grid, a, (position.whole[a] & ((1 << s) - 1)) + position.part[a]) + (taps == 1 ? PAST_A_TIE : 0);
      const float part = at - (floor_of(at) - WHOLE);
      UNROLL for (int t = 0; t < 4; t++) {
        const int offset = taps == 4 ? t - 1 : t;
        index[a][t] = clamped((position.whole[a] >> s) + as_int(floor_of(at)) + offset, p.first[a] >> s, p.last[a] >> s);
        weight[a][t] = taps == 1 ? 1 : taps == 2 ? (t ? part : 1 - part) : cubic<float>(0, 0.5, magnitude(part - (t - 1)));
      }
    }
    Rows rows[CHANNELS];
    u32 members = 0;
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      rows[c] = rows[c ? c - 1 : 0];
      rows[c].open(packing(), p.source, c);
      members |= is_on(grid, c) << c;
    }
    f32x4 sum = {};
    UNROLL for (int j = 0; j < 4; j++) UNROLL for (int i = 0; i < 4; i++) {
      if (i >= taps || j >= taps) continue;
      const u32x4 codes = read_sample(packing(), members & (grid ? 6 : 15), spec.misaligned, rows, index[0][i], index[1][j]);
      UNROLL for (int c = 0; c < CHANNELS; c++) sum[c] = weigh(codes[c], weight[0][i] * 0x1p126f * weight[1][j], sum[c]);
    }
    return sum;
  }

  // The same for any tile, one sample at a time. (left, top) is the cell's first pixel in the frame.
  DEVICE_METHOD void fill_by_gathers(int patch, int left, int top, Strip &cell, Coverage &coverage) const {
    UNROLL for (int g = 0; g < GRIDS; g++) {
      if (g && !packing().shift_x) continue;
      NO_UNROLL for (int n = 0; n < ROWS * WIDTH >> shift(g, 0) >> shift(g, 1); n++) {
        const int i = n & ((WIDTH >> shift(g, 0)) - 1), r = n << shift(g, 0) >> 2;
        Point position;
        if (fit.smooth) {
          const Cubics cubics(g, (top % PATCH_HEIGHT >> shift(g, 1)) + r, patch);
          UNROLL for (int a = 0; a < 2; a++)
            position.whole[a] = fit.origin[a], position.part[a] = cubics.at(a, left % PATCH_WIDTH + pixel_of(g, 0, i));
        } else {
          position = locate(p.lens, left + pixel_of(g, 0, i), top + pixel_of(g, 1, r));
        }
        const float share = covered(0, position.whole[0], position.part[0]) * covered(1, position.whole[1], position.part[1]);
        const f32x4 sum = share > 0 ? gather(g, position) : f32x4{};
        UNROLL for (int row = 0; row < ROWS; row++) UNROLL for (int column = 0; column < WIDTH >> g; column++) {
          const bool own = row == r && column == i;
          UNROLL for (int c = 0; c < CHANNELS; c++) cell.value[g][row][c][column] = own ? sum[c] : cell.value[g][row][c][column];
          coverage.share[g][row][column] = own ? share : coverage.share[g][row][column];
        }
      }
    }
  }

  template <bool INSIDE> DEVICE_METHOD void draw() const {
    const int lane = thread_x() % 32, column = block_x() * 32 + lane, patch = lane * WIDTH / PATCH_WIDTH;
    const int tile_top = block_y() * PATCH_HEIGHT, rows = lesser(PATCH_HEIGHT, p.target[0].height - tile_top);
    if (column * WIDTH >= p.target[0].width) return;
    NO_UNROLL for (int y = thread_x() / 32 * ROWS; y < rows; y += THREADS / 32 * ROWS) {
      Strip cell;
      Coverage coverage;
#define EACH_SAMPLE UNROLL for (int g = 0; g < GRIDS; g++) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int i = 0; i < WIDTH; i++)
      EACH_SAMPLE UNROLL for (int c = 0; c < CHANNELS; c++) cell.value[g][r][c][i] = coverage.share[g][r][i] = 0;
      if (INSIDE || boxed) fill_from_box<!INSIDE>(patch, lane * WIDTH % PATCH_WIDTH, y, cell, coverage);
      else fill_by_gathers(patch, column * WIDTH, tile_top + y, cell, coverage);
      if (!INSIDE) EACH_SAMPLE UNROLL for (int c = 0; c < CHANNELS; c++)
        cell.value[g][r][c][i] = fused(coverage.share[g][r][i], cell.value[g][r][c][i] - p.border[c], p.border[c]);
#undef EACH_SAMPLE
      finish_cell<8>(spec.conversion, p.target, cell, column, tile_top + y);
    }
  }
};

KERNEL void BLOCKS_OF(THREADS, 6) warp(Params p) {
  const Spec &spec = specialisation<Spec>();
  if (spec.conversion.overlaps) admit_next_launch();
  Tile tile = {spec, p, {}, {}, {}, false, false};
  if (as_bits(spec.tolerance)) {
    tile.fit = fit_tile(p.lens, block_x() * PATCHES * PATCH_WIDTH, block_y() * PATCH_HEIGHT, spec.tolerance);
    if (spec.box[0]) tile.find_box();
    if (tile.boxed) tile.copy_box();
    const int row = thread_x() / PATCHES % PATCH_HEIGHT, patch = thread_x() % PATCHES;
    const bool chroma = thread_x() >= PATCHES * PATCH_HEIGHT;
    if (!chroma || (tile.packing().shift_x && row < PATCH_HEIGHT >> tile.packing().shift_y))
      fit_row(chroma, row, patch, chroma ? tile.pixel_of(CHROMA_GRID, 1, row) : row);
    barrier();
  }
  if (tile.inside) tile.draw<true>();
  else tile.draw<false>();
}
