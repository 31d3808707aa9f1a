// SPDX-License-Identifier: MPL-2.0
//! Orders a stack of layers into phases, each of which draws layers of one kind.

use crate::video::media::Rect;

/// Layers come lowest first. Two that share a tile are drawn in their order, and others as early as they can be.
pub struct Phases<Kind> {
    /// `None` while a phase has only layers that any kind can draw.
    pub kinds: Vec<Option<Kind>>,
    /// The layers that are not in the first phase.
    late: Vec<(Rect, usize)>,
}

impl<Kind> Default for Phases<Kind> {
    fn default() -> Self {
        Phases { kinds: vec![None], late: Vec::new() }
    }
}

impl<Kind: PartialEq> Phases<Kind> {
    /// The phase of the next layer, which touches these tiles.
    pub fn add(&mut self, tiles: Rect, kind: Option<Kind>) -> usize {
        let earliest = self.late.iter().filter(|(under, _)| under.meets(&tiles)).map(|&(_, phase)| phase).max();
        let suits = |&phase: &usize| kind.is_none() || self.kinds[phase].is_none() || self.kinds[phase] == kind;
        let phase = (earliest.unwrap_or(0)..self.kinds.len()).find(suits).unwrap_or(self.kinds.len());
        self.kinds.resize_with(self.kinds.len().max(phase + 1), || None);
        if kind.is_some() {
            self.kinds[phase] = kind;
        }
        self.late.extend((phase > 0).then_some((tiles, phase)));
        phase
    }
}
