// SPDX-License-Identifier: MPL-2.0
// How samples are packed in a frame. The structures mirror those in abi.rs.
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
DEVICE bool is_chroma(int channel) { return channel == 1 || channel == 2; }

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

DEVICE u32 bit_of(const Packing &packing, int c, u32 x) {
  u32 at = x * packing.channel[c].step + packing.channel[c].offset;
  return packing.triples ? at * 10 + at / 3 * 2 : at;
}

DEVICE u32 extract(const Channel &channel, u32 word, u32 shift) {
  if (channel.depth == 8) return permute(word, 0, 0x4440 + shift / 8);
  return word >> shift & ((1u << channel.depth) - 1);
}

DEVICE u32 load_unit(const Channel &channel, u64 address) {
  if (channel.unit == 1) return load<u8>(address);
  if (channel.unit == 2) return load<u16>(address);
  return load<u32>(address);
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
  return channel.depth == channel.unit * 8 ? unit : extract(channel, unit, bit & (channel.unit * 8 - 1));
}

// An integer's bits, read as a float, are the denormal `code * 2^-149`, and denormals cost nothing
// in a fused multiply-add. Weights are scaled by 2^126, so a weighted sum is in units of 2^-23 and
// no sample ever passes through the slow conversion unit.
DEVICE float weigh(u32 code, float weight, float sum) { return fused(as_float(code), weight, sum); }

// One row of a cell, as the words that it takes in a plane.
template <int WORDS> struct Row {
  u32 word[WORDS];

  DEVICE_METHOD void read(const Channel &channel, u64 at) {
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

  // Writes no more than `room` bytes, so nothing beyond the picture is touched.
  DEVICE_METHOD void write(const Channel &channel, u64 at, int room) const {
    const int bytes = channel.cell_bytes;
    if (room < bytes || channel.access == 0) {
      write_bytes(at, lesser(room, bytes));
    } else if (channel.access == 16) {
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
  DEVICE_METHOD void write_together(const Channel &channel, int lanes, u32 relay, u64 at, bool active) const {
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

  // Shifts the words along, since they cannot be indexed by `b`.
  DEVICE_METHOD void write_bytes(u64 at, int count) const {
    u32 rest[WORDS];
    UNROLL for (int i = 0; i < WORDS; i++) rest[i] = word[i];
    NO_UNROLL for (int b = 0; b < count; b++) {
      store(at + b, (u8)rest[0]);
      UNROLL for (int i = 0; i < WORDS; i++) rest[i] = permute(rest[i], i + 1 < WORDS ? rest[i + 1] : 0, 0x4321);
    }
  }
};
