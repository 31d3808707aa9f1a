// SPDX-License-Identifier: MPL-2.0
//! The boxes on a buffer, from region-of-interest metas and from GstAnalytics, and how they follow its pixels.
//!
//! Boxes are in the pixels of the whole frame, whatever its crop meta says.

use gst::glib::{self, ffi::GQuark, gstr};
use gst_video::{VideoInfo, VideoRegionOfInterestMeta};

use crate::interop::analytics::{self, Detection, Graph, GraphMut, Node};
use crate::video::job::geometry::{Area, Placement};
use crate::video::media::Rect;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Region {
    /// As it was stated: it may be empty, or hang off the frame. See [`Area::within`].
    pub area: Area,
    pub label: Option<&'static glib::GStr>,
    pub confidence: Option<f64>,
    pub track: Option<u64>,
}

fn quark(meta: &VideoRegionOfInterestMeta) -> GQuark {
    // SAFETY: the meta is alive. C may leave its type at 0, which `roi_type` cannot read.
    unsafe { (*std::ptr::from_ref(meta).cast::<gst_video::ffi::GstVideoRegionOfInterestMeta>()).roi_type }
}

/// Detectors store a negative corner in the unsigned fields as it is.
fn area(meta: &VideoRegionOfInterestMeta) -> Area {
    let (x, y, width, height) = meta.rect();
    Area { start: [x as i32, y as i32], size: [width, height] }
}

fn of_meta(meta: &VideoRegionOfInterestMeta) -> Region {
    let detection = meta.params().find(|fields| fields.name() == "detection");
    let field = |name: &glib::GStr| detection?.value(name).ok();
    Region {
        area: area(meta),
        label: analytics::text(quark(meta)),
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
    let size = [infos[1].width(), infos[1].height()];
    follow(from, to, &|rect| placement.output_region(rect, size), Some((placement, infos)));
}

/// As [`place`], for any mapping of boxes, such as a lens's. A tilted box becomes upright, and masks are dropped.
pub fn map(from: &gst::BufferRef, to: &mut gst::BufferRef, mapping: impl Fn(Rect) -> Option<Rect>) {
    follow(from, to, &mapping, None);
}

type Placed<'a> = Option<(&'a Placement, [&'a VideoInfo; 2])>;

fn follow(from: &gst::BufferRef, to: &mut gst::BufferRef, mapping: &dyn Fn(Rect) -> Option<Rect>, placed: Placed) {
    let moved = |area: Area| mapping(area.within([i32::MAX as u32; 2])?);
    for meta in from.iter_meta::<VideoRegionOfInterestMeta>() {
        let Some(Rect { start, size }) = moved(area(&meta)) else { continue };
        let label = analytics::text(quark(&meta)).map_or("", |label| label.as_str());
        let mut copy = VideoRegionOfInterestMeta::add(to, label, (start[0], start[1], size[0], size[1]));
        copy.set_id(meta.id());
        copy.set_parent_id(meta.parent_id());
        meta.params().for_each(|param| copy.add_param(param.to_owned()));
    }
    if let Some(graph) = Graph::of(from).filter(|graph| graph.len() > 0)
        && let Some(output) = GraphMut::of(to, &graph)
    {
        follow_graph(graph, output, &moved, placed);
    }
}

/// The box with the mapped centre, direction and area, which is exact unless the axes are scaled unequally.
fn place_tilted((area, angle): (Area, f32), placement: &Placement) -> (Area, f32) {
    let ([width, height], (sin, cos)) = (area.size.map(f64::from), f64::from(angle).sin_cos());
    let middle = [0, 1].map(|axis| f64::from(area.start[axis]) + f64::from(area.size[axis]) / 2.0);
    let (centre, ahead) = (placement.output_point(middle), placement.output_point([middle[0] + cos, middle[1] + sin]));
    let [x, y] = [0, 1].map(|axis| ahead[axis] - centre[axis]);
    let size = [width * x.hypot(y), height / (x.hypot(y) * placement.scale(0) * placement.scale(1))];
    let start = [0, 1].map(|axis| (centre[axis] - size[axis] / 2.0).round() as i32);
    (Area { start, size: size.map(|side| side.round().max(1.0) as u32) }, y.atan2(x) as f32)
}

fn follow_graph(graph: Graph, mut output: GraphMut, moved: &dyn Fn(Area) -> Option<Rect>, placed: Placed) {
    let edges: Vec<_> = graph.nodes().flat_map(|node| graph.related(node).map(move |other| [node, other])).collect();
    // What is said only of objects that are gone goes with them: alone, it would be said of the whole frame.
    let mut wanted: Vec<Option<bool>> = vec![None; graph.len()];
    for [node, other] in edges.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
        if let Some(detection) = graph.detection(node) {
            *wanted[other.id as usize].get_or_insert(false) |= moved(detection.area).is_some();
        }
    }
    let mut ids = vec![None; graph.len()];
    for node in graph.nodes() {
        ids[node.id as usize] = match graph.detection(node) {
            Some(detection) => moved(detection.area).and_then(|rect| {
                let tilt = detection.tilt.zip(placed).map(|(tilt, (placement, _))| place_tilted(tilt, placement));
                output.add_detection(&Detection { area: rect.into(), tilt, ..detection })
            }),
            None if wanted[node.id as usize] == Some(false) => None,
            None if !graph.has_geometry(node) => output.add_copy(&graph, node),
            None => placed.and_then(|(placement, infos)| output.add_placed(&graph, node, placement, infos)),
        };
    }
    for nodes in edges {
        if let [Some(first), Some(second)] = nodes.map(|node| ids[node.id as usize]) {
            output.relate([first, second], &graph, nodes);
        }
    }
}
