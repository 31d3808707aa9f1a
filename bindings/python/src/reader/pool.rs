// SPDX-License-Identifier: MPL-2.0
//! The decoders that are not in use. Opening and closing one of NVDEC's takes longer than decoding a clip.

use std::collections::VecDeque;

use gstrscuda::api::{Context, Converter};
use parking_lot::Mutex;

use super::decoder::Decoder;
use super::index::Index;
use super::session::{Session, Wanted};
use super::{Result, size};

const MOST_BYTES: u64 = 3 << 30;
const MOST_DECODERS: usize = 16;
/// A decoder is made for a square of one of these sides, so that files of many sizes share it.
const SIDES: [u32; 3] = [704, 1280, 1920];
/// Beyond so many decoders that are in the middle of a video, the oldest gives up its place.
const MOST_PLACES: usize = 8;

#[derive(Clone, PartialEq)]
struct Purpose {
    device: u32,
    factory: gst::ElementFactory,
    /// Whether it needs a parser in front.
    takes_caps: bool,
    size: [u32; 2],
    /// `nvh265dec` does not notice a change of these at one size, and decodes wrongly.
    depth: u32,
    chroma: String,
}

impl Purpose {
    /// At most 17 reference frames and 7 on their way out.
    fn bytes(&self) -> u64 {
        let half_bytes = if self.chroma == "4:4:4" { 6 } else { 3 } * u64::from(self.depth.div_ceil(8));
        24 * u64::from(self.size[0]) * u64::from(self.size[1]) * half_bytes / 2
    }
}

/// The longest unused comes first.
static IDLE: Mutex<VecDeque<(Purpose, Session)>> = Mutex::new(VecDeque::new());

fn take(purpose: &Purpose, index: &Index, first: Option<&Wanted>) -> Option<Session> {
    let mut idle = IDLE.lock();
    let fitting = || idle.iter().enumerate().filter(|(_, (own, _))| own == purpose).map(|(at, (_, one))| (at, one));
    let reaches = |session: &Session| session.cursor.as_ref().zip(first).is_some_and(|(c, w)| c.reaches(index, w));
    let (at, _) = (fitting().find(|(_, session)| reaches(session)))
        .or_else(|| fitting().rfind(|(_, session)| session.cursor.as_ref().is_none_or(|cursor| cursor.is_spent(index))))
        .or_else(|| fitting().next().filter(|_| fitting().count() >= MOST_PLACES))?;
    idle.remove(at).map(|(_, session)| session)
}

fn give_back(purpose: Purpose, session: Session) {
    let (mut closed, mut idle) = (Vec::new(), IDLE.lock());
    idle.push_back((purpose, session));
    while idle.len() > MOST_DECODERS || idle.len() > 1 && idle.iter().map(|one| one.0.bytes()).sum::<u64>() > MOST_BYTES
    {
        closed.push(idle.pop_front());
    }
}

/// Runs `work` with a decoder of `factory`: the one that is nearest to the `first` frame, or a new one.
/// Also returns whether that gave any frame. One that has failed is not kept.
pub fn with_session<T>(
    (factory, device): (&gst::ElementFactory, u32),
    index: &Index,
    first: Option<&Wanted>,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> (Result<T>, bool) {
    let caps = index.caps(first.map_or(index.first_key(), |first| first.start));
    let size = size(caps).unwrap_or_default();
    let side = SIDES.into_iter().find(|&side| size[0].max(size[1]) <= side);
    let size = side.map_or(size, |side| [side; 2]);
    let depth = caps.structure(0).and_then(|fields| fields.get("bit-depth-luma").ok()).unwrap_or(8);
    let chroma = caps.structure(0).and_then(|fields| fields.get("chroma-format").ok()).unwrap_or_default();
    let purpose =
        Purpose { device, factory: factory.clone(), takes_caps: factory.can_sink_any_caps(caps), size, depth, chroma };
    let new = || -> Result<Session> {
        let context = Context::primary(device)?;
        Ok(Session::new(Decoder::new(factory, caps, &context.to_gst(), side.unwrap_or(0))?, Converter::new(&context)?))
    };
    let mut session = match take(&purpose, index, first).map_or_else(new, Ok) {
        Ok(session) => session,
        Err(failure) => return (Err(failure), false),
    };
    let (result, has_decoded) = (work(&mut session), session.has_decoded);
    if result.is_ok() {
        give_back(purpose, session);
    }
    (result, has_decoded)
}

/// Ends our own threads, before the driver goes at exit. Closing the decoders too would only take time.
pub fn abandon() {
    let idle = std::mem::take(&mut *IDLE.lock());
    idle.into_iter().for_each(|(_, session)| session.abandon());
}
