// SPDX-License-Identifier: MPL-2.0

//! External memory and semaphores. On the simulator, files play the other API; on a GPU, the Vulkan
//! example is the test.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use gst::prelude::*;
use gstrscuda::api::Context;
use gstrscuda::api::external::{Export, Memory, Region, Semaphore, SemaphoreKind};

use crate::interop::encoder::Encoder;
use crate::support::{self, Chain, Frame, Layout, caps};

const KINDS: [SemaphoreKind; 2] = [SemaphoreKind::Binary, SemaphoreKind::Timeline];
const OFFSET: u64 = 1024;

fn context() -> Context {
    support::init();
    Context::primary(0).unwrap()
}

fn simulated() -> Option<Context> {
    let context = context();
    support::sim::require().then_some(context)
}

fn file(size: u64) -> File {
    let file = File::from(rustix::fs::memfd_create("other-api", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.set_len(size).unwrap();
    file
}

fn region(file: &File) -> Region<'_> {
    Region { descriptor: file.as_fd(), size: file.metadata().unwrap().len(), offset: OFFSET, dedicated: false }
}

/// Both sides of a semaphore.
struct Signal {
    file: File,
    ours: Semaphore,
    kind: SemaphoreKind,
}

impl Signal {
    fn new(context: &Context, kind: SemaphoreKind) -> Self {
        let file = file(8);
        Self { ours: Semaphore::import(context, file.as_fd(), kind).unwrap(), file, kind }
    }

    fn raw(&self, value: u64) -> u64 {
        if self.kind == SemaphoreKind::Binary { 1 } else { value }
    }

    fn signal(&self, value: u64) {
        self.file.write_all_at(&self.raw(value).to_ne_bytes(), 0).unwrap();
    }

    fn is_signalled(&self, value: u64) -> bool {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, 0).unwrap();
        u64::from_ne_bytes(bytes) >= self.raw(value)
    }

    fn wait(&self, value: u64) {
        support::repeat_until("the semaphore is signalled", || self.is_signalled(value));
        if self.kind == SemaphoreKind::Binary {
            self.file.write_all_at(&[0; 8], 0).unwrap();
        }
    }
}

/// Long enough for the simulator to run whatever a missing wait lets through.
fn dawdle() {
    std::thread::sleep(Duration::from_millis(60));
}

/// Each frame is pushed before it is drawn, and drawn over as soon as `done` allows.
fn convert_drawings(context: &Context, file: &File, memory: &Memory, input: &gst::Caps, layout: &Layout) {
    let (output, mut rng) = (caps::device("BGRA", 64, 48), support::rng());
    let mut chain = Chain::new("rscudaconvert", &caps::on_device(input), &output);
    let mut reference = Chain::new("rscudaupload ! rscudaconvert", input, &output);
    for kind in KINDS {
        let [ready, done] = [(); 2].map(|()| Signal::new(context, kind));
        for turn in 1..=3 {
            let drawing = Frame::noise(&caps::info(input), &mut rng).with_layout(layout.clone(), &mut rng);
            let converted = chain.process(memory.frame(Some((&ready.ours, turn)), Some((&done.ours, turn))).unwrap());
            assert!(memory.wait_returned(Duration::ZERO).unwrap());
            dawdle();
            assert!(!done.is_signalled(turn));
            file.write_all_at(&drawing.bytes, OFFSET).unwrap();
            ready.signal(turn);
            done.wait(turn);
            file.write_all_at(&vec![0; layout.size], OFFSET).unwrap();
            let converted = Frame::from_buffer(&converted, &caps::info(&output));
            converted.assert_same_picture(&reference.process_frame(&drawing), &format!("{kind:?}, turn {turn}"));
        }
    }
}

#[test]
fn linear_memory_is_read_between_its_semaphores() {
    let Some(context) = simulated() else { return };
    let input = caps::host("NV12", 64, 48);
    let ragged = Layout::ragged(&caps::info(&input), 2, &mut support::rng());
    for layout in [Layout::standard(&caps::info(&input)), ragged] {
        let planes: Vec<_> =
            layout.offsets.iter().zip(&layout.strides).map(|(&at, &stride)| (at, stride as usize)).collect();
        let file = file(OFFSET + layout.size as u64);
        let memory = Memory::linear(&context, region(&file), &input, &planes).unwrap();
        convert_drawings(&context, &file, &memory, &input, &layout);
    }
}

#[test]
fn the_encoder_gets_each_drawing_with_or_without_rows_between_the_planes() {
    let Some((context, mut encoder)) = simulated().and_then(|context| Some((context, Encoder::new()?))) else { return };
    let (input, mut rng) = (caps::device("NV12", 64, 30), support::rng());
    for (rows, copies) in [(30, 0), (32, 3)] {
        let (offsets, size) = (vec![0, 64 * rows], 64 * (rows + 15));
        let layout = Layout { offsets, strides: vec![64; 2], size, memory_per_plane: false };
        let (file, ready) = (file(OFFSET + size as u64), Signal::new(&context, SemaphoreKind::Timeline));
        let memory = Memory::linear(&context, region(&file), &input, &[(0, 64), (64 * rows, 64)]).unwrap();
        for turn in 1..=3 {
            let drawing = Frame::noise(&caps::info(&input), &mut rng).with_layout(layout.clone(), &mut rng);
            let buffer = memory.frame(Some((&ready.ours, turn)), None).unwrap();
            // nvcodec's converters take nothing else.
            assert!(crate::interop::libgstcuda::is_cuda_memory(buffer.peek_memory(0)));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    dawdle();
                    file.write_all_at(&drawing.bytes, OFFSET).unwrap();
                    ready.signal(turn);
                });
                encoder.encode(&buffer, &input).assert_same_picture(&drawing, &format!("{rows} rows, turn {turn}"));
            });
        }
        assert_eq!(encoder.copies, copies);
    }
}

#[test]
fn an_image_is_copied_between_its_semaphores() {
    let Some(context) = simulated() else { return };
    for format in ["RGBA", "GRAY8", "GRAY16_LE", "RGBA64_LE"] {
        let input = caps::host(format, 64, 48);
        let layout = Layout::standard(&caps::info(&input));
        let file = file(OFFSET + layout.size as u64);
        let memory = Memory::image(&context, region(&file), &input, true).unwrap();
        convert_drawings(&context, &file, &memory, &input, &layout);
    }
}

#[test]
fn linear_memory_lends_one_frame_at_a_time_which_may_outlive_it() {
    let Some(context) = simulated() else { return };
    let (input, file) = (caps::host("GRAY8", 32, 2), file(OFFSET + 64));
    let memory = Memory::linear(&context, region(&file), &input, &[(0, 32)]).unwrap();
    let held = memory.frame(None, None).unwrap().memory(0).unwrap();
    assert_eq!(*held.map_readable().unwrap(), [0; 64]);
    assert!(memory.frame(None, None).unwrap_err().message().contains("still in the pipeline"));
    assert!(!memory.wait_returned(Duration::from_millis(1)).unwrap());
    drop(held);

    file.write_all_at(&[7; 64], OFFSET).unwrap();
    let done = Signal::new(&context, SemaphoreKind::Timeline);
    let frame = memory.frame(None, Some((&done.ours, 5))).unwrap();
    drop(memory);
    assert_eq!(*frame.map_readable().unwrap(), [7; 64]);
    drop(frame);
    done.wait(5);
}

#[test]
fn frames_that_do_not_fit_their_memory_are_refused() {
    let Some(context) = simulated() else { return };
    let (nv12, file) = (caps::host("NV12", 64, 48), file(OFFSET + 4608));
    let linear = |region, planes: &[_]| Memory::linear(&context, region, &nv12, planes);
    let (fitting, planes) = (region(&file), [(0, 64), (3072, 64)]);
    let cases = [
        (linear(fitting, &planes[..1]), "1 planes were given"),
        (linear(fitting, &[(0, 63), (3072, 64)]), "a stride of 63 bytes"),
        (linear(fitting, &[(0, 64), (3073, 64)]), "has 4608 bytes"),
        (linear(fitting, &[(usize::MAX, 64), (0, 64)]), "has 4608 bytes"),
        (linear(Region { offset: u64::MAX, ..fitting }, &planes), "has 0 bytes"),
        (linear(Region { size: 1 << 30, ..fitting }, &planes), "cuImportExternalMemory"),
        (Memory::image(&context, fitting, &nv12, false), "NV12 does not"),
        (Memory::image(&context, fitting, &caps::host("RGBA", 64, 48), false), "has 4608 bytes"),
        (Memory::image(&context, fitting, &caps::open("format=RGBA,width=[1,2]"), false), "not fixed"),
    ];
    for (result, words) in cases {
        let error = result.err().expect(words);
        assert!(error.message().contains(words), "{words:?} is not in {error}");
    }
    let foreign = Signal::new(&Context::primary(1).unwrap(), SemaphoreKind::Binary);
    let error = linear(fitting, &planes).unwrap().frame(Some((&foreign.ours, 0)), None).unwrap_err();
    assert!(error.message().contains("another CUDA context"));
}

/// An uploader whose pool is the exportable one.
fn exporting(context: &Context, input: &gst::Caps) -> Chain {
    let (chain, context) = (Chain::new("rscudaupload", input, &caps::on_device(input)), context.clone());
    chain.harness.sinkpad().unwrap().add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, move |_, probe| {
        match probe.query_mut().unwrap().view_mut() {
            gst::QueryViewMut::Allocation(query) => context.offer_exportable_pool(query).unwrap(),
            _ => return gst::PadProbeReturn::Ok,
        }
        gst::PadProbeReturn::Handled
    });
    chain.harness.sinkpad().unwrap().push_event(gst::event::Reconfigure::new());
    chain
}

fn read_export(file: &File, planes: &[(usize, usize)], like: &Frame) -> Frame {
    let mut frame = like.clone();
    frame.bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut frame.bytes, 0).unwrap();
    (frame.layout.offsets, frame.layout.strides) = planes.iter().map(|&(at, stride)| (at, stride as i32)).unzip();
    frame
}

#[test]
fn an_export_is_complete_when_signalled_and_kept_until_done() {
    let Some(context) = simulated() else { return };
    let (input, mut rng) = (caps::host("I420", 65, 49), support::rng());
    for kind in KINDS {
        let mut chain = exporting(&context, &input);
        let [ready, done] = [(); 2].map(|()| Signal::new(&context, kind));
        let [first, second] = [(); 2].map(|()| Frame::noise(&caps::info(&input), &mut rng));
        let export = Export::new(&chain.process(first.to_buffer()), &input, Some((&ready.ours, 1))).unwrap();
        let (file, planes) = (File::from(export.descriptor().try_clone_to_owned().unwrap()), export.planes().to_vec());
        assert_eq!(export.size(), file.metadata().unwrap().len());
        let (id, others) = (export.id(), [(); 2].map(|()| chain.process(first.to_buffer())));
        assert!(others.iter().all(|other| Export::new(other, &input, None).unwrap().id() != id));
        ready.wait(1);
        export.release((&done.ours, 1)).unwrap();

        let again = Export::new(&chain.process(second.to_buffer()), &input, Some((&ready.ours, 2))).unwrap();
        dawdle();
        let before = read_export(&file, &planes, &first);
        done.signal(1);
        assert_eq!(again.id(), id);
        before.assert_same_picture(&first, "before done");
        ready.wait(2);
        read_export(&file, &planes, &first).assert_same_picture(&second, "after done");
    }
}

#[test]
fn only_a_pool_with_the_mmap_method_gives_exportable_frames() {
    let (context, input) = (context(), caps::device("NV12", 64, 48));
    for (method, exportable) in [("mmap", Some(true)), ("malloc", Some(false)), ("other", None)] {
        let mut query = gst::query::Allocation::new(Some(&input), true);
        context.offer_exportable_pool(&mut query).unwrap();
        let pool = query.allocation_pools().next().unwrap().0.unwrap();
        let mut config = pool.config();
        config.set("cuda-alloc-method", method);
        let exported = pool.set_config(config).ok().map(|()| {
            pool.set_active(true).unwrap();
            let export = Export::new(&pool.acquire_buffer(None).unwrap(), &input, None);
            pool.set_active(false).unwrap();
            export.inspect_err(|error| assert!(error.message().contains("not in exportable memory"))).is_ok()
        });
        assert_eq!(exported, exportable, "{method}");
    }
}

mod c {
    use std::ffi::{c_int, c_uint, c_void};
    use std::ptr::{null, null_mut};

    use gst::ffi::{GstBuffer, GstCaps, GstContext};
    use gst::glib::ffi::GError;
    use gst::glib::{self, translate::from_glib_full};

    use super::*;

    #[repr(C)]
    struct Region(c_int, c_uint, u64, u64);
    type Object = *mut c_void;
    type Error = *mut *mut GError;

    unsafe extern "C" {
        fn gst_rs_cuda_semaphore_new(_: *const GstContext, fd: c_int, timeline: c_int, _: Error) -> Object;
        fn gst_rs_cuda_semaphore_free(_: Object);
        fn gst_rs_cuda_external_memory_new_linear(
            _: *const GstContext,
            _: *const Region,
            _: *const GstCaps,
            offsets: *const usize,
            strides: *const usize,
            planes: c_uint,
            _: Error,
        ) -> Object;
        fn gst_rs_cuda_external_memory_get_frame(
            _: Object,
            _: Object,
            _: u64,
            _: Object,
            _: u64,
            _: Error,
        ) -> *mut GstBuffer;
        fn gst_rs_cuda_external_memory_wait_returned(_: Object, timeout: u64, _: Error) -> c_int;
        fn gst_rs_cuda_external_memory_free(_: Object);
        fn gst_rs_cuda_export_new(_: *const GstBuffer, _: *const GstCaps, _: Object, _: u64, _: Error) -> Object;
        fn gst_rs_cuda_export_get_plane(_: Object, index: c_uint, offset: *mut usize, stride: *mut usize) -> c_int;
        fn gst_rs_cuda_export_release(_: Object, _: Object, _: u64, _: Error) -> c_int;
    }

    #[test]
    fn frames_go_in_and_out_and_bad_arguments_are_errors() {
        let Some(context) = simulated() else { return };
        let (raw, input, file) = (context.to_gst(), caps::host("GRAY8", 32, 2), file(OFFSET + 64));
        let (signal, none) = (Signal::new(&context, SemaphoreKind::Timeline), null_mut());
        let uploaded = exporting(&context, &input).process(Frame::zeroed(&caps::info(&input)).to_buffer());
        file.write_all_at(&[9; 64], OFFSET).unwrap();
        signal.signal(1);
        // SAFETY: each call keeps to the header.
        unsafe {
            let linear = |region, error| {
                gst_rs_cuda_external_memory_new_linear(raw.as_ptr(), region, input.as_ptr(), &0, &32, 1, error)
            };
            let (closed, flagged) = (Region(-1, 0, 64, 0), Region(file.as_raw_fd(), 4, 64, 0));
            for (region, words) in
                [(null(), "region is NULL"), (&raw const closed, "is -1"), (&raw const flagged, "0x4")]
            {
                let mut error = null_mut();
                assert!(linear(region, &raw mut error).is_null());
                assert!(from_glib_full::<_, glib::Error>(error).message().contains(words));
            }
            let memory = linear(&Region(file.as_raw_fd(), 1, OFFSET + 64, OFFSET), none);
            let semaphore = gst_rs_cuda_semaphore_new(raw.as_ptr(), signal.file.as_raw_fd(), 1, none);
            let frame: gst::Buffer =
                from_glib_full(gst_rs_cuda_external_memory_get_frame(memory, semaphore, 1, semaphore, 2, none));
            assert_eq!(*frame.map_readable().unwrap(), [9; 64]);
            assert_eq!(gst_rs_cuda_external_memory_wait_returned(memory, 0, none), 0);
            drop(frame);
            assert_eq!(gst_rs_cuda_external_memory_wait_returned(memory, u64::MAX, none), 1);
            signal.wait(2);

            let (export, mut stride) =
                (gst_rs_cuda_export_new(uploaded.as_ptr(), input.as_ptr(), semaphore, 3, none), 0);
            assert_eq!(
                [0, 1].map(|plane| gst_rs_cuda_export_get_plane(export, plane, null_mut(), &mut stride)),
                [1, 0]
            );
            assert_eq!(stride, 512);
            signal.wait(3);
            assert_eq!(gst_rs_cuda_export_release(export, semaphore, 3, none), 1);
            gst_rs_cuda_external_memory_free(memory);
            gst_rs_cuda_semaphore_free(semaphore);
        }
    }
}
