// SPDX-License-Identifier: MPL-2.0
//! Compiles the kernels to PTX with clang, which needs no CUDA toolkit for that.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const FLAGS: &str = "-x cuda -std=c++17 --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_50 -O3 -S \
                     -Wall -Wno-unknown-cuda-version -ffp-contract=off -fno-builtin -mllvm -enable-memcpyopt-without-libcalls=false -mllvm -unroll-runtime=false \
                     -mllvm -pragma-unroll-threshold=1000000 -Isrc/kernels/gpu";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    gst_plugin_version_helper::info();
    println!("cargo::rerun-if-env-changed=CLANG");
    println!("cargo::rerun-if-changed=src/kernels/gpu");
    let clang = env::var("CLANG").unwrap_or("clang".into());
    let out = env::var("OUT_DIR")?;

    let mut compilers = Vec::new();
    for entry in fs::read_dir("src/kernels")? {
        let path = entry?.path();
        let extension = path.extension().unwrap_or_default();
        if extension == "cu" || extension == "cuh" {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        if extension == "cu" {
            let ptx = Path::new(&out).join(path.file_name().unwrap_or_default()).with_extension("ptx");
            let compiler = Command::new(&clang).args(FLAGS.split_whitespace()).arg(&path).arg("-o").arg(ptx).spawn();
            compilers.push((compiler.map_err(|error| format!("cannot run {clang} for the kernels: {error}"))?, path));
        }
    }
    for (mut compiler, path) in compilers {
        if !compiler.wait()?.success() {
            return Err(format!("{clang} could not compile {}", path.display()).into());
        }
    }
    Ok(())
}
