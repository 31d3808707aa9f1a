// SPDX-License-Identifier: MPL-2.0
//! One element, fed from a ring of noise on the device.

use std::collections::VecDeque;

use crate::chain::{HELD, RING, finish_on_device};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::reference::Samples;
use crate::support::{self, Chain, Frame, caps};
use crate::timing::{Run, timed};

/// Is given the number of each frame, before that is pushed.
type Change = Box<dyn Fn(&Chain, usize)>;

pub struct Fed {
    chain: Chain,
    noise: Vec<Frame>,
    ring: Vec<gst::Buffer>,
    /// For each input.
    outputs: usize,
    held: VecDeque<gst::Buffer>,
    pushed: usize,
    change: Change,
}

impl Fed {
    /// `from` is the input's caps, and those of its bytes.
    pub fn new(launch: &str, from: [&gst::Caps; 2], to: &gst::Caps, outputs: usize) -> Fed {
        let (info, mut rng) = (caps::info(from[1]), fastrand::Rng::with_seed(1));
        let noise: Vec<_> = (0..RING).map(|_| Frame::noise(&info, &mut rng)).collect();
        let ring = noise.iter().map(Frame::to_pitched_device_buffer).collect();
        let chain = Chain::new(launch, &caps::on_device(from[0]), &caps::on_device(to));
        Fed { chain, noise, ring, outputs, held: VecDeque::new(), pushed: 0, change: Box::new(|_, _| ()) }
    }

    pub fn changing(self, change: impl Fn(&Chain, usize) + 'static) -> Fed {
        Fed { change: Box::new(change), ..self }
    }

    /// Holds the last output of the first `frames` inputs to `reference`, and then warms up.
    pub fn checked(mut self, frames: usize, reference: impl Fn(&[Samples], &Frame) -> Samples) -> Fed {
        let last = self.push(frames);
        let (got, inputs): (_, Vec<_>) =
            (self.chain.read(&last), self.noise[..frames].iter().map(Samples::read).collect());
        let (error, place) = Samples::read(&got).worst_error(&reference(&inputs, &got));
        assert!(error <= 0.6, "{place}");
        for _ in 0..2 {
            self.push(2 * RING);
            support::wait_for_compiles();
        }
        self
    }

    /// Returns the last output, which may not be complete yet.
    fn push(&mut self, frames: usize) -> gst::Buffer {
        for _ in 0..frames {
            (self.change)(&self.chain, self.pushed);
            self.chain.push(self.ring[self.pushed % RING].clone());
            self.pushed += 1;
            self.held.extend(std::iter::from_fn(|| self.chain.harness.try_pull()));
            self.held.drain(..self.held.len().saturating_sub(self.outputs * HELD));
        }
        self.held.back().unwrap().clone()
    }

    pub fn run(&mut self) -> Run<'_> {
        Box::new(|frames| timed(frames, || finish_on_device(&self.push(frames))))
    }

    /// Microseconds for each input.
    pub fn on_gpu(&mut self, floors: &Floors) -> f64 {
        let outputs = self.outputs;
        outputs as f64 * gpu_time(floors, &self.chain.output_caps(), |jobs| self.push(jobs / outputs))
    }
}
