// SPDX-License-Identifier: MPL-2.0
//! Frames on the device, and an engine to draw them with.

use std::sync::Arc;

use crate::cuda::{Context, Place, Rows, Stream};
use crate::kernels::{Engine, Frames, Images, Outcome};
use crate::memory::{self, Surface};
use crate::support::{self, Frame, Layout};
use crate::video::job::Pass;
use crate::video::media::Picture;
use crate::video::media::layout::Plane;

pub fn picture(caps: &gst::Caps) -> Picture {
    Picture::from_caps(caps, &gst_video::VideoInfo::from_caps(caps).unwrap()).unwrap()
}

pub struct Device {
    context: Arc<Context>,
    stream: Arc<Stream>,
    engine: Engine,
}

impl Device {
    pub fn new() -> Device {
        gst::init().unwrap();
        let context = Context::primary(0).unwrap();
        let stream = Stream::new(&context, 0).unwrap();
        Device { engine: Engine::new(&context, &stream).unwrap(), context, stream }
    }

    fn upload(&self, frame: &Frame) -> memory::Frame {
        let surface = Surface::device(&self.context, frame.bytes.len()).unwrap();
        let send = || {
            // SAFETY: the surface has that size, and the work is submitted on it.
            unsafe { self.stream.send(surface.address, &frame.bytes) }
        };
        memory::submit(&self.stream, [], [&surface], send).unwrap();
        let planes =
            frame.layout.offsets.iter().zip(&frame.layout.strides).enumerate().map(|(n, (&offset, &stride))| {
                let (row_bytes, rows) = (support::row_bytes(&frame.info, n), support::rows(&frame.info, n));
                (Plane { offset, stride: stride as isize, row_bytes, rows }, surface.clone())
            });
        memory::Frame::in_surfaces(planes)
    }

    /// Draws over `target`.
    pub fn draw(&mut self, pass: &Pass, inputs: &[Frame], target: &mut Frame) -> Outcome {
        let (inputs, output): (Vec<_>, _) =
            (inputs.iter().map(|frame| self.upload(frame)).collect(), self.upload(target));
        let images = Images::new(inputs.iter().map(memory::Frame::view), output.view());
        let frames =
            Frames { images, complete: true, texture: &|n, texels| inputs[n].texture(texels), is_live: &|| false };
        let to = Rows { place: Place::Host, address: target.bytes.as_mut_ptr() as u64, pitch: 0 };
        // SAFETY: the frames outlive the work, and the copy, which is waited for, has their size.
        unsafe {
            let outcome =
                self.engine.run(pass.clone().into(), frames).unwrap_or_else(|error| panic!("{error}: {pass}"));
            self.stream.copy(output.surfaces()[0].run(0), to, target.bytes.len(), 1).unwrap();
            self.stream.mark().unwrap().sync().unwrap();
            outcome
        }
    }
}

/// The same frame with rows as a pool's, which textures can have.
pub fn pitched(frame: &Frame, rng: &mut fastrand::Rng) -> Frame {
    let mut layout = Layout::standard(&frame.info);
    layout.size = 0;
    for plane in 0..layout.offsets.len() {
        let pitch = support::row_bytes(&frame.info, plane).next_multiple_of(512);
        (layout.offsets[plane], layout.strides[plane]) = (layout.size, pitch as i32);
        layout.size += pitch * support::rows(&frame.info, plane);
    }
    frame.with_layout(layout, rng)
}
