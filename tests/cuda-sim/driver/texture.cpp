// SPDX-License-Identifier: MPL-2.0
// Texture objects over pitched memory, and the texture unit.
#include "launch.h"
#include "memory.h"

#include <algorithm>
#include <cmath>

namespace cusim {
namespace {

constexpr u64 PITCH_ALIGNMENT = 32, MAX_WIDTH = 131072, MAX_HEIGHT = 65000, MAX_PITCH = 2097120;
constexpr u32 ADDRESS_CLAMP = 1, FILTER_LINEAR = 1, FLAG_NO_TRILINEAR_OPTIMISATION = 0x20;

struct View {
  Handle handle;
  const u8 *data;
  u64 pitch;
  int width, height;
  f32x4 (*sample)(const View &, float x, float y);
};

struct Texture : Object {
  static constexpr auto NOUN = "texture";
  View view;
  Address base;
  u64 allocation_id;
};

template <class T, int Channels> f32x4 texel(const View &view, int x, int y) {
  const T *row = reinterpret_cast<const T *>(view.data + std::clamp(y, 0, view.height - 1) * view.pitch);
  const T *first = row + std::clamp(x, 0, view.width - 1) * Channels;
  f32x4 value = {};
  for (int i = 0; i < Channels; i++) value[i] = first[i];
  return value;
}

// In 256ths of a texel. NaN counts as far outside, and so is clamped.
int fixed(float x) { return int(std::floor(std::fmin(std::fmax(x, -1.0f), float(MAX_WIDTH)) * 256)); }

template <class T, int Channels, bool Linear> f32x4 sample(const View &view, float x, float y) {
  constexpr float FULL_SCALE = T(~0);
  if (!Linear) return texel<T, Channels>(view, fixed(x) >> 8, fixed(y) >> 8) / FULL_SCALE;
  constexpr float TO_CENTRE_AND_ROUND = -0.5f + 0.5f / 256;
  int u = fixed(x + TO_CENTRE_AND_ROUND), v = fixed(y + TO_CENTRE_AND_ROUND);
  float a = (u & 255) / 256.0f, b = (v & 255) / 256.0f;
  auto row = [&](int j) { return texel<T, Channels>(view, u >> 8, j) * (1 - a) + texel<T, Channels>(view, (u >> 8) + 1, j) * a; };
  return (row(v >> 8) * (1 - b) + row((v >> 8) + 1) * b) / FULL_SCALE;
}

template <class T, bool Linear> auto sampler(u32 channels) {
  return channels == 1 ? sample<T, 1, Linear> : channels == 2 ? sample<T, 2, Linear> : sample<T, 4, Linear>;
}

template <class T> auto sampler(u32 channels, bool linear) {
  return linear ? sampler<T, true>(channels) : sampler<T, false>(channels);
}

// The textures that the running launch has been seen to have a right to.
View bound[32];

bool bind(Handle handle, View &view) {
  auto texture = find<Texture>(handle);
  if (!texture || texture->context != launch_context().handle) {
    fault(ILLEGAL_ADDRESS, "%#llx is not a live texture of this context", handle);
    return false;
  }
  const Allocation *allocation = allocation_at(texture->base);
  if (!allocation || allocation->id != texture->allocation_id || !allocation->bytes(texture->base) ||
      !allocation->reachable(launch_context(), false)) {
    fault(ILLEGAL_ADDRESS, "the memory of texture %#llx is freed or out of reach", handle);
    return false;
  }
  view = texture->view;
  view.data = allocation->bytes(texture->base);
  return true;
}

} // namespace

void forget_textures() { std::fill(std::begin(bound), std::end(bound), View{}); }

f32x4 fetch(Handle handle, float x, float y) {
  View &view = bound[handle / 16 % std::size(bound)];
  if ((view.handle != handle || !handle) && !bind(handle, view)) return f32x4{};
  return view.sample(view, x, y);
}

API Result cuTexObjectCreate(Handle *out, const ResourceDesc *resource, const TextureDesc *sampling, const void *view) {
  return call(__func__, WORK, [&] {
    const ResourceDesc &r = deref(resource);
    const TextureDesc &s = deref(sampling);
    if (r.type != RESOURCE_PITCH_2D || (r.format != UINT8 && r.format != UINT16) || view)
      refuse(NOT_SUPPORTED, "only pitched 2D textures of u8 or u16 are simulated");
    // With unnormalised coordinates, wrap (0) means clamp too.
    if (s.flags & ~FLAG_NO_TRILINEAR_OPTIMISATION || s.address_mode[0] > ADDRESS_CLAMP || s.address_mode[1] > ADDRESS_CLAMP)
      refuse(NOT_SUPPORTED, "only clamped, unnormalised coordinates and normalised reads are simulated");
    require(out && s.filter_mode <= FILTER_LINEAR, "null result or unknown filter mode %u", s.filter_mode);
    require(r.channels == 1 || r.channels == 2 || r.channels == 4, "%u channels", r.channels);
    require(r.width && r.width <= MAX_WIDTH && r.height && r.height <= MAX_HEIGHT, "a size of %llux%llu", r.width, r.height);
    require(r.base % ALIGNMENT == 0, "the base %#llx is not a multiple of %llu", r.base, ALIGNMENT);
    require(r.pitch % PITCH_ALIGNMENT == 0, "the pitch %llu is not a multiple of %llu", r.pitch, PITCH_ALIGNMENT);
    u64 row_bytes = r.width * r.channels * (r.format == UINT8 ? 1 : 2);
    require(row_bytes <= r.pitch && r.pitch <= MAX_PITCH, "a pitch of %llu for rows of %llu bytes", r.pitch, row_bytes);
    u64 id = allocation_holding(r.base, (r.height - 1) * r.pitch + row_bytes, INVALID_VALUE).id;

    auto texture = create<Texture>("texture", current_handle());
    bool linear = s.filter_mode == FILTER_LINEAR;
    auto sample = r.format == UINT8 ? sampler<u8>(r.channels, linear) : sampler<u16>(r.channels, linear);
    texture->view = {texture->handle, nullptr, r.pitch, int(r.width), int(r.height), sample};
    texture->base = r.base;
    texture->allocation_id = id;
    *out = texture->handle;
  });
}

API Result cuTexObjectDestroy(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    require(get<Texture>(handle, INVALID_VALUE)->context == current_handle(), "the texture is not of the current context");
    objects.erase(handle);
  });
}

} // namespace cusim
