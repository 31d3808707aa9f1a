// SPDX-License-Identifier: MPL-2.0

use std::ops::Range;

use gst::glib::translate::IntoGlib;
use gst_video::{VideoFormat, VideoFrameFlags, VideoInfo, VideoMeta};

use super::{Chain, caps};

fn components(info: &VideoInfo, plane: usize) -> impl Iterator<Item = u8> {
    (0..info.n_components() as u8).filter(move |&c| info.comp_plane(c) as usize == plane)
}

/// The bytes of a row that hold pixels, to the end of its last group.
pub fn row_bytes(info: &VideoInfo, plane: usize) -> usize {
    if info.format() == VideoFormat::V210 {
        return info.width().div_ceil(6) as usize * 16;
    }
    if info.format() == VideoFormat::Gray10Le32 {
        return info.width().div_ceil(3) as usize * 4;
    }
    components(info, plane)
        .map(|c| info.comp_width(c) as usize * info.comp_pstride(c) as usize)
        .max()
        .filter(|&bytes| bytes > 0)
        .unwrap_or(info.stride()[plane] as usize)
}

pub fn rows(info: &VideoInfo, plane: usize) -> usize {
    info.comp_height(components(info, plane).next().unwrap()) as usize
}

/// Where a frame's planes lie in its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub offsets: Vec<usize>,
    pub strides: Vec<i32>,
    pub size: usize,
    pub memory_per_plane: bool,
}

impl Layout {
    /// GStreamer's default layout.
    pub fn standard(info: &VideoInfo) -> Self {
        Self {
            offsets: info.offset().to_vec(),
            strides: info.stride().to_vec(),
            size: info.size(),
            memory_per_plane: false,
        }
    }

    /// Random gaps before each plane and after each row. Offsets and strides are multiples of `unit`.
    pub fn ragged(info: &VideoInfo, unit: usize, rng: &mut fastrand::Rng) -> Self {
        let (mut offsets, mut strides, mut size) = (Vec::new(), Vec::new(), 0);
        for plane in 0..info.n_planes() as usize {
            let offset = size + rng.usize(1..20) * unit;
            let stride = row_bytes(info, plane).next_multiple_of(unit) + rng.usize(0..8) * unit;
            size = offset + stride * rows(info, plane);
            offsets.push(offset);
            strides.push(stride as i32);
        }
        Self { offsets, strides, size, memory_per_plane: false }
    }

    fn memories(&self) -> Vec<Range<usize>> {
        let mut cuts = vec![0];
        if self.memory_per_plane {
            cuts.extend(&self.offsets[1..]);
        }
        cuts.push(self.size);
        cuts.windows(2).map(|cut| cut[0]..cut[1]).collect()
    }
}

/// A frame's bytes on the CPU, padding included.
#[derive(Clone)]
pub struct Frame {
    pub info: VideoInfo,
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

impl Frame {
    pub fn zeroed(info: &VideoInfo) -> Self {
        Self { info: info.clone(), layout: Layout::standard(info), bytes: vec![0; info.size()] }
    }

    /// Random bytes in the default layout, so the padding and the padding bits are junk too.
    pub fn noise(info: &VideoInfo, rng: &mut fastrand::Rng) -> Self {
        let mut frame = Self::zeroed(info);
        rng.fill(&mut frame.bytes);
        frame
    }

    /// The same picture in another layout, with junk between the rows.
    pub fn with_layout(&self, layout: Layout, rng: &mut fastrand::Rng) -> Self {
        let mut bytes = vec![0; layout.size];
        rng.fill(&mut bytes);
        let info = self.info.clone();
        let mut frame = Self { info, layout, bytes };
        frame.copy_rows_from(self);
        frame
    }

    /// Copies the top left corner that the two frames, of one format, have in common.
    pub fn copy_rows_from(&mut self, other: &Self) {
        for plane in 0..self.info.n_planes() as usize {
            let length = row_bytes(&self.info, plane).min(row_bytes(&other.info, plane));
            for y in 0..rows(&self.info, plane).min(rows(&other.info, plane)) {
                let row = self.row_range(plane, y);
                self.bytes[row][..length].copy_from_slice(&other.row(plane, y)[..length]);
            }
        }
    }

    /// Reads a host or device buffer through a CPU map, honouring its GstVideoMeta.
    pub fn from_buffer(buffer: &gst::BufferRef, info: &VideoInfo) -> Self {
        let mut bytes = Vec::with_capacity(buffer.size());
        for memory in buffer.iter_memories() {
            bytes.extend_from_slice(&memory.map_readable().unwrap());
        }
        let mut layout = Layout::standard(info);
        layout.size = bytes.len();
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            layout.offsets = meta.offset().to_vec();
            layout.strides = meta.stride().to_vec();
        }
        Self { info: info.clone(), layout, bytes }
    }

    /// A buffer in system memory. It has a GstVideoMeta unless the layout is the default one.
    pub fn to_buffer(&self) -> gst::Buffer {
        let mut buffer = gst::Buffer::new();
        for range in self.layout.memories() {
            let memory = gst::Memory::from_mut_slice(self.bytes[range].to_vec());
            buffer.make_mut().append_memory(memory);
        }
        if self.layout != Layout::standard(&self.info) {
            self.add_video_meta(buffer.make_mut());
        }
        buffer
    }

    /// A buffer in device memory with exactly these bytes and this layout.
    pub fn to_device_buffer(&self) -> gst::Buffer {
        let mut buffer = gst::Buffer::new();
        let mut placed = self.clone();
        let mut start = 0;
        for (index, range) in self.layout.memories().into_iter().enumerate() {
            let memory = device_memory(&self.bytes[range.clone()]);
            // A memory may be larger than asked for, which moves the planes after it.
            placed.layout.offsets[index] = start + self.layout.offsets[index] - range.start;
            start += memory.size();
            buffer.make_mut().append_memory(memory);
        }
        placed.add_video_meta(buffer.make_mut());
        buffer
    }

    /// A buffer in device memory, as the uploader lays it out.
    pub fn to_pitched_device_buffer(&self) -> gst::Buffer {
        let host = self.info.to_caps().unwrap();
        Chain::new("rscudaupload", &host, &caps::on_device(&host)).process(self.to_buffer())
    }

    pub fn add_video_meta(&self, buffer: &mut gst::BufferRef) {
        let (mut offsets, mut strides) = ([0; 4], [0; 4]);
        let planes = self.layout.offsets.len();
        offsets[..planes].copy_from_slice(&self.layout.offsets);
        strides[..planes].copy_from_slice(&self.layout.strides);
        // SAFETY: the buffer is writable and both arrays have GST_VIDEO_MAX_PLANES entries. The safe
        // wrapper refuses strides that are tighter than the default layout's.
        unsafe {
            gst_video::ffi::gst_buffer_add_video_meta_full(
                buffer.as_mut_ptr(),
                VideoFrameFlags::empty().bits(),
                self.info.format().into_glib(),
                self.info.width(),
                self.info.height(),
                planes as u32,
                &offsets,
                &strides,
            );
        }
    }

    pub fn row(&self, plane: usize, y: usize) -> &[u8] {
        &self.bytes[self.row_range(plane, y)]
    }

    fn row_range(&self, plane: usize, y: usize) -> Range<usize> {
        let start = self.layout.offsets[plane] + y * self.layout.strides[plane] as usize;
        start..start + row_bytes(&self.info, plane)
    }

    fn visible_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.info.n_planes() as usize).flat_map(|plane| (0..rows(&self.info, plane)).map(move |y| (plane, y)))
    }

    /// Every byte outside the visible rows.
    pub fn padding(&self) -> Vec<u8> {
        let mut visible = vec![false; self.bytes.len()];
        for (plane, y) in self.visible_rows() {
            visible[self.row_range(plane, y)].fill(true);
        }
        let bytes = self.bytes.iter().zip(visible);
        bytes.filter(|(_, seen)| !seen).map(|(&b, _)| b).collect()
    }

    /// Compares the visible bytes, whatever the two layouts.
    #[track_caller]
    pub fn assert_same_picture(&self, expected: &Self, what: &str) {
        let shape = |info: &VideoInfo| (info.format(), info.width(), info.height());
        assert_eq!(shape(&self.info), shape(&expected.info), "{what}");
        for (plane, y) in self.visible_rows() {
            let (got, wanted) = (self.row(plane, y), expected.row(plane, y));
            if got != wanted {
                let x = got.iter().zip(wanted).position(|(a, b)| a != b).unwrap();
                let (got, wanted) = (got[x], wanted[x]);
                panic!("{what}: plane {plane}, row {y}, byte {x} is {got}, not {wanted}");
            }
        }
    }
}

/// Device memory that starts with `bytes`, taken from an uploaded grey frame that is large enough.
fn device_memory(bytes: &[u8]) -> gst::Memory {
    let host = caps::host("GRAY8", 512, bytes.len().div_ceil(512) as u32);
    let mut chain = Chain::new("rscudaupload", &host, &caps::on_device(&host));
    let mut buffer = chain.process(Frame::zeroed(&caps::info(&host)).to_buffer());
    let buffer = buffer.get_mut().expect("the uploader has let go");
    buffer.map_writable().unwrap()[..bytes.len()].copy_from_slice(bytes);
    let memory = buffer.memory(0).unwrap();
    buffer.remove_all_memory();
    memory
}
