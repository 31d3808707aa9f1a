// SPDX-License-Identifier: MPL-2.0
//! The rectangles of overlay-composition metas as layers. Their pixels stay on the device while they stay the same.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};
use gst_video::{
    VideoColorMatrix, VideoCropMeta, VideoFormat, VideoInfo, VideoMeta, VideoOverlayCompositionMeta,
    VideoOverlayFormatFlags as Flags, VideoOverlayRectangle,
};

use super::{Bitmap, Queue};
use crate::memory::{Frame, Result};
use crate::video::job::geometry::{Area, Orientation, Placement};
use crate::video::job::{Background, Layer, Pass, Source};
use crate::video::media::Picture;
use crate::video::media::layout::{Plane, Shape};
use crate::video::{Refusal, refuse};

/// On one frame.
const MAX_RECTANGLES: usize = 4096;
/// More bytes than this cross the bus sooner through pinned memory.
const MOST_SENT: usize = 1 << 20;

/// A rectangle's pixels on the device.
struct Upload {
    digest: u64,
    bitmap: Bitmap,
    picture: Picture,
    premultiplied: bool,
}

/// One frame's, by their rectangles' sequence numbers and by their pixels. A rectangle gets a new number when it
/// fades or is copied, and its buffer cannot be held for comparison, since its maker may want to write it again.
#[derive(Default)]
struct Uploads {
    by_seqnum: HashMap<u32, Arc<Upload>>,
    by_digest: HashMap<u64, Arc<Upload>>,
}

/// What one stream's overlays have on the device.
#[derive(Default)]
pub struct Overlays {
    latest: Uploads,
    /// Layers that stack take no quarter turn, so the pixels get theirs as they are uploaded.
    transposed: bool,
    /// The target that a kernel has been asked for.
    prepared: Option<Picture>,
}

/// In GStreamer's two formats for overlays: BGRA in sRGB, and AYUV in BT.709.
fn picture(format: VideoFormat, size: [u32; 2]) -> Result<Picture> {
    static PICTURES: LazyLock<[Option<Picture>; 2]> = LazyLock::new(|| {
        [VideoFormat::Bgra, VideoFormat::Ayuv].map(|format| {
            let info = VideoInfo::builder(format, 1280, 720).build().ok()?;
            Picture::from_caps(info.to_caps().ok()?.as_ref(), &info).ok()
        })
    });
    let Some(picture) = PICTURES.iter().flatten().find(|picture| picture.format.name == format.to_str()) else {
        refuse!("an overlay's rectangle is in {format}, not in BGRA or AYUV");
    };
    Ok(Picture { size, ..*picture })
}

/// What a rectangle has in common with its copies.
fn identity(rectangle: &VideoOverlayRectangle) -> (usize, (i32, i32, u32, u32)) {
    let pixels = rectangle.pixels_unscaled_raw(rectangle.flags() | Flags::GLOBAL_ALPHA);
    (pixels.as_ptr() as usize, rectangle.render_rectangle())
}

/// Each rectangle, lowest first, with where it is rendered in the whole frame.
fn rectangles(buffer: &gst::BufferRef) -> Result<Vec<(VideoOverlayRectangle, Area)>> {
    let (mut rectangles, mut origin) = (Vec::new(), [0; 2]);
    let (mut earlier, mut noted) = (HashSet::default(), 0);
    // Metas come in the order they were added. An element after the crop saw only what that leaves.
    for meta in buffer.iter_meta::<gst::Meta>() {
        if let Some((x, y, ..)) = meta.downcast_ref::<VideoCropMeta>().map(|crop| crop.rect()) {
            origin = [x, y];
        }
        let Some(composition) = meta.downcast_ref::<VideoOverlayCompositionMeta>().map(|meta| meta.overlay()) else {
            continue;
        };
        // Before 1.28, `textoverlay` repeats the rectangles of an earlier meta in its own.
        earlier.extend(rectangles[noted..].iter().map(|(rectangle, _)| identity(rectangle)));
        noted = rectangles.len();
        let own = composition.iter().filter(|rectangle| earlier.is_empty() || !earlier.contains(&identity(rectangle)));
        rectangles.extend(own.map(|rectangle| {
            let (x, y, width, height) = rectangle.render_rectangle();
            let start = [x.saturating_add_unsigned(origin[0]), y.saturating_add_unsigned(origin[1])];
            (rectangle, Area { start, size: [width, height] })
        }));
        if rectangles.len() > MAX_RECTANGLES {
            refuse!("a frame's overlays have {} rectangles, but the limit is {MAX_RECTANGLES}", rectangles.len());
        }
    }
    Ok(rectangles)
}

/// A rectangle's own pixels, with no global alpha applied.
struct Pixels {
    bytes: gst::MappedBuffer<gst::buffer::Readable>,
    shape: Shape,
    plane: Plane,
    premultiplied: bool,
}

impl Pixels {
    fn of(rectangle: &VideoOverlayRectangle) -> Result<Pixels> {
        let mut flags = rectangle.flags() | Flags::GLOBAL_ALPHA;
        let mut buffer = rectangle.pixels_unscaled_raw(flags);
        let Some((format, width, height)) = buffer.meta::<VideoMeta>().map(|m| (m.format(), m.width(), m.height()))
        else {
            refuse!("an overlay's rectangle has no GstVideoMeta");
        };
        let shape = Shape::new(VideoInfo::builder(format, width, height).build()?);
        let located = shape.and_then(|shape| Ok((shape.locate(&buffer)?.layout.planes[0], shape)));
        let (plane, shape) = located.map_err(|cause| Refusal(format!("in an overlay's rectangle, {cause}")))?;
        if format == VideoFormat::Ayuv {
            // GStreamer weights these towards code 0 and not towards black, so it has to undo that itself.
            flags -= Flags::PREMULTIPLIED_ALPHA;
            buffer = rectangle.pixels_unscaled_raw(flags);
        }
        let Ok(bytes) = buffer.into_mapped_buffer_readable() else {
            refuse!("an overlay's rectangle cannot be mapped for reading");
        };
        Ok(Pixels { bytes, shape, plane, premultiplied: flags.contains(Flags::PREMULTIPLIED_ALPHA) })
    }

    fn rows(&self) -> impl Iterator<Item = &[u8]> {
        let Plane { offset, stride, row_bytes, rows } = self.plane;
        (0..rows as isize).map(move |y| &self.bytes[offset.wrapping_add_signed(y * stride)..][..row_bytes])
    }

    fn digest(&self) -> u64 {
        static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let mut hasher = SEED.build_hasher();
        (self.shape.info.format(), self.shape.size(), self.premultiplied).hash(&mut hasher);
        self.rows().for_each(|row| hasher.write(row));
        hasher.finish()
    }

    fn upload(&self, queue: &mut Queue, digest: u64, transposes: bool) -> Result<Upload> {
        let size = Orientation { transposes, ..Default::default() }.turn(self.shape.size());
        let picture = picture(self.shape.info.format(), size)?;
        let (pitch, rows) = (Bitmap::pitch(size[0] as usize * 4), size[1] as usize);
        let bitmap = queue.bitmap(size[0] as usize * 4, rows)?;
        if pitch * rows > MOST_SENT && !transposes {
            let buffer = self.bytes.buffer();
            queue.copy(&Frame::mapped(buffer, &self.shape.locate(buffer)?.layout)?, &bitmap.frame())?;
        } else {
            let mut packed = vec![0; pitch * rows];
            for (y, row) in self.rows().enumerate() {
                if transposes {
                    let column = packed.chunks_exact_mut(pitch).map(|to| &mut to[y * 4..][..4]);
                    column.zip(row.chunks_exact(4)).for_each(|(to, pixel)| to.copy_from_slice(pixel));
                } else {
                    packed[y * pitch..][..row.len()].copy_from_slice(row);
                }
            }
            queue.send(&bitmap, 0, &packed)?;
        }
        Ok(Upload { digest, bitmap, picture, premultiplied: self.premultiplied })
    }
}

impl Overlays {
    /// A layer of the kind that text is, with this frame, for [`Queue::prepare`].
    pub fn sample(frame: usize) -> Result<Layer> {
        let text = Source { premultiplied: true, ..Source::whole(frame, &picture(VideoFormat::Bgra, [4, 4])?) };
        Ok(Layer::new(text, text.crop.into()))
    }

    /// Starts compiling what text on `target` needs, so that the first subtitle holds up no frame.
    pub fn prepare(&mut self, queue: &mut Queue, target: &Picture) -> Result<()> {
        if self.prepared.replace(*target) == Some(*target) {
            return Ok(());
        }
        queue.prepare(Pass::new(target, Background::Target, vec![Overlays::sample(0)?])).map(drop)
    }

    /// The layers of `buffer`'s overlays, for a frame that is placed so in `target`. Adds their frames to `frames`.
    pub fn layers(
        &mut self,
        queue: &mut Queue,
        buffer: &gst::BufferRef,
        placement: &Placement,
        target: &Picture,
        frames: &mut Vec<Frame>,
    ) -> Result<Vec<Layer>> {
        let (rectangles, mut layers) = (rectangles(buffer)?, Vec::new());
        if rectangles.is_empty() {
            return Ok(layers);
        }
        let (mut earlier, transposes) = (std::mem::take(&mut self.latest), placement.orientation.transposes);
        if std::mem::replace(&mut self.transposed, transposes) != transposes {
            earlier = Uploads::default();
        }
        for (rectangle, rendered) in rectangles.iter().filter(|(rectangle, _)| rectangle.global_alpha() > 0.0) {
            let Some(area) = placement.output_area(*rendered, target.size) else { continue };
            let upload = self.upload(queue, rectangle, &earlier)?;
            let (crop, area) = placement.confine(area, upload.picture.size, target.size);
            let orientation = Orientation { transposes: false, ..placement.orientation };
            let whole = Source::whole(frames.len(), &upload.picture);
            let mut source = Source { crop, orientation, premultiplied: upload.premultiplied, ..whole };
            // DVD and DVB subtitles are in their video's matrix.
            if [source.picture.colour.matrix, target.colour.matrix]
                == [VideoColorMatrix::Bt709, VideoColorMatrix::Bt601]
            {
                source.picture.colour.matrix = VideoColorMatrix::Bt601;
            }
            layers.push(Layer { alpha: rectangle.global_alpha(), ..Layer::new(source, area) });
            frames.push(upload.bitmap.frame());
        }
        Ok(layers)
    }

    fn upload(
        &mut self,
        queue: &mut Queue,
        rectangle: &VideoOverlayRectangle,
        earlier: &Uploads,
    ) -> Result<Arc<Upload>> {
        let (known, seqnum) = ([earlier, &self.latest], rectangle.seqnum());
        let upload = match known.iter().find_map(|uploads| uploads.by_seqnum.get(&seqnum)) {
            Some(upload) => upload.clone(),
            None => {
                let pixels = Pixels::of(rectangle)?;
                let digest = pixels.digest();
                match known.iter().find_map(|uploads| uploads.by_digest.get(&digest)) {
                    Some(upload) => upload.clone(),
                    None => pixels.upload(queue, digest, self.transposed)?.into(),
                }
            }
        };
        self.latest.by_seqnum.insert(seqnum, upload.clone());
        self.latest.by_digest.insert(upload.digest, upload.clone());
        Ok(upload)
    }
}
