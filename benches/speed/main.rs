// SPDX-License-Identifier: MPL-2.0
//! The benchmark. `docs/speed.md` has the method.
//!
//! With no arguments it runs everything; otherwise the named rows and sections. It writes `speed.md`, `speed.svg` and
//! `pairs.csv` to `$BENCH_OUT`. `tiny` and a row of [`SECTIONS`] runs that row at a size that suits the simulator.

mod batches;
mod broadcast;
mod cameras;
mod chain;
mod crops;
mod extras;
mod fed;
mod floors;
mod frozen;
mod gpu_time;
mod measure;
mod moving;
mod npp;
mod overlay;
mod pairs;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/suite/reference/mod.rs"]
mod reference;
mod report;
mod rows;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod timing;
mod walls;

use rayon::prelude::*;

type Section = fn(&dyn Fn(&str) -> bool, Option<&mut floors::Floors>) -> Vec<report::Measured>;

/// The main table's parts, after `rows`.
const SECTIONS: [(&str, Section); 5] = [
    ("batches", batches::measure),
    ("crops", crops::measure),
    ("walls", walls::measure),
    ("broadcast", broadcast::measure),
    ("cameras", cameras::measure),
];

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn run(wanted: impl Fn(&str) -> bool) {
    let out = std::path::PathBuf::from(std::env::var("BENCH_OUT").unwrap_or("target/speed".into()));
    std::fs::create_dir_all(&out).unwrap();
    let save = |name: &str, text: &str| std::fs::write(out.join(name), text).unwrap();
    let mut floors = floors::Floors::new();
    let hardware = format!("{}, {}", floors.context.name().unwrap(), gst::version_string());
    let mut page = String::new();
    let mut say = |text: &str| {
        println!("{text}");
        page += &format!("{text}\n");
        save("speed.md", &page);
    };
    say(&format!("{hardware}. Microseconds a frame.\n"));

    let rows: Vec<_> = rows::ROWS.iter().filter(|row| wanted("rows") || wanted(row.name)).collect();
    rows.par_iter().for_each(|row| {
        let error = measure::error(row);
        assert!(error <= 0.6, "{} is {error} steps from the reference", row.name);
    });
    say(report::HEADER);
    let measured = rows.iter().map(|row| measure::measure(row, &mut floors));
    let mut results: Vec<_> = measured.inspect(|result| say(&report::line(result))).collect();
    for (section, measure) in SECTIONS {
        let measured = measure(&|row| wanted(section) || wanted(row), Some(&mut floors));
        results.extend(measured.into_iter().inspect(|result| say(&report::line(result))));
    }
    save("speed.svg", &report::chart(&results, &hardware));
    say("");

    if wanted("moving") {
        say(&moving::measure());
    }
    if wanted("O1") {
        say(&overlay::measure(&floors));
    }
    if wanted("latency") {
        say(&extras::latency());
    }
    if wanted("start") {
        say(&extras::start_up());
    }
    if wanted("memory") {
        say(&extras::memory(&floors));
    }
    if wanted("pairs") {
        say(&pairs::measure(&mut floors, |csv| save("pairs.csv", csv)));
    }
}

fn main() {
    // The plain names are to be nvcodec's, and the driver's cache is to hold three kernels for each pair of formats.
    for (name, value) in [("GST_RSCUDA_PLAIN_NAMES", "0"), ("CUDA_CACHE_MAXSIZE", "4294967296")] {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(name, value) };
    }
    support::init();
    // A registry that was made with the names on has lost nvcodec's, until it is loaded.
    let _ = gst::Plugin::load_by_name("nvcodec");
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["start-once", row, contender] => extras::start_once(row, contender),
        ["tiny", name] => {
            let results = SECTIONS.iter().flat_map(|(_, measure)| measure(&|row| row == *name, None));
            results.for_each(|result| println!("{}", report::line(&result)));
        }
        ["moving-cold"] => moving::cold(),
        ["compile", share, shares] => pairs::compile(share.parse().unwrap(), shares.parse().unwrap()),
        words => run(|name| words.is_empty() || words.contains(&name)),
    }
}
