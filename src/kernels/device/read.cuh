// SPDX-License-Identifier: MPL-2.0
// The first stage: from a frame's bytes to its codes.
#pragma once
#include "frame.cuh"

DEVICE u32 extract(const Channel &channel, u32 word, u32 shift) {
  if (channel.selector) return permute(word, 0, channel.selector + shift / 8 * 0x11);
  return word >> shift & ((1u << channel.depth) - 1);
}

template <class T, bool WRITTEN> DEVICE T fetch(u64 address) { return WRITTEN ? reload<T>(address) : load<T>(address); }

template <bool WRITTEN = false> DEVICE u32 load_unit(const Channel &channel, u64 address) {
  if (channel.unit == 1) return fetch<u8, WRITTEN>(address);
  if (channel.unit == 2) return fetch<u16, WRITTEN>(address);
  return fetch<u32, WRITTEN>(address);
}

// The bytes from a row's start to the unit that holds sample `x`.
DEVICE u32 unit_offset(const Packing &packing, int c, u32 x) {
  const Channel &channel = packing.channel[c];
  if (packing.triples) return bit_of(packing, c, x) / 32 * 4;
  return x * (channel.step / 8) + (channel.offset / 8 & -channel.unit);
}

DEVICE u32 sample_in_unit(const Packing &packing, int c, u32 unit, u32 x) {
  const Channel &channel = packing.channel[c];
  const u32 bit = packing.triples ? bit_of(packing, c, x) : channel.offset;
  return channel.depth == channel.unit * 8 && !is_big_endian(channel) ? unit : extract(channel, unit, bit & (channel.unit * 8 - 1));
}

// An integer's bits, read as a float, are the denormal `code * 2^-149`, and denormals cost nothing
// in a fused multiply-add. Weights are scaled by 2^126, so a weighted sum is in units of 2^-23 and
// no sample ever passes through the slow conversion unit.
DEVICE float weigh(u32 code, float weight, float sum) { return fused(as_float(code), weight, sum); }

template <int WORDS> DEVICE void read_row(const Channel &channel, u64 at, Row<WORDS> &row) {
  auto &word = row.word;
  const u32 bytes = channel.cell_bytes;
  if (channel.access == 16) {
    UNROLL for (int i = 0; i + 4 <= WORDS; i += 4) if (i * 4 < (int)bytes) {
      u32x4 v = load<u32x4>(at + i * 4);
      word[i] = v.x, word[i + 1] = v.y, word[i + 2] = v.z, word[i + 3] = v.w;
    }
  } else if (channel.access == 8) {
    UNROLL for (int i = 0; i < 6 && i < WORDS; i += 2) if (i * 4 < (int)bytes) {
      u32x2 v = load<u32x2>(at + i * 4);
      word[i] = v.x, word[i + 1] = v.y;
    }
  } else if (channel.access == 4) {
    UNROLL for (int i = 0; i < 9 && i < WORDS; i++) if (i * 4 < (int)bytes) word[i] = load<u32>(at + i * 4);
  } else if (channel.access == 2) {
    word[0] = load<u16>(at);
    if (bytes == 6) word[0] |= (u32)load<u16>(at + 2) << 16, word[1] = load<u16>(at + 4);
  } else {
    word[0] = load<u8>(at);
    if (bytes == 3) word[0] |= load<u8>(at + 1) << 8 | load<u8>(at + 2) << 16;
  }
}

// The codes of sample (x, y), for the channels that have a bit in `members`. `WRITTEN` says that the
// frame is also this launch's output, or the one's that it overlaps.
template <bool WRITTEN = false>
DEVICE u32x4 read_sample(const Packing &packing, u32 members, bool misaligned, const Rows (&rows)[CHANNELS], u32 x, u32 y) {
  u32x4 codes = {};
  u32 unit = 0;
  bool loaded = false;
  UNROLL for (int c = 0; c < CHANNELS; c++) {
    const Channel &channel = packing.channel[c];
    loaded = loaded && shares_unit(packing, c);
    if (!(members >> c & 1)) continue;
    const u64 at = rows[c].at(unit_offset(packing, c, x), y);
    if (!loaded && !misaligned) {
      unit = load_unit<WRITTEN>(channel, at);
    } else if (!loaded) {
      unit = fetch<u8, WRITTEN>(at);
      if (channel.unit > 1) unit |= (u32)fetch<u8, WRITTEN>(at + 1) << 8;
      if (channel.unit > 2) unit |= (u32)fetch<u8, WRITTEN>(at + 2) << 16 | (u32)fetch<u8, WRITTEN>(at + 3) << 24;
    }
    loaded = true;
    codes[c] = sample_in_unit(packing, c, unit, x);
  }
  return codes;
}

// The codes of two by two samples, by rows.
struct Quad {
  u32x4 at[2][2];
};

// Through each channel's texture: the quad whose centre is (x, y), where sample i spans i to i + 1. A texel is all that
// lies from one of the channel's samples to the next, in components of 8 or 16 bits.
DEVICE Quad gather_quad(const Packing &packing, u32 members, const u64 (&textures)[CHANNELS], float x, float y) {
  Quad quad = {};
  // With three bytes to a pixel a texel is a byte, so that three gathers have two pixels of two rows.
  if (packing.channel[0].step == 24) {
    u32 bytes[2][6];
    UNROLL for (int n = 0; n < 6; n += 2) {
      const u32x4 texels = texture_gather<0>(textures[0], fused(x, 3, n - 2), y);
      bytes[0][n] = texels.w, bytes[0][n + 1] = texels.z, bytes[1][n] = texels.x, bytes[1][n + 1] = texels.y;
    }
    UNROLL for (int n = 0; n < 4; n++) UNROLL for (int c = 0; c < 3; c++) {
      const u32 *pixel = bytes[n / 2] + n % 2 * 3, offset = packing.channel[c].offset;
      quad.at[n / 2][n % 2][c] = c == 1 ? pixel[1] : offset ? pixel[2] : pixel[0];
    }
    return quad;
  }
  UNROLL for (int c = 0; c < CHANNELS; c++) {
    if (!(members >> c & 1)) continue;
    const Channel &channel = packing.channel[c];
    const u32 bits = channel.depth == 8 ? 8 : 16, component = channel.offset >> (channel.depth == 8 ? 3 : 4);
    u32x4 texels = component == 0   ? texture_gather<0>(textures[c], x, y)
                   : component == 1 ? texture_gather<1>(textures[c], x, y)
                   : component == 2 ? texture_gather<2>(textures[c], x, y)
                                    : texture_gather<3>(textures[c], x, y);
    if (channel.depth != bits || is_big_endian(channel))
      UNROLL for (int n = 0; n < 4; n++) texels[n] = extract(channel, texels[n], channel.offset % 16);
    quad.at[0][0][c] = texels.w, quad.at[0][1][c] = texels.z, quad.at[1][0][c] = texels.x, quad.at[1][1][c] = texels.y;
  }
  return quad;
}
