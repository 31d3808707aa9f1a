// SPDX-License-Identifier: MPL-2.0
//! Specialises a generic kernel's PTX for one conversion.
//!
//! The driver could fold the constants itself, but it leaves arrays that they index in local memory,
//! and it compiles ten times the text. So the constants are propagated here, branches on them are
//! taken, short loops are unrolled, array elements become registers, and whatever no store depends on is dropped.

mod evaluate;
mod fold;
mod parse;
mod syntax;

use std::fmt::Write;
use std::sync::OnceLock;

use parse::Function;

/// A kernel as clang compiled it, with a `SPEC_n` placeholder for each constant.
pub struct Template {
    pub name: &'static str,
    text: &'static str,
    parsed: OnceLock<Result<Parsed, String>>,
}

struct Parsed {
    preamble: String,
    functions: Vec<Function<'static>>,
}

impl Template {
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Template { name, text, parsed: OnceLock::new() }
    }

    fn parsed(&self) -> &Result<Parsed, String> {
        self.parsed.get_or_init(|| parse::module(self.text).map(|(preamble, functions)| Parsed { preamble, functions }))
    }

    pub fn prepare(&self) {
        self.parsed();
    }

    /// Fails only if the compiler wrote something that this does not understand.
    /// `for_hopper` allows the instructions of sm_90, and with them only such GPUs.
    pub fn specialise(&self, constants: &[u32], for_hopper: bool) -> Result<String, String> {
        let Parsed { preamble, functions } = self.parsed().as_ref()?;
        let mut code = String::new();
        let (kernels, callees): (Vec<_>, Vec<_>) = functions.iter().partition(|function| function.name == self.name);
        for function in kernels.into_iter().chain(callees) {
            if function.name == self.name || code.contains(function.name) {
                code.insert_str(0, &fold::function(function, constants)?);
            }
        }
        let mut text = "// specialisation:".to_owned();
        for constant in constants {
            let _ = write!(text, " {constant}");
        }
        for line in preamble.lines() {
            let line = match line.split(' ').next() {
                Some(".version") if for_hopper => ".version 7.8",
                Some(".target") if for_hopper => ".target sm_90",
                _ => line,
            };
            text.extend(["\n", line]);
        }
        // See `SPECIALISED_BLOCKS`.
        let blocks = format!(".minnctapersm {}", constants.last().unwrap_or(&1));
        Ok(text + "\n" + &code.replacen(".minnctapersm 999", &blocks, 1))
    }
}

#[cfg(test)]
mod tests {
    use super::Template;

    fn specialised(body: &str, constants: &[u32]) -> Result<String, String> {
        let text = format!(
            ".visible .entry k(\n)\n{{\n.local .align 4 .b8 __local_depot0[16];\n{}\nret;\n}}\n",
            body.replace("; ", ";\n")
        );
        Template::new("k", text.leak()).specialise(constants, false)
    }

    #[test]
    fn a_constant_branch_leaves_one_side() {
        let body = "mov.u32 %r1, SPEC_0; setp.lt.s32 %p1, %r1, 0; mov.u32 %r2, 5; @%p1 bra L; mov.u32 %r2, 6; L:\n\
                    mad.lo.s32 %r3, %r2, 2, 1; st.global.u32 [%rd1], %r3;";
        assert!(specialised(body, &[u32::MAX]).unwrap().contains("mov.b32 %r3, 11;"));
        let text = specialised(body, &[1]).unwrap();
        assert!(text.contains("mov.b32 %r3, 13;") && !text.contains("bra") && !text.contains("%r1"), "{text}");
    }

    #[test]
    fn only_a_short_loop_is_unrolled() {
        let body = "mov.u32 %r1, 0; L:\nadd.s32 %r1, %r1, 1; st.global.u32 [%rd1], %r1; setp.lt.s32 %p1, %r1, SPEC_0; @%p1 bra L;";
        let body = format!("mov.u32 %r2, SPEC_0; {}", body.replace("SPEC_0", "%r2"));
        let text = specialised(&body, &[3]).unwrap();
        assert!(
            text.matches("st.global").count() == 3 && text.contains("mov.b32 %r1, 3;") && !text.contains("bra"),
            "{text}"
        );
        let text = specialised(&body, &[100]).unwrap();
        assert!(text.contains("add.s32 %r1, %r1, 1;") && text.contains("@%p1 bra"), "{text}");
    }

    #[test]
    fn unknown_syntax_is_refused() {
        let newer_compilers = [
            "call.uni (retval0), relit, (param0);",
            "ld.local.b32 %r1, [%SP+4].unified;",
            "prmt.b32 %r1, %r2, 0, 0x7770U;",
            "setp.lt.s32 %p1|%p2, %r1, 0;",
            "@%p1 st.global.u32 [%rd1], %r1;",
            "mov.b128 %rq1, {%rd1, %rd2};",
            "atom.global.add.u32 %r1, [%rd1], 1;",
            "ld.volatile.global.u32 %r1, [%rd1];",
            "brx.idx %r1, targets;",
            ".loc 1 2 3",
        ];
        for line in newer_compilers {
            assert_eq!(specialised(line, &[]), Err(format!("`{line}` is not syntax that the specialiser knows")));
        }
        assert!(Template::new("k", ".version 8.8\n").specialise(&[], false).unwrap_err().contains(".version 8.8"));
    }

    #[test]
    fn an_array_element_becomes_a_register() {
        let body = |index| {
            format!(
                "mov.u64 %rd2, __local_depot0; mov.u32 %r1, {index}; mul.wide.u32 %rd3, %r1, 4; add.s64 %rd4, %rd2, %rd3; \
                 st.local.u32 [%rd2+8], %r7; ld.local.u32 %r2, [%rd4]; st.global.u32 [%rd1], %r2;"
            )
        };
        let text = specialised(&body("SPEC_0"), &[2]).unwrap();
        assert!(text.contains("mov.b32 %slot2, %r7;\nmov.b32 %r2, %slot2;") && !text.contains("local"), "{text}");
        assert!(specialised(&body("%tid.x"), &[]).unwrap_err().contains("run time"));
    }
}
