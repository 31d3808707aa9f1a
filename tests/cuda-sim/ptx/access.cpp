// SPDX-License-Identifier: MPL-2.0
// The instructions that reach memory and textures, under the same checks as a kernel's source.
#include "program.h"

#include <algorithm>
#include <cstring>

namespace cusim::ptx {
namespace {

// Where shared and local memory lie among generic addresses: above the host's, and below the devices'.
constexpr u64 WINDOW = 1ull << 32, SHARED_WINDOW = 1ull << 52, LOCAL_WINDOW = 1ull << 53;

u64 window_of(Space space) { return space == Space::Shared ? SHARED_WINDOW : space == Space::Local ? LOCAL_WINDOW : 0; }

template <u32 Size, bool Write> u8 *locate(Thread &thread, Space space, u64 address) {
  if (space == Space::Generic) {
    space = address - SHARED_WINDOW < WINDOW ? Space::Shared : address - LOCAL_WINDOW < WINDOW ? Space::Local : Space::Global;
    address -= window_of(space);
  }
  if (space == Space::Global) return global<Size, Write>(address);
  if (space == Space::Shared) return shared<Size>(u32(address) - SHARED_ORIGIN);
  const u64 at = u32(address);
  if (at % Size == 0 && at >= FRAME_ORIGIN && at - FRAME_ORIGIN + Size <= thread.frame.size()) return &thread.frame[at - FRAME_ORIGIN];
  if (at % Size == 0 && !Write && space == Space::Param && at + Size <= thread.program.params_size)
    return const_cast<u8 *>(thread.params) + at;
  fault(at % Size ? MISALIGNED_ADDRESS : ILLEGAL_ADDRESS, "%u bytes at %llu of the parameters or of local memory", Size, at);
  static u8 scratch[Size];
  return scratch;
}

template <bool Write> u8 *locate(Thread &thread, const Instruction &i, int operand) {
  const u64 address = thread.at(i, operand) + i.offset;
  switch (i.type.bits / 8 * i.lanes) {
  case 1: return locate<1, Write>(thread, i.space, address);
  case 2: return locate<2, Write>(thread, i.space, address);
  case 4: return locate<4, Write>(thread, i.space, address);
  case 8: return locate<8, Write>(thread, i.space, address);
  default: return locate<16, Write>(thread, i.space, address);
  }
}

Wide read(const u8 *bytes, Type type) {
  u64 raw = 0;
  memcpy(&raw, bytes, type.bits / 8);
  return type.integer(raw);
}

void load(Thread &thread, const Instruction &i) {
  const u8 *bytes = locate<false>(thread, i, i.lanes);
  for (int lane = 0; lane < i.lanes; lane++) thread.at(i, lane) = read(bytes + lane * i.type.bits / 8, i.type);
}

void store(Thread &thread, const Instruction &i) {
  u8 *bytes = locate<true>(thread, i, 0);
  for (int lane = 0; lane < i.lanes; lane++) memcpy(bytes + lane * i.type.bits / 8, &thread.at(i, lane + 1), i.type.bits / 8);
}

// `red` has an address and a value, and `atom` has a result before those.
template <class Combine> void update(Thread &thread, const Instruction &i, Combine combine) {
  u8 *bytes = locate<true>(thread, i, i.count - 2);
  const Wide before = read(bytes, i.type), after = combine(before, i.type.integer(thread.at(i, i.count - 1)));
  memcpy(bytes, &after, i.type.bits / 8);
  if (i.count == 3) thread.at(i, 0) = before;
}

Handler atomic(std::string_view operation) {
#define UPDATE(name, result) \
  if (operation == name) return [](Thread &thread, const Instruction &i) { update(thread, i, [](Wide a, Wide b) { return result; }); }
  UPDATE("add", a + b);
  UPDATE("min", std::min(a, b));
  UPDATE("max", std::max(a, b));
  UPDATE("and", a & b);
  UPDATE("or", a | b);
  UPDATE("xor", a ^ b);
  return nullptr;
}

// The operands are four results, the texture, its coordinates and perhaps an offset in texels. The results are the
// texture's own bits, whichever type the instruction names. `Component` is -1 for `tex`.
template <int Component> void fetch(Thread &thread, const Instruction &i) {
  auto coordinate = [&](int axis) {
    const u32 raw = thread.at(i, 5 + axis);
    const float at = i.source.kind == 'f' ? bit_cast<float>(raw) : int(raw) + 0.5f;
    return i.count == 9 ? at + int(thread.at(i, 7 + axis)) : at;
  };
  u32 texels[4];
  if (Component < 0) texture_fetch(thread.at(i, 4), coordinate(0), coordinate(1), texels);
  else texture_gather(thread.at(i, 4), Component, coordinate(0), coordinate(1), texels);
  for (int lane = 0; lane < 4; lane++) thread.at(i, lane) = texels[lane];
}

Handler texture(const Instruction &i, std::string_view name) {
  if (i.lanes != 4 || i.type.bits != 32 || i.source.bits != 32) return nullptr;
  if (name == "tex.2d") return fetch<-1>;
  if (i.source.kind != 'f') return nullptr;
  return name == "tld4.r.2d" ? fetch<0> : name == "tld4.g.2d" ? fetch<1> : name == "tld4.b.2d" ? fetch<2> : name == "tld4.a.2d" ? fetch<3> : nullptr;
}

} // namespace

Handler access(const Instruction &i, std::string_view name, std::string_view shape) {
  if (name == "prefetch.L2" && shape == "a") return [](Thread &, const Instruction &) {};
  if (i.type.bits < 8 || i.type.bits * i.lanes > 128) return nullptr;
  if (shape == "4t" || shape == "4t2") return texture(i, name);
  if (shape == "rr" && i.space != Space::Param) {
    if (name == "cvta") return [](Thread &thread, const Instruction &i) { thread.at(i, 0) = thread.at(i, 1) + window_of(i.space); };
    if (name == "cvta.to") return [](Thread &thread, const Instruction &i) { thread.at(i, 0) = thread.at(i, 1) - window_of(i.space); };
  }
  const char data = i.lanes == 1 ? 'r' : '0' + i.lanes;
  if ((name == "ld" || name == "ld.nc" || name == "ld.volatile") && shape == std::string{data, 'a'}) return load;
  if ((name == "st" || name == "st.volatile") && shape == std::string{'a', data}) return store;
  if (i.type.kind == 'f' || i.lanes > 1) return nullptr;
  if (name.substr(0, 4) == "red." && shape == "ar") return atomic(name.substr(4));
  if (name.substr(0, 5) == "atom." && shape == "rar") return atomic(name.substr(5));
  return nullptr;
}

} // namespace cusim::ptx
