// SPDX-License-Identifier: MPL-2.0

//! Runs the tests. The built-in harness cannot learn while a test runs that it was skipped.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

use crate::support::{self, SKIPPED};

pub struct Test {
    pub path: &'static str,
    pub attributes: &'static [&'static str],
    pub body: fn(),
}

inventory::collect!(Test);

/// What `#[test]` expands to.
macro_rules! register {
    ($(#[$($attribute:tt)*])* $visibility:vis fn $name:ident() $body:block) => {
        $(#[$($attribute)*])* $visibility fn $name() $body

        inventory::submit!(crate::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name)),
            attributes: &[$(stringify!($($attribute)*)),*],
            body: $name,
        });
    };
}
pub(crate) use register;

/// On a thread with the test's name, which seeds its generator and starts its isolated child.
fn run(name: &str, body: fn()) -> Completion {
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
        SKIPPED.set(Some(false));
        body();
        if SKIPPED.get() == Some(true) { Completion::ignored_with("skipped") } else { Completion::Completed }
    });
    thread.unwrap().join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// One set of arguments for each filter, since libtest-mimic takes only one.
fn arguments() -> Vec<Arguments> {
    const WITH_VALUES: [&str; 6] = ["--skip", "--test-threads", "--format", "--color", "--logfile", "-Z"];
    let (mut options, mut filters) = (Vec::<String>::new(), Vec::new());
    for word in std::env::args() {
        let is_option = word.starts_with('-') || options.last().is_none_or(|last| WITH_VALUES.contains(&&**last));
        if is_option { options.push(word) } else { filters.push(Some(word)) }
    }
    filters.resize(filters.len().max(1), None);
    let common = Arguments::from_iter(options);
    filters.into_iter().map(|filter| Arguments { filter, ..common.clone() }).collect()
}

pub fn main() -> ExitCode {
    let trial = |test: &'static Test| {
        let (_, name) = test.path.split_once("::").unwrap();
        let ignored = test.attributes.iter().any(|attribute| attribute.starts_with("ignore"));
        Trial::ignorable_test(name, move || Ok(run(name, test.body))).with_ignored_flag(ignored)
    };
    let (wanted, mut trials) = (arguments(), inventory::iter::<Test>().map(trial).collect::<Vec<_>>());
    trials.retain(|trial| wanted.iter().any(|arguments| !arguments.is_filtered_out(trial)));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments { filter: None, ..wanted[0].clone() }, trials).exit_code()
}

#[test]
fn a_skip_is_not_counted_as_a_pass() {
    const SKIP_IN: &str = "TEST_SKIP_IN";
    match std::env::var(SKIP_IN).as_deref() {
        Ok("the test") => return support::skip("as asked"),
        Ok("its child") => return support::isolated(|| support::skip("as asked")),
        Ok(_) => return,
        Err(_) => (),
    }
    let [passed, skipped] = ["1 passed; 0 failed; 0 ignored", "0 passed; 0 failed; 1 ignored"];
    for (place, counts) in [("nothing", passed), ("the test", skipped), ("its child", skipped)] {
        let mut suite = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            suite.args(["--exact", "no such test", &support::test_name()]).env(SKIP_IN, place).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(counts), "{place}: {output:?}");
    }
}
