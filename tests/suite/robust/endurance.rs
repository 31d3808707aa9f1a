// SPDX-License-Identifier: MPL-2.0

//! Long runs. The ignored ones measure or fill the whole GPU, so they need it to themselves:
//! `tools/test --gpu --ignored --test-threads=1 endurance`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gst::prelude::*;

use super::{Run, decorated, errors_of, numbered};
use crate::support::driver::{Primary, cuda, sys};
use crate::support::{self, caps, isolated, sim};
use crate::transfer::raw::Picture;

/// Numbered frames through all three elements, counted while they come intact and in order.
struct Stream {
    run: Run,
    good: Arc<AtomicU64>,
}

impl Stream {
    fn new(first: u64, frames: i64, [width, height]: [u32; 2], pageable: bool, before_sink: &str) -> Self {
        let run = Run::new(&format!(
            "videotestsrc name=source pattern=black num-buffers={frames} ! \
             video/x-raw,format=RGBA,width={width},height={height} ! identity drop-allocation={pageable} ! \
             rscudaupload ! rscudaconvert ! rscudadownload ! video/x-raw,format=BGRA ! {before_sink} ! fakesink name=sink"
        ));
        let good = Arc::<AtomicU64>::default();
        let count = good.clone();
        numbered::stamp(&run, first);
        run.watch("sink", "sink", move |buffer, caps| {
            let is_next = buffer.offset() == first + count.load(Ordering::Relaxed);
            count.fetch_add((is_next && numbered::is_intact(buffer, &caps::info(caps))).into(), Ordering::Relaxed);
        });
        Stream { run, good }
    }

    #[track_caller]
    fn gives(self, frames: i64) {
        self.run.play();
        let errors = self.run.finish();
        assert!(errors.is_empty(), "{errors:?}");
        assert_eq!(self.good.load(Ordering::Relaxed), frames as u64);
    }
}

#[derive(Debug, Clone, Copy)]
struct Usage {
    device: i64,
    pinned: i64,
    threads: usize,
    descriptors: usize,
}

/// NVIDIA's driver maps pinned memory as shared.
fn shared_bytes() -> i64 {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let size = |line: &str| {
        let (start, end) = line.split_once(" rw-s ")?.0.split_once('-')?;
        Some((u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?) as i64)
    };
    maps.lines().filter_map(size).sum()
}

impl Usage {
    fn now(gpu: &Primary) -> Self {
        let count = |folder| std::fs::read_dir(folder).unwrap().count();
        gst::glib::ThreadPool::stop_unused_threads();
        Usage {
            device: -(gpu.free_bytes() as i64),
            pinned: if sim::present() { sim::live("host-bytes") } else { shared_bytes() },
            threads: count("/proc/self/task"),
            descriptors: count("/proc/self/fd"),
        }
    }

    /// The simulator counts exactly. A real driver takes memory in blocks of 2 MiB, and keeps a few.
    fn is_within(&self, before: &Usage) -> bool {
        let slack = if sim::present() { 0 } else { 8 << 20 };
        self.device <= before.device + slack
            && self.pinned <= before.pinned + slack
            && self.threads <= before.threads
            && self.descriptors <= before.descriptors
    }

    fn prove_that_it_sees_pinned_memory(gpu: &Primary) {
        let (before, mut block) = (Self::now(gpu), std::ptr::null_mut());
        cuda!(cuMemHostAlloc(&mut block, 32 << 20, sys::CU_MEMHOSTALLOC_PORTABLE));
        if Self::now(gpu).pinned < before.pinned + (16 << 20) {
            support::skip("pinned memory does not show in /proc/self/maps here, so only the rest is checked");
        }
        cuda!(cuMemFreeHost(block));
    }
}

fn restart(cycle: usize, size: [u32; 2]) {
    match cycle % 5 {
        0 | 1 => {
            Stream::new(0, 3, size, cycle % 5 == 1, "identity").gives(3);
            let (source, ending) =
                ("videotestsrc num-buffers=3 ! video/x-bayer,width=64,height=32", [-1, 2][cycle % 5]);
            let camera = format!("{source} ! {} ! identity error-after={ending} ! fakesink", super::camera::ELEMENTS);
            assert_eq!(errors_of(&camera).is_empty(), ending < 0);
        }
        2 => {
            let stream = Stream::new(0, -1, size, false, "queue max-size-buffers=2 ! identity error-after=3");
            stream.run.play();
            assert!(!stream.run.finish().is_empty());
        }
        3 => {
            let stream = Stream::new(0, -1, size, true, "queue max-size-buffers=2");
            stream.run.pipeline.set_state(gst::State::Playing).unwrap();
            support::repeat_until("a frame", || stream.good.load(Ordering::Relaxed) > 0);
        }
        _ => {
            let [width, height] = size;
            let wall = format!(
                "videotestsrc num-buffers=3 ! video/x-raw,format=NV12,width={width},height={height} ! rscudaupload ! \
                 tee name=tee ! wall.sink_0 tee. ! wall.sink_1 rscudacompositor name=wall layout=grid ! identity ! fakesink"
            );
            assert!(errors_of(&wall).is_empty());
            assert!(!errors_of(&wall.replace("identity", "identity error-after=2")).is_empty());
            let scale = format!(
                "videotestsrc num-buffers=2 ! video/x-raw,format=NV12,width={width},height={height} ! \
                 rscudaupload n-threads=2 profiling=true ! rscudadeinterlace mode=interlaced ! \
                 rscudascale antialias=false ! \
                 video/x-raw(memory:CUDAMemory),width=32,height=16 ! rscudascale method=lanczos ! \
                 video/x-raw(memory:CUDAMemory),width=8,height=4 ! fakesink"
            );
            let run = Run::new(&scale.replace("! fakesink", &format!("! {} ! fakesink", decorated::OVERLAY)));
            decorated::decorate(&run);
            run.play();
            assert!(run.finish().is_empty());
            assert!(!errors_of(&scale.replace("method=lanczos", "cuda-device-id=99")).is_empty());
        }
    }
}

fn restarts(cycles: usize, size: [u32; 2]) {
    support::init_bare();
    let (gpu, caps, mut rng) = (Primary::enter(0), caps::host("NV12", 64, 48), support::rng());
    Usage::prove_that_it_sees_pinned_memory(&gpu);
    let (mut beside, info) = (crate::transfer::round_trip(&caps), caps::info(&caps));
    // Once it has filled its backlog, the pipeline beside has all that it will ever have.
    for _ in 0..100 {
        Picture::read(&beside.process(Picture::noise(&info, &mut rng).plain(&info)), &info);
    }
    let mut run = |cycles| {
        for cycle in 0..cycles {
            let picture = Picture::noise(&info, &mut rng);
            beside.push(picture.plain(&info));
            restart(cycle, size);
            assert_eq!(Picture::read(&beside.pull(), &info), picture);
        }
    };
    run(if sim::present() { 10 } else { 25 });
    let (before, start) = (Usage::now(&gpu), Instant::now());
    run(cycles);
    let time = start.elapsed();
    // Threads end a little after they are let go.
    let after = (0..500).map(|_| (std::thread::sleep(Duration::from_millis(10)), Usage::now(&gpu)).1);
    let after = after.into_iter().find(|after| after.is_within(&before)).unwrap_or_else(|| Usage::now(&gpu));
    support::report(&format!("MEASURED: {cycles} restarts in {time:.1?}, from {before:?} to {after:?}"));
    assert!(after.is_within(&before));
}

#[test]
fn restarts_on_the_simulator_leave_nothing_behind() {
    if sim::require() {
        support::with_and_without_libgstcuda(|| restarts(25 * support::effort(), [64, 32]));
    }
}

#[test]
#[ignore = "measures the whole GPU's free memory"]
fn five_hundred_restarts_leave_nothing_behind() {
    isolated(|| restarts(500, [320, 180]));
}

fn sixty_four_streams(frames: i64) {
    support::init();
    let stream = |index: u64| Stream::new(index << 14, frames, [16, 8], index % 2 == 1, "queue max-size-buffers=32");
    let (streams, start): (Vec<Stream>, _) = ((0..64).map(stream).collect(), Instant::now());
    streams.iter().for_each(|stream| assert!(stream.run.pipeline.set_state(gst::State::Playing).is_ok()));
    streams.iter().for_each(|stream| stream.run.play());
    support::report(&format!("MEASURED: 64 streams of {frames} frames in {:.1?}", start.elapsed()));
    streams.into_iter().for_each(|stream| stream.gives(frames));
}

#[test]
fn sixty_four_streams_lose_and_tear_nothing() {
    isolated(|| sixty_four_streams(40));
}

#[test]
#[ignore = "keeps the whole GPU busy"]
fn a_million_frames_lose_and_tear_nothing() {
    isolated(|| sixty_four_streams(1_000_000 / 64));
}

fn out_of_memory(size: [u32; 2]) {
    support::init();
    let (gpu, mut hoard) = (Primary::enter(0), Vec::new());
    Stream::new(0, 2, size, false, "identity").gives(2);
    let frame = 4 * (size[0] * size[1]) as usize;
    // The driver empties the scratch pool when memory runs out, and the next stream fills it again.
    let watcher = gst::ElementFactory::make("rscudaupload").build().unwrap();
    watcher.set_state(gst::State::Ready).unwrap();
    let unused = || gpu.free_bytes() + support::stat(&watcher, "scratch-reserved") as usize;
    // With room for some frames, the failure comes in the middle of filling a pool.
    for room in [0, 2, 4] {
        let mut spare = 0;
        cuda!(cuMemAlloc_v2(&mut spare, room * frame + frame / 2));
        let mut block = gpu.free_bytes();
        while block >= frame / 8 {
            let mut address = 0;
            // SAFETY: a context is current.
            match unsafe { sys::cuMemAlloc_v2(&mut address, block) } {
                sys::CUresult::CUDA_SUCCESS => hoard.push(address),
                _ => block /= 2,
            }
        }
        cuda!(cuMemFree_v2(spare));
        let (free, stream) = (unused(), Stream::new(0, 2, size, false, "identity"));
        stream.run.play();
        let errors = stream.run.finish();
        let named = |first: &super::Complaint| {
            first.says(&["CUDA_ERROR_OUT_OF_MEMORY"]) && first.error.matches(gst::ResourceError::NoSpaceLeft)
        };
        assert!(errors.first().is_some_and(named), "with {free} bytes free: {errors:?}");
        assert!(unused() + frame / 2 > free, "{} bytes are free, and {free} were", unused());
        hoard.drain(..).for_each(|address| cuda!(cuMemFree_v2(address)));
        Stream::new(0, 2, size, false, "identity").gives(2);
    }
    watcher.set_state(gst::State::Null).unwrap();
}

#[test]
fn a_full_simulator_is_survived() {
    if sim::require() {
        support::with_and_without_libgstcuda(|| {
            sim::set_memory_limit(4 << 20);
            out_of_memory([128, 64]);
        });
    }
}

#[test]
#[ignore = "fills the GPU's memory"]
fn a_full_gpu_is_survived() {
    isolated(|| out_of_memory([3840, 2160]));
}

/// Growth would show as memory that the sink, or the pad before the download, has not seen before.
#[test]
fn a_slow_sink_does_not_make_the_pools_grow() {
    support::init();
    let stream = Stream::new(0, 200, [64, 32], false, "queue max-size-buffers=4 ! identity name=slow sleep-time=2000");
    let download = stream.run.pipeline.iterate_all_by_element_factory_name("rscudadownload").next().unwrap().unwrap();
    let pads =
        [stream.run.element("source").static_pad("src"), download.static_pad("sink"), download.static_pad("src")];
    let seen = pads.map(|pad| {
        let memories = Arc::new(parking_lot::Mutex::new(std::collections::HashSet::new()));
        let noted = memories.clone();
        pad.unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, info| {
            noted.lock().insert(info.buffer().unwrap().peek_memory(0).as_ptr() as usize);
            gst::PadProbeReturn::Ok
        });
        memories
    });
    stream.gives(200);
    let counts = seen.map(|memories| memories.lock().len());
    assert!(counts.iter().all(|&count| count <= 8), "{counts:?}");
}
