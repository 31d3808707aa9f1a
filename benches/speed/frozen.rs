// SPDX-License-Identifier: MPL-2.0
//! An element with many inputs, each one frame that `imagefreeze` repeats on the device. It runs only when asked to.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Duration;

use gst::prelude::*;
use parking_lot::Mutex;

use crate::chain::{HELD, finish_on_device};
use crate::floors::Floors;
use crate::gpu_time::gpu_time;
use crate::support::{self, Frame};
use crate::timing::{Run, timed};

pub struct Frozen {
    pub pipeline: gst::Pipeline,
    sink: gst::Pad,
    orders: mpsc::Sender<usize>,
    last: mpsc::Receiver<gst::Buffer>,
}

impl Frozen {
    /// `launch` starts with an element called `many`. `prefix` is `rs` for this plugin's uploader, and empty for
    /// nvcodec's. `prepare` is called before it plays.
    pub fn new(
        launch: &str,
        prefix: &str,
        inputs: &[(gst::Caps, &Frame)],
        prepare: impl FnOnce(&gst::Pipeline),
    ) -> Frozen {
        let mut launch = format!("{launch} ! fakesink name=sink async=false");
        for index in 0..inputs.len() {
            launch += &format!(
                " appsrc name=source{index} format=time ! {prefix}cudaupload ! video/x-raw(memory:CUDAMemory) ! \
                 imagefreeze ! video/x-raw(memory:CUDAMemory),framerate=30/1 ! many.sink_{index}"
            );
        }
        let pipeline: gst::Pipeline = gst::parse::launch(&launch).unwrap().downcast().unwrap();
        let sink = pipeline.by_name("sink").unwrap().static_pad("sink").unwrap();
        let ((orders, inbox), (outbox, last)) = (mpsc::channel::<usize>(), mpsc::channel());
        let state = Mutex::new((inbox, 1, VecDeque::new()));
        sink.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
            let ((inbox, awaited, held), buffer) = (&mut *state.lock(), info.buffer().unwrap());
            held.truncate(HELD - 1);
            held.push_front(buffer.clone());
            *awaited -= 1;
            if *awaited == 0 {
                let _ = outbox.send(buffer.clone());
                *awaited = inbox.recv().unwrap_or(usize::MAX);
            }
            gst::PadProbeReturn::Handled
        });
        for (index, (caps, frame)) in inputs.iter().enumerate() {
            let source: gst_app::AppSrc = pipeline.by_name(&format!("source{index}")).and_downcast().unwrap();
            source.set_caps(Some(caps));
            source.push_buffer(frame.to_buffer()).unwrap();
        }
        prepare(&pipeline);
        pipeline.set_state(gst::State::Playing).unwrap();
        let frozen = Frozen { pipeline, sink, orders, last };
        frozen.wait();
        frozen
    }

    pub fn caps(&self) -> gst::Caps {
        self.sink.current_caps().unwrap()
    }

    fn wait(&self) -> gst::Buffer {
        let error = || self.pipeline.bus().unwrap().pop_filtered(&[gst::MessageType::Error]);
        self.last.recv_timeout(Duration::from_secs(60)).unwrap_or_else(|_| panic!("no frame: {:?}", error()))
    }

    /// The last of so many more outputs, as soon as it is pushed.
    pub fn pull(&self, frames: usize) -> gst::Buffer {
        self.orders.send(frames).unwrap();
        self.wait()
    }

    /// Once its kernels are compiled.
    pub fn run(&self) -> Run<'_> {
        for _ in 0..4 {
            finish_on_device(&self.pull(12));
            support::wait_for_compiles();
        }
        Box::new(|frames| timed(frames, || finish_on_device(&self.pull(frames))))
    }

    pub fn on_gpu(&self, floors: &Floors) -> f64 {
        gpu_time(floors, &self.caps(), |frames| self.pull(frames))
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = self.orders.send(usize::MAX);
        self.pipeline.set_state(gst::State::Null).unwrap();
    }
}
