// SPDX-License-Identifier: MPL-2.0
//! A kind of layer: all that `separable` and `compose` are compiled for, which is nothing that moves.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::abi::{Conversion, Packing};
use super::compiler::{Compiler, Kernel};
use super::descriptor::{CELL, Pass, Spec};
use super::view::{self, View};
use crate::video::job::filter::Method;
use crate::video::job::operations::ColourOptions;
use crate::video::job::{Dither, Job, Source};
use crate::video::media::colour::Colour;
use crate::video::media::format::{CHANNELS, Format};
use crate::video::media::{Floats, Picture};

/// A stream with more than this makes some again, though it compiles none again.
const REMEMBERED: usize = 64;

/// Where a kernel's layers go.
#[derive(Clone, Copy, PartialEq)]
pub enum Placing {
    /// One, with borders.
    Lone,
    /// Each in a slot, with borders.
    Batch,
    /// Each in its own rectangle, and nowhere else.
    Pieces,
    /// Over one another, on a background.
    Stack,
    /// Over one another, on what the target holds.
    InPlace,
}

#[derive(PartialEq)]
struct Key {
    /// With the method, and whether it transposes, is read by units and is misaligned. `None` for paint alone.
    source: Option<(Colour, Format, ColourOptions, Method, [bool; 3])>,
    target: (Colour, Format, Option<Floats>, Dither, u32),
    placing: Placing,
    grade: [bool; 3],
}

pub struct Kind {
    key: Key,
    pub spec: Spec,
    pub kernel: Kernel,
    /// For large ratios.
    pub reduce: Kernel,
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The packing of a source that is read four samples at a time.
fn chunks(format: &Format) -> Packing {
    let mut packing = Packing::new(format, CELL, 16);
    let chroma = Packing::new(format, CELL << format.shift[0], 16);
    packing.channel[1..3].copy_from_slice(&chroma.channel[1..3]);
    packing
}

/// Whether a frame has to be read by units, and whether those are misaligned.
fn reading(picture: &Picture, view: &View) -> [bool; 2] {
    let (format, alignment) = (&picture.format, view::alignment(view));
    let by_chunks = format.present().all(|(c, channel)| {
        let bytes = CELL * channel.step / 8;
        let row = format.samples(c, picture.size)[0].div_ceil(CELL) * bytes;
        1 << (bytes | 16).trailing_zeros() <= alignment && row as usize <= view[channel.plane].room
    });
    [format.triples || !by_chunks, alignment < 4 && is_misaligned(format, alignment)]
}

fn is_misaligned(format: &Format, alignment: u32) -> bool {
    Packing::new(format, CELL, 16).channel.iter().any(|channel| channel.unit > alignment)
}

impl Kind {
    fn new(compiler: &Compiler, key: Key, job: &Job, source: Option<&Source>) -> Kind {
        let (target, alignment, itself) = (&job.target, key.target.4, Source::whole(0, &job.target));
        let Source { picture, orientation, filter, .. } = source.unwrap_or(&itself);
        let operations = job.operations(source.unwrap_or(&itself));
        let [_, unitwise, misaligned] = key.source.map_or([false; 3], |(.., flags)| flags);
        let packings = [chunks(&picture.format), Packing::new(&target.format, CELL, alignment)];
        let mut spec = Spec {
            conversion: Conversion::new(&operations, [picture, target], packings, job.dither, compiler.overlaps),
            method: filter.method as u32,
            doubles: (operations.takes_alpha && target.format.has_alpha() && target.format.depth() > 12).into(),
            transposes: orientation.transposes.into(),
            listed: (key.placing != Placing::Lone).into(),
            pieces: (key.placing == Placing::Pieces).into(),
            unitwise: unitwise.into(),
            misaligned: misaligned.into(),
            in_place: u32::from(key.placing == Placing::InPlace) << u32::from(is_misaligned(&target.format, alignment)),
            ..Zeroable::zeroed()
        };
        let members = operations.members(&picture.format, &target.format).into_iter().flatten();
        for (number, members) in members.enumerate().filter(|&(_, members)| members != 0 && source.is_some()) {
            let per_cell = orientation.turn(target.format.shift_of(number / 2)).map(|shift| CELL >> shift);
            let mut pass = Pass { members, index: spec.passes, per_cell, ..Zeroable::zeroed() };
            let mut plane = None;
            for c in (0..CHANNELS).filter(|c| members >> c & 1 == 1) {
                let own = picture.format.channels[c].plane;
                pass.opens |= u32::from(plane.replace(own) != Some(own)) << c;
                pass.place[c] = pass.floats;
                pass.floats += per_cell[1];
            }
            spec.pass[number] = pass;
            spec.passes += 1;
        }
        Kind {
            kernel: compiler.kernel(key.template(), &spec),
            reduce: compiler.kernel(&super::REDUCE, &spec),
            key,
            spec,
        }
    }

    /// The passes that run, each with its number.
    pub fn passes(&self) -> impl Iterator<Item = (usize, &Pass)> {
        self.spec.pass.iter().enumerate().filter(|(_, pass)| pass.members != 0)
    }

    /// The same source with its weights computed ahead, and its loops unrolled if `taps` has each pass's.
    pub fn tabled(&self, compiler: &Compiler, taps: &[[(u32, bool); 2]], repeats: bool) -> Kernel {
        let mut spec = Spec { tabled: 1, repeats: repeats.into(), ..self.spec };
        for (pass, taps) in spec.pass.iter_mut().filter(|pass| pass.members != 0).zip(taps) {
            (pass.taps, pass.windows) = (taps.map(|(taps, _)| taps), taps.map(|(_, shared)| shared.into()));
        }
        compiler.kernel(self.key.template(), &spec)
    }
}

impl Key {
    fn template(&self) -> &'static super::ptx::Template {
        if matches!(self.placing, Placing::Stack | Placing::InPlace) { &super::COMPOSE } else { &super::SEPARABLE }
    }
}

/// The kinds that one stream has met, the latest last.
#[derive(Default)]
pub struct Kinds {
    known: Vec<Arc<Kind>>,
    /// How many it has made.
    pub made: usize,
    /// How many of those have had their kernel for large ratios asked for.
    completed: usize,
}

impl Kinds {
    /// Starts compiling, for the new kinds, what only a large ratio needs.
    pub fn complete(&mut self, compiler: &mut Compiler) {
        let new = self.known.iter().rev().take(self.made - std::mem::replace(&mut self.completed, self.made));
        new.filter(|kind| kind.spec.passes > 0 && kind.spec.pieces == 0).for_each(|kind| compiler.start(&kind.reduce));
    }

    /// For a layer with this source, or else for paint alone. `alignment` is the target's.
    pub fn get(
        &mut self,
        compiler: &Compiler,
        job: &Job,
        placing: Placing,
        alignment: u32,
        source: Option<(&Source, &View)>,
    ) -> Arc<Kind> {
        let describe = |(Source { picture, orientation, filter, colour, .. }, view): (&Source, &View)| {
            let [unitwise, misaligned] = reading(picture, view);
            (picture.colour, picture.format, *colour, filter.method, [orientation.transposes, unitwise, misaligned])
        };
        let key = Key {
            source: source.map(describe),
            target: (job.target.colour, job.target.format, job.target.floats, job.dither, alignment),
            placing,
            grade: job.grade.kind(),
        };
        if let Some(kind) = self.known.iter().rev().find(|kind| kind.key == key) {
            return kind.clone();
        }
        let kind = Arc::new(Kind::new(compiler, key, job, source.map(|(source, _)| source)));
        self.known.drain(..self.known.len().saturating_sub(REMEMBERED - 1));
        self.known.push(kind.clone());
        self.made += 1;
        kind
    }
}
