// SPDX-License-Identifier: MPL-2.0
// The instructions that work on registers alone. Those that PTX calls approximate are computed as shim/device.cuh computes them.
#include "program.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace cusim::ptx {
namespace {

using Bits = unsigned __int128;

struct Operation {
  std::string_view name;
  size_t inputs;
  Handler run;
};

// Operands are read, and results written, while it lives: that keeps the compiler from moving the arithmetic out.
struct Rounding {
  int mode;
  explicit Rounding(const Instruction &instruction) : mode(instruction.rounding) { mode && fesetround(mode); }
  ~Rounding() { mode && fesetround(FE_TONEAREST); }
};

Bits mask(u32 bits) { return (Bits(1) << bits) - 1; }
int highest_bit(u64 bits) { return bits ? 63 - __builtin_clzll(bits) : -1; }

u64 permute(u64 pair, u32 selector) {
  u64 result = 0;
  for (int i = 0; i < 4; i++, selector >>= 4) {
    u8 byte = pair >> 8 * (selector & 7);
    result |= u64(selector & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * i;
  }
  return result;
}

Wide extract(Type type, Wide value, u32 start, u32 length) {
  if (!length) return 0;
  return Type{type.kind, u8(std::min<u32>(length, type.bits))}.integer(value >> std::min<u32>(start, type.bits));
}

Wide insert(Wide field, Wide into, u32 start, u32 length) {
  if (start >= 64) return into;
  Bits place = mask(std::min(length, 64u)) << start;
  return (into & ~place) | (Bits(field) << start & place);
}

// a, b and c are the inputs as the instruction's type, which has `bits` bits. `raw(n)` is an input that has another type.
#define INTEGER(name, inputs, result)                                                                         \
  {name, inputs, [](Thread &thread, const Instruction &i) {                                                   \
     [[maybe_unused]] auto raw = [&](int operand) { return thread.at(i, operand); };                          \
     [[maybe_unused]] const Wide a = i.type.integer(raw(1)), b = i.type.integer(raw(2)), c = i.type.integer(raw(3)); \
     [[maybe_unused]] const u32 bits = i.type.bits;                                                           \
     thread.at(i, 0) = u64(result);                                                                           \
   }}

const Operation INTEGERS[] = {
    INTEGER("add", 2, a + b),
    INTEGER("sub", 2, a - b),
    INTEGER("mul.lo", 2, Bits(a) * b),
    INTEGER("mul.wide", 2, Bits(a) * b),
    INTEGER("mul.hi", 2, Bits(a) * b >> bits),
    INTEGER("mad.lo", 3, Bits(a) * b + c),
    INTEGER("mad.wide", 3, Bits(a) * b + raw(3)),
    INTEGER("mad.hi", 3, (Bits(a) * b >> bits) + c),
    INTEGER("div", 2, b ? a / b : -1),
    INTEGER("rem", 2, b ? a % b : -1),
    INTEGER("abs", 1, a < 0 ? -a : a),
    INTEGER("neg", 1, -a),
    INTEGER("min", 2, std::min(a, b)),
    INTEGER("max", 2, std::max(a, b)),
    INTEGER("and", 2, a & b),
    INTEGER("or", 2, a | b),
    INTEGER("xor", 2, a ^ b),
    INTEGER("not", 1, ~a),
    INTEGER("shl", 2, Bits(a) << std::min(u32(raw(2)), bits)),
    INTEGER("shr", 2, a >> std::min(u32(raw(2)), bits)),
    INTEGER("shf.l.wrap", 3, (b << 32 | a) << (c & 31) >> 32),
    INTEGER("shf.r.wrap", 3, (b << 32 | a) >> (c & 31)),
    INTEGER("shf.l.clamp", 3, (b << 32 | a) << std::min<Wide>(c, 32) >> 32),
    INTEGER("shf.r.clamp", 3, (b << 32 | a) >> std::min<Wide>(c, 32)),
    INTEGER("popc", 1, __builtin_popcountll(a)),
    INTEGER("clz", 1, bits - 1 - highest_bit(a)),
    INTEGER("bfind", 1, highest_bit(a < 0 ? ~a : a)),
    INTEGER("brev", 1, __builtin_bitreverse64(a) >> (64 - bits)),
    INTEGER("bfe", 3, extract(i.type, a, u8(raw(2)), u8(raw(3)))),
    INTEGER("bfi", 4, insert(a, b, u8(raw(3)), u8(raw(4)))),
    INTEGER("prmt", 3, permute(b << 32 | a, c)),
    INTEGER("setp.eq", 2, a == b),
    INTEGER("setp.ne", 2, a != b),
    INTEGER("setp.lt", 2, a < b),
    INTEGER("setp.le", 2, a <= b),
    INTEGER("setp.gt", 2, a > b),
    INTEGER("setp.ge", 2, a >= b),
};

float flushed(const Instruction &i, float x) { return i.flushes && std::fabs(x) < 0x1p-126f ? std::copysign(0.f, x) : x; }
template <class Real> Real saturated(const Instruction &i, Real x) { return !i.saturates ? x : x > 0 ? std::min<Real>(x, 1) : 0; }

float as_float(const Instruction &i, u64 raw) { return flushed(i, bit_cast<float>(u32(raw))); }
u64 encoded(const Instruction &, bool x) { return x; }
u64 encoded(const Instruction &i, float x) { return bit_cast<u32>(saturated(i, flushed(i, x))); }
u64 encoded(const Instruction &i, double x) { return bit_cast<u64>(saturated(i, x)); }

template <class Formula> void real(Thread &thread, const Instruction &i, Formula formula) {
  Rounding rounding(i);
  auto apply = [&](auto read) { return encoded(i, formula(read(thread.at(i, 1)), read(thread.at(i, 2)), read(thread.at(i, 3)))); };
  thread.at(i, 0) = i.type.bits == 32 ? apply([&](u64 raw) { return as_float(i, raw); }) : apply(bit_cast<double, u64>);
}

#define REAL(name, inputs, result)                                                                            \
  {name, inputs, [](Thread &thread, const Instruction &i) {                                                   \
     real(thread, i, [](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) { return result; });        \
   }}

const Operation REALS[] = {
    REAL("add", 2, a + b),
    REAL("sub", 2, a - b),
    REAL("mul", 2, a * b),
    REAL("fma", 3, std::fma(a, b, c)),
    REAL("mad", 3, std::fma(a, b, c)),
    REAL("div", 2, a / b),
    REAL("div.approx", 2, a / b),
    REAL("div.full", 2, a / b),
    REAL("rcp", 1, 1 / a),
    REAL("rcp.approx", 1, 1 / a),
    REAL("sqrt", 1, std::sqrt(a)),
    REAL("sqrt.approx", 1, std::sqrt(a)),
    REAL("rsqrt.approx", 1, 1 / std::sqrt(a)),
    REAL("ex2.approx", 1, std::exp2(a)),
    REAL("lg2.approx", 1, std::log2(a)),
    REAL("sin.approx", 1, std::sin(a)),
    REAL("cos.approx", 1, std::cos(a)),
    REAL("abs", 1, std::fabs(a)),
    REAL("neg", 1, -a),
    REAL("copysign", 2, std::copysign(b, a)),
    REAL("min", 2, std::fmin(a, b)),
    REAL("max", 2, std::fmax(a, b)),
    REAL("setp.eq", 2, a == b),
    REAL("setp.ne", 2, a < b || a > b),
    REAL("setp.lt", 2, a < b),
    REAL("setp.le", 2, a <= b),
    REAL("setp.gt", 2, a > b),
    REAL("setp.ge", 2, a >= b),
    REAL("setp.equ", 2, !(a < b || a > b)),
    REAL("setp.neu", 2, a != b),
    REAL("setp.ltu", 2, !(a >= b)),
    REAL("setp.leu", 2, !(a > b)),
    REAL("setp.gtu", 2, !(a <= b)),
    REAL("setp.geu", 2, !(a < b)),
    REAL("setp.num", 2, !std::isunordered(a, b)),
    REAL("setp.nan", 2, std::isunordered(a, b)),
};

Wide clamped(Type type, Wide value) {
  Wide most = mask(type.bits - (type.kind == 's'));
  return std::clamp<Wide>(value, type.kind == 's' ? ~most : 0, most);
}

// Rounds once, whatever it is given.
template <class Number> u64 as_real(const Instruction &i, Number value) {
  if (i.type.bits == 64) return encoded(i, double(value));
  if (i.type.bits == 32) return encoded(i, float(value));
  __fp16 half = saturated(i, float(value));
  return __builtin_bit_cast(u16, half);
}

void convert_integer(Thread &thread, const Instruction &i) {
  Rounding rounding(i);
  Wide value = i.source.integer(thread.at(i, 1));
  if (i.type.kind != 'f') thread.at(i, 0) = i.saturates ? clamped(i.type, value) : i.type.integer(value);
  else thread.at(i, 0) = value < 0 ? as_real(i, i64(value)) : as_real(i, u64(value));
}

void convert_real(Thread &thread, const Instruction &i) {
  Rounding rounding(i);
  const u64 raw = thread.at(i, 1);
  double value = i.source.bits == 64 ? bit_cast<double>(raw) : as_float(i, raw);
  if (i.source.bits == 16) value = float(__builtin_bit_cast(__fp16, u16(raw)));
  if (i.integral) value = std::nearbyint(value);
  if (i.type.kind == 'f') thread.at(i, 0) = as_real(i, value);
  else thread.at(i, 0) = std::isnan(value) ? 0 : clamped(i.type, Wide(std::clamp(value, -0x1p64, 0x1p64)));
}

void pack(Thread &thread, const Instruction &i) {
  u64 packed = 0;
  for (int lane = 0, lanes = i.count - 1, bits = i.type.bits / lanes; lane < lanes; lane++)
    packed |= (thread.at(i, lane + 1) & mask(bits)) << lane * bits;
  thread.at(i, 0) = packed;
}

void unpack(Thread &thread, const Instruction &i) {
  const u64 packed = thread.at(i, i.count - 1);
  for (int lane = 0, lanes = i.count - 1; lane < lanes; lane++) thread.at(i, lane) = packed >> lane * i.type.bits / lanes;
}

template <size_t N> Handler among(const Operation (&operations)[N], std::string_view name, std::string_view shape) {
  for (const Operation &operation : operations)
    if (operation.name == name && shape == std::string_view("rrrrr", operation.inputs + 1)) return operation.run;
  return nullptr;
}

} // namespace

Handler arithmetic(const Instruction &i, std::string_view name, std::string_view shape) {
  if (!i.type.bits || i.lanes > 1 || i.space != Space::Generic) return nullptr;
  if (name == "mov" && shape == "rr") return [](Thread &thread, const Instruction &i) { thread.at(i, 0) = thread.at(i, 1); };
  if (name == "mov") return shape == "r2" || shape == "r4" ? pack : shape == "2r" || shape == "4r" ? unpack : nullptr;
  if (name == "selp" && shape == "rrrr")
    return [](Thread &thread, const Instruction &i) { thread.at(i, 0) = thread.at(i, thread.at(i, 3) & 1 ? 1 : 2); };
  if (name == "cvt" && shape == "rr") {
    if (i.source.kind != 'f') return convert_integer;
    // By way of a float, a double would be rounded twice.
    return i.type.kind == 'f' && i.type.bits == 16 && i.source.bits == 64 ? nullptr : convert_real;
  }
  if (i.type.kind == 'f') return i.type.bits == 16 ? nullptr : among(REALS, name, shape);
  return i.saturates ? nullptr : among(INTEGERS, name, shape);
}

} // namespace cusim::ptx
