// SPDX-License-Identifier: MPL-2.0

//! Pictures of any raw format as rows of bytes, and buffers that hold them in any way at all.

use gst::glib::translate::IntoGlib;
use gst_video::{VideoFormat, VideoInfo, VideoMeta};

use crate::support;

pub fn every_format() -> impl Iterator<Item = &'static str> {
    VideoFormat::iter_raw().map(|format| format.to_str().as_str())
}

/// Tiles and palettes have no rows.
fn is_one_run(info: &VideoInfo, plane: usize) -> bool {
    info.format_info().is_tiled() || (info.format_info().has_palette() && plane == 1)
}

/// Each plane's row length and row count.
pub fn extents(info: &VideoInfo) -> Vec<(usize, usize)> {
    let extent = |plane: usize| match is_one_run(info, plane) {
        true => (info.offset().get(plane + 1).unwrap_or(&info.size()) - info.offset()[plane], 1),
        false => (support::row_bytes(info, plane).min(info.stride()[plane] as usize), support::rows(info, plane)),
    };
    (0..info.n_planes() as usize).map(extent).collect()
}

/// What a GstVideoMeta says, and the size of the buffer.
#[derive(Clone, Debug)]
pub struct Arrangement {
    pub offsets: [usize; 4],
    pub strides: [i32; 4],
    pub size: usize,
    /// Where one memory ends and the next starts, in rising order.
    pub cuts: Vec<usize>,
}

impl Arrangement {
    pub fn standard(info: &VideoInfo) -> Self {
        let mut standard = Self { offsets: [0; 4], strides: [0; 4], size: info.size(), cuts: Vec::new() };
        standard.offsets[..info.offset().len()].copy_from_slice(info.offset());
        standard.strides[..info.stride().len()].copy_from_slice(info.stride());
        standard
    }

    /// Odd gaps everywhere, one memory for each plane, and no byte after the last row.
    pub fn ragged(info: &VideoInfo, bottom_up: bool, rng: &mut fastrand::Rng) -> Self {
        let mut ragged = Self { size: 0, ..Self::standard(info) };
        for (plane, (length, rows)) in extents(info).into_iter().enumerate() {
            ragged.cuts.extend((plane > 0).then_some(ragged.size));
            let (start, stride) = (ragged.size + rng.usize(..9), length + rng.usize(..9));
            ragged.size = start + stride * (rows - 1) + length;
            ragged.offsets[plane] = if bottom_up { ragged.size - length } else { start };
            if !is_one_run(info, plane) {
                ragged.strides[plane] = if bottom_up { -(stride as i32) } else { stride as i32 };
            }
        }
        ragged
    }

    pub fn row_start(&self, plane: usize, row: usize) -> i128 {
        self.offsets[plane] as i128 + row as i128 * i128::from(self.strides[plane])
    }

    /// With no check at all, which the safe wrapper would make.
    pub fn describe(&self, buffer: &mut gst::BufferRef, format: VideoFormat, [width, height]: [u32; 2], planes: u32) {
        // SAFETY: the buffer is writable, and both arrays have GST_VIDEO_MAX_PLANES entries.
        unsafe {
            let (buffer, format) = (buffer.as_mut_ptr(), format.into_glib());
            let (offsets, strides) = (&self.offsets, &self.strides);
            gst_video::ffi::gst_buffer_add_video_meta_full(buffer, 0, format, width, height, planes, offsets, strides);
        }
    }

    pub fn wrap(&self, bytes: &[u8], info: &VideoInfo) -> gst::Buffer {
        let mut buffer = gst::Buffer::new();
        let edges: Vec<usize> = [0].into_iter().chain(self.cuts.clone()).chain([self.size]).collect();
        for edge in edges.windows(2).filter(|edge| edge[0] < edge[1]) {
            buffer.make_mut().append_memory(gst::Memory::from_mut_slice(bytes[edge[0]..edge[1]].to_vec()));
        }
        self.describe(buffer.make_mut(), info.format(), [info.width(), info.height()], info.n_planes());
        buffer
    }

    fn of(buffer: &gst::BufferRef, info: &VideoInfo) -> Self {
        let mut found = Self::standard(info);
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            found.offsets[..meta.offset().len()].copy_from_slice(meta.offset());
            found.strides[..meta.stride().len()].copy_from_slice(meta.stride());
        }
        found
    }
}

/// Every visible byte, row after row.
#[derive(Clone, PartialEq)]
pub struct Picture(pub Vec<u8>);

impl std::fmt::Debug for Picture {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes, starting {:?}", self.0.len(), &self.0[..self.0.len().min(16)])
    }
}

fn rows(info: &VideoInfo, arrangement: &Arrangement) -> Vec<std::ops::Range<usize>> {
    let of_plane = |(plane, (length, rows))| {
        (0..rows).map(move |row| arrangement.row_start(plane, row) as usize).map(move |start| start..start + length)
    };
    extents(info).into_iter().enumerate().flat_map(of_plane).collect()
}

impl Picture {
    pub fn noise(info: &VideoInfo, rng: &mut fastrand::Rng) -> Self {
        let mut bytes = vec![0; extents(info).iter().map(|(length, rows)| length * rows).sum()];
        rng.fill(&mut bytes);
        Self(bytes)
    }

    pub fn gather(bytes: &[u8], info: &VideoInfo, arrangement: &Arrangement) -> Self {
        Self(rows(info, arrangement).into_iter().map(|row| &bytes[row]).collect::<Vec<_>>().concat())
    }

    /// Through a CPU map, by the buffer's GstVideoMeta if it has one. `None` if the map fails.
    pub fn try_read(buffer: &gst::BufferRef, info: &VideoInfo) -> Option<Self> {
        Some(Self::gather(&buffer.map_readable().ok()?, info, &Arrangement::of(buffer, info)))
    }

    pub fn read(buffer: &gst::BufferRef, info: &VideoInfo) -> Self {
        Self::try_read(buffer, info).expect("the buffer can be mapped")
    }

    fn scatter(&self, bytes: &mut [u8], info: &VideoInfo, arrangement: &Arrangement) {
        let mut rest = &self.0[..];
        for row in rows(info, arrangement) {
            bytes[row.clone()].copy_from_slice(rest.split_off(..row.len()).unwrap());
        }
    }

    pub fn write(&self, buffer: &mut gst::BufferRef, info: &VideoInfo) {
        let arrangement = Arrangement::of(buffer, info);
        self.scatter(&mut buffer.map_writable().unwrap(), info, &arrangement);
    }

    /// In pageable memory.
    pub fn arranged(&self, info: &VideoInfo, arrangement: &Arrangement) -> gst::Buffer {
        let mut bytes = vec![0xa5; arrangement.size];
        self.scatter(&mut bytes, info, arrangement);
        arrangement.wrap(&bytes, info)
    }

    /// In pageable memory, in the default layout and with no meta.
    pub fn plain(&self, info: &VideoInfo) -> gst::Buffer {
        let mut buffer = gst::Buffer::from_mut_slice(vec![0xa5; info.size()]);
        self.write(buffer.make_mut(), info);
        buffer
    }
}
