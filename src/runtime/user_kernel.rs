// SPDX-License-Identifier: MPL-2.0
//! A kernel from the user's file, and the argument that `gstrscuda-kernel.h` promises it.

use std::path::Path;

use super::{Counter, Queue};
use crate::cuda::{Context, Image, LaunchConfig, Module};
use crate::memory::{Error, Frame, Result};
use crate::video::file;

const VERSION: u32 = 1;
const THREADS: [u32; 2] = [32, 8];
pub const MAX_PARAMETERS: usize = 63;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Plane {
    data: u64,
    stride: u64,
    row_bytes: u32,
    rows: u32,
}

#[repr(C)]
struct Argument {
    version: u32,
    size: [u32; 2],
    n_planes: u32,
    pts: u64,
    /// The input's and the output's.
    planes: [[Plane; 4]; 2],
    n_parameters: u32,
    parameters: [f32; MAX_PARAMETERS],
}

fn planes(frame: &Frame) -> [Plane; 4] {
    std::array::from_fn(|index| {
        frame.planes().get(index).map_or_else(Plane::default, |plane| Plane {
            data: plane.offset as u64,
            stride: plane.stride as u64,
            row_bytes: plane.row_bytes as u32,
            rows: plane.rows as u32,
        })
    })
}

/// Refuses what is neither a binary nor text. Made into text for the driver, it would take three times the room.
fn check_text(bytes: &[u8]) -> std::result::Result<(), String> {
    if bytes.starts_with(b"\x7fELF") || bytes.starts_with(&[0x50, 0xed, 0x55, 0xba]) {
        return Ok(());
    }
    str::from_utf8(bytes).map(drop).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        format!("the file is not a cubin or a fatbin, and line {line} is not ASCII as PTX would be")
    })
}

pub struct UserKernel(Module);

impl UserKernel {
    /// The file is trusted, as a library is.
    pub fn load(context: &Context, path: &Path, function: &str) -> Result<Self> {
        let failed =
            |cause: &dyn std::fmt::Display| Error::Failed(format!("`{function}` of {}: {cause}", path.display()));
        let bytes = file::read(path, MAX_FILE_BYTES).map_err(|error| failed(&error))?;
        if bytes.is_empty() {
            return Err(failed(&"the file is empty"));
        }
        check_text(&bytes).map_err(|cause| failed(&cause))?;
        let image = Image::of(&bytes).ok_or_else(|| failed(&"the file is shorter than its header says"))?;
        let module = context.load(image, function).map_err(|error| match error.is_not_found() {
            true => failed(&format!("{error}. Is that the name of a kernel, and is it extern \"C\"?")),
            false => failed(&error),
        })?;
        match module.parameter_sizes().map_err(|error| failed(&error))? {
            Some(sizes) if sizes != [size_of::<Argument>()] => Err(failed(&format!(
                "it takes arguments of {sizes:?} bytes, and not one GstRsCudaKernelFrame of version {VERSION}"
            ))),
            _ => Ok(UserKernel(module)),
        }
    }

    /// Queues it for an input and an output of `size` on the queue's device. They may be one frame.
    pub fn run(
        &self,
        queue: &mut Queue,
        [input, output]: [&Frame; 2],
        size: [u32; 2],
        pts: Option<gst::ClockTime>,
        parameters: &[f64],
    ) -> Result<()> {
        let argument = Argument {
            version: VERSION,
            size,
            n_planes: input.planes().len() as u32,
            pts: pts.map_or(u64::MAX, gst::ClockTime::nseconds),
            planes: [input, output].map(planes),
            n_parameters: parameters.len().min(MAX_PARAMETERS) as u32,
            parameters: std::array::from_fn(|index| parameters.get(index).map_or(0.0, |&number| number as f32)),
        };
        let blocks = [size[0].div_ceil(THREADS[0]), size[1].div_ceil(THREADS[1]), 1];
        let config = LaunchConfig { blocks, threads: THREADS, shared_bytes: 0, overlaps: false };
        queue.stats.add(Counter::Bytes, input.bytes() as u64);
        // SAFETY: the kernel is trusted to keep to the header, and the work is submitted on its frames.
        queue.submit([input], [output], |stream| Ok(unsafe { self.0.launch(stream, &config, &argument) }?))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    /// The judge is the C compiler that links this test.
    #[test]
    fn the_argument_is_laid_out_as_the_header_says() {
        let plane = |field: usize| offset_of!(Argument, planes) + field;
        let offsets = [
            ("version", offset_of!(Argument, version)),
            ("width", offset_of!(Argument, size)),
            ("height", offset_of!(Argument, size) + size_of::<u32>()),
            ("n_planes", offset_of!(Argument, n_planes)),
            ("pts", offset_of!(Argument, pts)),
            ("input[0].data", plane(offset_of!(Plane, data))),
            ("input[0].stride", plane(offset_of!(Plane, stride))),
            ("input[0].row_bytes", plane(offset_of!(Plane, row_bytes))),
            ("input[0].rows", plane(offset_of!(Plane, rows))),
            ("input[1]", plane(size_of::<Plane>())),
            ("output", plane(size_of::<[Plane; 4]>())),
            ("n_parameters", offset_of!(Argument, n_parameters)),
            ("parameters", offset_of!(Argument, parameters)),
        ];
        let facts =
            offsets.map(|(field, offset)| format!("__builtin_offsetof(GstRsCudaKernelFrame, {field}) == {offset}"));
        let whole = format!(
            "sizeof(GstRsCudaKernelFrame) == {} && GST_RS_CUDA_KERNEL_VERSION == {VERSION}",
            size_of::<Argument>()
        );
        let asserts: String =
            facts.iter().chain([&whole]).map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")).collect();
        let mut cc = Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        write!(cc.stdin.take().unwrap(), "{}{asserts}", include_str!("../../bindings/c/gstrscuda-kernel.h")).unwrap();
        assert!(cc.wait().unwrap().success());
    }
}
