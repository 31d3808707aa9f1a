// SPDX-License-Identifier: MPL-2.0
//! The PTX that the specialiser knows. Folding needs to know what a line reads and writes, so it takes no other.

/// Each has no effect but on its first operand, unless that is an address.
fn is_opcode(name: &str) -> bool {
    matches!(
        name,
        "abs"
            | "add"
            | "and"
            | "bar"
            | "bfe"
            | "bfind"
            | "brev"
            | "clz"
            | "cos"
            | "cvt"
            | "cvta"
            | "div"
            | "ex2"
            | "fma"
            | "ld"
            | "lg2"
            | "mad"
            | "max"
            | "min"
            | "mov"
            | "mul"
            | "neg"
            | "not"
            | "or"
            | "popc"
            | "prefetch"
            | "prmt"
            | "rcp"
            | "red"
            | "rem"
            | "rsqrt"
            | "selp"
            | "setp"
            | "shf"
            | "shl"
            | "shr"
            | "sin"
            | "sqrt"
            | "st"
            | "sub"
            | "tld4"
            | "xor"
    )
}

fn is_modifier(word: &str) -> bool {
    matches!(
        word,
        "pred"
            | "b8"
            | "b16"
            | "b32"
            | "b64"
            | "s8"
            | "s16"
            | "s32"
            | "s64"
            | "u8"
            | "u16"
            | "u32"
            | "u64"
            | "f16"
            | "f32"
            | "f64"
            | "v2"
            | "v4"
            | "global"
            | "local"
            | "param"
            | "shared"
            | "nc"
            | "to"
            | "L2"
            | "2d"
            | "sync"
            | "rn"
            | "rm"
            | "rni"
            | "rmi"
            | "rpi"
            | "rzi"
            | "approx"
            | "ftz"
            | "sat"
            | "lo"
            | "hi"
            | "wide"
            | "l"
            | "r"
            | "g"
            | "b"
            | "a"
            | "wrap"
            | "or"
            | "max"
            | "eq"
            | "ne"
            | "lt"
            | "le"
            | "gt"
            | "ge"
            | "equ"
            | "neu"
            | "ltu"
            | "leu"
            | "gtu"
            | "geu"
            | "num"
            | "nan"
    )
}

pub fn is_instruction(operation: &str) -> bool {
    let mut words = operation.split('.');
    words.next().is_some_and(is_opcode) && words.all(is_modifier)
}

/// `text` without the number at its end.
fn stem(text: &str) -> &str {
    text.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// How clang's registers start, with their bits unless they hold floats.
pub const REGISTERS: [(&str, Option<u32>); 8] = [
    ("%r", Some(32)),
    ("%f", None),
    ("%p", Some(1)),
    ("%rd", Some(64)),
    ("%rs", Some(16)),
    ("%fd", None),
    ("%SP", Some(64)),
    ("%SPL", Some(64)),
];

/// A register's place in [`REGISTERS`], and its number.
pub fn register(name: &str) -> Option<(usize, usize)> {
    let (start, digits) = name.split_at(stem(name).len());
    let class = REGISTERS.iter().position(|(known, _)| known.bytes().eq(start.bytes()))?;
    Some((class, if digits.is_empty() { 0 } else { digits.parse().ok()? }))
}

/// An operand whose value is of no use in folding.
pub fn is_opaque(text: &str) -> bool {
    let float = text.strip_prefix("0f").or(text.strip_prefix("0d"));
    float.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()))
        || matches!(text.split_once('.'), Some(("%tid" | "%ctaid", "x" | "y" | "z")))
        || matches!(stem(text), "shared_bytes" | "param" | "retval" | "func_retval")
        || stem(text).ends_with("_param_")
}

/// A statement that uses no register: a hint, a wait, or one of the lines of a call.
pub fn is_verbatim(line: &str) -> bool {
    matches!(
        line,
        ".pragma \"nounroll\";"
            | "griddepcontrol.launch_dependents;"
            | "griddepcontrol.wait;"
            | "{"
            | "}"
            | "("
            | ");"
            | "call.uni (retval0),"
            | ".reg .b32 temp_param_reg;"
    ) || line.starts_with(".param ")
        || stem(line.trim_end_matches(',')) == "param"
        || (line.starts_with("_Z") && line.ends_with(','))
}

pub fn is_preamble(line: &str) -> bool {
    matches!(
        line,
        ".version 4.0" | ".target sm_50" | ".address_size 64" | ".extern .shared .align 16 .b8 shared_bytes[];"
    )
}

pub fn is_in_signature(line: &str) -> bool {
    matches!(line, "(" | ")" | "{" | ";")
        || [".param ", ".maxntid ", ".minnctapersm "].iter().any(|start| line.starts_with(start))
}
