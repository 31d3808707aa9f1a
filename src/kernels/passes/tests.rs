// SPDX-License-Identifier: MPL-2.0
//! The passes that jobs are lowered to, with no pixels.

use std::sync::Arc;

use super::lower::lower;
use crate::video::job::lens::Map;
use crate::video::job::tests::{look, picture};
use crate::video::job::{Background, Image, Layer, Operation, Pass, Sampler, Source};
use crate::video::media::Rect;
use crate::video::media::colour::Affine;

fn source(format: &str) -> Source {
    Source::whole(0, &picture(format, 64, 48, ""))
}

fn pass(sampler: impl Into<Sampler>, format: &str, width: u32) -> Pass {
    let target = picture(format, width, 48, "");
    Pass::new(&target, Background::Border(0), vec![Layer::new(sampler, Rect::whole(target.size).into())])
}

/// Each pass's target. No pass may read what none before it has drawn.
fn targets(pass: Pass) -> Vec<String> {
    let job = lower(pass.into(), |_| false);
    for (index, pass) in job.passes.iter().enumerate() {
        for Source { image, .. } in pass.layers.iter().filter_map(Layer::source) {
            assert!(
                !matches!(image, Image::Temporary(_)) || job.passes[..index].iter().any(|pass| pass.image == *image)
            );
        }
    }
    assert_eq!(job.passes.last().unwrap().image, Image::Output);
    job.passes.iter().map(|pass| pass.target.to_string()).collect()
}

fn map(format: &str) -> Sampler {
    Sampler::Map(source(format), Arc::new(Map::plane(Affine::IDENTITY, 0xff00_0000)))
}

#[test]
fn what_a_kernel_fuses_stays_as_it_is() {
    let mut graded = pass(source("NV12"), "RGBA", 32);
    graded.layers[0].operations = vec![Operation::Gain(2.0), look(3)];
    for pass in
        [graded, pass(map("NV12"), "P010_10LE", 32), pass(map("RGB"), "Y444", 64), pass(source("A420"), "RGB", 32)]
    {
        assert_eq!(lower(pass.clone().into(), |_| false), pass.into());
    }
}

#[test]
fn a_map_keeps_its_chroma_grid_until_a_second_pass() {
    assert_eq!(targets(pass(map("NV12"), "RGBA", 32)), ["unrounded 32x48", "RGBA 32x48"]);
    assert_eq!(targets(pass(map("A420"), "A420", 32)), ["AYUV64 64x48", "unrounded 32x48", "A420 32x48"]);
}

#[test]
fn subsampled_colours_are_widened_exactly_before_they_are_weighted() {
    let job =
        lower(pass(Source::whole(0, &picture("A420", 64, 48, ",colorimetry=1:3:5:1")), "RGBA", 32).into(), |_| false);
    let (first, layer) = (&job.passes[0], &job.passes[0].layers[0]);
    let codes = first.colour_transform(layer, layer.source().unwrap()).recolour.matrix.apply([255.0, 0.0, 128.25]);
    assert_eq!(codes.map(|code| (code * 1e6).round() / 1e6), [65280.0, 0.0, 32832.0]);
    assert_eq!((job.passes.len(), first.target.format.name), (2, "AYUV64"));
}

#[test]
fn each_lut_ends_a_pass() {
    let mut graded = pass(source("NV12"), "NV12", 32);
    graded.layers[0].operations = vec![look(2), look(3), Operation::Gain(0.5)];
    assert_eq!(targets(graded), ["unrounded 32x48", "unrounded 32x48", "NV12 32x48"]);
}

#[test]
fn three_samples_to_a_word_are_packed_afterwards_unless_direct_draws_them() {
    let plain = pass(source("UYVY"), "v210", 64);
    assert_eq!(lower(plain.clone().into(), |_| true).passes.len(), 1);
    assert_eq!(targets(plain.clone()), ["Y210 64x48", "v210 64x48"]);
    assert_eq!(targets(Pass { background: Background::Target, ..plain }), ["Y210 64x48", "Y210 64x48", "v210 64x48"]);
}

#[test]
fn pixelated_layers_shrink_in_batches() {
    let mut many =
        Pass { background: Background::Target, ..pass(Sampler::Pixelate(source("NV12"), [4, 3]), "NV12", 64) };
    many.layers = vec![many.layers[0].clone(); 300];
    assert_eq!(targets(many), ["AYUV64 8x8", "AYUV64 8x8", "NV12 64x48"]);
}
