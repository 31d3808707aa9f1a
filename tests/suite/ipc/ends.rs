// SPDX-License-Identifier: MPL-2.0

//! A sending and a receiving pipeline, the same in this process and in a peer.

use std::fmt;

use gst::prelude::*;
use gst_app::{AppSink, AppSrc};

use super::PATIENCE;
use crate::support::repeat_until;
use crate::support::{Frame, caps};

/// Noise that any process can make again from one line of text.
#[derive(Clone)]
pub struct Picture {
    format: String,
    size: [u32; 2],
    seed: u64,
}

impl Picture {
    pub fn new(format: &str, width: u32, height: u32, seed: u64) -> Self {
        Self { format: format.into(), size: [width, height], seed }
    }

    pub fn small(seed: u64) -> Self {
        Self::new("NV12", 64, 48, seed)
    }

    pub fn parse(line: &str) -> Self {
        let [format, width, height, seed] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        Self::new(format, width.parse().unwrap(), height.parse().unwrap(), seed.parse().unwrap())
    }

    pub fn caps(&self) -> gst::Caps {
        caps::host(&self.format, self.size[0], self.size[1])
    }

    pub fn frame(&self) -> Frame {
        Frame::noise(&caps::info(&self.caps()), &mut fastrand::Rng::with_seed(self.seed))
    }

    #[track_caller]
    pub fn assert_in(&self, sample: &gst::Sample) {
        let info = caps::info(&sample.caps_owned().unwrap());
        Frame::from_buffer(sample.buffer().unwrap(), &info).assert_same_picture(&self.frame(), &self.to_string());
    }
}

impl fmt::Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {} {}", self.format, self.size[0], self.size[1], self.seed)
    }
}

/// A playing pipeline with an element called `ipc`.
pub struct End {
    pub pipeline: gst::Pipeline,
    pub ipc: gst::Element,
}

impl End {
    fn new(launch: &str) -> Self {
        let pipeline = gst::parse::launch(launch).unwrap().downcast::<gst::Pipeline>().unwrap();
        let end = Self { ipc: pipeline.by_name("ipc").unwrap(), pipeline };
        if end.pipeline.set_state(gst::State::Playing).is_err() {
            panic!("{launch}: {}", end.complaint());
        }
        end
    }

    pub fn sender(launch: &str) -> Self {
        Self::new(&format!("appsrc name=app format=time ! {launch} sync=false async=false enable-last-sample=false"))
    }

    pub fn receiver(launch: &str) -> Self {
        Self::new(&format!("{launch} ! appsink name=app sync=false async=false enable-last-sample=false"))
    }

    fn app<T: IsA<gst::Element>>(&self) -> T {
        self.pipeline.by_name("app").unwrap().downcast().unwrap()
    }

    pub fn push(&self, picture: &Picture) {
        self.push_buffer(picture.frame().to_buffer(), &picture.caps());
    }

    /// Returns once the sink has published it.
    pub fn push_buffer(&self, buffer: gst::Buffer, caps: &gst::Caps) {
        // nvcodec's sink has only its base class's counters.
        let sent = || {
            let stats = self.ipc.property::<gst::Structure>("stats");
            stats.get::<u64>("frames").or_else(|_| stats.get("rendered")).unwrap()
        };
        let before = sent();
        self.app::<AppSrc>().push_sample(&gst::Sample::builder().buffer(&buffer).caps(caps).build()).unwrap();
        repeat_until("the frame was sent", || {
            self.assert_no_error();
            sent() > before
        });
    }

    /// `None` at the end of the stream, whether or not an error ended it.
    pub fn pull_unchecked(&self) -> Option<gst::Sample> {
        let (app, mut sample) = (self.app::<AppSink>(), None);
        repeat_until("a frame came", || {
            sample = app.try_pull_sample(gst::ClockTime::from_mseconds(50));
            sample.is_some() || app.is_eos()
        });
        sample
    }

    /// `None` at the end of the stream.
    pub fn pull(&self) -> Option<gst::Sample> {
        let sample = self.pull_unchecked();
        if sample.is_none() {
            self.assert_no_error();
        }
        sample
    }

    #[track_caller]
    pub fn expect(&self, picture: &Picture) -> gst::Sample {
        let sample = self.pull().expect("the stream has not ended");
        picture.assert_in(&sample);
        sample
    }

    fn assert_no_error(&self) {
        let bus = self.pipeline.bus().unwrap();
        // Warnings go back, since a test may be about to ask for one.
        let kept: Vec<_> = bus.iter_filtered(&[gst::MessageType::Error, gst::MessageType::Warning]).collect();
        for message in kept {
            if let gst::MessageView::Error(error) = message.view() {
                panic!("{}: {:?}", error.error(), error.debug());
            }
            bus.post(message).unwrap();
        }
    }

    /// Waits for an error or a warning.
    pub fn complaint(&self) -> String {
        let (bus, kinds) = (self.pipeline.bus().unwrap(), [gst::MessageType::Error, gst::MessageType::Warning]);
        let message = bus.timed_pop_filtered(gst::ClockTime::try_from(PATIENCE).ok(), &kinds).expect("a complaint");
        message.structure().unwrap().get::<gst::glib::Error>("gerror").unwrap().to_string()
    }

    #[track_caller]
    pub fn assert_complains(&self, words: &str) {
        let complaint = self.complaint();
        assert!(complaint.contains(words), "{words:?} is not in {complaint:?}");
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}
