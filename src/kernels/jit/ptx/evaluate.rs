// SPDX-License-Identifier: MPL-2.0
//! The integer instructions of PTX, on values that are known.

#[derive(Clone, Copy)]
pub struct Type {
    pub bits: u32,
    signed: bool,
}

impl Type {
    pub fn named(name: &str) -> Option<Type> {
        match name.split_at_checked(1)? {
            ("p", "red") => Some(Type { bits: 1, signed: false }),
            (kind @ ("b" | "u" | "s"), bits) => Some(Type { bits: bits.parse().ok()?, signed: kind == "s" }),
            _ => None,
        }
    }

    pub fn unsigned(bits: u32) -> Type {
        Type { bits, signed: false }
    }

    pub fn read(self, value: u64) -> i128 {
        let spare = 64 - self.bits;
        if self.signed { ((value << spare) as i64 >> spare).into() } else { (value << spare >> spare).into() }
    }
}

/// The result of the instruction `name.kind`, not yet cut to the width of its register.
pub fn evaluate(name: &str, kind: Type, operand: impl Fn(usize) -> Option<u64>) -> Option<i128> {
    let at = |index| operand(index).map(|value| kind.read(value));
    let count = |index| operand(index).map(|value| (value as u32).min(kind.bits));
    Some(match name {
        "mov" | "cvta.local" | "cvta.to.local" => at(0)?,
        "and" if at(0) == Some(0) || at(1) == Some(0) => 0,
        "or" if kind.bits == 1 && (at(0) == Some(1) || at(1) == Some(1)) => 1,
        "and" => at(0)? & at(1)?,
        "or" => at(0)? | at(1)?,
        "xor" => at(0)? ^ at(1)?,
        "not" => !at(0)?,
        "neg" => -at(0)?,
        "add" => at(0)? + at(1)?,
        "sub" => at(0)? - at(1)?,
        "min" => at(0)?.min(at(1)?),
        "max" => at(0)?.max(at(1)?),
        "mul.lo" | "mul.wide" => at(0)?.wrapping_mul(at(1)?),
        "mul.hi" => at(0)?.wrapping_mul(at(1)?) >> kind.bits,
        "mad.lo" => at(0)?.wrapping_mul(at(1)?).wrapping_add(at(2)?),
        "shl" => at(0)? << count(1)?,
        "shr" => at(0)? >> count(1)?,
        "bfe" if !kind.signed => at(0)? >> count(1)? & ((1 << count(2)?) - 1),
        "shf.l.wrap" => (at(1)? << 32 | at(0)?) << (at(2)? & 31) >> 32,
        "selp" => at(if operand(2)? & 1 == 1 { 0 } else { 1 })?,
        "setp.eq" => (at(0)? == at(1)?).into(),
        "setp.ne" => (at(0)? != at(1)?).into(),
        "setp.lt" => (at(0)? < at(1)?).into(),
        "setp.le" => (at(0)? <= at(1)?).into(),
        "setp.gt" => (at(0)? > at(1)?).into(),
        "setp.ge" => (at(0)? >= at(1)?).into(),
        _ => Type::named(name.strip_prefix("cvt.")?)?.read(at(0)? as u64),
    })
}
