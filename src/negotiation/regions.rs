// SPDX-License-Identifier: MPL-2.0
//! The boxes on a buffer, from region-of-interest metas and from GstAnalytics, and how they follow its pixels.
//!
//! Boxes are in the pixels of the whole frame, whatever its crop meta says.

use gst::glib::{self, gstr};
use gst_video::{VideoInfo, VideoRegionOfInterestMeta};

use crate::interop::analytics::{self, Detection, Graph, GraphMut, Mask, Mtd, Node};
use crate::interop::roi;
use crate::video::job::geometry::{Area, Placement};
use crate::video::job::lens::Map;
use crate::video::media::Rect;

/// The CPU takes each sample of a mask through the lens.
const MAX_WARPED_SAMPLES: u64 = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Region {
    /// As it was stated: it may be empty, or hang off the frame. See [`Area::within`].
    pub area: Area,
    pub label: Option<&'static glib::GStr>,
    pub confidence: Option<f64>,
    pub track: Option<u64>,
}

fn of_meta(meta: &VideoRegionOfInterestMeta) -> Region {
    let detection = meta.params().find(|fields| fields.name() == "detection");
    let field = |name: &glib::GStr| detection?.value(name).ok();
    Region {
        area: roi::area(meta),
        label: roi::label(meta),
        confidence: field(gstr!("confidence")).and_then(|value| value.transform::<f64>().ok()?.get().ok()),
        track: field(gstr!("track")).and_then(|value| value.transform::<u64>().ok()?.get().ok()),
    }
}

fn of_node<'a>(graph: &Graph<'a>, node: Node<'a>) -> Option<Region> {
    let Detection { label, confidence, area, .. } = graph.detection(node)?;
    let label = analytics::text(label).or_else(|| analytics::text(graph.class(node)?));
    // A negative confidence stands for an unknown one.
    Some(Region { area, label, confidence: (confidence >= 0.0).then_some(confidence.into()), track: graph.track(node) })
}

/// The regions of interest, and then the detections. One that is stated both ways counts once.
pub fn list(buffer: &gst::BufferRef) -> Vec<Region> {
    let mut regions: Vec<_> = buffer.iter_meta::<VideoRegionOfInterestMeta>().map(|meta| of_meta(&meta)).collect();
    let (Some(graph), metas) = (Graph::of(buffer), regions.len()) else { return regions };
    for region in graph.nodes().filter_map(|node| of_node(&graph, node)) {
        match regions[..metas].iter_mut().find(|twin| twin.area == region.area && twin.label == region.label) {
            Some(twin) => {
                (twin.confidence, twin.track) = (twin.confidence.or(region.confidence), twin.track.or(region.track))
            }
            None => regions.push(region),
        }
    }
    regions
}

/// Adds the regions of `from` to those of `to`, where `placement` puts them. `infos` are the two buffers'.
///
/// They are clipped to the picture and to the output, and one with nothing left is dropped.
pub fn place(from: &gst::BufferRef, to: &mut gst::BufferRef, placement: &Placement, infos: [&VideoInfo; 2]) {
    follow(from, to, Motion::Placed(placement, infos));
}

/// As [`place`], through a lens to an output of `size`. A tilted box becomes the upright one round it.
pub fn map(from: &gst::BufferRef, to: &mut gst::BufferRef, map: &Map, size: [u32; 2]) {
    follow(from, to, Motion::Mapped(map, size));
}

/// How a frame's pixels have moved.
#[derive(Clone, Copy)]
enum Motion<'a> {
    Placed(&'a Placement, [&'a VideoInfo; 2]),
    Mapped(&'a Map, [u32; 2]),
}

impl Motion<'_> {
    /// `None` if nothing of it is left.
    fn moved(self, area: Area) -> Option<Rect> {
        let rect = area.within([i32::MAX as u32; 2])?;
        match self {
            Motion::Placed(placement, [_, output]) => placement.output_region(rect, [output.width(), output.height()]),
            Motion::Mapped(map, size) => map.output_region(rect, size),
        }
    }

    /// For what a mask's own transform refuses: lenses, turns and flips, and before 1.28 crops.
    fn redrawn(self, mask: &Mask) -> Option<Mask> {
        match self {
            Motion::Placed(placement, [_, output]) => {
                let (turn, area) =
                    (placement.orientation, placement.output_area(mask.area, [output.width(), output.height()])?);
                let source = |place: [f64; 2]| {
                    turn.turn([0, 1].map(|a| if turn.mirrors[a] { 1.0 - place[a] } else { place[a] }))
                };
                Some(mask.resampled(area, turn.turn(mask.size), source))
            }
            Motion::Mapped(map, _) => {
                // A box that is turned takes up to twice the room.
                let (rect, samples) = (self.moved(mask.area)?, 2 * Rect::whole(mask.size).area());
                let density = (samples.min(MAX_WARPED_SAMPLES) as f64 / rect.area() as f64).sqrt().min(1.0);
                let source = |place: [f64; 2]| {
                    let at = map.source_point(
                        [0, 1].map(|a| f64::from(rect.start[a]) + place[a] * f64::from(rect.size[a]) - 0.5),
                    );
                    [0, 1].map(|a| (at[a] + 0.5 - f64::from(mask.area.start[a])) / f64::from(mask.area.size[a]))
                };
                Some(mask.resampled(
                    rect.into(),
                    rect.size.map(|side| (f64::from(side) * density).ceil() as u32),
                    source,
                ))
            }
        }
    }
}

fn follow(from: &gst::BufferRef, to: &mut gst::BufferRef, motion: Motion) {
    for meta in from.iter_meta::<VideoRegionOfInterestMeta>() {
        let Some(Rect { start, size }) = motion.moved(roi::area(&meta)) else { continue };
        let label = roi::label(&meta).map_or("", |label| label.as_str());
        let mut copy = VideoRegionOfInterestMeta::add(to, label, (start[0], start[1], size[0], size[1]));
        copy.set_id(meta.id());
        copy.set_parent_id(meta.parent_id());
        meta.params().for_each(|param| copy.add_param(param.to_owned()));
    }
    if let Some(graph) = Graph::of(from).filter(|graph| graph.len() > 0)
        && let Some(output) = GraphMut::of(to, graph.len())
    {
        follow_graph(graph, output, motion);
    }
}

/// The box in the mapped direction that covers the mapped one. That is a box itself, unless the axes are scaled unequally.
fn place_tilted((area, angle): (Area, f32), placement: &Placement) -> (Area, f32) {
    let ([width, height], (sin, cos)) = (area.size.map(f64::from), f64::from(angle).sin_cos());
    let middle = [0, 1].map(|axis| f64::from(area.start[axis]) + f64::from(area.size[axis]) / 2.0);
    let (centre, ahead) = (placement.output_point(middle), placement.output_point([middle[0] + cos, middle[1] + sin]));
    let [x, y] = [0, 1].map(|axis| ahead[axis] - centre[axis]);
    let beside = placement.output_point([middle[0] - sin, middle[1] + cos]);
    let (stretch, [side_x, side_y]) = (x.hypot(y), [0, 1].map(|axis| beside[axis] - centre[axis]));
    let [along, across] = [x * side_x + y * side_y, x * side_y - y * side_x].map(|part| part.abs() / stretch);
    let size = [width * stretch + height * along, height * across];
    let start = [0, 1].map(|axis| (centre[axis] - size[axis] / 2.0).round() as i32);
    (Area { start, size: size.map(|side| (side - 1e-6).ceil().max(1.0) as u32) }, y.atan2(x) as f32)
}

fn follow_graph(graph: Graph, mut output: GraphMut, motion: Motion) {
    let placed = if let Motion::Placed(placement, infos) = motion { Some((placement, infos)) } else { None };
    let edges: Vec<_> = graph.nodes().flat_map(|node| graph.related(node).map(move |other| [node, other])).collect();
    // What is said only of objects that are gone goes with them: alone, it would be said of the whole frame.
    let mut wanted: Vec<Option<bool>> = vec![None; graph.len()];
    for [node, other] in edges.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
        if let Some(detection) = graph.detection(node) {
            *wanted[other.id as usize].get_or_insert(false) |= motion.moved(detection.area).is_some();
        }
    }
    let mut ids = vec![None; graph.len()];
    for node in graph.nodes() {
        ids[node.id as usize] = match graph.detection(node) {
            Some(detection) => motion.moved(detection.area).and_then(|rect| {
                let tilt = detection.tilt.zip(placed).map(|(tilt, (placement, _))| place_tilted(tilt, placement));
                output.add_detection(&Detection { area: rect.into(), tilt, ..detection })
            }),
            None if wanted[node.id as usize] == Some(false) => None,
            None if !graph.has_geometry(node) => output.add_copy(&graph, node),
            None => placed
                .and_then(|(placement, infos)| output.add_placed(&graph, node, placement, infos))
                .or_else(|| output.add(&Mtd::Mask(motion.redrawn(&graph.mask(node)?)?))),
        };
    }
    for nodes in edges {
        if let [Some(first), Some(second)] = nodes.map(|node| ids[node.id as usize]) {
            output.relate([first, second], graph.relation(nodes));
        }
    }
}

#[cfg(test)]
mod tests {
    use gst_video::{VideoFormat, VideoOrientationMethod};

    use super::*;
    use crate::video::job::geometry::Orientation;
    use crate::video::media::colour::Affine;

    /// Turned to the right, by a converter and by a warp.
    #[test]
    fn a_mask_turns_with_its_pixels() {
        gst::init().unwrap();
        let (area, bytes) = (Area { start: [1, 2], size: [3, 2] }, vec![1, 2, 3, 4, 5, 6]);
        let mask = Mask { area, instances: false, ids: vec![], format: VideoFormat::Gray8, size: [3, 2], bytes };
        let info = VideoInfo::builder(VideoFormat::Gray8, 8, 8).build().unwrap();
        let orientation = Orientation::of(VideoOrientationMethod::_90r).unwrap();
        let placement = Placement { orientation, ..Placement::unchanged([8, 8]) };
        let map = Map::plane(Affine::linear([[0.0, 1.0, 0.0], [-1.0, 0.0, 7.0], [0.0, 0.0, 1.0]]), 0);
        for motion in [Motion::Placed(&placement, [&info, &info]), Motion::Mapped(&map, [8, 8])] {
            let Mask { area, size, bytes, .. } = motion.redrawn(&mask).unwrap();
            assert_eq!((area, size, bytes), (Area { start: [4, 1], size: [2, 3] }, [2, 3], vec![4, 1, 5, 2, 6, 3]));
        }
    }

    #[test]
    fn a_tilted_box_still_covers_its_corners_when_one_axis_is_stretched() {
        let placement = Placement { picture: Rect::whole([400, 100]).into(), ..Placement::unchanged([100, 100]) };
        let (Area { start, size }, angle) = place_tilted((Area { start: [30, 40], size: [40, 20] }, 0.7), &placement);
        let turned = |[x, y]: [f64; 2], by: f64| [x * by.cos() - y * by.sin(), x * by.sin() + y * by.cos()];
        for corner in [[20.0, 10.0], [20.0, -10.0], [-20.0, 10.0], [-20.0, -10.0]] {
            let at = placement.output_point(turned(corner, 0.7).map(|along| along + 50.0));
            let own = turned([0, 1].map(|a| at[a] - f64::from(start[a]) - f64::from(size[a]) / 2.0), -f64::from(angle));
            assert!((0..2).all(|a| own[a].abs() <= f64::from(size[a]) / 2.0 + 0.75), "{own:?} in {size:?}");
        }
    }
}
