// SPDX-License-Identifier: MPL-2.0
// From the text of a module with one kernel to a Program. No function may recurse, so every register and
// variable of every function gets a place of its own.
#include "program.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <unordered_map>
#include <utility>

namespace cusim::ptx {
namespace {

using Word = std::string_view;

// What a register holds before it is written: a NaN as a float and as a double.
constexpr u64 UNSET = 0x7ff80000'7fc00000;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) { return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '.' || c == '%' || c == '_' || c == '$'; }

struct Variable {
  u32 address, size;
};

struct Signature {
  std::vector<Variable> results, parameters;
};

struct Scope {
  std::unordered_map<Word, u32> registers, ranges; // `%r<9>` is the range `%r`, of 9
  std::unordered_map<Word, Variable> variables;
};

struct Labels {
  std::unordered_map<Word, u32> places;
  std::vector<std::pair<u32, Word>> uses;
};

class Parser {
public:
  explicit Parser(const char *text) : rest(text) { advance(); }

  Program module() {
    program.registers.assign(FIRST_FREE, 1);
    scopes.emplace_back();
    while (!word.empty()) {
      statement = word.data();
      if (take(".version") || take(".target")) advance();
      else if (take(".address_size")) expect("64");
      else if (take(".visible") || take(".weak")) continue;
      else if (take(".extern")) dynamic_shared_memory();
      else if (take(".entry")) function(true);
      else if (take(".func")) function(false);
      else unknown();
    }
    if (program.name.empty()) refuse(INVALID_PTX, "the module has no entry");
    resolve(functions);
    return std::move(program);
  }

private:
  const char *rest, *statement = nullptr;
  Word word;
  Program program;
  std::vector<Scope> scopes;
  std::unordered_map<u64, u32> literals;
  std::unordered_map<Word, Signature> signatures;
  Labels labels, functions;

  [[noreturn]] void unknown() {
    refuse(INVALID_PTX, "the PTX interpreter does not know `%.*s`", int(strcspn(statement, ";\n")), statement);
  }

  Word advance() {
    while (!strncmp(rest += strspn(rest, " \t\r\n"), "//", 2)) rest += strcspn(rest, "\n");
    const char *start = rest;
    while (is_in_word(*rest)) rest++;
    if (rest == start && *rest) rest++;
    return std::exchange(word, Word(start, rest - start));
  }

  bool take(Word wanted) { return word == wanted && (advance(), true); }

  void expect(Word wanted) {
    if (!take(wanted)) unknown();
  }

  u64 number() {
    bool negative = take("-");
    if (word.empty() || !is_digit(word[0])) unknown();
    Word digits = advance();
    bool is_float = digits.size() > 2 && digits[0] == '0' && strchr("fFdD", digits[1]);
    char *end;
    u64 value = strtoull(digits.data() + 2 * is_float, &end, is_float ? 16 : 0);
    if (end + (*end == 'U') != digits.data() + digits.size() || (is_float && negative)) unknown();
    return negative ? -value : value;
  }

  u32 new_register(u64 value) {
    program.registers.push_back(value);
    return program.registers.size() - 1;
  }

  u32 literal(u64 value) {
    u32 &known = literals[value];
    return known ? known : known = new_register(value);
  }

  const Variable *variable(Word name) {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
      if (auto found = scope->variables.find(name); found != scope->variables.end()) return &found->second;
    return nullptr;
  }

  // A register, a literal, or the address of a variable.
  u32 scalar() {
    if (word.empty()) unknown();
    if (word == "-" || is_digit(word[0])) return literal(number());
    Word name = advance(), stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (auto found = scope->registers.find(name); found != scope->registers.end()) return found->second;
      auto range = scope->ranges.find(stem);
      if (range != scope->ranges.end() && stem != name && strtoul(name.data() + stem.size(), nullptr, 10) < range->second)
        return scope->registers[name] = new_register(UNSET);
    }
    if (const Variable *found = variable(name)) return literal(found->address);
    if (name == "_") return SINK;
    for (auto [start, first] : {std::pair<Word, u32>{"%tid.", TID}, {"%ntid.", NTID}, {"%ctaid.", CTAID}, {"%nctaid.", NCTAID}})
      if (name.substr(0, name.size() - 1) == start && name.back() >= 'x' && name.back() <= 'z') return first + name.back() - 'x';
    unknown();
  }

  void registers() {
    advance();
    do {
      Word name = advance();
      if (take("<")) scopes.back().ranges[name] = number(), expect(">");
      else scopes.back().registers[name] = new_register(UNSET);
    } while (take(","));
    expect(";");
  }

  // `.align 8 .b8 name[24]`, which gets a place in the frame unless it is given one.
  Variable declaration(const Variable *given = nullptr) {
    if (take(".align")) number();
    if (word.size() < 3 || !is_digit(word[2])) unknown();
    u32 size = atoi(advance().data() + 2) / 8;
    Word name = advance();
    if (take("[")) size *= word == "]" ? 0 : number(), expect("]");
    Variable declared{given ? given->address : FRAME_ORIGIN + program.frame_size, size};
    if (!given) program.frame_size += (size + 15) / 16 * 16;
    return scopes.back().variables[name] = declared;
  }

  void dynamic_shared_memory() {
    const Variable origin{SHARED_ORIGIN, 0};
    expect(".shared"), declaration(&origin), expect(";");
  }

  // A definition keeps the places that its prototype was given.
  std::vector<Variable> parameters(const std::vector<Variable> &earlier) {
    std::vector<Variable> declared;
    if (!take("(")) return declared;
    for (; !take(")"); take(",")) {
      expect(".param");
      declared.push_back(declaration(declared.size() < earlier.size() ? &earlier[declared.size()] : nullptr));
    }
    return declared;
  }

  void function(bool is_kernel) {
    scopes.emplace_back();
    auto results = parameters({});
    Word name = advance();
    Signature &signature = signatures.try_emplace(name, Signature{results, {}}).first->second;
    for (auto &[result, place] : scopes.back().variables) place = signature.results.at(0);
    signature.parameters = parameters(is_kernel ? std::vector<Variable>{{0, 0}} : signature.parameters);
    if (results.size() > 1) unknown();
    if (is_kernel) {
      if (signature.parameters.size() != 1 || !program.name.empty())
        refuse(INVALID_PTX, "the PTX interpreter takes one kernel, with one parameter");
      program.name = name, program.params_size = signature.parameters[0].size, program.entry = program.code.size();
    }
    for (;;) {
      if (take(".minnctapersm") || take(".maxnreg")) number();
      else if (!take(".maxntid")) break;
      else for (program.most_threads = number(); take(",");) program.most_threads *= number();
    }
    if (!take(";")) {
      functions.places[name] = program.code.size();
      expect("{"), block();
      program.code.push_back({leave_function});
      resolve(labels);
    }
    scopes.pop_back();
  }

  void resolve(Labels &named) {
    for (auto [use, name] : named.uses) {
      auto place = named.places.find(name);
      if (place == named.places.end()) refuse(INVALID_PTX, "%.*s is not defined", int(name.size()), name.data());
      program.code[use].target = place->second;
    }
    named = {};
  }

  void block() {
    scopes.emplace_back();
    while (statement = word.data(), !take("}")) {
      if (take("{")) block();
      else if (take(".reg")) registers();
      else if (take(".param") || take(".local")) declaration(), expect(";");
      else if (take(".pragma")) expect("\""), expect("nounroll"), expect("\""), expect(";");
      else if (take("call.uni") || take("call")) call();
      else instruction();
    }
    scopes.pop_back();
  }

  std::vector<Variable> arguments() {
    std::vector<Variable> given;
    for (expect("("); !take(")"); take(",")) {
      const Variable *argument = variable(advance());
      if (!argument) unknown();
      given.push_back(*argument);
    }
    return given;
  }

  void copy(const std::vector<Variable> &to, const std::vector<Variable> &from) {
    if (to.size() != from.size()) unknown();
    for (size_t i = 0; i < to.size(); i++) {
      if (to[i].size != from[i].size || std::min(to[i].address, from[i].address) < FRAME_ORIGIN) unknown();
      u32 *operands = program.code.emplace_back(Instruction{copy_parameter}).operands;
      operands[0] = to[i].address, operands[1] = from[i].address, operands[2] = to[i].size;
    }
  }

  void call() {
    std::vector<Variable> results;
    if (word == "(") results = arguments(), expect(",");
    auto callee = signatures.find(advance());
    if (callee == signatures.end()) unknown();
    copy(callee->second.parameters, take(",") ? arguments() : std::vector<Variable>());
    functions.uses.emplace_back(program.code.size(), callee->first);
    program.code.push_back({call_function});
    copy(results, callee->second.results);
    expect(";");
  }

  void add_scalar(Instruction &to) {
    if (to.count == std::size(to.operands)) unknown();
    to.operands[to.count++] = scalar();
  }

  // Returns its letter for `decode`.
  char add_operand(Instruction &to) {
    if (take("{")) {
      int lanes = 0;
      do add_scalar(to), lanes++;
      while (take(","));
      expect("}");
      return lanes == 1 ? 'r' : '0' + lanes;
    }
    if (!take("[")) return add_scalar(to), 'r';
    add_scalar(to);
    bool is_texture = take(",");
    if (is_texture && add_operand(to) != '2') unknown();
    if (!is_texture && take("+")) to.offset = number();
    expect("]");
    return is_texture ? 't' : 'a';
  }

  void instruction() {
    Instruction parsed;
    if (take("@")) parsed.negated = take("!"), parsed.guard = scalar();
    Word name = advance();
    if (take(":")) {
      if (!labels.places.emplace(name, program.code.size()).second) unknown();
      return;
    }
    if (name == "bra" || name == "bra.uni") {
      parsed.run = jump;
      labels.uses.emplace_back(program.code.size(), advance());
    } else {
      std::string shape;
      if (word != ";") do shape += add_operand(parsed);
        while (take(","));
      if (!decode(parsed, name, shape)) unknown();
    }
    expect(";");
    program.code.push_back(parsed);
  }
};

} // namespace

std::shared_ptr<const Program> parse(const char *text) { return std::make_shared<Program>(Parser(text).module()); }

} // namespace cusim::ptx
