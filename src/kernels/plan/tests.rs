// SPDX-License-Identifier: MPL-2.0
//! Plans for cards that need not be there.

use super::dispatch::plan;
use super::groups::LaunchGroups;
use super::launch::Plan;
use super::planner::{Geometry, Planner};
use super::variant::Variants;
use crate::cuda::Capabilities;
use crate::kernels::abi::view::{self, Images, PlaneView};
use crate::video::job::filter::{Filter, Method};
use crate::video::job::geometry::Area;
use crate::video::job::tests::{look, picture};
use crate::video::job::{Background, Layer, Operation, Pass, Source};
use crate::video::media::{Picture, Rect};

const MAXWELL: Capabilities =
    Capabilities { multiprocessors: 5, shared_bytes: 48 << 10, overlaps: false, gathers: true };
const HOPPER: Capabilities =
    Capabilities { multiprocessors: 132, shared_bytes: 227 << 10, overlaps: true, gathers: true };

fn planned(pass: &Pass, card: Capabilities, geometry: Geometry) -> Plan {
    let pooled = |picture: &Picture| {
        view::stacked(picture, 0, 512).into_iter().map(|plane| PlaneView { bindable: true, ..plane }).collect()
    };
    let images = Images::new([pooled(&pass.layers[0].source().unwrap().picture)], pooled(&pass.target));
    plan(Planner::new(pass, &images, &card, &mut Variants::default(), geometry).unwrap()).unwrap()
}

fn kernels(pass: &Pass, card: Capabilities, geometry: Geometry) -> Vec<&'static str> {
    planned(pass, card, geometry).launches.iter().map(|launch| launch.kernel.name).collect()
}

fn scaling(from: &str, [width, height]: [u32; 2], to: &str, size: [u32; 2], filter: Filter) -> Pass {
    let layer =
        Layer::new(Source { filter, ..Source::whole(0, &picture(from, width, height, "")) }, Rect::whole(size).into());
    Pass::new(&picture(to, size[0], size[1], ""), Background::Border(0), vec![layer])
}

#[test]
fn a_bilinear_enlargement_reads_through_textures() {
    let enlarging = |from| scaling(from, [1280, 720], "NV12", [1920, 1080], Filter::default());
    for geometry in [Geometry::Any, Geometry::Static] {
        assert_eq!(kernels(&enlarging("NV12"), MAXWELL, geometry), ["gather"]);
    }
    assert_eq!(planned(&enlarging("NV12"), MAXWELL, Geometry::Any).textures.len(), 2);
    assert_eq!(kernels(&enlarging("NV12"), Capabilities { gathers: false, ..MAXWELL }, Geometry::Any), ["separable"]);
    assert_eq!(kernels(&enlarging("v210"), MAXWELL, Geometry::Any), ["separable"]);
    assert!(planned(&enlarging("NV12"), MAXWELL, Geometry::Any).launches[0].faster.is_some());
    let slightly = scaling("NV12", [1600, 900], "NV12", [1920, 1080], Filter::default());
    assert_eq!(kernels(&slightly, MAXWELL, Geometry::Any), ["separable"]);
    let shrinking = |size| scaling("NV12", [1920, 1080], "NV12", size, Filter::default());
    assert_eq!(kernels(&shrinking([1280, 720]), MAXWELL, Geometry::Any), ["separable"]);
    assert_eq!(kernels(&shrinking([8, 8]), MAXWELL, Geometry::Any).last(), Some(&"separable"));
    assert_eq!(kernels(&shrinking([8, 8]), MAXWELL, Geometry::Any)[..2], ["reduce"; 2]);
}

#[test]
fn a_cube_is_in_shared_memory_only_where_it_fits() {
    let mut pass = scaling("NV12", [3840, 2160], "NV12", [3840, 2160], Filter::default());
    let mut config = |points, card| {
        pass.layers[0].operations = vec![look(points)];
        let config = planned(&pass, card, Geometry::Unscaled).launches[0].config;
        (config.blocks[0], config.shared_bytes)
    };
    assert_eq!([config(33, HOPPER), config(33, MAXWELL), config(17, MAXWELL)], [(132, 143_760), (5, 0), (5, 19_664)]);
}

#[test]
fn no_launch_needs_more_than_48_kb_of_shared_memory_on_a_card_that_has_no_more() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..2000 {
        let [from, to] = [(); 2].map(|()| ["NV12", "RGBA", "P010_10LE", "AYUV64", "Y41B", "GRAY8"][rng.usize(..6)]);
        let [old, new] = [(); 2].map(|()| [(); 2].map(|()| (rng.u32(1..8192) >> rng.u32(..8)).max(1)));
        let filter =
            Filter { method: [Method::Bilinear, Method::Area, Method::Lanczos][round % 3], antialias: rng.bool() };
        let background = if rng.bool() { Background::Checker } else { Background::Border(0) };
        let pass = Pass { background, ..scaling(from, old, to, new, filter) };
        for geometry in [Geometry::Any, Geometry::Static] {
            let launches = planned(&pass, MAXWELL, geometry).launches;
            assert!(
                !launches.is_empty() && launches.iter().all(|launch| launch.config.shared_bytes <= 48 << 10),
                "{pass}"
            );
        }
    }
}

#[test]
fn each_tile_of_a_wall_can_have_operations_of_its_own() {
    let mut wall =
        Pass { background: Background::Checker, ..scaling("NV12", [640, 360], "NV12", [1280, 128], Filter::default()) };
    let tile = |n: i32, operations| Layer {
        area: Area { start: [n * 256, 0], size: [256, 128] },
        operations,
        ..wall.layers[0].clone()
    };
    wall.layers =
        vec![tile(0, vec![]), tile(1, vec![look(2)]), tile(2, vec![Operation::Gain(2.0)]), tile(3, vec![look(2)])];
    let plan = planned(&wall, MAXWELL, Geometry::Any);
    assert_eq!((plan.launches.len(), plan.graded_layers().collect()), (3, vec![1, 2]));
}

#[test]
fn layers_that_go_together_share_a_launch_group_unless_another_lies_between() {
    let (mut groups, at) = (LaunchGroups::default(), |x, width| Rect { start: [x, 0], size: [width, 1] });
    let layers = [(at(0, 9), 'a'), (at(1, 2), 'b'), (at(5, 2), 'a'), (at(2, 2), 'a'), (at(7, 1), 'b'), (at(3, 1), '*')];
    let added = [0, 1, 2, 3, 4, 5]
        .map(|n| groups.add(layers[n].0, (layers[n].1 != '*').then_some(n), |other| layers[other].1 == layers[n].1));
    assert_eq!((added, groups.firsts), ([0, 1, 0, 2, 1, 2], vec![Some(0), Some(1), Some(3)]));
}
