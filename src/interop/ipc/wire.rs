// SPDX-License-Identifier: MPL-2.0
//! The messages as bytes: a type, the payload's size and a magic number, then the payload, all
//! packed and in the machine's byte order.

use bytes::{Buf, BufMut, TryGetError};

use super::Mode;
use crate::cuda::IpcHandle;
use crate::video::media::layout::Shape;
use crate::video::{Refusal, refuse};

const MAGIC: u32 = 0xC0DA_10C0;
const HEADER: usize = 9;
const MAX_CAPS: usize = 4096;
pub const MAX_METAS: usize = 16 << 20;
const MAX_PAYLOAD: usize = MAX_METAS + 2 * MAX_CAPS;

const CONFIG: u8 = 1;
const NEED_DATA: u8 = 2;
const HAVE_DATA: u8 = 3;
const READ_DONE: u8 = 4;
const RELEASE_DATA: u8 = 5;
const HAVE_MMAP_DATA: u8 = 6;
const RELEASE_MMAP_DATA: u8 = 7;
const EOS: u8 = 8;
const FIN: u8 = 9;

/// What the two ends call an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Handle(IpcHandle),
    Number(u32),
}

/// nvcodec's numbers are its descriptors, which it reuses. Ours start above any descriptor, and
/// each names one allocation for good.
pub const FIRST_LASTING_NUMBER: u32 = 1 << 30;

/// Where a frame lies in its allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    pub size: u32,
    pub allocated: u32,
    pub pitch: u32,
    pub offsets: [u32; 4],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Offer {
    /// On the machine's monotonic clock.
    pub time: u64,
    pub placement: Placement,
    pub name: Name,
    /// Only when they change.
    pub caps: Option<String>,
    pub metas: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    Config {
        pid: u32,
        mode: Mode,
        caps: String,
    },
    NeedData,
    /// With a [`Name::Number`], one more byte follows the payload, and carries the descriptor.
    HaveData(Offer),
    ReadDone,
    Release(Name),
    Eos,
    Fin,
}

impl From<TryGetError> for Refusal {
    fn from(TryGetError { requested, available }: TryGetError) -> Self {
        Refusal(format!("a message is cut short: a field takes {requested} bytes, but {available} are left"))
    }
}

impl Name {
    fn put(&self, bytes: &mut Vec<u8>) {
        match self {
            Name::Handle(handle) => bytes.put_slice(handle),
            Name::Number(number) => bytes.put_u32_ne(*number),
        }
    }

    fn get(kind: u8, bytes: &mut &[u8]) -> Result<Name, TryGetError> {
        if matches!(kind, HAVE_MMAP_DATA | RELEASE_MMAP_DATA) {
            return bytes.try_get_u32_ne().map(Name::Number);
        }
        let mut handle = [0; 64];
        bytes.try_copy_to_slice(&mut handle).map(|()| Name::Handle(handle))
    }
}

fn get_counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], TryGetError> {
    let requested = bytes.try_get_u32_ne()? as usize;
    bytes.split_off(..requested).ok_or(TryGetError { requested, available: bytes.len() })
}

fn text(bytes: &[u8]) -> Result<String, Refusal> {
    match std::ffi::CStr::from_bytes_with_nul(bytes).map(|text| text.to_str()) {
        Ok(Ok(text)) => Ok(text.into()),
        _ => refuse!("the {} bytes of the caps are not one terminated string", bytes.len()),
    }
}

impl Offer {
    fn put(&self, bytes: &mut Vec<u8>) {
        let Placement { size, allocated, pitch, offsets } = self.placement;
        bytes.put_u64_ne(self.time);
        [size, allocated, pitch].into_iter().chain(offsets).for_each(|word| bytes.put_u32_ne(word));
        self.name.put(bytes);
        let caps = self.caps.as_ref().map(|caps| format!("{caps}\0")).unwrap_or_default();
        for counted in [caps.as_bytes(), &self.metas] {
            bytes.put_u32_ne(counted.len() as u32);
            bytes.put_slice(counted);
        }
    }

    fn get(kind: u8, bytes: &mut &[u8]) -> Result<Offer, Refusal> {
        let (time, mut words) = (bytes.try_get_u64_ne()?, [0; 7]);
        for word in &mut words {
            *word = bytes.try_get_u32_ne()?;
        }
        let [size, allocated, pitch, offsets @ ..] = words;
        Ok(Offer {
            time,
            placement: Placement { size, allocated, pitch, offsets },
            name: Name::get(kind, bytes)?,
            caps: Some(get_counted(bytes)?).filter(|caps| !caps.is_empty()).map(text).transpose()?,
            metas: get_counted(bytes)?.to_vec(),
        })
    }
}

impl Message {
    fn kind(&self) -> u8 {
        match self {
            Message::Config { .. } => CONFIG,
            Message::NeedData => NEED_DATA,
            Message::HaveData(Offer { name: Name::Handle(_), .. }) => HAVE_DATA,
            Message::HaveData(_) => HAVE_MMAP_DATA,
            Message::ReadDone => READ_DONE,
            Message::Release(Name::Handle(_)) => RELEASE_DATA,
            Message::Release(_) => RELEASE_MMAP_DATA,
            Message::Eos => EOS,
            Message::Fin => FIN,
        }
    }

    pub fn out_of_turn(&self) -> Refusal {
        Refusal(format!("a message of type {} came out of turn", self.kind()))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut payload = Vec::new();
        match self {
            Message::Config { pid, mode, caps } => {
                payload.put_u32_ne(*pid);
                payload.put_u32_ne((*mode == Mode::Mmap).into());
                payload.put_slice(caps.as_bytes());
                payload.put_u8(0);
            }
            Message::HaveData(offer) => offer.put(&mut payload),
            Message::Release(name) => name.put(&mut payload),
            _ => (),
        }
        let carrier: &[u8] = if self.kind() == HAVE_MMAP_DATA { &[0] } else { &[] };
        [&[self.kind()][..], &(payload.len() as u32).to_ne_bytes(), &MAGIC.to_ne_bytes(), &payload, carrier].concat()
    }

    /// The message that `bytes` start with, and its length. `None` if more bytes are needed.
    pub fn decode(mut bytes: &[u8]) -> Result<Option<(Message, usize)>, Refusal> {
        if bytes.len() < HEADER {
            return Ok(None);
        }
        let (kind, size, magic) = (bytes.get_u8(), bytes.get_u32_ne() as usize, bytes.get_u32_ne());
        if magic != MAGIC {
            refuse!("a message has the magic number {magic:#x}, not {MAGIC:#x}");
        }
        let limit = match kind {
            CONFIG | HAVE_DATA | HAVE_MMAP_DATA => MAX_PAYLOAD,
            RELEASE_DATA | RELEASE_MMAP_DATA => size_of::<IpcHandle>(),
            NEED_DATA | READ_DONE | EOS | FIN => 0,
            _ => refuse!("a message has the unknown type {kind}"),
        };
        if size > limit {
            refuse!("a message of type {kind} claims {size} bytes, but the limit is {limit}");
        }
        let length = size + usize::from(kind == HAVE_MMAP_DATA);
        let Some(mut payload) = bytes.get(..length).map(|bytes| &bytes[..size]) else { return Ok(None) };
        let message = match kind {
            CONFIG => Message::Config {
                pid: payload.try_get_u32_ne()?,
                mode: if payload.try_get_u32_ne()? == 0 { Mode::Legacy } else { Mode::Mmap },
                caps: text(std::mem::take(&mut payload))?,
            },
            HAVE_DATA | HAVE_MMAP_DATA => Message::HaveData(Offer::get(kind, &mut payload)?),
            RELEASE_DATA | RELEASE_MMAP_DATA => Message::Release(Name::get(kind, &mut payload)?),
            NEED_DATA => Message::NeedData,
            READ_DONE => Message::ReadDone,
            EOS => Message::Eos,
            _ => Message::Fin,
        };
        if !payload.is_empty() {
            refuse!("a message of type {kind} has {} bytes after its last field", payload.len());
        }
        Ok(Some((message, HEADER + length)))
    }
}

/// Whether serialised caps hold only plain values. GStreamer's parser recurses without a limit on
/// nested ones, and builds whatever type it is told to.
fn is_plain(text: &str) -> bool {
    const CASTS: [&str; 7] = ["memory:CUDAMemory)", "string)", "int)", "uint)", "boolean)", "double)", "fraction)"];
    text.len() < MAX_CAPS
        && !text.contains(['[', '{', '<'])
        && text.split('(').skip(1).all(|rest| CASTS.iter().any(|cast| rest.starts_with(cast)))
}

/// `caps` in CUDA memory, with the fields that can cross.
pub fn portable_caps(caps: &gst::CapsRef) -> gst::Caps {
    let mut portable = gst::Caps::builder("video/x-raw").features(["memory:CUDAMemory"]).build();
    for (name, value) in caps.iter().take(1).flat_map(|structure| structure.iter()) {
        let mut longer = portable.clone();
        longer.make_mut().set_value(name, value.clone());
        if is_plain(&longer.to_string()) {
            portable = longer;
        }
    }
    portable
}

/// The protocol has no error message, so a receiver is turned away with these caps. Every receiver
/// fails on them, and one that does not know them may still quote them.
const FULL: &str = "application/x-rscuda-refusal, limit-of-receivers-reached=(int)";

/// Tells a receiver that the sender has `limit` already.
pub fn no_room(mode: Mode, limit: usize) -> Message {
    Message::Config { pid: std::process::id(), mode, caps: format!("{FULL}{limit}") }
}

pub fn parse_caps(text: &str) -> Result<(gst::Caps, Shape), Refusal> {
    if let Some(limit) = text.strip_prefix(FULL) {
        refuse!("the sender has reached its limit of {limit:.20} receivers");
    }
    let caps = Some(text)
        .filter(|text| text.starts_with("video/x-raw(memory:CUDAMemory),") && is_plain(text))
        .and_then(|text| text.parse::<gst::Caps>().ok());
    match caps.filter(|caps| caps.is_fixed()) {
        Some(caps) => Shape::from_caps(&caps).map(|shape| (caps, shape)),
        None => refuse!("the caps are not fixed raw video in CUDA memory, with plain fields: {text:.200}"),
    }
}

#[cfg(test)]
mod tests;
