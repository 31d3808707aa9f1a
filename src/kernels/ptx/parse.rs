// SPDX-License-Identifier: MPL-2.0
//! Reads the PTX that clang writes, one statement to a line, into basic blocks.

use std::collections::{HashMap, HashSet};

use super::syntax;

/// The address that a function's local arrays are taken to start at.
pub const DEPOT: u64 = 0x7f00_0000_0000_0000;

#[derive(Debug, Clone, Copy)]
pub enum Value {
    /// With the offset that an address adds to it.
    Register(usize, i64),
    Number(u64),
    Constant(usize),
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct Operand<'a> {
    pub text: &'a str,
    pub value: Value,
}

impl Operand<'_> {
    pub fn register(&self) -> Option<usize> {
        match self.value {
            Value::Register(register, _) => Some(register),
            _ => None,
        }
    }
}

pub struct Statement<'a> {
    pub text: &'a str,
    pub operation: &'a str,
    /// Vectors are flattened. The first `results` are written.
    pub operands: Vec<Operand<'a>>,
    pub results: usize,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub predicate: usize,
    pub negated: bool,
    pub target: usize,
}

#[derive(Default)]
pub struct Block<'a> {
    pub statements: Vec<Statement<'a>>,
    pub branch: Option<Branch>,
    /// Where it goes if it does not branch; `None` returns.
    pub next: Option<usize>,
}

impl Block<'_> {
    fn successors(&self) -> impl Iterator<Item = usize> {
        self.branch.map(|branch| branch.target).into_iter().chain(self.next)
    }
}

pub struct Register<'a> {
    pub name: &'a str,
    pub writes: usize,
    /// The place in `order` of the last block that writes it.
    pub last_write: usize,
}

#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a str,
    /// The signature and the register declarations.
    pub head: String,
    pub blocks: Vec<Block<'a>>,
    pub registers: Vec<Register<'a>>,
    /// Reverse post-order: a block comes after all that lead to it, except round a loop.
    pub order: Vec<usize>,
    /// For each block that starts a loop, the blocks in it.
    pub loops: HashMap<usize, HashSet<usize>>,
}

fn unknown(line: &str) -> String {
    format!("`{line}` is not syntax that the specialiser knows")
}

struct Reader<'a> {
    function: Function<'a>,
    numbers: HashMap<&'a str, usize>,
}

impl<'a> Reader<'a> {
    fn register(&mut self, name: &'a str) -> usize {
        let registers = &mut self.function.registers;
        *self.numbers.entry(name).or_insert_with(|| {
            registers.push(Register { name, writes: 0, last_write: 0 });
            registers.len() - 1
        })
    }

    fn operand(&mut self, text: &'a str) -> Option<Operand<'a>> {
        let text = text.trim_matches([' ', '\t', '[', ']', '{', '}', ';']);
        let (base, offset) = text.split_once('+').unwrap_or((text, "0"));
        let value = match (offset.parse(), base.strip_prefix("SPEC_").map(str::parse)) {
            (Ok(offset), _) if syntax::is_register(base) => Value::Register(self.register(base), offset),
            (Ok(offset), _) if base.starts_with("__local_depot") => Value::Number(DEPOT.wrapping_add_signed(offset)),
            (_, Some(Ok(index))) => Value::Constant(index),
            (Ok(_), _) if syntax::is_opaque(base) => Value::Other,
            _ => Value::Number(text.parse::<i128>().ok()? as u64),
        };
        Some(Operand { text, value })
    }

    fn statement(&mut self, text: &'a str) -> Option<Statement<'a>> {
        if syntax::is_verbatim(text) {
            return Some(Statement { text, operation: text, operands: Vec::new(), results: 0 });
        }
        let (operation, rest) = text.split_once([' ', '\t']).filter(|(name, _)| syntax::is_instruction(name))?;
        let operands = rest.split(',').map(|part| self.operand(part)).collect::<Option<_>>()?;
        let rest = rest.trim_start();
        let results = match rest.split_once('}') {
            _ if operation.starts_with("bar") => 0,
            Some((vector, _)) if rest.starts_with('{') => vector.split(',').count(),
            _ => usize::from(rest.starts_with('%')),
        };
        Some(Statement { text, operation, operands, results })
    }

    fn body(&mut self, lines: &mut impl Iterator<Item = &'a str>) -> Result<(), String> {
        let (mut labels, mut jumps, mut depth) = (HashMap::new(), Vec::new(), 0);
        let mut block = Block::default();
        for line in lines {
            let index = self.function.blocks.len();
            let mut next = Some(index + 1);
            depth += i32::from(line.starts_with('{')) - i32::from(line.starts_with('}'));
            let mut words = line.split([' ', '\t', ';']).filter(|word| !word.is_empty());
            match words.next().unwrap_or_default() {
                _ if depth < 0 => break,
                ".local" => continue,
                ".reg" if depth == 0 => {
                    self.function.head.extend([line, "\n"]);
                    continue;
                }
                "ret" => next = None,
                "bra" | "bra.uni" => jumps.push((index, words.next_back(), None)),
                word if word.starts_with('@') => {
                    if !words.next().is_some_and(|operation| operation.starts_with("bra")) {
                        return Err(unknown(line));
                    }
                    let guard = (self.register(word.trim_start_matches(['@', '!'])), word.contains('!'));
                    jumps.push((index, words.next_back(), Some(guard)));
                }
                word if word.ends_with(':') => drop(labels.insert(word.trim_end_matches(':'), index + 1)),
                _ => {
                    block.statements.push(self.statement(line).ok_or_else(|| unknown(line))?);
                    continue;
                }
            }
            self.function.blocks.push(Block { next, ..std::mem::take(&mut block) });
        }
        self.function.blocks.push(block);

        for (index, label, guard) in jumps {
            let &target = label.and_then(|label| labels.get(label)).ok_or(format!("the label {label:?} is missing"))?;
            let block = &mut self.function.blocks[index];
            match guard {
                Some((predicate, negated)) => block.branch = Some(Branch { predicate, negated, target }),
                None => block.next = Some(target),
            }
        }
        Ok(())
    }
}

impl Function<'_> {
    fn analyse(&mut self) {
        let mut seen = vec![false; self.blocks.len()];
        let mut path = vec![0];
        seen[0] = true;
        while let Some(&index) = path.last() {
            match self.blocks[index].successors().find(|&successor| !seen[successor]) {
                Some(successor) => {
                    seen[successor] = true;
                    path.push(successor);
                }
                None => self.order.extend(path.pop()),
            }
        }
        self.order.reverse();

        seen.fill(false);
        let (mut predecessors, mut back_edges) = (vec![Vec::new(); seen.len()], Vec::new());
        for (place, &index) in self.order.iter().enumerate() {
            let block = &self.blocks[index];
            seen[index] = true;
            for successor in block.successors() {
                predecessors[successor].push(index);
                back_edges.extend(seen[successor].then_some((index, successor)));
            }
            let results = block.statements.iter().flat_map(|statement| &statement.operands[..statement.results]);
            for register in results.filter_map(Operand::register) {
                self.registers[register].writes += 1;
                self.registers[register].last_write = place;
            }
        }

        for (latch, header) in back_edges {
            let (body, mut pending) = (self.loops.entry(header).or_insert([header].into()), vec![latch]);
            while let Some(index) = pending.pop() {
                if body.insert(index) {
                    pending.extend(&predecessors[index]);
                }
            }
        }
    }
}

/// What lies outside the functions, and the functions.
pub fn module(text: &str) -> Result<(String, Vec<Function<'_>>), String> {
    let code = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code).trim());
    let mut lines = code.filter(|line| !line.is_empty());
    let (mut preamble, mut functions) = (String::new(), Vec::new());
    while let Some(line) = lines.next() {
        if !line.contains(".func") && !line.contains(".entry") {
            if !syntax::is_preamble(line) {
                return Err(unknown(line));
            }
            preamble.extend([line, "\n"]);
            continue;
        }
        let mut reader = Reader { function: Function::default(), numbers: HashMap::new() };
        reader.function.name = line.trim_end_matches('(').rsplit(' ').next().unwrap_or_default();
        let mut last = line;
        while !matches!(last, "{" | ";") {
            reader.function.head.extend([last, "\n"]);
            last = lines.next().ok_or("a signature does not end")?;
            if !syntax::is_in_signature(last) {
                return Err(unknown(last));
            }
        }
        // Callees are written ahead of the kernel, so they need no prototypes.
        if last == ";" {
            continue;
        }
        reader.function.head.push_str("{\n");
        reader.body(&mut lines)?;
        reader.function.analyse();
        functions.push(reader.function);
    }
    Ok((preamble, functions))
}
