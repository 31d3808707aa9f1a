// SPDX-License-Identifier: MPL-2.0

//! The interpreter and the simulator's textures, on kernels of a few instructions. On a GPU the same expectations are
//! held to the hardware.

use std::ffi::CString;
use std::ptr::null_mut;

use crate::support::driver::{Primary, cuda, sys};
use crate::support::{self, Isolated, sim};

fn interpreting() -> Isolated {
    Isolated::default().env("CUDA_SIM_PTX", "1")
}

/// `body` has the texture in `%t`, and leaves its results in `%r0` to `%r3`.
fn module(body: &str) -> CString {
    CString::new(format!(
        ".version 4.0\n.target sm_50\n.address_size 64\n.visible .entry probe(.param .align 8 .b8 given[16])\n{{\n\
         .reg .b32 %r<4>;\n.reg .f32 %f<4>;\n.reg .b16 %h;\n.reg .b64 %out, %t, %d;\n.reg .pred %p;\n\
         ld.param.u64 %out, [given];\nld.param.u64 %t, [given+8];\n\
         mov.b32 %r1, 0;\nmov.b32 %r2, 0;\nmov.b32 %r3, 0;\n\
         {body}\nst.global.v4.u32 [%out], {{%r0, %r1, %r2, %r3}};\nret;\n}}\n"
    ))
    .unwrap()
}

fn results(gpu: &Primary, body: &str, texture: u64) -> [u32; 4] {
    let (mut loaded, mut function, mut given) = (null_mut(), null_mut(), [0, texture]);
    cuda!(cuModuleLoadData(&mut loaded, module(body).as_ptr().cast()));
    cuda!(cuModuleGetFunction(&mut function, loaded, c"probe".as_ptr()));
    cuda!(cuMemAlloc_v2(&mut given[0], 16));
    let mut arguments = [given.as_mut_ptr().cast()];
    cuda!(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, null_mut(), arguments.as_mut_ptr(), null_mut()));
    let bytes = gpu.read(given[0], 16);
    cuda!(cuMemFree_v2(given[0]));
    cuda!(cuModuleUnload(loaded));
    bytemuck::pod_read_unaligned(&bytes)
}

#[test]
fn corners_of_the_arithmetic() {
    interpreting().run(|| {
        let gpu = Primary::enter(0);
        for (body, expected) in [
            ("shr.s32 %r0, -8, 40;", u32::MAX),
            ("shl.b32 %r0, 1, 32;", 0),
            ("mul.hi.s32 %r0, -2, 3;", u32::MAX),
            ("mad.wide.u32 %d, -1, 2, 2; mov.b64 {%r1, %r0}, %d;", 2),
            ("bfe.s32 %r0, 0x0f80, 4, 8;", -8i32 as u32),
            ("bfe.u32 %r0, 0xf0000000, 28, 8;", 15),
            ("bfi.b32 %r0, 0x1ab, 0x11111111, 8, 8;", 0x1111ab11),
            ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x7058;", 0x778055ff),
            ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3),
            ("cvt.rni.s32.f32 %r0, 0f40200000;", 2),
            ("cvt.rmi.s32.f32 %r0, 0fBF000000;", u32::MAX),
            ("cvt.rzi.u32.f32 %r0, 0fBF800000;", 0),
            ("cvt.rn.f16.f32 %h, 0f3F801000; cvt.u32.u16 %r0, %h;", 0x3c00),
            ("cvt.sat.f32.f32 %f0, 0f7FC00000; mov.b32 %r0, %f0;", 0),
            ("fma.rm.f32 %f0, 0fB0000000, 0f3F800000, 0f3F800000; mov.b32 %r0, %f0;", 0x3f7fffff),
            ("mul.rn.ftz.f32 %f0, 0f00000001, 0f4B000000; mov.b32 %r0, %f0;", 0),
            ("setp.ne.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 2, %p;", 2),
            ("mov.b32 %r0, 0; AGAIN: add.s32 %r0, %r0, 3; setp.ge.u32 %p, %r0, 10; @!%p bra AGAIN;", 12),
        ] {
            assert_eq!(results(&gpu, body, 0)[0], expected, "{body}");
        }
    });
}

/// Two rows of two texels with four 8-bit channels. Channel c of texel (x, y) is 100 y + 10 x + c.
fn texture(gpu: &Primary, filter: sys::CUfilter_mode, flags: u32) -> u64 {
    let (mut address, mut object) = (0, 0);
    cuda!(cuMemAlloc_v2(&mut address, 1024));
    for y in 0..2 {
        gpu.write(address + 512 * u64::from(y), &[0, 1, 2, 3, 10, 11, 12, 13].map(|code: u8| code + 100 * y));
    }
    // SAFETY: zero is a valid value of every field.
    let (mut resource, mut sampling): (sys::CUDA_RESOURCE_DESC, sys::CUDA_TEXTURE_DESC) = unsafe { std::mem::zeroed() };
    resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_PITCH2D;
    resource.res.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
        devPtr: address,
        format: sys::CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
        numChannels: 4,
        width: 2,
        height: 2,
        pitchInBytes: 512,
    };
    sampling.addressMode = [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
    (sampling.filterMode, sampling.flags) = (filter, flags);
    cuda!(cuTexObjectCreate(&mut object, &resource, &sampling, null_mut()));
    object
}

fn integers(gpu: &Primary) -> u64 {
    texture(gpu, sys::CUfilter_mode::CU_TR_FILTER_MODE_POINT, sys::CU_TRSF_READ_AS_INTEGER)
}

fn fetch(instruction: &str, x: f32, y: f32) -> String {
    let [x, y] = [x, y].map(f32::to_bits);
    format!("mov.b32 %f0, {x}; mov.b32 %f1, {y}; {instruction} {{%r0, %r1, %r2, %r3}}, [%t, {{%f0, %f1}}];")
}

#[test]
fn textures_are_fetched_filtered_and_gathered() {
    interpreting().run(|| {
        let gpu = Primary::enter(0);
        let (exact, linear) = (integers(&gpu), texture(&gpu, sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR, 0));
        let codes = |body: &str| results(&gpu, body, linear).map(|bits| (f32::from_bits(bits) * 255.0).round() as u32);
        assert_eq!(results(&gpu, &fetch("tex.2d.v4.u32.f32", 1.9, 0.1), exact), [10, 11, 12, 13]);
        assert_eq!(results(&gpu, &fetch("tex.2d.v4.s32.f32", -5.0, 9.0), exact), [100, 101, 102, 103]);
        let whole = "mov.b32 %r1, 1; tex.2d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%t, {%r2, %r1}];";
        assert_eq!(results(&gpu, whole, exact), [100, 101, 102, 103]);
        assert_eq!(codes(&fetch("tex.2d.v4.f32.f32", 1.0, 0.75)), [30, 31, 32, 33]);
        for (channel, name) in (0..).zip(["r", "g", "b", "a"]) {
            let (gather, expected) =
                (|kind| fetch(&format!("tld4.{name}.2d.v4.{kind}.f32"), 1.0, 1.0), [100, 110, 10, 0]);
            assert_eq!(results(&gpu, &gather("u32"), exact), expected.map(|code| code + channel));
            assert_eq!(codes(&gather("f32")), expected.map(|code| code + channel));
        }
    });
}

#[test]
fn a_setting_breaks_gathers_and_not_fetches() {
    if sim::require() {
        interpreting().env("CUDA_SIM_WITHOUT", "gather").run(|| {
            let gpu = Primary::enter(0);
            let texture = integers(&gpu);
            assert_eq!(results(&gpu, &fetch("tld4.g.2d.v4.u32.f32", 1.0, 1.0), texture), [1; 4]);
            assert_eq!(results(&gpu, &fetch("tex.2d.v4.u32.f32", 1.0, 1.0), texture), [110, 111, 112, 113]);
        });
    }
}

#[test]
fn an_unknown_instruction_is_refused_by_name() {
    if !sim::require() {
        return;
    }
    let unknown =
        ["shfl.idx.b32 %r0, %r1, 0, 31", "add.sat.s32 %r0, %r1, 1", "mov.u32 %r0, %laneid", "add.s32 %r0, %r4"];
    let log = interpreting().output(|| {
        let _gpu = Primary::enter(0);
        for line in unknown {
            // SAFETY: the text ends in a zero.
            let result = unsafe { sys::cuModuleLoadData(&mut null_mut(), module(&format!("{line};")).as_ptr().cast()) };
            assert_eq!(result, sys::CUresult::CUDA_ERROR_INVALID_PTX);
        }
    });
    unknown.iter().for_each(|line| assert!(log.contains(&format!("does not know `{line}`")), "{log}"));
}

/// The simulator has the source of `invert`, and is given its PTX with one instruction changed.
#[test]
fn ptx_that_differs_from_its_source_fails_its_launch() {
    if !sim::require() {
        return;
    }
    let log = interpreting().output(|| {
        support::init();
        let (ptx, changed) =
            (std::fs::read_to_string("tests/data/invert.ptx").unwrap(), tempfile::NamedTempFile::new().unwrap());
        for (text, fails) in [(ptx.clone(), false), (ptx.replacen("not.b16", "mov.b16", 1), true)] {
            std::fs::write(&changed, text).unwrap();
            let errors = crate::robust::errors_of(&format!(
                "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8,width=8,height=8 ! rscudaupload ! \
                 rscudakernel location=\"{}\" function=invert ! rscudadownload ! video/x-raw ! videoconvert ! \
                 video/x-raw,format=RGB ! fakesink",
                changed.path().display()
            ));
            assert_eq!(errors.iter().any(|error| error.says(&["CUDA_ERROR_LAUNCH_FAILED"])), fails, "{errors:?}");
        }
    });
    assert!(log.contains("the PTX of invert differs from its source"), "{log}");
}
