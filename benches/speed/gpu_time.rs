// SPDX-License-Identifier: MPL-2.0
//! An element's time on the device, apart from the CPU's.
//!
//! A kernel that fills every multiprocessor holds the GPU while the element queues its jobs. They then run back to back.

use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute::*};

use crate::floors::Floors;
use crate::support::driver::{Primary, cuda};

/// An element keeps more than this in flight, so it never waits.
const JOBS: usize = 48;

/// Microseconds for each job: the median of five runs. `run(n)` has the element, which is warmed up, queue `n` more
/// jobs. It does not wait for them, and returns the last one's buffer, which has these caps.
pub fn gpu_time(floors: &Floors, caps: &gst::Caps, mut run: impl FnMut(usize) -> gst::Buffer) -> f64 {
    let gpu = Primary::enter(0);
    let (spinner, stream) = (gpu.spinner(), floors.streams[0]);
    let attribute = |which| floors.context.attribute(which).unwrap() as u32;
    let threads = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        * attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    let [start, end] =
        [(); 2].map(|()| cudarc::driver::result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).unwrap());

    let mut queueing = Duration::ZERO;
    let once = |_| {
        spinner.spin_with(stream, queueing * 2 + Duration::from_millis(2), [threads / 512, 512]);
        cuda!(cuEventRecord(start, stream));
        let began = Instant::now();
        let last = run(JOBS);
        queueing = began.elapsed().min(Duration::from_millis(200));
        let frame = gstrscuda::api::Frame::readable(&last, caps).unwrap();
        // SAFETY: the stream is of the frame's context, and the work touches no memory.
        unsafe { frame.on_stream(stream.cast(), |_| sys::cuEventRecord(end, stream)) }.unwrap();
        let mut milliseconds = 0.0;
        cuda!(cuEventSynchronize(end));
        cuda!(cuEventElapsedTime(&mut milliseconds, start, end));
        f64::from(milliseconds) * 1e3 / JOBS as f64
    };
    // The first run finds how long the GPU has to be held.
    crate::median((0..6).map(once).skip(1).collect())
}
