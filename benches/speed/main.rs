// SPDX-License-Identifier: MPL-2.0
//! The benchmark. `docs/speed.md` has the method.
//!
//! With no arguments it runs everything; otherwise the named rows and sections (`rows`, `broadcast`, `moving`, `latency`,
//! `start`, `memory`, `pairs`). It writes `speed.md`, `speed.svg` and `pairs.csv` to `$BENCH_OUT`.

mod batches;
mod broadcast;
mod cameras;
mod chain;
mod extras;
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
mod walls;

use rayon::prelude::*;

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
    let results =
        rows.iter().map(|row| measure::measure(row, &mut floors)).inspect(|result| say(&report::line(result)));
    save("speed.svg", &report::chart(&results.collect::<Vec<_>>(), &hardware));
    say("");

    say(&broadcast::measure(&mut floors, |row| wanted("broadcast") || wanted(row)));
    if wanted("T1") {
        say(&batches::measure(&mut floors));
    }
    walls::measure(&wanted, &mut floors).inspect(|table| say(table));
    if wanted("moving") {
        say(&moving::measure());
    }
    if wanted("O1") {
        say(&overlay::measure(&floors));
    }
    cameras::measure(&wanted, &mut floors).inspect(|table| say(table));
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
        let (summary, lines) = pairs::measure(&mut floors);
        say(&summary);
        save("pairs.csv", &lines);
    }
}

fn main() {
    // SAFETY: no other thread exists yet. The plain names are to be nvcodec's.
    unsafe { std::env::set_var("GST_RSCUDA_PLAIN_NAMES", "0") };
    support::init();
    // A registry that was made with the names on has lost nvcodec's, until it is loaded.
    let _ = gst::Plugin::load_by_name("nvcodec");
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["start-once", row, contender] => extras::start_once(row, contender),
        ["tiny-batch"] => batches::tiny(),
        ["tiny-wall", name] => walls::tiny(name),
        ["moving-cold"] => moving::cold(),
        ["tiny-cameras"] => cameras::tiny(),
        ["compile", share, shares] => pairs::compile(share.parse().unwrap(), shares.parse().unwrap()),
        words => run(|name| words.is_empty() || words.contains(&name)),
    }
}
