// SPDX-License-Identifier: MPL-2.0
//! From a camera's numbers to a pass that undoes its lens. `docs/camera.md` defines it.

use gst::glib;

use super::lens::Map;
use super::{Background, Layer, Pass, Sampler, Source, filter};
use crate::video::media::calibration::{self, Calibration, Model};
use crate::video::media::colour::Affine;
use crate::video::media::{Picture, Rect};
use crate::video::numbers::optional_matrix;
use crate::video::{Refusal, refuse};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaWarpMethod")]
pub enum Method {
    #[default]
    #[enum_value(name = "Bilinear", nick = "bilinear")]
    Bilinear,
    #[enum_value(name = "Nearest neighbour", nick = "nearest-neighbour")]
    Nearest,
    #[enum_value(name = "Catmull-Rom cubic", nick = "catrom")]
    Catrom,
}

/// As the user gave them. An empty list is one that is not set.
#[derive(Debug, Clone)]
pub struct Options {
    pub camera: Vec<f64>,
    pub new_camera: Vec<f64>,
    pub distortion: Vec<f64>,
    pub model: Model,
    pub rectification: Vec<f64>,
    pub homography: Vec<f64>,
    pub method: Method,
    /// ARGB.
    pub border_colour: u32,
}

impl Default for Options {
    fn default() -> Self {
        let (camera, new_camera, distortion, model, rectification, homography, method) = Default::default();
        Options { camera, new_camera, distortion, model, rectification, homography, method, border_colour: 0xff00_0000 }
    }
}

/// A camera matrix for the same view in a frame of another size.
fn resized(camera: &Affine, from: [u32; 2], to: [u32; 2]) -> Affine {
    let [x, y] = [0, 1].map(|axis| f64::from(to[axis]) / f64::from(from[axis]));
    camera.then(&Affine::linear([[x, 0.0, (x - 1.0) / 2.0], [0.0, y, (y - 1.0) / 2.0], [0.0, 0.0, 1.0]]))
}

impl Options {
    /// The sizes are the source's and the target's. What is set here takes the place of the file's.
    pub fn map(&self, file: Option<&Calibration>, [source, target]: [[u32; 2]; 2]) -> Result<Map, Refusal> {
        let homography = optional_matrix("homography", &self.homography)?.unwrap_or(Affine::IDENTITY).inverse();
        let rectification = optional_matrix("rectification", &self.rectification)?;
        let new_camera = optional_matrix("new-camera-matrix", &self.new_camera)?;
        let camera = match (self.camera.is_empty(), file) {
            (false, _) => calibration::camera("camera-matrix", &self.camera)?,
            (true, Some(file)) => file.check_shape(source).map(|()| resized(&file.camera, file.size, source))?,
            (true, None) if rectification.or(new_camera).is_some() || !self.distortion.is_empty() => {
                refuse!("distortion, rectification and new-camera-matrix need camera-matrix or calibration")
            }
            (true, None) => {
                return Ok(Map::plane(homography, self.border_colour));
            }
        };
        let (model, [k @ .., about_x, about_y]) = match (self.distortion.is_empty(), file) {
            (false, _) => (self.model, self.model.coefficients("distortion", &self.distortion)?),
            (true, Some(file)) => file.distortion(self.model)?,
            (true, None) => (self.model, [0.0; 14]),
        };
        let new_camera = new_camera
            .or(file.and_then(|file| Some(resized(&file.new_camera?, file.size, target))))
            .unwrap_or(resized(&camera, source, target));
        let rectification = rectification.or(file.and_then(|file| file.rectification)).unwrap_or(Affine::IDENTITY);

        // A homography is the same with either sign, but a fisheye sees only the rays ahead of it.
        let middle = homography.apply([f64::from(target[0]) / 2.0, f64::from(target[1]) / 2.0, 1.0]);
        let ahead = homography.then(&Affine::scaling([1f64.copysign(middle[2]); 3]));
        let mut unskewed = camera;
        unskewed.0[0][1] = 0.0;
        Ok(Map {
            to_ray: ahead.then(&rectification.then(&new_camera).inverse()),
            model: (model == Model::Fisheye || k != [0.0; 12]).then_some(model),
            k,
            fold: Map::fold(model, &k),
            border: self.border_colour,
            final_depth: 0,
            projection: Map::tilt(about_x, about_y).then(&unskewed),
        })
    }

    /// `map` leads to the pixels of `crop`.
    pub fn pass(&self, map: &Map, picture: &Picture, crop: Rect, target: &Picture) -> Result<Pass, Refusal> {
        if picture.interlaced {
            refuse!("interlaced video cannot be warped, which would mix its fields: put cudadeinterlace first");
        }
        let method = match self.method {
            Method::Bilinear => filter::Method::Bilinear,
            Method::Nearest => filter::Method::Nearest,
            Method::Catrom => filter::Method::Catrom,
        };
        let source = Source { crop, filter: filter::Filter { method, antialias: true }, ..Source::whole(0, picture) };
        let [x, y] = crop.start.map(f64::from);
        let projection = map.projection.then(&Affine::linear([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]]));
        let sampler = Sampler::Map(source, Map { projection, ..map.clone() }.into());
        Ok(Pass::new(target, Background::Border(0), vec![Layer::new(sampler, Rect::whole(target.size).into())]))
    }
}
