// SPDX-License-Identifier: MPL-2.0
//! Work on many frames at once. It needs a driver or the simulator.

use std::sync::Arc;

use super::Queue;
use crate::cuda::Context;
use crate::memory::{Frame, Gpu, Surface};
use crate::video::media::layout::{Layout, Plane};

const ROW: usize = 16;

fn queue() -> Queue {
    gst::init().unwrap();
    let gpu = Gpu::new(Context::primary(0).unwrap(), None);
    Queue::new(gpu, 0, &Arc::default(), &Arc::default(), &Arc::default()).unwrap()
}

fn row_at(offset: usize) -> Layout {
    Layout { planes: [Plane { offset, stride: ROW as isize, row_bytes: ROW, rows: 1 }].into_iter().collect() }
}

fn bytes(surface: &Surface) -> Vec<u8> {
    let (address, _) = surface.map_on_host(true, false).unwrap();
    // SAFETY: the map has the surface's size.
    unsafe { std::slice::from_raw_parts(address as *const u8, surface.size) }.to_vec()
}

#[test]
fn each_input_of_one_submit_lands_in_a_place_of_its_own() {
    let mut queue = queue();
    let wall = Surface::device(&queue.gpu.context, 64 * ROW).unwrap();
    let tiles: Vec<_> = (0..64).map(|index| Frame::in_surface(&wall, &row_at(index * ROW))).collect();
    for values in [0..64, 100..164] {
        let land = |value| queue.on_device(&gst::Buffer::from_slice([value; ROW]), &row_at(0)).unwrap();
        let inputs: Vec<_> = values.clone().map(land).collect();
        let gather = |stream: &_| {
            // SAFETY: the frames are on the device, and the work is submitted on them.
            Ok(inputs.iter().zip(&tiles).try_for_each(|(input, tile)| unsafe { input.copy_to(tile, stream) })?)
        };
        queue.submit(&inputs, &tiles, gather).unwrap();
        assert_eq!(bytes(&wall), values.flat_map(|value| [value; ROW]).collect::<Vec<u8>>());
        assert_eq!(queue.staging_surfaces.len(), 64);
    }
}

#[test]
fn a_frame_that_is_read_and_written_waits_for_its_readers() {
    let (mut reader, mut writer) = (queue(), queue());
    let frame = reader.on_device(&gst::Buffer::from_slice([7; ROW]), &row_at(0)).unwrap();
    let copy = Surface::device(&reader.gpu.context, ROW).unwrap();
    reader.copy(&frame, &Frame::in_surface(&copy, &row_at(0))).unwrap();
    let surface = &frame.surfaces()[0];
    // SAFETY: the bytes lie in the frame, and the work is submitted on it.
    writer.submit([&frame], [&frame], |stream| Ok(unsafe { stream.clear(surface.address, ROW) }?)).unwrap();
    assert_eq!(bytes(surface)[..ROW], [0; ROW]);
    assert_eq!(bytes(&copy), [7; ROW]);
}
