// SPDX-License-Identifier: MPL-2.0

//! `gain` and `lut`: the pixels, and that new values compile nothing.

use gst::prelude::*;
use gst_controller::prelude::*;

use super::case::Case;
use super::cube::Saved;
use super::table::{self, colour_fields, length};
use super::tally::{Tally, assert_right};
use crate::reference::{Lut, Rect, Samples, Table};
use crate::support::{self, Chain, Isolated, caps, isolated, sim, stat};

/// Cubes that are packed and that are not, curves alone, and curves that shape a cube.
fn every_kind() -> Vec<Saved> {
    let curves = Table::of(1, 300, [-0.1, 1.2], |[r, g, b]| [r * r * 0.7, (g * 1.3).sin(), 1.0 - b]);
    let wide = Table::of(3, 9, [-0.25, 1.5], |[r, g, b]| [1.2 * g - 0.1, r * b, b - 0.3 * r]);
    let shaped = |cube| Lut { shaper: Some(curves.clone()), cube };
    let others =
        [Lut { shaper: None, cube: Some(wide.clone()) }, shaped(None), shaped(Some(wide)), shaped(Lut::look(5).cube)];
    [2, 17, 33].map(Lut::look).iter().chain(&others).map(|lut| Saved::new(lut.text())).collect()
}

fn sweep(step: usize) {
    support::init();
    let (mut rng, mut tally, luts) = (support::rng(), Tally::default(), every_kind());
    for (index, (from, to)) in table::pairs(&mut rng).into_iter().enumerate().step_by(step) {
        let sizes = [(); 2].map(|()| (length(&mut rng, 70), length(&mut rng, 24)));
        let case = Case::new(from, sizes[0], to, sizes[usize::from(index % 3 == 0)]).set("add-borders=false");
        let case = case.fields(&colour_fields(&mut rng, from), &colour_fields(&mut rng, to));
        let (gain, lut) = (format!("gain={}", 0.3 + rng.f64() * 1.2), luts[index % luts.len()].property());
        tally.noise(&case.set(&[gain.clone(), format!("{gain} {lut}"), lut][index % 4 % 3]), &mut rng);
    }
    tally.report("gains and LUTs");
}

#[test]
fn every_format_agrees_with_the_reference() {
    sweep(1);
}

#[test]
fn ptxas_assembles_them_for_maxwell_and_hopper() {
    support::on_maxwell_and_hopper(|| sweep(5));
}

/// On Hopper a 33-point cube is in shared memory, and a block takes many cells of a frame this large.
#[test]
fn both_kernels_give_the_same_bytes() {
    Isolated::default().env("CUDA_SIM_COMPUTE_CAPABILITY", "90").run(|| {
        support::init();
        let mut rng = support::rng();
        let size = if sim::present() { (518, 270) } else { (2054, 1090) };
        for (to, points) in [("RGBA", 33), ("NV12", 17), ("BGR", 41)] {
            let lut = Saved::new(Lut::look(points).text());
            let case = Case::unscaled("NV12", to, size).set(&lut.property());
            let source = case.noise(&mut rng);
            let mut chain = case.chain_from(&caps::on_device(&case.input));
            let direct = chain.process_and_read(source.to_pitched_device_buffer());
            assert_right(&case, &source, &direct);
            let ragged = source.with_layout(support::Layout::ragged(&source.info, 1, &mut rng), &mut rng);
            chain.process_and_read(ragged.to_device_buffer()).assert_same_picture(&direct, to);
            assert_eq!(["direct", "separable"].map(|kernel| stat(&chain.element("convert"), kernel)), [1, 1]);
        }
    });
}

#[test]
fn a_lut_takes_the_place_of_the_automatic_mapping() {
    support::init();
    let (mut rng, mut tally, lut) = (support::rng(), Tally::default(), Saved::new(Lut::look(9).text()));
    let hdr = Case::unscaled("P010_10LE", "NV12", (32, 16)).colorimetry("bt2100-pq", "bt709");
    for properties in ["gain=0.8".into(), lut.property(), format!("{} gamma-mode=remap", lut.property())] {
        tally.noise(&hdr.clone().set(&properties), &mut rng);
    }
    tally.finish();
}

#[test]
fn the_identity_changes_no_pixel() {
    support::init();
    let (mut rng, same) = (support::rng(), |axes, points| Some(Table::of(axes, points, [0.0, 1.0], |rgb| rgb)));
    for (shaper, cube) in [(None, same(3, 33)), (same(1, 1024), None), (same(1, 7), same(3, 4))] {
        let lut = Saved::new(Lut { shaper, cube }.text());
        for case in [
            Case::unscaled("NV12", "NV12", (32, 16)),
            Case::new("NV12", (32, 16), "I420", (16, 8)),
            Case::unscaled("P016_LE", "ARGB64", (32, 16)),
            Case::unscaled("P010_10LE", "NV12", (32, 16)).colorimetry("bt2100-pq", "bt709"),
        ] {
            let source = case.noise(&mut rng);
            let plain = case.clone().set("gamma-mode=none primaries-mode=none").run(&source);
            case.set(&format!("gain=1 {}", lut.property())).run(&source).assert_same_picture(&plain, "the identity");
        }
    }
}

#[test]
fn gain_brings_a_sensor_up_to_full_scale() {
    support::init();
    for (largest, gain) in [(1023, "64.0616"), (4095, "16.0037")] {
        let case = Case::unscaled("GRAY16_LE", "GRAY16_LE", (largest + 1, 1)).set(&format!("gain={gain}"));
        let ramp = case.run_on(|_, x, _| x as f64).planes.remove(0).values;
        assert_eq!((ramp[0], ramp[largest as usize]), (0.0, 65535.0));
        assert!((0..).zip(ramp).all(|(x, code)| (code - f64::from(x) * 65535.0 / f64::from(largest)).abs() < 0.7));
    }
}

#[test]
fn gain_follows_a_control_source() {
    support::init();
    let mut chain = Chain::new("rscudascale name=scale", &caps::device("GRAY8", 8, 2), &caps::device("GRAY8", 8, 2));
    let (scale, ramp) = (chain.element("scale"), gst_controller::InterpolationControlSource::new());
    ramp.set_mode(gst_controller::InterpolationMode::Linear);
    assert!(ramp.set(gst::ClockTime::ZERO, 0.0) && ramp.set(gst::ClockTime::from_seconds(4), 2.0));
    scale.add_control_binding(&gst_controller::DirectControlBinding::new_absolute(&scale, "gain", &ramp)).unwrap();
    let grey = Case::unscaled("GRAY8", "GRAY8", (8, 2)).paint(|_, _, _| 100.0);
    for second in 0..5 {
        let mut buffer = grey.to_pitched_device_buffer();
        buffer.make_mut().set_pts(gst::ClockTime::from_seconds(second));
        assert_eq!(Samples::read(&chain.process_and_read(buffer)).planes[0].values, [50.0 * second as f64; 16]);
    }
}

#[test]
fn new_values_apply_to_the_next_frame_and_compile_nothing() {
    isolated(|| {
        support::init();
        let (mut rng, mut tally, luts) = (support::rng(), Tally::default(), every_kind());
        for case in [Case::unscaled("NV12", "RGBA", (40, 8)), Case::new("NV12", (40, 8), "Y210", (30, 6))] {
            let mut chain = case.clone().set(&luts[0].property()).chain();
            for _ in 0..2 {
                (0..10).for_each(|_| drop(chain.process_frame(&case.noise(&mut rng))));
                support::wait_for_compiles();
            }
            let compiled = sim::present().then(|| sim::calls("cuLinkComplete"));
            // The outputs are read last, so each table is replaced while work on the one before is queued.
            let change = |lut: &Saved| {
                let (gain, source) = (0.5 + rng.f64(), case.noise(&mut rng));
                chain.element("convert").set_properties(&[("lut", &lut.path()), ("gain", &gain)]);
                (
                    case.clone().set(&format!("gain={gain} {}", lut.property())),
                    chain.process(source.to_buffer()),
                    source,
                )
            };
            for (case, output, source) in luts.iter().chain(luts.iter().rev()).map(change).collect::<Vec<_>>() {
                tally.compare(&case, &source, &chain.read(&output));
            }
            assert_eq!(sim::present().then(|| sim::calls("cuLinkComplete")), compiled);
        }
        tally.finish();
    });
}

#[test]
fn a_look_leaves_passthrough_and_a_bad_file_leaves_the_look() {
    support::init();
    let (good, bad) = (Saved::new(Lut::look(5).text()), Saved::new("LUT_3D_SIZE 2\n0 0 0\n"));
    let case = Case::unscaled("RGB", "RGB", (20, 12)).cropped(Rect::new(4, 2, 20, 12));
    let source = Case::unscaled("RGB", "RGB", (30, 16)).noise(&mut support::rng());
    let mut chain = case.start();
    chain.accept_meta::<gst_video::VideoCropMeta>();
    let mut query = gst::query::Allocation::new(Some(&caps::on_device(&case.input)), false);
    assert!(chain.harness.srcpad().unwrap().peer_query(&mut query));
    let (convert, input) = (chain.element("convert"), case.buffer(&source));
    assert_eq!(chain.process(input.clone()).as_ptr(), input.as_ptr());
    for lut in [&good, &bad] {
        convert.set_property("lut", lut.path());
        assert_right(&case.clone().set(&good.property()), &source, &chain.process_and_read(input.clone()));
        assert_eq!(convert.property::<String>("lut"), good.path());
    }
    let warning = chain.bus.pop_filtered(&[gst::MessageType::Warning, gst::MessageType::Error]).unwrap();
    let gst::MessageView::Warning(warning) = warning.view() else { panic!("{warning:?}") };
    assert!(
        warning.error().message().contains(&format!("{}, line 2: the file ends after 1 of its 8 rows", bad.path()))
    );
    convert.set_property("lut", None::<&str>);
    assert_eq!(chain.process(input.clone()).as_ptr(), input.as_ptr());
}
