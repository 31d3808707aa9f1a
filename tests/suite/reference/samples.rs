// SPDX-License-Identifier: MPL-2.0

//! Frames as planes of codes, read and written by GStreamer's own pack and unpack functions.

use gst::glib::translate::IntoGlib;
use gst_video::{VideoFormat, VideoInfo, ffi};

use crate::support::{Frame, row_bytes, rows};

#[derive(Clone, Debug, PartialEq)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    pub values: Vec<f64>,
}

impl Plane {
    pub fn from_fn(width: usize, height: usize, mut at: impl FnMut(usize, usize) -> f64) -> Self {
        let values = (0..width * height).map(|i| at(i % width, i / width));
        Self { width, height, values: values.collect() }
    }

    /// As [`Plane::from_fn`], on all cores if it is large.
    pub fn computed(width: usize, height: usize, at: impl Fn(usize, usize) -> f64 + Sync) -> Self {
        use rayon::prelude::*;
        if width * height < 1 << 18 {
            return Self::from_fn(width, height, at);
        }
        Self { width, height, values: (0..width * height).into_par_iter().map(|i| at(i % width, i / width)).collect() }
    }

    pub fn at(&self, x: usize, y: usize) -> f64 {
        self.values[y * self.width + x]
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self::from_fn(self.width, self.height, |x, y| change(self.at(x, y)))
    }
}

/// One plane for each component: Y, Cb, Cr or R, G, B, then alpha. Grey has only Y.
#[derive(Clone, Debug, PartialEq)]
pub struct Samples {
    pub planes: Vec<Plane>,
}

impl Samples {
    /// `plane` takes the component, its width and its height.
    pub fn from_planes(info: &VideoInfo, mut plane: impl FnMut(usize, usize, usize) -> Plane) -> Self {
        let planes = (0..info.n_components() as u8).map(|c| {
            let (width, height) = (info.comp_width(c), info.comp_height(c));
            plane(c.into(), width as usize, height as usize)
        });
        Self { planes: planes.collect() }
    }

    /// `code` takes the component and a position in its plane.
    pub fn from_fn(info: &VideoInfo, mut code: impl FnMut(usize, usize, usize) -> f64) -> Self {
        Self::from_planes(info, |c, width, height| Plane::from_fn(width, height, |x, y| code(c, x, y)))
    }

    pub fn read(frame: &Frame) -> Self {
        Self::unpack(&mut padded(frame), &frame.info)
    }

    pub fn write(&self, info: &VideoInfo) -> Frame {
        let mut frame = Frame::zeroed(info);
        let mut wide = padded(&frame);
        self.pack(&mut wide);
        frame.copy_rows_from(&wide);
        frame
    }

    /// The largest distance from exact codes, and where it is.
    pub fn worst_error(&self, expected: &Samples) -> (f64, String) {
        let mut worst = (0.0, String::new());
        for (channel, (got, expected)) in self.planes.iter().zip(&expected.planes).enumerate() {
            assert_eq!((got.width, got.height), (expected.width, expected.height));
            for (i, (code, exact)) in got.values.iter().zip(&expected.values).enumerate() {
                assert!(exact.is_finite());
                let (error, x, y) = ((code - exact).abs(), i % got.width, i / got.width);
                if error > worst.0 {
                    let place = format!("channel {channel} at ({x}, {y}) is {code}, not {exact:.3}");
                    worst = (error, place);
                }
            }
        }
        worst
    }

    fn unpack(frame: &mut Frame, visible: &VideoInfo) -> Self {
        let format = visible.format_info();
        let lines: Vec<_> = (0..visible.height())
            .map(|y| {
                let mut line = Line::new(&frame.info);
                line.transfer(frame, y, Direction::Unpack);
                line
            })
            .collect();
        Self::from_fn(visible, |c, x, y| {
            let line = &lines[y << format.h_sub()[c]];
            line.get(x << format.w_sub()[c], c, format.depth()[c])
        })
    }

    fn pack(&self, frame: &mut Frame) {
        let format = frame.info.format_info();
        for y in 0..frame.info.height() {
            let mut line = Line::new(&frame.info);
            for (c, plane) in self.planes.iter().enumerate() {
                let row = (y as usize >> format.h_sub()[c]).min(plane.height - 1);
                for x in 0..frame.info.width() as usize {
                    let column = (x >> format.w_sub()[c]).min(plane.width - 1);
                    line.set(x, c, format.depth()[c], plane.at(column, row));
                }
            }
            if self.planes.len() < 4 {
                (0..frame.info.width() as usize).for_each(|x| line.set(x, 3, 8, 255.0));
            }
            line.transfer(frame, y, Direction::Pack);
        }
    }
}

/// Whether a frame's rows hold nothing but their samples, and an `x` byte that GStreamer reads as opaque.
pub fn has_clean_padding_bits(frame: &Frame) -> bool {
    let mut wide = padded(frame);
    let mut clean = Frame::zeroed(&wide.info);
    Samples::unpack(&mut wide, &clean.info).pack(&mut clean);
    (0..frame.info.n_planes() as usize).all(|plane| {
        let length = row_bytes(&frame.info, plane);
        (0..rows(&frame.info, plane)).all(|y| frame.row(plane, y) == &clean.row(plane, y)[..length])
    })
}

/// The frame in the corner of one whose rows are whole groups in every format. Several of
/// GStreamer's functions get a row's last, partial group wrong.
fn padded(frame: &Frame) -> Frame {
    let (width, height) = (frame.info.width(), frame.info.height());
    let (width, height) = (width.next_multiple_of(48), height.next_multiple_of(2));
    let info = VideoInfo::builder(frame.info.format(), width, height);
    let mut wide = Frame::zeroed(&info.build().unwrap());
    wide.copy_rows_from(frame);
    wide
}

enum Direction {
    Pack,
    Unpack,
}

/// A row of AYUV or ARGB with 8 or 16 bits a component, each code in the high bits.
struct Line {
    words: Vec<u64>,
    bits: u32,
}

impl Line {
    fn new(info: &VideoInfo) -> Self {
        let unpacked = info.format_info().unpack_format();
        let narrow = matches!(unpacked, VideoFormat::Ayuv | VideoFormat::Argb);
        Self { words: vec![0; info.width() as usize], bits: if narrow { 8 } else { 16 } }
    }

    /// The word that holds a code, and the place of the code's lowest bit in it.
    fn locate(&self, x: usize, component: usize, depth: u32) -> (usize, usize) {
        let end = (4 * x + (component + 1) % 4 + 1) * self.bits as usize;
        let start = end - depth as usize;
        (start / 64, start % 64)
    }

    fn get(&self, x: usize, component: usize, depth: u32) -> f64 {
        let (word, shift) = self.locate(x, component, depth);
        ((self.words[word] >> shift) & ((1 << depth) - 1)) as f64
    }

    fn set(&mut self, x: usize, component: usize, depth: u32, code: f64) {
        let (word, shift) = self.locate(x, component, depth);
        self.words[word] |= (code.round() as u64).min((1 << depth) - 1) << shift;
    }

    fn transfer(&mut self, frame: &mut Frame, y: u32, direction: Direction) {
        let (mut planes, mut strides) = ([std::ptr::null_mut::<u8>(); 4], [0; 4]);
        let base = frame.bytes.as_mut_ptr();
        for (plane, &offset) in frame.layout.offsets.iter().enumerate() {
            planes[plane] = base.wrapping_add(offset);
            strides[plane] = frame.layout.strides[plane];
        }
        let (planes, strides) = (planes.as_mut_ptr(), strides.as_ptr());
        let line = self.words.as_mut_ptr().cast();
        let (y, width) = (y as i32, frame.info.width() as i32);
        let flags = ffi::GST_VIDEO_PACK_FLAG_TRUNCATE_RANGE;
        // SAFETY: the frame has its format's default layout and a row `y`, and the line has eight
        // bytes for each of its pixels.
        unsafe {
            let format = ffi::gst_video_format_get_info(frame.info.format().into_glib());
            match direction {
                Direction::Unpack => {
                    let unpack = (*format).unpack_func.unwrap();
                    unpack(format, flags, line, planes.cast(), strides.cast(), 0, y, width);
                }
                Direction::Pack => {
                    let pack = (*format).pack_func.unwrap();
                    pack(format, flags, line, 0, planes.cast(), strides.cast(), 0, y, width);
                }
            }
        }
    }
}
