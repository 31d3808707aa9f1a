// SPDX-License-Identifier: MPL-2.0

//! Holds the source to the layers in `docs/architecture.md`.

use std::path::{Path, PathBuf};

/// A module imports only from those before it.
const LAYERS: [&str; 10] =
    ["log", "video", "cuda", "kernels", "memory", "interop", "negotiation", "runtime", "elements", "api"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|&extension| extension == "rs").map(|_| path.into()).into_iter().collect(),
    }
}

/// The word after each `prefix` in `code`. It is empty for a group in braces.
fn words_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
}

#[test]
fn no_import_points_upward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let (mut faults, mut imports) = (Vec::new(), 0);
    for file in sources(&root).into_iter().filter(|file| !file.ends_with("src/lib.rs")) {
        let place = file.strip_prefix(&root).unwrap().with_extension("");
        let layer = place.iter().next().unwrap().to_str().unwrap();
        let own = rank(layer).unwrap_or_else(|| panic!("{layer} is not among the layers"));
        let text = std::fs::read_to_string(&file).unwrap();
        let code: String = text.lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect();

        // As many `super`s as the module is deep lead to the crate's root too.
        let depth = place.iter().filter(|&part| part != "mod").count();
        let upward = "super::".repeat(depth);
        let by_super = words_after(&code, &upward).filter(|&name| rank(name).is_some());
        for name in words_after(&code, "crate::").chain(by_super) {
            imports += 1;
            if rank(name).is_none_or(|imported| imported > own) {
                faults.push(format!("{} imports crate::{name}", place.display()));
            }
        }
        let banned = match layer {
            "cuda" => ["gst::", "gst_video::"],
            "video" => ["crate::cuda", "cudarc::"],
            _ => ["cudarc::"; 2],
        };
        let used = banned.into_iter().find(|name| code.contains(name));
        faults.extend(used.map(|name| format!("{} uses {name}", place.display())));
    }
    assert!(imports > 100, "only {imports} imports were found");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The engine's modules, likewise.
const ENGINE: [&str; 5] = ["abi", "passes", "plan", "jit", "exec"];

/// The modules that a file names by way of `super`, which are its neighbours.
fn neighbours(file: &Path) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = code.split("super::").skip(1).map(|rest| rest.split([';', '(', '\n']).next().unwrap());
    let words = paths.flat_map(|path| {
        path.split(|c: char| !c.is_alphanumeric() && c != '_').take(if path.starts_with('{') { 99 } else { 1 })
    });
    let found =
        |word: &str| Some(file.with_file_name(format!("{word}.rs"))).filter(|other| other.exists() && other != file);
    words.filter_map(found).collect()
}

#[test]
fn the_engine_has_no_circle_of_imports() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/kernels");
    let mut files: Vec<_> = sources(&root).into_iter().filter(|file| *file != root.join("mod.rs")).collect();
    let rank = |name: &str| ENGINE.iter().position(|&module| module == name);
    for file in &files {
        let (text, module) =
            (std::fs::read_to_string(file).unwrap(), file.strip_prefix(&root).unwrap().iter().next().unwrap());
        let own =
            rank(module.to_str().unwrap()).unwrap_or_else(|| panic!("{file:?} is in none of the engine's modules"));
        for name in words_after(&text, "crate::kernels::") {
            assert!(rank(name).is_some_and(|imported| imported < own), "{file:?} imports kernels::{name}");
        }
        assert!(!text.contains("super::super"), "{file:?} leaves its module by way of `super`");
        assert!(
            file.ends_with("abi/layout.rs") || !text.contains("repr(C)"),
            "{file:?} has a layout that nothing checks"
        );
    }
    assert!(files.iter().flat_map(|file| neighbours(file)).count() > 30);
    while !files.is_empty() {
        let free = files.iter().position(|file| !neighbours(file).iter().any(|other| files.contains(other)));
        files.remove(free.unwrap_or_else(|| panic!("there is a circle among {files:#?}")));
    }
}
