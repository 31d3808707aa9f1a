// SPDX-License-Identifier: MPL-2.0
//! Any sampler with any operations, blend and formats, against the float64 reference.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::device::{Device, picture, pitched};
use super::random_layers::{Place, any_format, pick};
use crate::kernels::lower;
use crate::reference::{self, Options, Samples, compose};
use crate::support::{self, Frame, caps};
use crate::video::job::geometry::Area;
use crate::video::job::{Background, Blend, Pass};

const SAMPLERS: [&str; 6] = ["filter", "fields", "mosaic", "map", "pixelate", "solid"];

/// A pass whose lowest layer has this sampler, its inputs, and its exact codes.
fn random_pass(
    rng: &mut Rng,
    sort: usize,
    stacks: bool,
    output: &gst::Caps,
    plain: Option<&'static str>,
) -> (Pass, Vec<Frame>, Samples) {
    let (target, to, mut frames) = (picture(output), caps::info(output), Vec::new());
    if !stacks {
        let (area, alpha) = (Area { start: [0; 2], size: target.size }, target.format.has_alpha());
        let (layer, own) = Place { area, stacks, alpha, plain, frames: &mut frames }.layer(rng, sort);
        let exact = reference::convert(&own.samples, own.crop, &own.caps, &to, &own.options);
        return (Pass::new(&target, Background::Border(0), vec![layer]), frames, exact);
    }
    let (mut layers, mut pictures) = (Vec::new(), Vec::new());
    for index in 0..rng.usize(2..5) {
        let area = Area { start: [rng.i32(-8..30), rng.i32(-8..16)], size: [rng.u32(4..60), rng.u32(4..40)] };
        let sort = if index == 0 { sort } else { rng.usize(..SAMPLERS.len()) };
        let (mut layer, own) = Place { area, stacks, alpha: true, plain: None, frames: &mut frames }.layer(rng, sort);
        (layer.alpha, layer.blend) =
            (pick(rng, &[1.0, 0.75, 0.25]), pick(rng, &[Blend::Over, Blend::Over, Blend::Source]));
        layers.push(layer);
        pictures.push(own);
    }
    let expected = layers.iter().zip(&pictures).map(|(layer, own)| compose::Layer {
        samples: &own.samples,
        caps: &own.caps,
        crop: own.crop,
        position: layer.area.start,
        size: layer.area.size,
        alpha: layer.alpha.into(),
        replaces: layer.blend == Blend::Source,
        field: None,
    });
    let (name, background) = pick(rng, &[("checker", Background::Checker), ("white", Background::Colour(!0))]);
    let (expected, options): (Vec<_>, _) = (expected.collect(), pictures.iter().map(|own| &own.options));
    let exact = compose::compose_each(expected.iter().zip(options), name, &to, &Options::parse(""));
    (Pass::new(&target, background, layers), frames, exact)
}

/// Passes whose lowest layer has one sampler: a third stack, and a third are plain enough to be fused.
fn sweep(sort: usize) {
    let (mut device, mut rng) = (Device::new(), support::rng());
    let (mut worst, mut failures, mut textures) = (BTreeMap::new(), Vec::new(), 0);
    for round in 0..30 * support::effort() {
        let format = any_format(&mut rng);
        let (output, plain) =
            (caps::host(format, rng.u32(8..70), rng.u32(2..12) * 4), (round % 3 == 1).then_some(format));
        let (pass, frames, exact) = random_pass(&mut rng, sort, round.is_multiple_of(3), &output, plain);
        let mut target = pitched(&Frame::noise(&caps::info(&output), &mut rng), &mut rng);
        textures += usize::from(device.draw(&pass, &frames, &mut target).textures);

        let (error, place) = Samples::read(&target).worst_error(&exact);
        // A pixelated cell is rounded to 16 bits on its way, which a gain, a LUT and a matrix can each magnify.
        let pixelates = pass.to_string().contains("pixelated") && pass.target.format.depth() > 12;
        failures
            .extend((error > if pixelates { 2.0 } else { 0.65 }).then(|| format!("round {round}: {place}: {pass}")));
        let fused = lower(pass.into(), |_| false).passes.len() == 1;
        let worst: &mut f64 = worst.entry(if fused { "fused" } else { "unfused" }).or_default();
        *worst = worst.max(error);
    }
    support::report(&format!("MEASURED: random jobs on {}, in steps: {worst:.3?}", SAMPLERS[sort]));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // Nothing fuses a pixelated layer, and a solid one is fused only in a stack.
    assert!(worst.len() == 2 || sort >= 4, "{worst:?}");
    assert!(textures > 0 || !["filter", "map"].contains(&SAMPLERS[sort]));
}

#[test]
fn a_filter_goes_with_any_other_stage() {
    sweep(0);
}

#[test]
fn deinterlacing_goes_with_any_other_stage() {
    sweep(1);
}

#[test]
fn demosaicing_goes_with_any_other_stage() {
    sweep(2);
}

#[test]
fn a_map_goes_with_any_other_stage() {
    sweep(3);
}

#[test]
fn pixelation_goes_with_any_other_stage() {
    sweep(4);
}

#[test]
fn a_solid_goes_with_any_other_stage() {
    sweep(5);
}
