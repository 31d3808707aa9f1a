// SPDX-License-Identifier: MPL-2.0

//! Pageable memory that comes back is registered, if the application asks. The budget is the process's, so each test has its own.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gst::prelude::*;
use gst_video::VideoInfo;

use super::raw::{Arrangement, Picture};
use super::round_trip;
use crate::support::driver::{Primary, cuda, sys};
use crate::support::{self, Chain, Isolated, caps, sim, stat};

/// Just large enough to be registered, and no whole number of pages.
const SIZE: usize = 500 * 360 * 3 / 2;

struct Rig {
    chain: Chain,
    info: VideoInfo,
    rng: fastrand::Rng,
}

impl Rig {
    fn by_default() -> Rig {
        let caps = caps::host("NV12", 500, 360);
        Rig { chain: round_trip(&caps), info: caps::info(&caps), rng: support::rng() }
    }

    fn new() -> Rig {
        let rig = Rig::by_default();
        rig.chain.element("upload").set_property("register-memory", true);
        rig
    }

    fn stat(&self, name: &str) -> u64 {
        stat(&self.chain.element("upload"), name)
    }

    /// Frames that were staged, and frames that were read where they lay.
    fn paths(&self) -> [u64; 2] {
        ["staged", "registered"].map(|name| self.stat(name))
    }

    /// Checks that what the buffer holds now comes out, and waits until the buffer is let go.
    fn send(&mut self, buffer: &gst::Buffer) {
        let expected = Picture::read(&buffer.copy_deep().unwrap(), &self.info);
        assert_eq!(Picture::read(&self.chain.process(buffer.clone()), &self.info), expected);
        support::repeat_until("the buffer's release", || buffer.is_writable());
    }

    /// As a source that draws into the buffer each time.
    fn reuse(&mut self, buffer: &mut gst::Buffer, times: usize) {
        for _ in 0..times {
            for memory in buffer.get_mut().unwrap().iter_memories_mut().unwrap() {
                self.rng.fill(&mut memory.map_writable().unwrap());
            }
            self.send(buffer);
        }
    }
}

/// With each large `free` an unmapping, which the simulator sees.
fn alone(isolated: Isolated, body: impl FnOnce(&mut Rig)) {
    isolated.env("MALLOC_MMAP_THRESHOLD_", "65536").run(|| {
        support::init();
        body(&mut Rig::new());
        assert_eq!(Rig::new().stat("registered-bytes"), 0);
        assert!(!sim::present() || sim::violations() == 0);
    });
}

/// Pages that outlive the test.
fn pages(size: usize, protection: i32, flags: i32, fd: i32) -> *mut u8 {
    // SAFETY: a new mapping disturbs no other.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, fd, 0) };
    assert_ne!(address, libc::MAP_FAILED);
    address.cast()
}

fn anonymous(size: usize) -> *mut u8 {
    pages(size, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
}

/// As a C program wraps a frame of its own. `freed` is its notify.
fn wrapped(address: *mut u8, freed: impl FnOnce() + 'static) -> gst::Buffer {
    unsafe extern "C" fn notify(freed: gst::glib::ffi::gpointer) {
        // SAFETY: it is the box from below, and is told once.
        unsafe { Box::from_raw(freed.cast::<Box<dyn FnOnce()>>())() }
    }
    let freed: *mut Box<dyn FnOnce()> = Box::into_raw(Box::new(Box::new(freed)));
    // SAFETY: the callers' bytes last until `freed` runs.
    unsafe {
        let buffer =
            gst::ffi::gst_buffer_new_wrapped_full(0, address.cast(), SIZE, 0, SIZE, freed.cast(), Some(notify));
        gst::glib::translate::from_glib_full(buffer)
    }
}

#[test]
fn by_default_an_application_may_redraw_its_array_as_soon_as_it_has_the_result() {
    alone(Isolated::default(), |_| {
        let (mut rig, mut buffer) = (Rig::by_default(), wrapped(anonymous(SIZE), || ()));
        let mut uploader = super::uploader(&caps::host("NV12", 500, 360));
        let mut bytes = vec![0; SIZE];
        let mut results = Vec::new();
        for _ in 0..8 {
            rig.rng.fill(&mut bytes);
            buffer.get_mut().expect("the uploader has let go").copy_from_slice(0, &bytes).unwrap();
            results.push((uploader.process(buffer.clone()), Picture::read(&buffer, &rig.info)));
        }
        assert!(results.iter().all(|(output, drawn)| Picture::read(output, &rig.info) == *drawn));
        assert_eq!(["staged", "registered-bytes"].map(|name| stat(&uploader.element("upload"), name)), [8, 0]);
    });
}

#[test]
fn by_default_a_ring_of_frames_stays_the_applications_to_copy_and_to_replace() {
    alone(Isolated::default(), |_| {
        let (mut rig, gpu, address, mut device) = (Rig::by_default(), Primary::enter(0), anonymous(3 * SIZE), 0);
        let mut ring = [0, 1, 2].map(|slot| wrapped(address.wrapping_add(slot * SIZE), || ()));
        ring.iter_mut().for_each(|buffer| rig.reuse(buffer, 5));

        // As PyTorch copies the whole array, and as it pins it.
        cuda!(cuMemAlloc_v2(&mut device, 3 * SIZE));
        // SAFETY: nothing writes the pages meanwhile.
        let whole = unsafe { std::slice::from_raw_parts(address, 3 * SIZE) }.to_vec();
        cuda!(cuMemcpyHtoD_v2(device, address.cast(), 3 * SIZE));
        assert!(gpu.read(device, 3 * SIZE) == whole);
        cuda!(cuMemHostRegister_v2(address.cast(), 3 * SIZE, 0));
        cuda!(cuMemHostUnregister(address.cast()));

        // SAFETY: the pages are this test's, and fresh ones take their place.
        assert_eq!(unsafe { libc::madvise(address.cast(), 3 * SIZE, libc::MADV_DONTNEED) }, 0);
        ring.iter_mut().for_each(|buffer| rig.reuse(buffer, 1));
        assert_eq!(rig.paths(), [18, 0]);
    });
}

#[test]
fn an_element_that_is_told_to_stop_registering_neither_keeps_a_registration_nor_uses_anothers() {
    alone(Isolated::default(), |rig| {
        let (mut buffer, mut other) = (gst::Buffer::with_size(SIZE).unwrap(), Rig::by_default());
        rig.reuse(&mut buffer, 3);
        other.reuse(&mut buffer, 1);
        rig.chain.element("upload").set_property("register-memory", false);
        rig.reuse(&mut buffer, 1);
        assert_eq!((rig.paths(), other.paths(), rig.stat("registered-bytes")), ([3, 1], [1, 0], 0));
    });
}

#[test]
fn a_recycled_buffer_is_registered_at_its_third_sight_until_it_is_freed() {
    for isolated in [Isolated::default(), Isolated::default().without_libgstcuda()] {
        alone(isolated, |rig| {
            // Each is likely to get the last one's address.
            for round in 1..=3 {
                let mut buffer = gst::Buffer::with_size(SIZE).unwrap();
                rig.reuse(&mut buffer, 20);
                assert_eq!(rig.paths(), [2 * round, 18 * round]);
                assert!((SIZE..SIZE + 64).contains(&(rig.stat("registered-bytes") as usize)));
                drop(buffer);
                assert_eq!(rig.stat("registered-bytes"), 0);
            }
        });
    }
}

#[test]
fn any_layout_gives_the_same_picture() {
    alone(Isolated::default(), |rig| {
        for (bottom_up, paths) in [(false, [2, 3]), (true, [7, 3])] {
            let arrangement = Arrangement::ragged(&rig.info, bottom_up, &mut rig.rng);
            let mut buffer = Picture::noise(&rig.info, &mut rig.rng).arranged(&rig.info, &arrangement);
            rig.reuse(&mut buffer, 5);
            assert_eq!(rig.paths(), paths);
        }
    });
}

#[test]
fn an_owner_is_told_only_after_the_registration_has_ended() {
    alone(Isolated::default(), |rig| {
        let (address, told, upload) = (anonymous(SIZE), Arc::new(AtomicBool::new(false)), rig.chain.element("upload"));
        let flag = told.clone();
        let mut buffer = wrapped(address, move || {
            let in_time = stat(&upload, "registered-bytes") == 0;
            // SAFETY: the buffer was the pages' only user.
            unsafe { libc::munmap(address.cast(), SIZE) };
            flag.store(in_time, Ordering::Release);
        });
        rig.reuse(&mut buffer, 4);
        // The last reference goes while the copy is queued.
        let expected = Picture::read(&buffer, &rig.info);
        let output = rig.chain.process(buffer);
        support::repeat_until("the owner's notify", || told.load(Ordering::Acquire));
        assert_eq!((Picture::read(&output, &rig.info), rig.paths()), (expected, [2, 3]));
    });
}

#[test]
fn a_stop_ends_it_and_another_element_can_start_it_again() {
    alone(Isolated::default(), |rig| {
        let (mut buffer, mut other) = (gst::Buffer::with_size(SIZE).unwrap(), Rig::new());
        rig.reuse(&mut buffer, 3);
        other.reuse(&mut buffer, 1);
        assert_eq!(other.paths(), [0, 1], "one registration serves both");
        rig.chain.bin.set_state(gst::State::Null).unwrap();
        assert_eq!(other.stat("registered-bytes"), 0);
        other.reuse(&mut buffer, 3);
        assert_eq!(other.paths(), [2, 2]);
    });
}

#[test]
fn shares_go_by_their_parent() {
    alone(Isolated::default(), |rig| {
        let mut bytes = vec![0; 4 * SIZE];
        rig.rng.fill(&mut bytes);
        let whole = gst::Buffer::from_slice(bytes);
        for paths in [[4, 0], [8, 0], [8, 4]] {
            for start in (0..4 * SIZE).step_by(SIZE) {
                rig.send(&whole.copy_region(gst::BufferCopyFlags::MEMORY, start..start + SIZE).unwrap());
            }
            assert_eq!(rig.paths(), paths);
        }
        assert_eq!(rig.stat("registered-bytes"), 4 * SIZE as u64);
    });
}

#[test]
fn neighbours_in_a_page_do_not_disturb_each_other() {
    alone(Isolated::default(), |rig| {
        let (gpu, address) = (Primary::enter(0), anonymous(3 * SIZE));
        let [mut first, mut second] = [0, SIZE].map(|offset| wrapped(address.wrapping_add(offset), || ()));
        rig.reuse(&mut first, 20);
        rig.reuse(&mut second, 20);
        drop(first);
        rig.reuse(&mut second, 2);
        support::report(&format!("MEASURED: staged and registered, for neighbours: {:?}", rig.paths()));

        // The application's own copy starts in the last page of a registered frame.
        let mut device = 0;
        cuda!(cuMemAlloc_v2(&mut device, SIZE));
        // SAFETY: nothing else uses the third part of the pages.
        let own = unsafe { std::slice::from_raw_parts_mut(address.add(2 * SIZE), SIZE) };
        rig.rng.fill(own);
        gpu.write(device, own);
        assert!(gpu.read(device, SIZE) == own);
    });
}

#[test]
fn a_fork_does_not_part_the_source_from_its_pages() {
    alone(Isolated::default(), |rig| {
        let mut buffer = gst::Buffer::with_size(SIZE).unwrap();
        rig.reuse(&mut buffer, 3);
        let (address, mut status) = (buffer.map_readable().unwrap().as_ptr(), 0);
        // SAFETY: the child only reads, sleeps and exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: the bytes are the buffer's.
            unsafe {
                (0..SIZE).for_each(|at| _ = address.add(at).read_volatile());
                libc::usleep(200_000);
                libc::_exit(0);
            }
        }
        rig.reuse(&mut buffer, 3);
        // SAFETY: the pointer is to the call's result.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, rig.paths()), (0, [2, 4]));
    });
}

#[test]
fn mappings_of_files_and_read_only_pages_are_staged() {
    alone(Isolated::default(), |rig| {
        let (file, both) = (tempfile::tempfile().unwrap(), libc::PROT_READ | libc::PROT_WRITE);
        file.set_len(SIZE as u64).unwrap();
        for (protection, flags, fd) in [
            (both, libc::MAP_SHARED, file.as_raw_fd()),
            (both, libc::MAP_PRIVATE, file.as_raw_fd()),
            (libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1),
        ] {
            let buffer = wrapped(pages(SIZE, protection, flags, fd), || ());
            (0..5).for_each(|_| rig.send(&buffer));
        }
        assert_eq!(rig.paths(), [15, 0]);
    });
}

#[test]
fn someone_elses_registration_is_left_alone() {
    alone(Isolated::default(), |rig| {
        let (_gpu, address) = (Primary::enter(0), anonymous(SIZE));
        cuda!(cuMemHostRegister_v2(address.cast(), SIZE, 0));
        rig.reuse(&mut wrapped(address, || ()), 5);
        assert_eq!((rig.paths(), rig.chain.complaints()), ([5, 0], String::new()));
        cuda!(cuMemHostUnregister(address.cast()));
    });
}

#[test]
fn the_budget_holds() {
    for mebibytes in ["0", "1"] {
        alone(Isolated::default().env("GST_RSCUDA_REGISTER_MIB", mebibytes), |rig| {
            let mut buffers = [(); 5].map(|()| gst::Buffer::with_size(SIZE).unwrap());
            buffers.iter_mut().for_each(|buffer| rig.reuse(buffer, 3));
            let registered = if std::env::var("GST_RSCUDA_REGISTER_MIB").unwrap() == "0" { 0 } else { 3 };
            assert_eq!(rig.paths(), [15 - registered, registered]);
        });
    }
}

#[test]
fn memory_that_never_lasts_is_soon_left_unregistered() {
    alone(Isolated::default(), |rig| {
        (0..20).for_each(|_| rig.reuse(&mut gst::Buffer::with_size(SIZE).unwrap(), 3));
        assert_eq!(rig.paths(), [59, 1]);
    });
}

#[test]
fn a_driver_that_refuses_means_staging() {
    if sim::require() {
        alone(Isolated::default().env("CUDA_SIM_WITHOUT", "host-registration"), |rig| {
            rig.reuse(&mut gst::Buffer::with_size(SIZE).unwrap(), 30);
            assert_eq!((rig.paths(), rig.chain.complaints()), ([30, 0], String::new()));
            assert_eq!(sim::calls("cuMemHostRegister"), 2, "it asks less and less often");
        });
    }
}

#[test]
fn the_simulator_notices_a_stale_registration() {
    if sim::require() {
        support::isolated(|| {
            let (_gpu, address, mut device) = (Primary::enter(0), anonymous(SIZE), 0);
            cuda!(cuMemAlloc_v2(&mut device, SIZE));
            cuda!(cuMemHostRegister_v2(address.cast(), SIZE, 0));
            cuda!(cuMemcpyHtoD_v2(device, address.cast(), SIZE));
            // SAFETY: the pages are this test's, and new ones take their place.
            unsafe {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
                libc::mmap(address.cast(), SIZE, libc::PROT_READ, flags, -1, 0);
                assert_ne!(sys::cuMemcpyHtoD_v2(device, address.cast(), SIZE), sys::CUresult::CUDA_SUCCESS);
                assert_eq!(sim::violations(), 1);
                assert_ne!(sys::cuMemHostUnregister(address.cast()), sys::CUresult::CUDA_SUCCESS);
            }
            assert_eq!(sim::violations(), 2);
        });
    }
}
