// SPDX-License-Identifier: MPL-2.0

//! The other process: this executable again, obeying lines on its standard input.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use gst::prelude::*;

use super::ends::{End, Picture};
use crate::support;

const PLUGIN: &str = "TEST_PEER_PLUGIN";
const ANSWER: &str = "peer says: ";

/// Dropping it kills the process.
pub struct Peer {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    /// `None` if `plugin` has no IPC elements here.
    pub fn of(plugin: &str) -> Option<Self> {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "ipc::peer::obey", "--ignored", "--nocapture"])
            .env(PLUGIN, plugin)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut peer = Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        (peer.answer("start") == "true").then_some(peer)
    }

    pub fn ours() -> Self {
        Self::of("rscuda").unwrap()
    }

    #[track_caller]
    fn answer(&mut self, order: &str) -> String {
        let answer = self.answers.find_map(|line| Some(line.unwrap().split_once(ANSWER)?.1.to_owned()));
        answer.unwrap_or_else(|| panic!("the peer failed at `{order}`: see its output"))
    }

    /// Returns once it is done.
    #[track_caller]
    pub fn order(&mut self, verb: &str, object: impl std::fmt::Display) {
        let order = format!("{verb}:{object}");
        writeln!(self.child.stdin.as_ref().unwrap(), "{order}").unwrap();
        self.answer(&order);
    }

    /// Returns once all its threads have stopped.
    pub fn freeze(&self) {
        let pid = self.child.id() as i32;
        // SAFETY: the child has not been reaped, and the status may be null.
        unsafe {
            assert_eq!(libc::kill(pid, libc::SIGSTOP), 0);
            assert_eq!(libc::waitpid(pid, std::ptr::null_mut(), libc::WUNTRACED), pid);
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "the other process of the IPC tests, which start it"]
fn obey() {
    let Ok(plugin) = std::env::var(PLUGIN) else { return support::skip("no test started this process") };
    if plugin == "rscuda" {
        support::init();
    } else {
        // Loading it gives it the plain names, and ours is not loaded to take them back.
        gst::init().unwrap();
        let _ = gst::Plugin::load_by_name(&plugin);
    }
    let found = gst::ElementFactory::find("cudaipcsink").and_then(|factory| factory.plugin_name());
    println!("{ANSWER}{}", found.is_some_and(|found| found == plugin));

    let (mut end, mut held) = (None, Vec::new());
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        match (line.split_once(':').unwrap(), &end) {
            (("send", launch), _) => end = Some(End::sender(launch)),
            (("receive", launch), _) => end = Some(End::receiver(launch)),
            (("push", picture), Some(end)) => end.push(&Picture::parse(picture)),
            (("expect", picture), Some(end)) => drop(end.expect(&Picture::parse(picture))),
            (("expect black", _), Some(end)) => {
                let sample = end.pull().unwrap();
                let frame = support::Frame::from_buffer(
                    sample.buffer().unwrap(),
                    &support::caps::info(&sample.caps_owned().unwrap()),
                );
                assert!((0..frame.info.height() as usize).all(|y| frame.row(0, y).iter().all(|&luma| luma == 16)));
            }
            // Not read until it is let go, so that no copy on the host can hide an overwrite.
            (("keep", picture), Some(end)) => held.push((Picture::parse(picture), end.pull().unwrap())),
            (("skip to", picture), Some(end)) => {
                let wanted = Picture::parse(picture).caps();
                while support::caps::on_device(&wanted).intersect(end.pull().unwrap().caps().unwrap()).is_empty() {}
            }
            (("let go", _), _) => held.drain(..).for_each(|(picture, sample)| picture.assert_in(&sample)),
            // nvcodec's source takes its own FIN for a failure, if it is still pushing a frame when the end comes.
            (("expect the end", _), Some(end)) if plugin == "nvcodec" => assert!(end.pull_unchecked().is_none()),
            (("expect the end", _), Some(end)) => assert!(end.pull().is_none()),
            (("stop", _), _) => end = None,
            _ => panic!("cannot {line}"),
        }
        println!("{ANSWER}done");
    }
}
