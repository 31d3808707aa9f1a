// SPDX-License-Identifier: MPL-2.0
//! Orders a stack of layers into launch groups, each of which draws layers that go together.

use crate::video::media::Rect;

/// Layers come lowest first. Two that share a tile are drawn in their order, and others as early as they can be.
pub struct LaunchGroups {
    /// The index of each one's first layer, not counting those that any group can draw.
    pub firsts: Vec<Option<usize>>,
    /// The layers that are not in the first group.
    late: Vec<(Rect, usize)>,
}

impl Default for LaunchGroups {
    fn default() -> Self {
        LaunchGroups { firsts: vec![None], late: Vec::new() }
    }
}

impl LaunchGroups {
    /// The group of the next layer, which touches these tiles. `layer` is its index, or `None` if any group can draw it.
    pub fn add(&mut self, tiles: Rect, layer: Option<usize>, goes_with: impl Fn(usize) -> bool) -> usize {
        let earliest = self.late.iter().filter(|(under, _)| under.meets(&tiles)).map(|&(_, group)| group).max();
        let suits = |&group: &usize| layer.is_none() || self.firsts[group].is_none_or(&goes_with);
        let group = (earliest.unwrap_or(0)..self.firsts.len()).find(suits).unwrap_or(self.firsts.len());
        self.firsts.resize(self.firsts.len().max(group + 1), None);
        self.firsts[group] = self.firsts[group].or(layer);
        self.late.extend((group > 0).then_some((tiles, group)));
        group
    }
}
