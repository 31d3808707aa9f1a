// SPDX-License-Identifier: MPL-2.0

//! `cudadeinterlace`, against `docs/deinterlace.md`.

mod decoded;
mod pixels;
mod stream;

use gst_video::VideoInfo;

use crate::reference::Samples;
use crate::support::{Chain, Frame, caps};

const TFF: &str = "interlace-mode=interleaved,field-order=top-field-first";

/// The deinterlacer is named `deinterlace`. Frames may come in system memory or on the device.
fn chain(properties: &str, input: &gst::Caps) -> Chain {
    let launch = format!("rscudaupload ! rscudadeinterlace name=deinterlace {properties}");
    let mut chain = Chain::new(&launch, input, &gst::Caps::new_any());
    chain.accept_meta::<gst_video::VideoMeta>();
    chain
}

fn pull_all(chain: &mut Chain) -> Vec<gst::Buffer> {
    std::iter::from_fn(|| chain.harness.try_pull()).collect()
}

/// Pushes the buffers and the end of the stream.
fn run(chain: &mut Chain, buffers: impl IntoIterator<Item = gst::Buffer>) -> Vec<gst::Buffer> {
    buffers.into_iter().for_each(|buffer| chain.push(buffer));
    assert!(chain.harness.push_event(gst::event::Eos::new()));
    assert_eq!(chain.complaints(), "");
    pull_all(chain)
}

fn info_of(format: &str, width: u32, height: u32) -> VideoInfo {
    caps::info(&caps::host(format, width, height))
}

#[track_caller]
fn assert_right(got: &[Frame], expected: &[Samples], what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}");
    for (number, (got, expected)) in got.iter().zip(expected).enumerate() {
        for (c, (got, expected)) in Samples::read(got).planes.iter().zip(&expected.planes).enumerate() {
            for (i, (code, exact)) in got.values.iter().zip(&expected.values).enumerate() {
                let (x, y) = (i % got.width, i / got.width);
                assert!(
                    (code - exact).abs() <= 0.52,
                    "{what}: frame {number}, channel {c} at ({x}, {y}) is {code}, not {exact}"
                );
            }
        }
    }
}
