// SPDX-License-Identifier: MPL-2.0
//! Texture objects over pitched memory.

use std::sync::Arc;

use super::driver::{call, fetch, sys};
use super::handle::Handle;
use super::{Context, Result};

/// Rows of texels, whose components are unsigned integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Texels {
    pub address: u64,
    pub pitch: u32,
    pub size: [u32; 2],
    /// 8 or 16.
    pub bits: u32,
    /// 1, 2 or 4.
    pub components: u32,
}

impl Texels {
    pub const ALIGNMENT: usize = 512;
    /// For a gather, on any card.
    pub const MAX_WIDTH: u32 = 16384;
    pub(super) const PITCH_ALIGNMENT: usize = 32;
    /// Of a field, which is twice its frame's.
    pub(super) const MAX_PITCH: usize = 1 << 19;

    /// Whether a texture can have such rows.
    pub fn can_start(address: usize, pitch: usize) -> bool {
        address.is_multiple_of(Self::ALIGNMENT)
            && pitch.is_multiple_of(Self::PITCH_ALIGNMENT)
            && 2 * pitch <= Self::MAX_PITCH
    }
}

/// It is only a description of memory. Its owner sees to it that both outlive the work that reads through it.
pub struct Texture {
    context: Arc<Handle>,
    raw: sys::CUtexObject,
    pub texels: Texels,
}

impl Texture {
    /// With no filter, and coordinates that count texels and are clamped.
    pub fn new(context: &Context, texels: Texels) -> Result<Texture> {
        use sys::CUarray_format::*;
        // SAFETY: zero is a valid value of every field.
        let (mut resource, mut sampling): (sys::CUDA_RESOURCE_DESC, sys::CUDA_TEXTURE_DESC) =
            unsafe { std::mem::zeroed() };
        resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_PITCH2D;
        resource.res.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
            devPtr: texels.address,
            format: if texels.bits == 8 { CU_AD_FORMAT_UNSIGNED_INT8 } else { CU_AD_FORMAT_UNSIGNED_INT16 },
            numChannels: texels.components,
            width: texels.size[0] as usize,
            height: texels.size[1] as usize,
            pitchInBytes: texels.pitch as usize,
        };
        sampling.addressMode = [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
        sampling.flags = sys::CU_TRSF_READ_AS_INTEGER;
        context.handle.create(
            // SAFETY: the descriptions outlive the call, which reads no texel.
            || unsafe { fetch!(cuTexObjectCreate(&raw const resource, &raw const sampling, std::ptr::null())) },
            |context, raw| Texture { context, raw, texels },
        )
    }

    pub fn handle(&self) -> u64 {
        self.raw
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        self.context.release(|| unsafe { call!(cuTexObjectDestroy(self.raw)) });
    }
}
