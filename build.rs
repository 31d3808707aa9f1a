// SPDX-License-Identifier: MPL-2.0
//! Unpacks the kernels' generic PTX, once it is seen to have been made from the sources beside it.

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

const KERNELS: &str = "src/kernels";

fn generic_ptx(name: &str) -> Result<String, Box<dyn Error>> {
    let packed = fs::File::open(format!("{KERNELS}/generic/{name}.ptx.gz"))?;
    let ptx = io::read_to_string(flate2::read::GzDecoder::new(packed))?;
    for (sum, source) in ptx.lines().map_while(|line| line.strip_prefix("// source ")?.split_once("  ")) {
        if format!("{:x}", Sha256::digest(fs::read(format!("{KERNELS}/{source}"))?)) != sum {
            return Err(format!("{KERNELS}/{source} has changed").into());
        }
    }
    Ok(ptx)
}

fn main() -> Result<(), Box<dyn Error>> {
    gst_plugin_version_helper::info();
    println!("cargo::rerun-if-changed={KERNELS}/device");
    println!("cargo::rerun-if-changed={KERNELS}/generic");
    let (out, mut templates) = (env::var("OUT_DIR")?, Vec::new());
    for entry in fs::read_dir(format!("{KERNELS}/device"))? {
        let file = entry?.file_name();
        let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".cu")) else { continue };
        match generic_ptx(name) {
            Ok(ptx) => fs::write(Path::new(&out).join(format!("{name}.ptx")), ptx)?,
            Err(cause) => println!("cargo::error=the PTX of {name}.cu is out of date ({cause}): run tools/make-ptx"),
        }
        templates.push(format!("Template::new({name:?}, include_str!(\"{name}.ptx\"))"));
    }
    templates.sort();
    let list = format!("static TEMPLATES: [Template; {}] = [{}];", templates.len(), templates.join(", "));
    Ok(fs::write(Path::new(&out).join("templates.rs"), list)?)
}
