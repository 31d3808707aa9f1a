// SPDX-License-Identifier: MPL-2.0

//! Seeded fuzzing of the layout checks and the conversion planner. `TEST_EFFORT` makes it longer.

use gst::prelude::*;
use gst_video::{VideoCropMeta, VideoFormatInfo, VideoInfo};

use crate::picture::table::pick;
use crate::support::{self, Chain, caps};
use crate::transfer::raw::{Arrangement, Picture, every_format, extents};
use crate::transfer::{round_trip, uploader};

type Rng = fastrand::Rng;

fn side(rng: &mut Rng) -> u32 {
    if rng.bool() { rng.u32(1..=3) } else { rng.u32(1..=40) }
}

/// A good arrangement with up to two numbers changed, most often to just beside a boundary.
fn mutated(info: &VideoInfo, rng: &mut Rng) -> Arrangement {
    let mut it = Arrangement::ragged(info, rng.u8(..4) == 0, rng);
    for _ in 0..rng.u8(..3) {
        let plane = rng.usize(..info.n_planes() as usize);
        let (offset, stride, length) = (it.offsets[plane], it.strides[plane], extents(info)[plane].0 as i32);
        let (offsets, strides) = (
            [0, offset.wrapping_add(1), offset.wrapping_sub(1), it.size, usize::MAX, 1 << 63, 1 << 32],
            [0, 1, -1, stride.wrapping_neg(), stride.wrapping_add(1), length, length - 1, 32, i32::MAX, i32::MIN],
        );
        match rng.u8(..5) {
            0 => it.offsets[plane] = pick(rng, &offsets),
            1 => it.size = pick(rng, &[it.size.saturating_sub(1), it.size / 2, it.size + 100]),
            // Planes may share their bytes.
            2 => (it.offsets, it.strides) = ([offset; 4], [pick(rng, &strides); 4]),
            _ => it.strides[plane] = pick(rng, &strides),
        }
    }
    it.cuts = (0..rng.u8(..3)).map(|_| rng.usize(..=it.size)).collect();
    it.cuts.sort();
    it
}

/// The rule, row by row and in numbers that cannot overflow.
fn is_sound(it: &Arrangement, info: &VideoInfo) -> bool {
    extents(info).into_iter().enumerate().all(|(plane, (length, rows))| {
        let inside = |row| (0..=it.size as i128 - length as i128).contains(&it.row_start(plane, row));
        let grid_kept = !info.format_info().is_tiled() || it.strides[plane] == info.stride()[plane];
        (0..rows).all(inside) && (rows == 1 || it.strides[plane].unsigned_abs() as usize >= length) && grid_kept
    })
}

/// The same bytes and meta in shares of one device memory.
fn on_device(it: &Arrangement, bytes: &[u8], info: &VideoInfo) -> gst::Buffer {
    let grey = caps::host("GRAY8", 512, bytes.len() as u32 / 512 + 1);
    let mut padded = bytes.to_vec();
    padded.resize(caps::info(&grey).size(), 0);
    let whole = uploader(&grey).process(gst::Buffer::from_mut_slice(padded));
    let (mut buffer, mut start) = (gst::Buffer::new(), 0);
    for end in it.cuts.iter().copied().chain([it.size]) {
        if start < end {
            buffer.make_mut().append_memory(whole.peek_memory(0).share(start..end));
        }
        start = end;
    }
    it.describe(buffer.make_mut(), info.format(), [info.width(), info.height()], info.n_planes());
    buffer
}

/// Takes the frame exactly when it is sound, and then gives what the default layout gives.
fn try_layouts(chain: &mut Chain, info: &VideoInfo, device: bool, rng: &mut Rng, tally: &mut [usize; 2]) {
    for _ in 0..12 {
        let it = mutated(info, rng);
        let mut bytes = vec![0; it.size];
        rng.fill(&mut bytes);
        let what = format!("{} {}x{}, on the device: {device}, {it:?}", info.format(), info.width(), info.height());
        let taken =
            chain.harness.push(if device { on_device(&it, &bytes, info) } else { it.wrap(&bytes, info) }).is_ok();
        let said = chain.complaints();
        assert_eq!(taken, is_sound(&it, info), "{what}: {said}");
        tally[usize::from(taken)] += 1;
        if !taken {
            assert!(said.contains("plane"), "{what}: {said}");
            continue;
        }
        let (picture, output) = (Picture::gather(&bytes, info, &it), caps::info(&chain.output_caps()));
        let result = Picture::read(&chain.pull(), &output);
        let copies = output.format() == info.format();
        let expected = if copies { picture } else { Picture::read(&chain.process(picture.plain(info)), &output) };
        assert_eq!(result, expected, "{what}");
    }
}

#[test]
fn layouts() {
    support::init();
    let (mut rng, formats, mut tally) = (support::rng(), every_format().collect::<Vec<_>>(), [0; 2]);
    for round in 0..150 * support::effort() {
        let format = if round % 3 == 2 { pick(&mut rng, &["NV12", "Y444", "RGB"]) } else { pick(&mut rng, &formats) };
        let host = caps::host(format, side(&mut rng), side(&mut rng));
        let (device, info) = (caps::on_device(&host), caps::info(&host));
        let mut chain = match round % 3 {
            0 => round_trip(&host),
            1 => Chain::new("rscudadownload", &device, &host),
            _ => {
                let output = caps::device("BGRx", info.width().div_ceil(2), info.height().div_ceil(2));
                Chain::new("rscudaconvert method=nearest-neighbour add-borders=false", &device, &output)
            }
        };
        try_layouts(&mut chain, &info, round % 3 > 0, &mut rng, &mut tally);
    }
    assert!(tally.iter().all(|&count| count > 300), "refused and taken: {tally:?}");
}

fn convertible_formats() -> Vec<String> {
    let convert = gst::ElementFactory::make("rscudaconvert").build().unwrap();
    let template = convert.static_pad("sink").unwrap().pad_template_caps();
    let formats = template.structure(0).unwrap().get::<gst::List>("format").unwrap();
    formats.iter().map(|format| format.get().unwrap()).collect()
}

/// Caps at the edges of what can be written: slivers, wild pixel shapes and any colorimetry.
fn wild_caps(format: &str, mode: &str, rng: &mut Rng) -> gst::Caps {
    let (mut width, mut height) = (side(rng), side(rng));
    match rng.u8(..12) {
        0 => (width, height) = (pick(rng, &[16384, 16383, 4097]), rng.u32(1..=2)),
        1 => (width, height) = (rng.u32(1..=2), pick(rng, &[16384, 16383, 4097])),
        _ => (),
    }
    let [across, down] = [(); 2].map(|()| pick(rng, &[1, 1, 1, 2, 11, 65537, i32::MAX]));
    let is_rgb = VideoFormatInfo::from_format(format.parse().unwrap()).is_rgb();
    let matrix = if is_rgb { 1 } else { rng.u8(..=6) };
    let colorimetry = format!("{}:{matrix}:{}:{}", rng.u8(..=2), rng.u8(..=16), rng.u8(..=12));
    let site = pick(rng, &["jpeg", "mpeg2", "cosited", "dv", "none"]);
    let fields = format!(
        "pixel-aspect-ratio={across}/{down},colorimetry=(string){colorimetry},chroma-site={site},interlace-mode={mode}"
    );
    caps::with(&caps::host(format, width, height), &fields)
}

/// Every plan is refused for a stated reason or runs. On the simulator, a stray access is an error.
#[test]
fn plans() {
    support::init();
    let (mut rng, formats, mut ran) = (support::rng(), convertible_formats(), 0);
    let rounds = 60 * support::effort();
    for _ in 0..rounds {
        let rng = &mut rng;
        let mode = pick(rng, &["progressive", "progressive", "interleaved", "mixed"]);
        let [input, output] = [(); 2].map(|()| wild_caps(&formats[rng.usize(..formats.len())], mode, rng));
        let (method, direction) = (rng.u8(..6), rng.u8(..8));
        let settings = format!(
            "method={method} video-direction={direction} antialias={} add-borders={} dither={} gamma-mode={} \
             primaries-mode={} tone-mapping={}",
            rng.bool(),
            rng.bool(),
            rng.u8(..2),
            rng.u8(..3),
            rng.u8(..3),
            rng.u8(..3)
        );
        let info = caps::info(&input);
        let mut frame = uploader(&input).process(Picture::noise(&info, rng).plain(&info));
        let (x, y) = (rng.u32(..info.width()), rng.u32(..info.height()));
        let crop = Some((x, y, rng.u32(1..=info.width() - x), rng.u32(1..=info.height() - y))).filter(|_| rng.bool());
        if let Some(crop) = crop {
            VideoCropMeta::add(frame.make_mut(), crop);
        }

        let what = format!("{input} to {output}, {settings}, crop {crop:?}");
        let launch = format!("rscudaconvert {settings}");
        let mut chain = Chain::new(&launch, &caps::on_device(&input), &caps::on_device(&output));
        if chain.harness.push(frame).is_ok() {
            let picture = Picture::try_read(&chain.pull(), &caps::info(&output));
            assert!(picture.is_some(), "{what}: {}", chain.complaints());
            ran += 1;
        } else {
            let said = chain.complaints();
            assert!(mode != "progressive" && said.contains("quarter turn"), "{what}: {said}");
        }
    }
    assert!(ran > rounds / 2);
}
