// SPDX-License-Identifier: MPL-2.0
// One layer in each slot of the output, with any geometry and with borders. The grid's z walks the layers.
#include "reduce.cuh"
#include "sample.cuh"

// Gives the border's codes to the samples whose first pixel is outside the picture.
DEVICE void add_borders(const Packing &target, const Params &p, const Entry &picture, const Rect &cell, Codes<CELL, CELL> &codes) {
  UNROLL for (int c = 0; c < CHANNELS; c++) UNROLL for (int r = 0; r < CELL; r++) UNROLL for (int i = 0; i < CELL; i++) {
    const int x = cell.left + (is_chroma(c) ? i << target.shift_x : i), y = cell.top + (is_chroma(c) ? r << target.shift_y : r);
    const bool inside = x >= picture.left() && x < picture.right() && y >= picture.top() && y < picture.bottom();
    codes.code[c][r][i] = inside ? codes.code[c][r][i] : p.background[0][c];
  }
}

KERNEL void BLOCK_OF(THREADS) separable(Params p) {
  const Spec &spec = specialisation<Spec>();
  const Conversion &conversion = spec.conversion;
  if (p.reductions) return reduce(spec, p);
  if (conversion.overlaps) admit_next_launch();
  Entry entry = descriptor<Entry>(spec, p, spec.listed ? p.entries + block_z() * sizeof(Entry) : 0);
  if (!spec.listed) entry.body = sizeof(Entry);
  const Layer layer = descriptor<Layer>(spec, p, entry.body);
  const Place place = place_of(spec, p);
  const Sampler sampler = {spec, p, place, entry, layer};
  const bool blank = !place.tile.meets(entry);

  int strip = 0;
  NO_UNROLL do {
    if (strip) barrier();
    if (!blank) sampler.prepare(strip);
    if (!sampler.has_cell_in(strip)) continue;
    Square cell;
    Codes<CELL, CELL> codes;
    clear(cell);
    if (!blank) sampler.fill(cell);
    round_cell(conversion.target, conversion.rounding, cell, place.cell.left, place.cell.top, codes);
    if (!place.cell.is_within(entry)) add_borders(conversion.target, p, entry, place.cell, codes);

    Plane target[CHANNELS];
    UNROLL for (int c = 0; c < CHANNELS; c++) {
      const int parity = layer.field / 2, woven = layer.field != 0;
      target[c] = p.target[c];
      target[c].address += (spec.listed ? layer.slot * p.slot_bytes : 0) + parity * target[c].pitch;
      target[c].pitch <<= woven;
      target[c].height = (target[c].height + woven - parity) >> woven;
    }
    if (conversion.overlaps) await_previous_launch();
    store_cell<12>(conversion.target, target, codes, place.cell.left / CELL, place.cell.top);
  } while (++strip < sampler.strips());
}
