// SPDX-License-Identifier: MPL-2.0
//! What a frame costs between two processes with `io-mode=import`: ours, and nvcodec's where it is installed.
//!
//! The sender pushes finished frames from the sink's own pool, stamped with the time of the push. The
//! latency runs from then until the frame leaves the source. The CPU time is that of both processes.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use gst::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WARM_UP: usize = 30;
const FRAMES: usize = 300;
/// Long enough for the slower implementation to finish each frame before the next.
const INTERVAL: Duration = Duration::from_millis(4);
const SIZES: [(&str, [i32; 2]); 2] = [("360p", [640, 360]), ("4K", [3840, 2160])];

/// Gives the plain names to `plugin`, and returns whether it has the IPC elements.
fn load(plugin: &str) -> Result<bool> {
    gst::init()?;
    match plugin {
        "rscuda" => gstrscuda::api::register()?,
        other => drop(gst::Plugin::load_by_name(other)),
    }
    Ok(gst::ElementFactory::find("cudaipcsink")
        .and_then(|factory| factory.plugin_name())
        .is_some_and(|name| name == plugin))
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: takes no pointer but its result.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Sends until its input closes, then prints the CPU's microseconds for a frame.
fn send(address: &str, mode: &str, [width, height]: [i32; 2]) -> Result<()> {
    let sink = gst::parse::launch(&format!("cudaipcsink address={address} ipc-mode={mode} sync=false async=false"))?;
    let (pipeline, pad) = (gst::Pipeline::new(), gst::Pad::builder(gst::PadDirection::Src).build());
    pipeline.add(&sink)?;
    pad.set_active(true)?;
    pad.link(&sink.static_pad("sink").ok_or("no pad")?)?;
    pipeline.set_state(gst::State::Playing)?;
    let caps = gst_video::VideoCapsBuilder::new().features(["memory:CUDAMemory"]).format(gst_video::VideoFormat::Nv12);
    let caps = caps.width(width).height(height).framerate((0, 1).into()).build();
    pad.push_event(gst::event::StreamStart::new("bench"));
    pad.push_event(gst::event::Caps::new(&caps));
    pad.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
    let mut query = gst::query::Allocation::new(Some(&caps), true);
    pad.peer_query(&mut query);
    let pool = query.allocation_pools().next().and_then(|(pool, ..)| pool).ok_or("the sink offers no pool")?;
    pool.set_active(true)?;

    let input = std::thread::spawn(|| std::io::stdin().read(&mut [0]));
    let mut times = Vec::new();
    while !input.is_finished() {
        times.push(cpu_time());
        let mut buffer = pool.acquire_buffer(None)?;
        buffer.make_mut().set_pts(sink.current_running_time());
        pad.push(buffer)?;
        std::thread::sleep(INTERVAL);
    }
    let last = &times[times.len().saturating_sub(FRAMES + 1)..];
    println!("{}", (last[last.len() - 1] - last[0]).as_secs_f64() * 1e6 / (last.len() - 1) as f64);
    Ok(pipeline.set_state(gst::State::Null).map(drop)?)
}

/// Prints the median and the 99th percentile of the latency, and the CPU's time for a frame, in microseconds.
fn receive(address: &str) -> Result<()> {
    let launch = format!("cudaipcsrc name=src address={address} io-mode=import connection-timeout=20");
    let pipeline = gst::parse::launch(&format!("{launch} ! fakesink sync=false enable-last-sample=false"))?;
    let src = pipeline.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name("src")).ok_or("no source")?;
    let (arrived, arrivals) = mpsc::channel();
    src.static_pad("src").ok_or("no pad")?.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        let now = pad.parent_element().and_then(|src| src.current_running_time());
        let _ = arrived.send(now.opt_saturating_sub(probe.buffer().and_then(|buffer| buffer.pts())));
        gst::PadProbeReturn::Ok
    });
    pipeline.set_state(gst::State::Playing)?;
    let next = |_| -> Result<f64> {
        let latency = arrivals.recv_timeout(Duration::from_secs(20)).ok().flatten().ok_or_else(|| {
            format!("no frame came: {:?}", pipeline.bus().and_then(|bus| bus.pop_filtered(&[gst::MessageType::Error])))
        })?;
        Ok(latency.nseconds() as f64 / 1e3)
    };
    (0..WARM_UP).try_for_each(|frame| next(frame).map(drop))?;
    let start = cpu_time();
    let mut latencies = (0..FRAMES).map(next).collect::<Result<Vec<_>>>()?;
    let cpu = (cpu_time() - start).as_secs_f64() * 1e6 / FRAMES as f64;
    latencies.sort_by(f64::total_cmp);
    println!("{} {} {cpu}", latencies[FRAMES / 2], latencies[FRAMES * 99 / 100]);
    Ok(pipeline.set_state(gst::State::Null).map(drop)?)
}

/// This executable in one of its roles. Dropping it kills the process.
struct Role(Child);

impl Role {
    fn start(arguments: &[&str]) -> Result<Role> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Role(command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    fn numbers<const N: usize>(&mut self) -> Result<[f64; N]> {
        drop(self.0.stdin.take());
        let line =
            BufReader::new(self.0.stdout.take().ok_or("no output")?).lines().next().ok_or("a process failed")??;
        let numbers = line.split(' ').map(str::parse).collect::<std::result::Result<Vec<_>, _>>()?;
        numbers.try_into().map_err(|_| line.into())
    }
}

impl Drop for Role {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Prints a row, and returns its median latency and CPU time.
fn measure(plugin: &str, mode: &str, size: &str) -> Result<[f64; 2]> {
    let directory = tempfile::tempdir()?;
    let address = directory.path().join("socket").display().to_string();
    let mut sender = Role::start(&["send", plugin, &address, mode, size])?;
    let mut receiver = Role::start(&["receive", plugin, &address])?;
    let ([median, tail, receiving], [sending]) = (receiver.numbers()?, sender.numbers()?);
    println!("| {plugin} | {mode} | {size} | {median:.0} | {tail:.0} | {:.0} |", sending + receiving);
    Ok([median, sending + receiving])
}

fn compare() -> Result<()> {
    let [has_nvcodec] = Role::start(&["probe", "nvcodec"])?.numbers()?;
    println!(
        "| Plugin | ipc-mode | NV12 | Median latency, us | 99th percentile, us | CPU a frame, us |\n|---|---|---|---|---|---|"
    );
    let mut findings = Vec::new();
    for mode in ["legacy", "mmap"] {
        let [small, large] = [measure("rscuda", mode, SIZES[0].0)?, measure("rscuda", mode, SIZES[1].0)?];
        let [latency, cpu] = [0, 1].map(|index| large[index] / small[index]);
        findings.push(format!("{mode}: 4K takes {latency:.2} times the latency of 360p, and {cpu:.2} times the CPU"));
        for ((size, _), [ours, _]) in SIZES.into_iter().zip([small, large]).filter(|_| has_nvcodec != 0.0) {
            findings.push(match measure("nvcodec", mode, size) {
                Ok([theirs, _]) => {
                    format!("{mode}, {size}: the median latency is {:.2} times nvcodec's", ours / theirs)
                }
                Err(error) => format!("{mode}, {size}: nvcodec was not measured: {error}"),
            });
        }
    }
    findings.extend((has_nvcodec == 0.0).then(|| "nvcodec has no IPC elements here, so it was not measured".into()));
    println!("\n{}", findings.join("\n"));
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["probe", plugin] => load(plugin).map(|found| println!("{}", u8::from(found))),
        ["send", plugin, address, mode, size] if load(plugin)? => {
            send(address, mode, SIZES.iter().find(|(name, _)| *name == size).ok_or("no such size")?.1)
        }
        ["receive", plugin, address] if load(plugin)? => receive(address),
        [] | ["--bench"] => compare(),
        _ => Err(format!("cannot run {arguments:?}").into()),
    }
}
