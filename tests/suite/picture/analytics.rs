// SPDX-License-Identifier: MPL-2.0
//! GstAnalytics metas through the elements.

use gst::glib::translate::IntoGlibPtr;

use super::metas::{MARK, find_mark, halving, marked};
use super::table::{DIRECTIONS, is_quarter_turn};
use crate::reference::Rect;
use crate::support::analytics::Node::{Class, Detection, Mask, Track};
use crate::support::analytics::{self, CONTAINS, Graph, RELATES_TO};
use crate::support::{Chain, Frame, caps};

fn numbers(Rect { x, y, width, height }: Rect) -> [i32; 4] {
    [x, y, width, height].map(|number| number as i32)
}

#[test]
fn detections_follow_the_pixels_with_what_is_said_of_them() {
    if !analytics::require(26) {
        return;
    }
    let gone = [Detection([0, 0, 8, 32], "outside", 0.25, 0.0), Class("red"), Track(1)];
    let kept = |mark, frame| {
        [Detection(mark, "mark", 0.5, 0.0), Class("white"), Track(2), Detection(frame, "", 1.0, 0.0), Class("indoors")]
    };
    let relations = |first: u32| {
        [(0, RELATES_TO, 1), (0, RELATES_TO, 2), (3, CONTAINS, 0)].map(|(a, kind, b)| (first + a, kind, first + b))
    };
    let graph = Graph(
        [&gone[..], &kept(numbers(MARK), [-5, -5, 99, 99])].concat(),
        [&[(0, RELATES_TO, 1), (2, RELATES_TO, 0), (6, CONTAINS, 0)][..], &relations(3)].concat(),
    );
    for direction in DIRECTIONS {
        let case = halving(direction);
        let mut chain = case.start();
        // The later ones come in buffers that have been through the pools.
        for _ in 0..4 {
            let mut input = case.buffer(&marked(&case));
            graph.add_to(&mut input);
            let output = chain.process(input);
            let picture = if is_quarter_turn(direction) { [6, 0, 12, 24] } else { [0, 6, 24, 12] };
            let expected = Graph(kept(numbers(find_mark(&chain.read(&output))), picture).into(), relations(0).into());
            assert_eq!(Graph::of(&output), expected, "{direction}");
        }
    }
}

#[test]
fn a_tilted_box_and_a_mask_follow() {
    if !analytics::require(28) {
        return;
    }
    let quarter = std::f32::consts::FRAC_PI_2;
    for (direction, place, tilt, mask) in [
        ("identity", [2, 8, 8, 4], 0.5, Mask([-2, 6, 10, 4])),
        ("vert", [2, 12, 8, 4], -0.5, Mask([-3, 14, 11, 4])),
        ("90r", [10, 4, 8, 4], 0.5 + quarter, Mask([14, -3, 4, 11])),
    ] {
        let case = halving(direction);
        let mut input = case.buffer(&marked(&case));
        Graph(vec![Detection([12, 8, 16, 8], "ship", 0.5, 0.5), Mask([3, 4, 21, 8])], vec![]).add_to(&mut input);
        let Graph(nodes, _) = Graph::of(&case.start().process(input));
        let Detection(found, "ship", 0.5, angle) = nodes[0] else { panic!("{nodes:?}") };
        assert!(found == place && (angle - tilt).abs() < 1e-6, "{direction}: {nodes:?}");
        assert_eq!(nodes.get(1), Some(&mask), "{direction}");
    }
}

#[test]
fn copies_and_a_change_of_format_keep_the_whole_graph() {
    if !analytics::require(26) {
        return;
    }
    let input = caps::host("RGBA", 64, 32);
    let mut chain = Chain::new("rscudaupload ! rscudaconvert ! rscudadownload", &input, &caps::host("NV12", 64, 32));
    for number in 0..6 {
        let nodes = vec![Detection([-4, 2, 30, 40], "dog", 0.5, 0.0), Track(number), Mask([1, 2, 3, 4])];
        let graph = if number % 3 == 2 { Graph::default() } else { Graph(nodes, vec![(0, RELATES_TO, 1)]) };
        let mut buffer = Frame::zeroed(&caps::info(&input)).to_buffer();
        graph.add_to(&mut buffer);
        assert_eq!(Graph::of(&chain.process(buffer)), graph);
    }
}

#[test]
fn a_mask_and_an_embedding_go_through_a_warp_with_their_detection() {
    if !analytics::require(28) {
        return;
    }
    let (input, mut embedding) = (caps::host("RGBA", 64, 32), gst::Buffer::with_size(4).unwrap());
    let mut chain =
        Chain::new("rscudaupload ! rscudawarp homography=\"<1,0,5,0,1,3,0,0,1>\"", &input, &caps::on_device(&input));
    let [mut with_mask, mut with_tensor] = [vec![Mask([1, 2, 4, 4])], vec![]].map(|more| {
        let mut buffer = Frame::zeroed(&caps::info(&input)).to_buffer();
        Graph([vec![Detection([1, 2, 8, 4], "face", 0.5, 0.0)], more].concat(), vec![]).add_to(&mut buffer);
        buffer
    });
    with_mask = chain.process(with_mask);
    assert_eq!(Graph::of(&with_mask).0, [Detection([6, 5, 8, 4], "face", 0.5, 0.0), Mask([6, 5, 4, 4])]);

    type AddTensor = unsafe extern "C" fn(
        usize,
        u32,
        i32,
        *mut gst::ffi::GstBuffer,
        i32,
        usize,
        *const usize,
        *mut [usize; 2],
    ) -> i32;
    let meta = with_tensor.make_mut().iter_meta::<gst::Meta>().find(|meta| meta.api().name().contains("Analytics"));
    // SAFETY: the signature is the header's, the meta is writable, and it takes a reference to the four bytes of int8.
    unsafe {
        let library = libloading::Library::new("libgstanalytics-1.0.so.0").unwrap();
        let add = library.get::<AddTensor>("gst_analytics_relation_meta_add_tensor_mtd_simple").unwrap();
        assert_eq!(
            add(meta.unwrap().as_ptr() as usize, 1, 1, embedding.clone().into_glib_ptr(), 0, 1, &4, &mut [0; 2]),
            1
        );
    }
    let output = chain.process(with_tensor);
    assert!(embedding.get_mut().is_none(), "the output holds it");
    drop((output, chain));
    assert!(embedding.get_mut().is_some());
}
