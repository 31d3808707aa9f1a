// SPDX-License-Identifier: MPL-2.0
//! Reads the PTX that clang writes, one statement to a line, into basic blocks.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::evaluate::Type;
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

/// An instruction's first word, which is taken apart once however often it stands.
#[derive(Default)]
pub struct Operation<'a> {
    /// What stands before and after its last dot.
    pub name: &'a str,
    pub suffix: &'a str,
    pub integers: Option<Type>,
    /// It loads from or stores to a local array.
    pub is_local: bool,
}

impl<'a> Operation<'a> {
    fn new(word: &'a str) -> Option<Self> {
        let (name, suffix) = word.rsplit_once('.').unwrap_or((word, ""));
        let mut parts = word.split('.');
        let is_local = matches!(parts.next(), Some("ld" | "st"))
            && !parts.any(|space| matches!(space, "global" | "shared" | "param" | "const"));
        syntax::is_instruction(word).then(|| Operation { name, suffix, integers: Type::named(suffix), is_local })
    }
}

pub struct Statement<'a> {
    pub text: &'a str,
    /// Among the function's, as its operands are.
    pub operation: usize,
    /// Vectors are flattened. The first `results` are written.
    pub operands: Range<usize>,
    pub results: usize,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub predicate: usize,
    pub negated: bool,
    pub target: usize,
}

#[derive(Default)]
pub struct Block {
    pub statements: Range<usize>,
    pub branch: Option<Branch>,
    /// Where it goes if it does not branch; `None` returns.
    pub next: Option<usize>,
}

impl Block {
    fn successors(&self) -> impl Iterator<Item = usize> {
        self.branch.map(|branch| branch.target).into_iter().chain(self.next)
    }
}

pub struct Register<'a> {
    pub name: &'a str,
    pub kind: Option<Type>,
    pub writes: usize,
    /// The place in `order` of the last block that writes it.
    pub last_write: usize,
}

#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a str,
    /// The signature and the register declarations.
    pub head: String,
    pub blocks: Vec<Block>,
    pub statements: Vec<Statement<'a>>,
    pub operations: Vec<Operation<'a>>,
    pub operands: Vec<Operand<'a>>,
    pub registers: Vec<Register<'a>>,
    /// Reverse post-order: a block comes after all that lead to it, except round a loop.
    pub order: Vec<usize>,
    /// For each block that starts a loop, the blocks in it.
    pub loops: HashMap<usize, HashSet<usize>>,
}

/// And what follows it.
fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.bytes().position(|byte| byte <= b' ').unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn unknown(line: &str) -> String {
    format!("`{line}` is not syntax that the specialiser knows")
}

/// The first element to start waits for this, over a hundred thousand lines.
#[derive(Default)]
struct Reader<'a> {
    function: Function<'a>,
    /// Of each class's registers, among the function's.
    places: [Vec<Option<usize>>; syntax::REGISTERS.len()],
    operations: HashMap<&'a str, usize>,
}

impl<'a> Reader<'a> {
    fn register(&mut self, name: &'a str) -> Option<usize> {
        let (class, number) = syntax::register(name)?;
        let (places, registers) = (&mut self.places[class], &mut self.function.registers);
        places.resize(places.len().max(number + 1), None);
        Some(*places[number].get_or_insert_with(|| {
            let kind = syntax::REGISTERS[class].1.map(Type::unsigned);
            registers.push(Register { name, kind, writes: 0, last_write: 0 });
            registers.len() - 1
        }))
    }

    fn operand(&mut self, text: &'a str) -> Option<Operand<'a>> {
        let text = text.trim_ascii().trim_start_matches(['[', '{']).trim_end_matches([']', '}']).trim_ascii();
        let (base, offset) = match text.bytes().position(|byte| byte == b'+') {
            Some(plus) => (&text[..plus], text[plus + 1..].parse().ok()?),
            None => (text, 0),
        };
        let value = if let Some(register) = self.register(base) {
            Value::Register(register, offset)
        } else if let Ok(number) = text.parse::<i128>() {
            Value::Number(number as u64)
        } else if base.starts_with("__local_depot") {
            Value::Number(DEPOT.wrapping_add_signed(offset))
        } else if let Some(index) = base.strip_prefix("SPEC_") {
            Value::Constant(index.parse().ok()?)
        } else {
            syntax::is_opaque(base).then_some(Value::Other)?
        };
        Some(Operand { text, value })
    }

    fn statement(&mut self, text: &'a str, word: &'a str, rest: &'a str) -> Option<Statement<'a>> {
        let (operations, first) = (&mut self.function.operations, self.function.operands.len());
        let operation = match self.operations.get(word) {
            Some(&known) => known,
            None if syntax::is_verbatim(text) => {
                operations.push(Operation::default());
                return Some(Statement { text, operation: operations.len() - 1, operands: first..first, results: 0 });
            }
            None => {
                operations.push(Operation::new(word)?);
                *self.operations.entry(word).or_insert(operations.len() - 1)
            }
        };
        for part in rest.split([',']) {
            let operand = self.operand(part)?;
            self.function.operands.push(operand);
        }
        let results = match rest.as_bytes().first() {
            _ if word.starts_with("bar") => 0,
            Some(b'{') => rest.split_once('}')?.0.split(',').count(),
            first => usize::from(first == Some(&b'%')),
        };
        Some(Statement { text, operation, operands: first..self.function.operands.len(), results })
    }

    fn body(&mut self, lines: &mut impl Iterator<Item = &'a str>) -> Result<(), String> {
        let (mut labels, mut jumps, mut depth) = (HashMap::default(), Vec::new(), 0);
        let mut start = 0;
        for line in lines {
            let index = self.function.blocks.len();
            let mut next = Some(index + 1);
            depth += i32::from(line.starts_with('{')) - i32::from(line.starts_with('}'));
            let (word, rest) = first_word(line.trim_end_matches(';'));
            match word {
                _ if depth < 0 => break,
                ".local" => continue,
                ".reg" if depth == 0 => {
                    self.function.head.extend([line, "\n"]);
                    continue;
                }
                "ret" => next = None,
                "bra" | "bra.uni" => jumps.push((index, rest, None)),
                word if word.starts_with('@') => {
                    let ("bra" | "bra.uni", label) = first_word(rest) else { return Err(unknown(line)) };
                    let predicate = self.register(word.trim_start_matches(['@', '!'])).ok_or_else(|| unknown(line))?;
                    jumps.push((index, label, Some((predicate, word.contains('!')))));
                }
                word if word.ends_with(':') => drop(labels.insert(word.trim_end_matches(':'), index + 1)),
                _ => {
                    let statement = self.statement(line, word, rest).ok_or_else(|| unknown(line))?;
                    self.function.statements.push(statement);
                    continue;
                }
            }
            let end = self.function.statements.len();
            self.function.blocks.push(Block {
                statements: std::mem::replace(&mut start, end)..end,
                branch: None,
                next,
            });
        }
        self.function.blocks.push(Block { statements: start..self.function.statements.len(), ..Block::default() });

        for (index, label, guard) in jumps {
            let &target = labels.get(label).ok_or_else(|| format!("the label {label} is missing"))?;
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
            let statements = self.statements[block.statements.clone()].iter();
            let results =
                statements.flat_map(|statement| &self.operands[statement.operands.start..][..statement.results]);
            for register in results.filter_map(Operand::register) {
                self.registers[register].writes += 1;
                self.registers[register].last_write = place;
            }
        }

        for (latch, header) in back_edges {
            let (body, mut pending) = (self.loops.entry(header).or_insert(HashSet::from_iter([header])), vec![latch]);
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
    let mut lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty() && !line.starts_with("//"));
    let (mut preamble, mut functions) = (String::new(), Vec::new());
    while let Some(line) = lines.next() {
        if !line.contains(".func") && !line.contains(".entry") {
            if !syntax::is_preamble(line) {
                return Err(unknown(line));
            }
            preamble.extend([line, "\n"]);
            continue;
        }
        let mut reader = Reader::default();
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
