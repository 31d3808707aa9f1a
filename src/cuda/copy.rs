// SPDX-License-Identifier: MPL-2.0
//! Asynchronous copies of pitched rows.

use std::ptr::null_mut;

use super::driver::{call, sys};
use super::{Context, Result, Stream};

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Host,
    Device(&'a Context),
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub place: Place<'a>,
    pub address: u64,
    pub pitch: usize,
}

impl Rows<'_> {
    fn kind(&self) -> sys::CUmemorytype {
        match self.place {
            Place::Host => sys::CUmemorytype::CU_MEMORYTYPE_HOST,
            Place::Device(_) => sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        }
    }
}

impl Stream {
    /// Queues a copy of `rows` rows of `row_bytes` each.
    ///
    /// # Safety
    /// Both sides hold those rows until the copy is done, and nothing else writes them meanwhile.
    pub unsafe fn copy(&self, from: Rows, to: Rows, row_bytes: usize, rows: usize) -> Result<()> {
        // A lone row's pitch means nothing, but the driver still checks it.
        let [from_pitch, to_pitch] = [from, to].map(|side| if rows == 1 { row_bytes } else { side.pitch });
        if let (Place::Device(source), Place::Device(target)) = (from.place, to.place)
            && !source.is(target)
        {
            let copy = sys::CUDA_MEMCPY3D_PEER {
                srcXInBytes: 0,
                srcY: 0,
                srcZ: 0,
                srcLOD: 0,
                srcMemoryType: from.kind(),
                srcHost: null_mut(),
                srcDevice: from.address,
                srcArray: null_mut(),
                srcContext: source.handle.raw.0,
                srcPitch: from_pitch,
                srcHeight: rows,
                dstXInBytes: 0,
                dstY: 0,
                dstZ: 0,
                dstLOD: 0,
                dstMemoryType: to.kind(),
                dstHost: null_mut(),
                dstDevice: to.address,
                dstArray: null_mut(),
                dstContext: target.handle.raw.0,
                dstPitch: to_pitch,
                dstHeight: rows,
                WidthInBytes: row_bytes,
                Height: rows,
                Depth: 1,
            };
            // SAFETY: the caller's promise.
            return self.context.with(|| unsafe { call!(cuMemcpy3DPeerAsync(&raw const copy, self.raw.0)) });
        }
        // The driver reads only the address field that goes with each side's memory type.
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.kind(),
            srcHost: from.address as _,
            srcDevice: from.address,
            srcArray: null_mut(),
            srcPitch: from_pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.kind(),
            dstHost: to.address as _,
            dstDevice: to.address,
            dstArray: null_mut(),
            dstPitch: to_pitch,
            WidthInBytes: row_bytes,
            Height: rows,
        };
        // SAFETY: the caller's promise.
        self.context.with(|| unsafe { call!(cuMemcpy2DAsync_v2(&raw const copy, self.raw.0)) })
    }

    /// Queues one copy of `planes` planes, within a context. On each side, one plane starts the given number of
    /// rows after the one before.
    ///
    /// # Safety
    /// As for [`Stream::copy`], for each plane.
    pub unsafe fn copy_planes(
        &self,
        (from, from_spacing): (Rows, usize),
        (to, to_spacing): (Rows, usize),
        [row_bytes, rows, planes]: [usize; 3],
    ) -> Result<()> {
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from.kind(),
            srcHost: from.address as _,
            srcDevice: from.address,
            srcArray: null_mut(),
            reserved0: null_mut(),
            srcPitch: from.pitch,
            srcHeight: from_spacing,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to.kind(),
            dstHost: to.address as _,
            dstDevice: to.address,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: to.pitch,
            dstHeight: to_spacing,
            WidthInBytes: row_bytes,
            Height: rows,
            Depth: planes,
        };
        // SAFETY: the caller's promise.
        self.context.with(|| unsafe { call!(cuMemcpy3DAsync_v2(&raw const copy, self.raw.0)) })
    }
}
