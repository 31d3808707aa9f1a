// SPDX-License-Identifier: MPL-2.0
// A module's PTX, decoded for the interpreter. It shares nothing with the plugin's specialiser, which it judges.
#pragma once

#include "../driver/launch.h"

#include <string>
#include <string_view>
#include <vector>

namespace cusim::ptx {

// Holds any value of any integer type, signed or not.
using Wide = __int128;

struct Type {
  char kind = 0; // b, u, s, f, or p for a predicate
  u8 bits = 0;

  // A register may hold anything above the bits of the type that it is read as.
  Wide integer(u64 raw) const {
    int spare = 64 - bits;
    return kind == 's' ? Wide(i64(raw << spare) >> spare) : Wide(raw << spare >> spare);
  }
};

enum class Space : u8 { Generic, Global, Shared, Local, Param };

// Local variables and the parameters of calls lie in a thread's frame, at addresses above the kernel's parameter.
constexpr u32 FRAME_ORIGIN = 8192;
// As on Hopper, a kernel's shared memory does not start at 0.
constexpr u32 SHARED_ORIGIN = 1024;

// Literals and special registers are registers too. These come first; the last three are each x, y and z.
enum : u32 { ALWAYS, SINK, TID, NTID = TID + 3, CTAID = NTID + 3, NCTAID = CTAID + 3, FIRST_FREE = NCTAID + 3 };

struct Thread;
struct Instruction;
using Handler = void (*)(Thread &, const Instruction &);

struct Instruction {
  Handler run = nullptr;
  u32 guard = ALWAYS;
  bool negated = false;
  Type type{}, source{}; // the first and the last type in its name
  Space space = Space::Generic;
  u8 lanes = 1, count = 0;
  bool flushes = false, saturates = false, integral = false;
  int rounding = 0; // as fesetround takes it
  int offset = 0;   // of its address
  u32 target = 0;   // of a branch or a call
  u32 operands[9] = {};
};

struct Program {
  std::string name;
  u32 params_size = 0, most_threads = MAX_THREADS, frame_size = 0, entry = 0;
  std::vector<Instruction> code;
  std::vector<u64> registers; // as each thread finds them
};

struct Thread {
  const Program &program;
  const u8 *params;
  std::vector<u64> registers;
  std::vector<u8> frame;
  std::vector<const Instruction *> calls;
  const Instruction *next;
  u32 jumps;

  u64 &at(const Instruction &instruction, int operand) { return registers[instruction.operands[operand]]; }
};

// Refuses, and names, whatever it does not know.
std::shared_ptr<const Program> parse(const char *text);

// Fills in what an instruction's name says. False if it is unknown, or not with operands of this shape: a letter for each,
// `r` for a register or a literal, `2` or `4` for a vector, `a` for an address and `t` for a texture with coordinates.
bool decode(Instruction &instruction, std::string_view name, std::string_view shape);
// Parts of `decode`. The name has lost its types, and the modifiers that an Instruction has fields for.
Handler arithmetic(const Instruction &instruction, std::string_view name, std::string_view shape);
Handler access(const Instruction &instruction, std::string_view name, std::string_view shape);

void jump(Thread &thread, const Instruction &instruction);
void call_function(Thread &thread, const Instruction &instruction);
void leave_function(Thread &thread, const Instruction &instruction);
// Within the frame. The operands are the destination, the source and the size, and are not registers.
void copy_parameter(Thread &thread, const Instruction &instruction);

// Runs the thread that `machine` names.
void run_thread(const Program &program, const Launch &launch, const void *params);

} // namespace cusim::ptx
