// SPDX-License-Identifier: MPL-2.0
//! CUDA promises texture gathers only for arrays. Whether they work on pitched memory is tried, once in a context.

use crate::cuda::{Context, LaunchConfig, Place, Rows, Scratch, Texels, Texture};
use crate::kernels::abi::samplers::gather_check::Params;
use crate::kernels::jit::{Compiler, Module, Result};
use crate::kernels::plan::Kernel;

pub fn module(compiler: &mut Compiler) -> Module {
    compiler.module(&Kernel { name: "gather_check", constants: [].into() })
}

pub fn gathers_work(context: &Context, compiler: &mut Compiler) -> Result<bool> {
    if let Some(&works) = context.gathers_work.get() {
        return Ok(works);
    }
    // Nothing on this stream waits for another.
    let stream = context.utility_stream()?;
    let memory = Scratch::new(context, &stream, 2 * Texels::ALIGNMENT)?;
    let address = memory.address().next_multiple_of(Texels::ALIGNMENT as u64);
    let texture = Texture::new(context, Texels { address, pitch: 32, size: [16, 2], bits: 8, components: 2 })?;
    let (params, mut got) = (Params { texture: texture.handle(), result: address + 64 }, [0u32; 4]);
    let (module, config) =
        (module(compiler), LaunchConfig { blocks: [1; 3], threads: [1; 2], shared_bytes: 0, overlaps: false });
    let from = Rows { place: Place::Device(context), address: params.result, pitch: 0 };
    let to = Rows { place: Place::Host, address: got.as_mut_ptr() as u64, pitch: 0 };
    // SAFETY: the memory holds the texels and the result, and the texture lives until the wait below.
    let queued = module.load().and_then(|module| unsafe {
        stream.send(address, &std::array::from_fn::<u8, 64, _>(|n| n as u8))?;
        module.launch(&stream, &config, &params)?;
        Ok(stream.copy(from, to, size_of_val(&got), 1)?)
    });
    let done = stream.mark().and_then(|fence| fence.sync());
    queued?;
    done?;
    Ok(*context.gathers_work.get_or_init(|| got == [35, 37, 5, 3]))
}
