// SPDX-License-Identifier: MPL-2.0
// Texture objects over pitched memory, and the fetches that kernels make through them.
#include "launch.h"
#include "memory.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace cusim {
namespace {

struct Texels {
  Format format;
  u32 channels, channel_bytes;
  int width, height;
  u64 pitch;
  bool linear, as_integer;
};

struct Texture : Object {
  static constexpr auto NOUN = "texture object";
  Address base = 0;
  u64 allocation = 0;
  Texels texels{};
};

// A texture that the running launch has been seen to have a right to.
struct Bound : Texels {
  Handle handle;
  const u8 *data;

  u32 at(int x, int y, u32 channel) const {
    x = std::clamp(x, 0, width - 1), y = std::clamp(y, 0, height - 1);
    const u8 *bytes = data + y * pitch + (x * channels + channel) * channel_bytes;
    if (format == FLOAT) return *reinterpret_cast<const u32 *>(bytes);
    if (format == HALF) return bit_cast<u32>(float(*reinterpret_cast<const __fp16 *>(bytes)));
    u32 code = format == UINT8 ? *bytes : *reinterpret_cast<const u16 *>(bytes);
    return as_integer ? code : bit_cast<u32>(code / (format == UINT8 ? 255.f : 65535.f));
  }
};

constexpr u32 BINDINGS = 64;
Bound bindings[2][BINDINGS];

// What a channel that the texture lacks reads as: a NaN, and no sample's code.
constexpr u32 NO_VALUE = ~0u;

const Bound *bind(Handle handle) {
  Bound &bound = bindings[machine.early][handle / 16 % BINDINGS];
  if (handle && bound.handle == handle) return &bound;
  auto texture = find<Texture>(handle);
  const Allocation *allocation = texture ? allocation_at(texture->base) : nullptr;
  if (!texture) {
    fault(ILLEGAL_ADDRESS, "a fetch through %#llx, which is not a live texture object", handle);
  } else if (texture->context != running_context().handle) {
    fault(ILLEGAL_ADDRESS, "a fetch through a texture object of another context");
  } else if (!allocation || allocation->id != texture->allocation) {
    fault(ILLEGAL_ADDRESS, "a fetch through a texture object whose memory at %#llx is gone", texture->base);
  } else if (const u8 *data = global_miss(texture->base, 1, false); !has_faulted()) {
    return &(bound = {texture->texels, handle, data});
  }
  return nullptr;
}

// Far outside any texture, and small enough to count in 256ths. NaN becomes the lower limit.
float limited(float coordinate) { return fminf(fmaxf(coordinate, -0x1p20f), 0x1p20f); }

// The first of the two texels round a coordinate, and the second's weight in 256ths.
struct Between {
  int first, weight;
  explicit Between(float coordinate) {
    int fixed = floor((limited(coordinate) - 0.5) * 256 + 0.5);
    first = fixed >> 8, weight = fixed & 255;
  }
};

} // namespace

void unbind_textures() { memset(bindings, 0, sizeof bindings); }

void texture_fetch(u64 handle, float x, float y, u32 out[4]) {
  std::fill_n(out, 4, NO_VALUE);
  const Bound *texture = bind(handle);
  if (!texture) return;
  if (!texture->linear) {
    for (u32 c = 0; c < texture->channels; c++) out[c] = texture->at(floorf(limited(x)), floorf(limited(y)), c);
    return;
  }
  Between across(x), down(y);
  for (u32 c = 0; c < texture->channels; c++) {
    double sum = 0;
    for (int j = 0; j < 2; j++)
      for (int i = 0; i < 2; i++)
        if (int weight = (i ? across.weight : 256 - across.weight) * (j ? down.weight : 256 - down.weight))
          sum += double(weight) * bit_cast<float>(texture->at(across.first + i, down.first + j, c));
    out[c] = bit_cast<u32>(float(sum / 65536));
  }
}

void texture_gather(u64 handle, int component, float x, float y, u32 out[4]) {
  static const bool wrong = is_without("gather");
  std::fill_n(out, 4, NO_VALUE);
  const Bound *texture = bind(handle);
  if (!texture) return;
  if (u32(component) >= texture->channels)
    return fault(ILLEGAL_INSTRUCTION, "a gather of component %d from a texture with %u", component, texture->channels);
  int left = Between(x).first, top = Between(y).first, right = left + !wrong, bottom = top + !wrong;
  out[0] = texture->at(left, bottom, component);
  out[1] = texture->at(right, bottom, component);
  out[2] = texture->at(right, top, component);
  out[3] = texture->at(left, top, component);
}

static Texels texels_of(const ResourceDesc &resource, const TextureDesc &sampling) {
  constexpr u32 PITCH2D = 3, CLAMP = 1, LINEAR = 1, READ_AS_INTEGER = 1;
  require(resource.type == PITCH2D && !resource.flags, "resource type %u with flags %#x is not pitched memory", resource.type,
          resource.flags);
  const Format format = resource.format;
  const u32 channels = resource.channels, bytes = format == UINT8 ? 1 : format == FLOAT ? 4 : 2;
  require(format == UINT8 || format == UINT16 || format == HALF || format == FLOAT, "texel format %#x", format);
  require(channels == 1 || channels == 2 || channels == 4, "%u channels, not 1, 2 or 4", channels);
  require(resource.width && resource.width <= TEXTURE_WIDTH && resource.height && resource.height <= TEXTURE_HEIGHT,
          "a texture of %llux%llu", resource.width, resource.height);
  require(resource.base % ALIGNMENT == 0, "%#llx is not a multiple of the texture alignment", resource.base);
  require(resource.pitch % TEXTURE_PITCH_ALIGNMENT == 0 && resource.pitch <= TEXTURE_PITCH &&
              resource.pitch >= resource.width * channels * bytes,
          "a pitch of %llu for rows of %llu bytes", resource.pitch, resource.width * channels * bytes);
  require(sampling.address_modes[0] == CLAMP && sampling.address_modes[1] == CLAMP, "an address mode other than clamp");
  require(sampling.filter <= LINEAR && sampling.flags <= READ_AS_INTEGER, "filter %u with flags %#x", sampling.filter,
          sampling.flags);
  const bool as_integer = sampling.flags && (format == UINT8 || format == UINT16);
  require(!(as_integer && sampling.filter == LINEAR), "a linear filter on texels that are read as integers");
  return {format, channels, bytes, int(resource.width), int(resource.height), resource.pitch, sampling.filter == LINEAR, as_integer};
}

API Result cuTexObjectCreate(Handle *out, const ResourceDesc *resource, const TextureDesc *sampling, const void *view) {
  return call(__func__, WORK, [&] {
    require(out && !view, "a null result, or a view, which only arrays have");
    Texels texels = texels_of(deref(resource), deref(sampling));
    u64 extent = (texels.height - 1) * texels.pitch + texels.width * texels.channels * texels.channel_bytes;
    u64 allocation = allocation_holding(resource->base, extent, INVALID_VALUE).id;
    auto texture = create<Texture>("texture", current_handle());
    texture->base = resource->base;
    texture->allocation = allocation;
    texture->texels = texels;
    *out = texture->handle;
  });
}

// It waits for nothing, so queued work that still needs the object faults when it runs.
API Result cuTexObjectDestroy(Handle handle) {
  return call(__func__, IN_CONTEXT | RELEASE, [&] {
    require(get<Texture>(handle, INVALID_VALUE)->context == current_handle(), "the texture object is not of the current context");
    objects.erase(handle);
  });
}

} // namespace cusim
