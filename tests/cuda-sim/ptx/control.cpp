// SPDX-License-Identifier: MPL-2.0
// Takes an instruction's name apart, and runs a thread through its branches, calls and barriers.
#include "program.h"

#include <algorithm>
#include <cfenv>
#include <cstring>

namespace cusim::ptx {

// Far more than any thread of a right kernel takes.
constexpr u32 MOST_JUMPS = 1 << 24;

void jump(Thread &thread, const Instruction &instruction) {
  if (++thread.jumps > MOST_JUMPS) fault(LAUNCH_TIMEOUT, "a loop that does not end");
  thread.next = has_faulted() ? nullptr : &thread.program.code[instruction.target];
}

void call_function(Thread &thread, const Instruction &instruction) {
  for (const Instruction *outer : thread.calls)
    if (outer->target == instruction.target) fault(ILLEGAL_INSTRUCTION, "the PTX interpreter has no recursion");
  thread.calls.push_back(&instruction);
  jump(thread, instruction);
}

void leave_function(Thread &thread, const Instruction &) {
  thread.next = thread.calls.empty() ? nullptr : thread.calls.back() + 1;
  if (thread.next) thread.calls.pop_back();
}

void copy_parameter(Thread &thread, const Instruction &instruction) {
  const u32 *operands = instruction.operands;
  memcpy(&thread.frame[operands[0] - FRAME_ORIGIN], &thread.frame[operands[1] - FRAME_ORIGIN], operands[2]);
}

static Handler control(std::string_view name, std::string_view shape) {
  if (shape == "r" && (name == "bar.sync" || name == "barrier.sync"))
    return [](Thread &thread, const Instruction &instruction) {
      if (thread.at(instruction, 0)) fault(ILLEGAL_INSTRUCTION, "the PTX interpreter has only barrier 0");
      wait_for_block();
    };
  if (!shape.empty()) return nullptr;
  if (name == "ret") return leave_function;
  if (name == "exit") return [](Thread &thread, const Instruction &) { thread.next = nullptr; };
  if (name == "griddepcontrol.launch_dependents") return [](Thread &, const Instruction &) {};
  if (name == "griddepcontrol.wait") return [](Thread &, const Instruction &) { machine.early = false; };
  return nullptr;
}

// False for a modifier that an Instruction has no field for.
static bool note_modifier(Instruction &instruction, std::string_view word) {
  constexpr std::string_view TYPES[] = {"b8", "b16", "b32", "b64", "u8",  "u16", "u32", "u64",
                                        "s8", "s16", "s32", "s64", "f16", "f32", "f64", "pred"};
  constexpr std::string_view SPACES[] = {"global", "shared", "local", "param"};
  constexpr std::string_view ROUNDINGS[] = {"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"};
  constexpr int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  auto among = [&](const auto &words) {
    auto found = std::find(std::begin(words), std::end(words), word);
    return found == std::end(words) ? -1 : int(found - words);
  };
  if (among(TYPES) >= 0) {
    instruction.source = {word[0], u8(word == "pred" ? 1 : atoi(&word[1]))};
    if (!instruction.type.bits) instruction.type = instruction.source;
  } else if (int space = among(SPACES); space >= 0) {
    instruction.space = Space(space + 1);
  } else if (int rounding = among(ROUNDINGS); rounding >= 0) {
    instruction.rounding = MODES[rounding % 4], instruction.integral = rounding >= 4;
  } else if (word == "v2" || word == "v4") {
    instruction.lanes = word[1] - '0';
  } else if (word == "ftz") {
    instruction.flushes = true;
  } else if (word == "sat") {
    instruction.saturates = true;
  } else {
    return false;
  }
  return true;
}

bool decode(Instruction &instruction, std::string_view name, std::string_view shape) {
  static_assert(FE_TONEAREST == 0, "an Instruction rounds to nearest unless it says otherwise");
  std::string bare(name.substr(0, name.find('.')));
  for (size_t dot = name.find('.'), end; dot != name.npos; dot = end) {
    end = name.find('.', dot + 1);
    std::string_view modifier = name.substr(dot, end - dot);
    if (!note_modifier(instruction, modifier.substr(1))) bare += modifier;
  }
  instruction.run = arithmetic(instruction, bare, shape);
  if (!instruction.run) instruction.run = access(instruction, bare, shape);
  if (!instruction.run) instruction.run = control(bare, shape);
  return instruction.run;
}

void run_thread(const Program &program, const Launch &launch, const void *params) {
  if (has_faulted()) return;
  Thread thread{program, static_cast<const u8 *>(params), program.registers, std::vector<u8>(program.frame_size, 0xff),
                {},      &program.code[program.entry],    0};
  const u32 special[] = {u32(machine.thread_x), u32(machine.thread_y), 0,
                         launch.block_x,        launch.block_y,        1,
                         u32(machine.block_x),  u32(machine.block_y),  u32(machine.block_z),
                         launch.grid_x,         launch.grid_y,         launch.grid_z};
  std::copy(std::begin(special), std::end(special), &thread.registers[TID]);
  while (const Instruction *instruction = thread.next) {
    thread.next++;
    if ((thread.registers[instruction->guard] & 1) != instruction->negated) instruction->run(thread, *instruction);
  }
}

} // namespace cusim::ptx
