// SPDX-License-Identifier: MPL-2.0
// Layers that blend with nothing, at any geometry. The grid's z walks them. Each fills a slot, with borders,
// or else is an opaque base layer of a stack.
#pragma once
#include "layer.cuh"

// Gives the border's codes to the samples whose first pixel is outside the picture.
DEVICE void add_borders(const Packing &target, const Params &p, const Entry &picture, const Rect &cell, Codes<CELL, CELL> &codes) {
  UNROLL for (int c = 0; c < CHANNELS; c++) UNROLL for (int r = 0; r < CELL; r++) UNROLL for (int i = 0; i < CELL; i++) {
    const u32 x = cell.left - picture.left() + (is_chroma(c) ? i << target.shift_x : i);
    const u32 y = cell.top - picture.top() + (is_chroma(c) ? r << target.shift_y : r);
    const bool across = x < (u32)(picture.right() - picture.left()), down = y < (u32)(picture.bottom() - picture.top());
    codes.code[c][r][i] = across && down ? codes.code[c][r][i] : p.background[0][c];
  }
}

template <class Sampler> DEVICE void draw_slots(const Spec &spec, const Params &p) {
  const Conversion &conversion = spec.conversion;
  if (conversion.overlaps) admit_next_launch();
  Entry entry = descriptor<Entry>(spec, p, spec.listed ? p.entries + block_z() * sizeof(Entry) : 0);
  if (!spec.listed) entry.body = sizeof(Entry);
  const LayerBody layer = descriptor<LayerBody>(spec, p, entry.body);
  const int parity = layer.field / 2, woven = layer.field != 0;
  const Rect bounds = spec.base_layers ? Rect{entry.left(), entry.top(), entry.right(), entry.bottom()}
                                  : Rect{0, 0, p.target[0].width, (p.target[0].height + woven - parity) >> woven};
  // A tile is one strip, so that no thread waits with its cell for the others.
  Place place = place_of(spec, p, bounds, block_x(), block_y(), layer.strip_log2);
  const Sampler sampler = {{spec, p, place, entry, layer}};
  const bool blank = !place.tile.meets(entry);
  if (!blank) sampler.prepare(0);
  if (!place.has_cell) return outlast_previous_launch(conversion);

  Plane target[CHANNELS];
  UNROLL for (int c = 0; c < CHANNELS; c++) {
    const u32 shift = is_chroma(c) ? conversion.target.shift_y : 0;
    target[c] = p.target[c];
    if (spec.base_layers) {
      target[c].height = (bounds.bottom + shift) >> shift;
      continue;
    }
    target[c].address += (spec.listed ? layer.slot * p.slot_bytes : 0) + parity * target[c].pitch;
    target[c].pitch <<= woven;
    target[c].height = (target[c].height + woven - parity) >> woven;
  }
  NO_UNROLL do {
    Square cell;
    Codes<CELL, CELL> codes;
    leave_unset(cell);
    if (!blank || spec.base_layers) sampler.sample(cell);
    sampler.finish(cell);
    round_cell(conversion.target, conversion.rounding, cell, place.cell.left, place.cell.top, codes);
    if (!spec.base_layers && !place.cell.is_within(entry)) add_borders(conversion.target, p, entry, place.cell, codes);
    if (conversion.overlaps) await_previous_launch();
    store_cell<12>(conversion.target, target, codes, (u32)place.cell.left / CELL, place.cell.top);
  } while (spec.repeats && place.next_cell(layer.strip_log2));
}
