// SPDX-License-Identifier: MPL-2.0

use gst::prelude::*;

use super::{Frame, caps};

/// Elements from a launch line, playing between the two pads of a harness.
///
/// Downstream knows no meta until [`Chain::accept_meta`] says so.
pub struct Chain {
    pub harness: gst_check::Harness,
    pub bin: gst::Bin,
    pub bus: gst::Bus,
}

impl Chain {
    /// `output` is what downstream accepts, and may leave fields open.
    pub fn new(launch: &str, input: &gst::Caps, output: &gst::Caps) -> Self {
        let bin = gst::parse::bin_from_description(launch, true).unwrap();
        let bus = gst::Bus::new();
        bin.set_bus(Some(&bus));
        let mut harness = gst_check::Harness::with_element(&bin, Some("sink"), Some("src"));
        harness.set_live(false);
        harness.set_sink_caps(output.clone());
        harness.set_src_caps(input.clone());
        Self { harness, bin, bus }
    }

    /// Makes downstream announce a meta API. Call it before the first buffer.
    pub fn accept_meta<M: MetaAPI>(&mut self) {
        self.harness.add_propose_allocation_meta(M::meta_api(), None);
    }

    pub fn element(&self, name: &str) -> gst::Element {
        self.bin.by_name(name).unwrap()
    }

    pub fn push(&mut self, buffer: gst::Buffer) {
        if let Err(flow) = self.harness.push(buffer) {
            panic!("push gave {flow:?}: {}", self.complaints());
        }
    }

    pub fn pull(&mut self) -> gst::Buffer {
        self.harness.pull().unwrap()
    }

    pub fn process(&mut self, buffer: gst::Buffer) -> gst::Buffer {
        self.push(buffer);
        self.pull()
    }

    /// Pushes a frame from system memory, and reads what comes out.
    pub fn process_frame(&mut self, frame: &Frame) -> Frame {
        self.process_and_read(frame.to_buffer())
    }

    pub fn process_and_read(&mut self, buffer: gst::Buffer) -> Frame {
        let output = self.process(buffer);
        self.read(&output)
    }

    /// Reads an output buffer as the current caps describe it.
    pub fn read(&self, buffer: &gst::Buffer) -> Frame {
        Frame::from_buffer(buffer, &caps::info(&self.output_caps()))
    }

    pub fn output_caps(&self) -> gst::Caps {
        let pad = self.harness.sinkpad().unwrap();
        pad.current_caps().expect("the output is negotiated")
    }

    /// Drains the bus, and returns the text of its errors and warnings.
    pub fn complaints(&self) -> String {
        let texts = self.bus.iter().filter_map(|message| match message.view() {
            gst::MessageView::Error(error) => Some((error.error(), error.debug())),
            gst::MessageView::Warning(warning) => Some((warning.error(), warning.debug())),
            _ => None,
        });
        texts.map(|(error, details)| format!("{error}: {}", details.unwrap_or_default())).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Chain {
    /// Queued messages would keep the bin, and with it the bus and its descriptors, alive.
    fn drop(&mut self) {
        self.bus.set_flushing(true);
    }
}

/// One counter of an element's `stats` property.
pub fn stat(element: &gst::Element, name: &str) -> u64 {
    let stats = element.property::<gst::Structure>("stats");
    stats.get(name).unwrap_or_else(|_| panic!("no counter {name} in {stats}"))
}
