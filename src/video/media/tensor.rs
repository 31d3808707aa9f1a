// SPDX-License-Identifier: MPL-2.0
//! A dense tensor, and its caps: the `tensor/strided` structure of GStreamer 1.28.

use gst::glib;

use super::layout::{Layout, Plane};
use crate::video::{Refusal, refuse};

pub const MEDIA_TYPE: &str = "tensor/strided";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaDataType")]
pub enum DataType {
    #[default]
    #[enum_value(name = "32-bit floating point", nick = "float32")]
    Float32,
    #[enum_value(name = "16-bit floating point", nick = "float16")]
    Float16,
    #[enum_value(name = "8-bit codes, 0 to 255", nick = "uint8")]
    Uint8,
    #[enum_value(name = "16-bit floating point, with float32's range", nick = "bfloat16")]
    Bfloat16,
}

impl DataType {
    const ALL: [DataType; 4] = [DataType::Float32, DataType::Float16, DataType::Uint8, DataType::Bfloat16];

    pub fn name(self) -> &'static str {
        ["float32", "float16", "uint8", "bfloat16"][self as usize]
    }

    pub fn bytes(self) -> usize {
        [4, 2, 1, 2][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tensor {
    dims: Vec<i32>,
    data_type: DataType,
    size: u32,
}

pub fn is_described_by(caps: &gst::CapsRef) -> bool {
    caps.structure(0).is_some_and(|structure| structure.has_name(MEDIA_TYPE))
}

/// Every tensor, in the memory that `feature` names.
pub fn any(feature: &str) -> gst::Caps {
    gst::Caps::builder(MEDIA_TYPE)
        .features([feature])
        .field("type", gst::List::new(DataType::ALL.map(DataType::name)))
        .field("dims-order", "row-major")
        .build()
}

impl Tensor {
    pub fn new(dims: Vec<i32>, data_type: DataType) -> Result<Self, Refusal> {
        // A buffer pool counts its size in 32 bits.
        let size = dims.iter().try_fold(data_type.bytes() as u32, |size, &dim| size.checked_mul(dim.try_into().ok()?));
        match size {
            Some(size) if size > 0 => Ok(Tensor { dims, data_type, size }),
            _ => refuse!("a {} tensor of {dims:?} is empty, or takes 4 GiB or more", data_type.name()),
        }
    }

    pub fn from_caps(caps: &gst::CapsRef) -> Result<Self, Refusal> {
        let read = |fields: &gst::StructureRef| {
            let dims: Option<_> = fields.get::<gst::ArrayRef>("dims").ok()?.iter().map(|dim| dim.get().ok()).collect();
            let data_type = DataType::ALL.into_iter().find(|known| fields.get("type") == Ok(known.name()));
            dims.zip(data_type).filter(|_| fields.get("dims-order") == Ok("row-major"))
        };
        match caps.structure(0).and_then(read) {
            Some((dims, data_type)) => Self::new(dims, data_type),
            None => {
                refuse!(
                    "a tensor needs dims, dims-order=row-major and a type of \
                     float32, float16, bfloat16 or uint8: {caps}"
                )
            }
        }
    }

    pub fn caps(&self, feature: &str) -> gst::Caps {
        let mut caps = any(feature);
        caps.make_mut().set("type", self.data_type.name());
        caps.make_mut().set("dims", gst::Array::new(self.dims.iter().copied()));
        caps
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// All its bytes as one row.
    pub fn layout(&self) -> Layout {
        let size = self.size as usize;
        Layout { planes: [Plane { offset: 0, stride: size as isize, row_bytes: size, rows: 1 }].into_iter().collect() }
    }

    /// The layout, checked against `buffer`.
    pub fn locate(&self, buffer: &gst::BufferRef) -> Result<Layout, Refusal> {
        if buffer.size() < self.size as usize {
            let Tensor { dims, data_type, size } = self;
            refuse!(
                "the buffer has {} bytes, but a {} tensor of {dims:?} takes {size}",
                buffer.size(),
                data_type.name()
            );
        }
        Ok(self.layout())
    }
}
