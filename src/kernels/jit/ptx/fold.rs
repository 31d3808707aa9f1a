// SPDX-License-Identifier: MPL-2.0
//! Propagates constants through one function in a single pass, and writes what is left.

use std::fmt::Write;
use std::ops::Range;

use arrayvec::ArrayVec;
use foldhash::HashSet;

use super::evaluate::{Type, evaluate};
use super::parse::{Branch, DEPOT, Function, Operand, Statement, Value};

/// Words of local arrays. They are numbered after the function's registers.
const SLOTS: usize = 1024;
/// Longer loops are left to the driver.
const MOST_ROUNDS: usize = 16;

enum Text<'a> {
    Same(&'a str),
    Number(&'a str, Type, u64),
    New(String),
    /// An error, if anything needs it.
    Unresolved(&'a str),
}

struct Line<'a> {
    text: Text<'a>,
    /// Empty for a line that has an effect of its own.
    writes: ArrayVec<usize, 4>,
    reads: ArrayVec<usize, 12>,
}

impl Line<'_> {
    fn is_needed(&self, live: &[bool]) -> bool {
        self.writes.is_empty() || self.writes.iter().any(|&register| live[register])
    }
}

struct Folded {
    lines: Range<usize>,
    branch: Option<Branch>,
    next: Option<usize>,
}

/// The known values, at one point, of the registers that are written more than once.
type Variables = Vec<(usize, u64)>;

struct Folder<'f, 'a> {
    function: &'f Function<'a>,
    constants: &'f [u32],
    /// Of every register at the current point.
    known: Vec<Option<u64>>,
    /// The variables among them that have been set.
    variables: Vec<usize>,
    lines: Vec<Line<'a>>,
}

fn registers<const N: usize>(operands: &[Operand]) -> ArrayVec<usize, N> {
    operands.iter().filter_map(Operand::register).take(N).collect()
}

impl<'a> Folder<'_, 'a> {
    fn value(&self, operand: &Operand) -> Option<u64> {
        match operand.value {
            Value::Register(register, offset) => Some(self.known[register]?.wrapping_add_signed(offset)),
            Value::Number(number) => Some(number),
            Value::Constant(index) => self.constants.get(index).map(|&constant| constant.into()),
            Value::Other => None,
        }
    }

    /// Of a register that holds integers.
    fn kind(&self, operand: &Operand) -> Option<Type> {
        self.function.registers[operand.register()?].kind
    }

    fn set(&mut self, register: usize, value: Option<u64>) {
        if self.function.registers[register].writes > 1 && value.is_some() {
            self.variables.push(register);
        }
        self.known[register] = value;
    }

    fn take_variables(&mut self) -> Variables {
        let mut variables: Variables =
            self.variables.drain(..).filter_map(|r| Some((r, self.known[r].take()?))).collect();
        variables.sort_unstable();
        variables
    }

    /// A load or a store of a local array, as moves. `None` if its place is not known.
    fn local_access(&mut self, statement: &Statement<'a>) -> Option<()> {
        let operands = &self.function.operands[statement.operands.clone()];
        let (address, data) = if statement.results == 0 { operands.split_first() } else { operands.split_last() }?;
        let kind = self.function.operations[statement.operation].suffix;
        let bits: usize = kind[1..].parse().ok()?;
        let start =
            usize::try_from(self.value(address)?.checked_sub(DEPOT)?).ok().filter(|&start| start < SLOTS * 4 - 32)?;
        for (index, datum) in data.iter().enumerate() {
            let bit = start * 8 + index * bits;
            let (slot, shift, name) = (bit / 32, bit % 32, datum.text);
            let slots = (slot..slot + bits.div_ceil(32)).map(|slot| self.function.registers.len() + slot);
            let own = datum.register().into_iter();
            let width = self.kind(datum).map_or(bits.max(32), |kind| kind.bits as usize);
            let sign = if kind.starts_with('s') { 's' } else { 'u' };
            let text = match (statement.results, bits) {
                (0, 64) => format!("mov.b64 %wide, {name};\nmov.b64 {{%slot{slot}, %slot{}}}, %wide;", slot + 1),
                (_, 64) => format!("mov.b64 {name}, {{%slot{slot}, %slot{}}};", slot + 1),
                (0, 32) if width == 32 => format!("mov.b32 %slot{slot}, {name};"),
                (_, 32) if width == 32 => format!("mov.b32 {name}, %slot{slot};"),
                (0, _) => format!(
                    "cvt.u32.u{width} %part, {name};\nbfi.b32 %slot{slot}, %part, %slot{slot}, {shift}, {bits};"
                ),
                _ => format!(
                    "bfe.{sign}32 %part, %slot{slot}, {shift}, {bits};\ncvt.{sign}{width}.{sign}32 {name}, %part;"
                ),
            };
            let (writes, reads) = if statement.results == 0 {
                (slots.collect(), own.collect())
            } else {
                (own.collect(), slots.collect())
            };
            self.lines.push(Line { text: Text::New(text), writes, reads });
        }
        Some(())
    }

    fn statement(&mut self, statement: &Statement<'a>) {
        let operation = &self.function.operations[statement.operation];
        let (results, inputs) = self.function.operands[statement.operands.clone()].split_at(statement.results);
        let mut line = Line { text: Text::Same(statement.text), writes: registers(results), reads: registers(inputs) };
        let mut value = None;
        match operation.name {
            _ if operation.is_local => {
                if self.local_access(statement).is_some() {
                    return line.writes.iter().for_each(|&register| self.set(register, None));
                }
                line.text = Text::Unresolved(statement.text);
            }
            // With more inputs, it packs a vector.
            "mov" if inputs.len() > 1 => (),
            name if results.len() == 1 => {
                let result = results[0].text;
                let known = |index: usize| self.value(inputs.get(index)?);
                let number = operation.integers.and_then(|kind| evaluate(name, kind, known));
                if let Some((number, kind)) = number.zip(self.kind(&results[0])) {
                    let number = kind.read(number as u64) as u64;
                    (line.text, value) = (Text::Number(result, kind, number), Some(number));
                    line.reads.clear();
                } else if let ("selp", Some(choice), kind) = (name, known(2), operation.suffix) {
                    let chosen = &inputs[usize::from(choice & 1 == 0)..][..1];
                    (line.text, line.reads) =
                        (Text::New(format!("mov.{kind} {result}, {};", chosen[0].text)), registers(chosen));
                }
            }
            _ => (),
        }
        line.writes.iter().for_each(|&register| self.set(register, value));
        self.lines.push(line);
    }

    /// Folds a block, and returns what is left of its branch and where it goes otherwise.
    fn block(&mut self, index: usize) -> (Option<Branch>, Option<usize>) {
        let block = &self.function.blocks[index];
        self.function.statements[block.statements.clone()].iter().for_each(|statement| self.statement(statement));
        match block.branch.and_then(|branch| Some((branch, self.known[branch.predicate]?))) {
            Some((branch, value)) if (value == 1) != branch.negated => (None, Some(branch.target)),
            Some(_) => (None, block.next),
            None => (block.branch, block.next),
        }
    }

    /// Runs through a loop that is short and has only constant branches. Returns the block after it.
    fn unroll(&mut self, header: usize, body: &HashSet<usize>) -> Option<usize> {
        let (mut index, mut rounds) = (header, 0);
        while body.contains(&index) {
            rounds += usize::from(index == header);
            let statements = &self.function.statements[self.function.blocks[index].statements.clone()];
            let rolled = statements.first().is_some_and(|first| first.text.starts_with(".pragma"));
            match self.block(index) {
                (None, Some(next)) if rounds <= MOST_ROUNDS && !rolled => index = next,
                _ => return None,
            }
        }
        Some(index)
    }

    /// The blocks that can be reached.
    fn blocks(&mut self) -> Vec<Option<Folded>> {
        let function = self.function;
        let mut folded: Vec<_> = function.blocks.iter().map(|_| None).collect();
        let mut entering: Vec<Option<Variables>> = vec![None; function.blocks.len()];
        entering[0] = Some(Variables::new());
        for (place, &index) in function.order.iter().enumerate() {
            let Some(variables) = entering[index].take() else { continue };
            variables.iter().for_each(|&(register, value)| self.set(register, Some(value)));
            let start = self.lines.len();
            let (branch, next) = match function.loops.get(&index).map(|body| self.unroll(index, body)) {
                None => self.block(index),
                Some(Some(after)) => (None, Some(after)),
                Some(None) => {
                    self.lines.truncate(start);
                    self.take_variables();
                    // The loop's body comes later in the order, and may change a value on its way round.
                    let steady =
                        variables.iter().filter(|(register, _)| function.registers[*register].last_write < place);
                    steady.for_each(|&(register, value)| self.set(register, Some(value)));
                    self.block(index)
                }
            };
            let leaving = self.take_variables();
            for successor in branch.map(|branch| branch.target).into_iter().chain(next) {
                match &mut entering[successor] {
                    Some(agreed) => agreed.retain(|variable| leaving.binary_search(variable).is_ok()),
                    first => *first = Some(leaving.clone()),
                }
            }
            folded[index] = Some(Folded { lines: start..self.lines.len(), branch, next });
        }
        folded
    }
}

/// The registers and slots that some effect depends on.
fn live(blocks: &[Option<Folded>], lines: &[Line], count: usize) -> Vec<bool> {
    let mut live = vec![false; count];
    blocks.iter().flatten().filter_map(|block| block.branch).for_each(|branch| live[branch.predicate] = true);
    // Backwards, a use comes before its source except round a loop. So a few passes settle it.
    let mut unused: Vec<_> = lines.iter().rev().filter(|line| !line.reads.is_empty()).collect();
    loop {
        let before = unused.len();
        unused.retain(|line| {
            let needed = line.is_needed(&live);
            line.reads.iter().filter(|_| needed).for_each(|&register| live[register] = true);
            !needed
        });
        if unused.len() == before {
            return live;
        }
    }
}

pub fn function(function: &Function, constants: &[u32]) -> Result<String, String> {
    let count = function.registers.len();
    let mut folder = Folder { function, constants, known: vec![None; count], variables: Vec::new(), lines: Vec::new() };
    let (blocks, lines) = (folder.blocks(), folder.lines);
    let live = live(&blocks, &lines, count + SLOTS);

    let reached: Vec<_> =
        blocks.iter().enumerate().filter_map(|(index, block)| Some((index, block.as_ref()?))).collect();
    let jump =
        |place: usize| reached[place].1.next.filter(|&next| reached.get(place + 1).is_none_or(|after| after.0 != next));
    let mut labelled = vec![false; blocks.len()];
    for (place, (_, block)) in reached.iter().enumerate() {
        block
            .branch
            .map(|branch| branch.target)
            .into_iter()
            .chain(jump(place))
            .for_each(|target| labelled[target] = true);
    }

    let mut text = format!("{}.reg .b32 %slot<{SLOTS}>, %part;\n.reg .b64 %wide;\n", function.head);
    for (place, &(index, block)) in reached.iter().enumerate() {
        if labelled[index] {
            let _ = writeln!(text, "B{index}:");
        }
        for line in lines[block.lines.clone()].iter().filter(|line| line.is_needed(&live)) {
            let _ = match &line.text {
                Text::Same(same) => writeln!(text, "{same}"),
                Text::New(new) => writeln!(text, "{new}"),
                Text::Number(name, Type { bits: 1, .. }, value) => writeln!(text, "mov.pred {name}, {value};"),
                Text::Number(name, kind, value) => writeln!(text, "mov.b{} {name}, {value};", kind.bits),
                Text::Unresolved(access) => return Err(format!("`{access}` indexes an array at run time")),
            };
        }
        if let Some(branch) = block.branch {
            let not = if branch.negated { "!" } else { "" };
            let _ = writeln!(text, "@{not}{} bra B{};", function.registers[branch.predicate].name, branch.target);
        }
        match (block.next, jump(place)) {
            (None, _) => text.push_str("ret;\n"),
            (_, Some(target)) => text.push_str(&format!("bra.uni B{target};\n")),
            _ => (),
        }
    }
    Ok(text + "}\n")
}
