// SPDX-License-Identifier: MPL-2.0

//! Runs a test alone in a child process: the environment and the simulator's controls are process-wide.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use super::sim;

const IN_CHILD: &str = "TEST_ISOLATED";
const FINISHED: &str = "the isolated test ran to its end";
/// A child that hangs is ended by SIGALRM.
const PATIENCE_SECONDS: u32 = 300;

/// The child starts the calling test from its top, runs the first body that it meets, and exits.
/// So a test has one body, which it may run under several settings.
#[derive(Default)]
pub struct Isolated {
    env: Vec<(OsString, OsString)>,
    hidden: Vec<&'static str>,
    wrapper: Vec<String>,
}

/// Runs `body` in a process of its own.
pub fn isolated(body: impl FnOnce()) {
    Isolated::default().run(body);
}

/// Runs `body` in a process of its own, with libgstcuda where it is installed, and again without it.
pub fn with_and_without_libgstcuda(body: impl Fn()) {
    Isolated::default().run(&body);
    Isolated::default().without_libgstcuda().run(&body);
}

/// Runs `body` for each of the two, and has NVIDIA's assembler judge each kernel that it needs. The simulator then checks
/// Hopper's overlapping launches too.
pub fn on_maxwell_and_hopper(body: impl Fn()) {
    let Some(ptxas) = std::env::var_os("TEST_PTXAS") else { return super::skip("TEST_PTXAS names no ptxas") };
    for capability in ["50", "90"].into_iter().filter(|_| sim::require()) {
        Isolated::default().env("CUDA_SIM_PTXAS", &ptxas).env("CUDA_SIM_COMPUTE_CAPABILITY", capability).run(|| {
            body();
            assert!(sim::calls("cuLinkComplete") > 10 && sim::violations() == 0);
        });
    }
}

impl Isolated {
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn without_libgstcuda(mut self) -> Self {
        self.hidden.push("libgstcuda-1.0.so.0");
        self
    }

    pub fn without_driver(mut self) -> Self {
        self.hidden.extend(["libcuda.so", "libcuda.so.1"]);
        self
    }

    /// With another of the simulator's libraries: `incomplete` or `oldest`.
    pub fn with_simulator(self, variant: &str) -> Self {
        let path = std::env::var_os("LD_LIBRARY_PATH").unwrap();
        let folders = std::env::split_paths(&path).flat_map(|folder| [folder.join(variant), folder]);
        self.env("LD_LIBRARY_PATH", std::env::join_paths(folders.filter(|folder| folder.exists())).unwrap())
    }

    /// Starts the child through another program, such as valgrind.
    pub fn under(mut self, command: &[&str]) -> Self {
        self.wrapper = command.iter().map(|&word| word.into()).collect();
        self
    }

    /// Fails if `body` leaves a GStreamer object alive. The tracer lists them at the very end, with a warning.
    pub fn run_tracing_leaks(self, body: impl FnOnce()) {
        self.env("GST_TRACERS", "leaks").env("GST_DEBUG", "GST_TRACER:7").env("G_DEBUG", "fatal-warnings").run(|| {
            super::init_bare();
            assert_eq!(gst::active_tracers().len(), 1);
            body();
            // SAFETY: nothing uses GStreamer after this.
            unsafe { gst::deinit() };
        });
    }

    pub fn run(self, body: impl FnOnce()) {
        self.output(body);
    }

    /// Runs `body`, and returns what the child wrote to stderr.
    pub fn output(self, body: impl FnOnce()) -> String {
        if std::env::var_os(IN_CHILD).is_some() {
            // SAFETY: takes no pointers.
            unsafe { libc::alarm(PATIENCE_SECONDS * super::effort() as u32) };
            body();
            println!("{FINISHED}");
            std::process::exit(0);
        }
        // The registry is then up to date, and the child's odd surroundings never get into it.
        super::init_bare();
        let mut words = self.wrapper.iter().map(OsString::from).chain([std::env::current_exe().unwrap().into()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(["--exact", &super::test_name(), "--include-ignored", "--nocapture"]);
        command.env(IN_CHILD, "1").env("GST_REGISTRY_UPDATE", "no").envs(self.env.iter().cloned());

        // The loader gives up at the first file of the right name, even an empty one.
        let shadow = std::env::temp_dir().join(format!("rscuda-hidden-{:016x}", fastrand::u64(..)));
        if !self.hidden.is_empty() {
            std::fs::create_dir(&shadow).unwrap();
            self.hidden.iter().for_each(|name| std::fs::write(shadow.join(name), "").unwrap());
            let given = self.env.iter().find(|(name, _)| name == "LD_LIBRARY_PATH").map(|(_, path)| path.clone());
            let rest = given.or(std::env::var_os("LD_LIBRARY_PATH"));
            let folders: Vec<PathBuf> =
                [shadow.clone()].into_iter().chain(rest.iter().flat_map(std::env::split_paths)).collect();
            command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
        }
        let output = command.output();
        let _ = std::fs::remove_dir_all(shadow);

        let output = output.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(
            output.status.success() && out.contains(FINISHED),
            "the child (env {:?}, hiding {:?}) ended with {}:\n{out}\n{err}",
            self.env,
            self.hidden,
            output.status
        );
        if err.lines().any(|line| line.starts_with("SKIPPED")) {
            super::mark_skipped();
        }
        err.lines().filter(|line| line.starts_with("SKIPPED") || line.starts_with("MEASURED")).for_each(super::report);
        err.into_owned()
    }
}
