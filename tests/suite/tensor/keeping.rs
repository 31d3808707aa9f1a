// SPDX-License-Identifier: MPL-2.0

//! `keep-frames`.

use gst::prelude::*;
use gstrscuda::api;

use super::{Batch, Rig, SMALL, flat, square};
use crate::interop::libgstcuda::Theirs;
use crate::support::{self, Frame, caps};
use crate::transfer::uploader_with_pool_of;

fn kept(batch: &Batch) -> Vec<Option<gst::Sample>> {
    api::slots(&batch.buffer).iter().map(|slot| slot.frame.map(ToOwned::to_owned)).collect()
}

#[test]
fn a_frame_from_a_growing_pool_is_kept_as_it_is_and_let_go_with_the_batch() {
    let rig = Rig::new(SMALL, &[square(8)], false);
    let (send, seen) = std::sync::mpsc::channel();
    rig.tensor.static_pad("sink_0").unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        send.send(info.buffer().unwrap().as_ptr() as usize).unwrap();
        gst::PadProbeReturn::Ok
    });
    let mut buffers = std::collections::HashSet::new();
    for index in 0..40 {
        rig.tensor.set_property("keep-frames", index % 10 != 0);
        rig.push(0, &flat(8, index), index.into());
        let (sample, buffer) = (kept(&rig.pull()).remove(0), seen.recv().unwrap());
        assert_eq!(
            sample.map(|sample| sample.buffer().unwrap().as_ptr() as usize),
            (index % 10 != 0).then_some(buffer)
        );
        buffers.insert(buffer);
    }
    assert!(buffers.len() <= 8, "{} buffers", buffers.len());
}

/// Holds many more batches than `next`, which waits for a free buffer, has frames.
fn hold_batches(input: &gst::Caps, mut next: impl FnMut(&Frame) -> gst::Buffer) {
    let mut rng = support::rng();
    for (mode, slots) in [("streams", 1), ("regions", 2), ("frames", 4)] {
        let properties = format!("{SMALL} keep-frames=true batch-mode={mode} batch-size={slots}");
        let rig = Rig::new(&properties, &[caps::on_device(input)], false);
        let frames = [(); 12].map(|()| Frame::noise(&caps::info(input), &mut rng));
        for (index, frame) in (0..).zip(&frames) {
            let mut buffer = next(frame);
            (0..2).for_each(|x| _ = gst_video::VideoRegionOfInterestMeta::add(buffer.make_mut(), "", (x, 0, 4, 4)));
            rig.push_buffer(0, buffer, index);
        }
        let batches: Vec<_> = (0..if mode == "frames" { 3 } else { 12 }).map(|_| rig.pull()).collect();
        drop(rig);
        for (index, sample) in batches.iter().flat_map(kept).enumerate() {
            let (sample, index) = (sample.unwrap(), if mode == "regions" { index / 2 } else { index });
            let buffer = sample.buffer().unwrap();
            assert_eq!((buffer.pts().unwrap().mseconds(), api::regions(buffer).len()), (index as u64, 2));
            Frame::from_buffer(buffer, &caps::info(&sample.caps_owned().unwrap()))
                .assert_same_picture(&frames[index], mode);
        }
    }
}

#[test]
fn a_fixed_pool_of_ours_is_not_starved() {
    support::init();
    let input = caps::host("NV12", 34, 18);
    let mut uploader = uploader_with_pool_of(2, &input);
    hold_batches(&input, |frame| uploader.process(frame.to_buffer()));
}

#[test]
fn a_decoders_fixed_pool_is_not_starved() {
    let Some(theirs) = Theirs::new() else { return };
    let input = caps::host("NV12", 34, 18);
    let pool = theirs.pool(&caps::on_device(&input), 2);
    hold_batches(&input, |frame| {
        let mut mapped =
            gst_video::VideoFrame::from_buffer_writable(pool.acquire_buffer(None).unwrap(), &frame.info).unwrap();
        for plane in 0..2 {
            let stride = gst_video::prelude::VideoFrameExt::plane_stride(&mapped)[plane] as usize;
            let rows = mapped.plane_data_mut(plane as u32).unwrap().chunks_mut(stride);
            rows.take(18 >> plane).enumerate().for_each(|(y, row)| row[..34].copy_from_slice(frame.row(plane, y)));
        }
        mapped.into_buffer()
    });
    pool.set_active(false).unwrap();
}
