// SPDX-License-Identifier: MPL-2.0
//! What the hardware needs for the bytes alone, measured with the driver and none of the plugin.

use std::collections::HashMap;
use std::ffi::c_void;

use cudarc::driver::{result, sys};

use crate::chain::{HELD, RING};
use crate::timing::{Run, timed};

/// Room for the most that one job reads: 64 frames of 720p.
const FRAME: usize = 96 << 20;

pub struct Floors {
    pub context: std::sync::Arc<cudarc::driver::CudaContext>,
    pub streams: [sys::CUstream; 2],
    /// Frames of noise on the device: the inputs, then the outputs.
    pub frames: Vec<u64>,
    pinned: [*mut c_void; 2],
    touch: sys::CUfunction,
    kernels: HashMap<(usize, usize), f64>,
}

// SAFETY, throughout: the context is current on this thread, no size exceeds `FRAME`, and nothing is freed.
impl Floors {
    pub fn new() -> Self {
        let context = cudarc::driver::CudaContext::new(0).unwrap();
        let ptx = concat!(include_str!("floor.ptx"), "\0");
        // SAFETY: see above.
        unsafe {
            let pinned = [(); 2].map(|()| result::malloc_host(FRAME, 0).unwrap());
            fastrand::fill(std::slice::from_raw_parts_mut(pinned[0].cast(), FRAME));
            let frames: Vec<u64> = (0..RING + HELD + 1).map(|_| result::malloc_sync(FRAME).unwrap()).collect();
            frames.iter().for_each(|&frame| sys::cuMemcpyHtoD_v2(frame, pinned[0], FRAME).result().unwrap());
            let module = result::module::load_data(ptx.as_ptr().cast()).unwrap();
            let touch = result::module::get_function(module, c"touch".into()).unwrap();
            let streams = [(); 2].map(|()| result::stream::create(result::stream::StreamKind::NonBlocking).unwrap());
            Floors { context, streams, frames, pinned, touch, kernels: HashMap::new() }
        }
    }

    /// Each frame is a call that queues work.
    pub fn run<'a>(&'a self, queue: impl Fn(usize) + 'a) -> Run<'a> {
        Box::new(move |count| {
            // nvcodec leaves its own context current.
            self.context.bind_to_thread().unwrap();
            timed(count, || {
                (0..count).for_each(&queue);
                self.context.synchronize().unwrap();
            })
        })
    }

    /// Microseconds for one of `count` calls that queue work: the median of three runs.
    fn time(&self, count: usize, queue: impl Fn(usize)) -> f64 {
        let mut run = self.run(queue);
        run(RING);
        crate::median([(); 3].map(|()| run(count).time).to_vec())
    }

    /// Pinned copies of these sizes, both directions at once.
    pub fn copies(&self, up: usize, down: usize) -> Run<'_> {
        // SAFETY: see above.
        self.run(move |_| unsafe {
            sys::cuMemcpyHtoDAsync_v2(self.frames[0], self.pinned[0], up, self.streams[0]).result().unwrap();
            sys::cuMemcpyDtoHAsync_v2(self.pinned[1], self.frames[1], down, self.streams[1]).result().unwrap();
        })
    }

    /// One launch that reads and writes these many bytes, with the best of a few grids.
    pub fn kernel(&mut self, read: usize, written: usize) -> f64 {
        let words = [read, written].map(|bytes| (bytes / 16) as u32);
        let with_grid = |words_a_thread: u32| {
            let blocks = (words[0].min(words[1]) / words_a_thread / 256).max(1);
            self.time(300, |i| {
                let mut frames = [self.frames[i % RING], self.frames[RING + i % (HELD + 1)]];
                let mut arguments: [*const c_void; 4] = [
                    (&raw mut frames[0]).cast(),
                    (&raw mut frames[1]).cast(),
                    (&raw const words[0]).cast(),
                    (&raw const words[1]).cast(),
                ];
                let arguments = arguments.as_mut_ptr().cast();
                // SAFETY: see above.
                unsafe {
                    sys::cuLaunchKernel(
                        self.touch,
                        blocks,
                        1,
                        1,
                        256,
                        1,
                        1,
                        0,
                        self.streams[0],
                        arguments,
                        std::ptr::null_mut(),
                    )
                }
                .result()
                .unwrap();
            })
        };
        let known = self.kernels.get(&(read, written)).copied();
        let time = known.unwrap_or_else(|| with_grid(1).min(with_grid(2)));
        self.kernels.insert((read, written), time);
        time
    }
}
