// SPDX-License-Identifier: MPL-2.0

//! Whether a sink got what its twin got. The bounds allow for other filters and other rounding, and for little else.

use super::run::Received;
use crate::reference::Samples;

/// Of a whole plane's mean. The next frame differs by 12.
const MEAN_BOUND: f64 = 5.0;
/// Of the mean of each ninth of a plane, which missing text or a misplaced picture exceeds.
const NINTH_BOUND: f64 = 16.0;

fn described(received: &Received) -> String {
    let (info, colour) = (&received.frame.info, received.frame.info.colorimetry());
    let (name, size, mode) = (info.name(), received.size(), info.interlace_mode());
    let caps =
        format!("{name} {size:?} {} {} {mode} {:?} {:?}", info.par(), info.fps(), colour.range(), colour.matrix());
    let layout = &received.frame.layout;
    format!("{caps}, on the host: {}, {layout:?}, at {:?}", received.is_on_host(), received.times)
}

fn compare_pictures(got: &Samples, wanted: &Samples) -> Result<(), String> {
    for (c, (got, wanted)) in got.planes.iter().zip(&wanted.planes).enumerate() {
        let mut ninths = [(0.0, 0.0); 9];
        for (index, (a, b)) in got.values.iter().zip(&wanted.values).enumerate() {
            let (sum, count) = &mut ninths[index / got.width * 3 / got.height * 3 + index % got.width * 3 / got.width];
            (*sum, *count) = (*sum + a - b, *count + 1.0);
        }
        let mean = ninths.iter().map(|(sum, _)| sum).sum::<f64>() / got.values.len() as f64;
        let ninths = ninths.map(|(sum, count): (f64, f64)| (sum / count.max(1.0)).round());
        if mean.abs() > MEAN_BOUND || ninths.iter().any(|mean| mean.abs() > NINTH_BOUND) {
            return Err(format!("channel {c} is off by {mean:.1}, and its ninths by {ninths:?}"));
        }
    }
    Ok(())
}

/// The left, top, right and bottom of what is red.
fn red_box(received: &Received) -> Option<[u32; 4]> {
    let (planes, [width, height]) = (Samples::read(&received.frame).planes, received.size().map(|side| side as usize));
    let at = |c: usize, x: usize, y: usize| planes[c].at(x * planes[c].width / width, y * planes[c].height / height);
    let is_red = |&(x, y): &(usize, usize)| match received.frame.info.is_yuv() {
        true => at(2, x, y) > 184.0,
        false => at(0, x, y) - at(1, x, y) > 128.0,
    };
    let red = || (0..height).flat_map(|y| (0..width).map(move |x| (x, y))).filter(is_red);
    let (columns, rows) = (|| red().map(|(x, _)| x as u32), || red().map(|(_, y)| y as u32));
    Some([columns().min()?, rows().min()?, columns().max()? + 1, rows().max()? + 1])
}

/// GStreamer's own elements do not all move regions, so ours are held to the box in the twin's picture.
fn compare_regions(got: &Received, twin: &Received) -> Result<(), String> {
    let Some(red) = red_box(twin) else { return Ok(()) };
    let near = |&[x, y, width, height]: &[u32; 4]| {
        let edges = [x, y, x + width, y + height];
        (0..4).all(|edge| edges[edge].abs_diff(red[edge]) <= 2 + got.size()[edge % 2] / 16)
    };
    match &got.regions[..] {
        [region] if near(region) => Ok(()),
        regions => Err(format!("the regions are {regions:?}, but the box has the edges {red:?}")),
    }
}

pub fn compare(got: &[Received], twin: &[Received], regions: bool) -> Result<(), String> {
    if got.len() != twin.len() || twin.is_empty() {
        return Err(format!("it has {} frames, and its twin {}", got.len(), twin.len()));
    }
    got.iter().zip(twin).enumerate().try_for_each(|(number, (got, twin))| {
        let [own, other] = [got, twin].map(described);
        let alike = if own == other { Ok(()) } else { Err(format!("it is\n  {own}, not\n  {other}")) };
        alike
            .and_then(|()| compare_pictures(&Samples::read(&got.frame), &Samples::read(&twin.frame)))
            .and_then(|()| if regions { compare_regions(got, twin) } else { Ok(()) })
            .map_err(|difference| format!("in frame {number}, {difference}"))
    })
}
