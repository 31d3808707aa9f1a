// SPDX-License-Identifier: MPL-2.0
//! A camera's calibration, from the YAML that ROS's calibrator writes.

use std::collections::HashMap;
use std::path::Path;

use gst::glib;
use saphyr_parser::{Event, Parser};

use super::colour::Affine;
use crate::video::{Refusal, file, numbers, refuse};

const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstRsCudaLensModel")]
pub enum Model {
    #[default]
    #[enum_value(name = "OpenCV's pinhole model, with 4 to 14 coefficients", nick = "pinhole")]
    Pinhole,
    #[enum_value(name = "OpenCV's fisheye model, with 4 coefficients", nick = "fisheye")]
    Fisheye,
}

impl Model {
    pub fn coefficients(self, name: &str, given: &[f64]) -> Result<[f64; 14], Refusal> {
        match (self, given) {
            (Model::Pinhole, _) => numbers::padded(name, given, 4..=14),
            // Some of ROS's tools fill any model's list up to five.
            (Model::Fisheye, [four @ .., 0.0]) if four.len() == 4 => self.coefficients(name, four),
            (Model::Fisheye, _) => numbers::padded(&format!("{name}, for a fisheye,"), given, 4..=4),
        }
    }
}

pub fn camera(name: &str, given: &[f64]) -> Result<Affine, Refusal> {
    let matrix = numbers::matrix(name, given)?;
    if (given[3], &given[6..]) != (0.0, &[0.0, 0.0, 1.0]) {
        refuse!("{name} must be fx, 0, cx, 0, fy, cy, 0, 0, 1, by rows, but it is {given:?}");
    }
    Ok(matrix)
}

/// Each scalar and its line, under the keys that lead to it, as in `camera_matrix.data`.
/// No tree is built, so no alias can multiply one.
struct Fields(HashMap<String, Vec<(String, usize)>>);

impl Fields {
    fn parse(text: &str) -> Result<Fields, Refusal> {
        // For each open collection: whether it is a mapping, and the key whose value comes next.
        let (mut fields, mut open) = (HashMap::new(), Vec::<(bool, Option<String>)>::new());
        let path = |open: &[(bool, Option<String>)]| {
            open.iter().flat_map(|(_, key)| key.as_deref()).collect::<Vec<_>>().join(".")
        };
        for event in Parser::new_from_str(text) {
            let (event, span) =
                event.map_err(|error| Refusal(format!("line {}: {}", error.marker().line(), error.info())))?;
            let line = span.start.line();
            match (event, open.last_mut()) {
                (Event::Alias(_), _) => refuse!("line {line}: write the numbers out, in place of the alias"),
                (Event::Scalar(name, ..), Some((true, key @ None))) if name.len() <= 256 => {
                    *key = Some(name.into());
                    if fields.insert(path(&open), Vec::new()).is_some() && open.iter().all(|(mapping, _)| *mapping) {
                        refuse!("line {line}: {} is there twice", path(&open));
                    }
                    continue;
                }
                (Event::Scalar(value, ..), _) => fields.entry(path(&open)).or_default().push((value.into(), line)),
                (event @ (Event::MappingStart(..) | Event::SequenceStart(..)), _) => {
                    open.push((matches!(event, Event::MappingStart(..)), None));
                    if open.len() > MAX_DEPTH {
                        refuse!("line {line}: it is nested more than {MAX_DEPTH} deep");
                    }
                }
                (Event::MappingEnd | Event::SequenceEnd, _) => drop(open.pop()),
                _ => (),
            }
            open.last_mut().into_iter().for_each(|(_, key)| *key = None);
        }
        Ok(Fields(fields))
    }

    fn scalars(&self, path: &str) -> Result<Vec<f64>, Refusal> {
        let number = |(text, line): &(String, usize)| match text.trim().parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number),
            _ => refuse!("line {line}: {path} has `{text:.40}`, which is not a finite number"),
        };
        self.0.get(path).into_iter().flatten().map(number).collect()
    }

    /// A matrix as ROS and OpenCV write one, or a plain list. Empty if there is none.
    fn list(&self, name: &str) -> Result<Vec<f64>, Refusal> {
        let [plain, data, rows, columns] =
            ["", ".data", ".rows", ".cols"].map(|part| self.scalars(&format!("{name}{part}")));
        let list = [plain?, data?].concat();
        if let ([rows], [columns]) = (&rows?[..], &columns?[..])
            && rows * columns != list.len() as f64
        {
            refuse!(
                "{name} has {} numbers for {rows}x{columns}. Is one missing, or are there decimal commas?",
                list.len()
            );
        }
        Ok(list)
    }

    fn side(&self, name: &str) -> Result<u32, Refusal> {
        match self.scalars(name)?[..] {
            [side] if side >= 1.0 && side == f64::from(side as u32) => Ok(side as u32),
            [] => refuse!("it has no {name}, as a calibration from ROS would"),
            _ => refuse!("{name} must be a number of pixels"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Calibration {
    /// Of the frames that it was made with.
    pub size: [u32; 2],
    pub camera: Affine,
    pub rectification: Option<Affine>,
    pub new_camera: Option<Affine>,
    model: Option<Model>,
    coefficients: Vec<f64>,
}

impl Calibration {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let bytes = file::read(path, MAX_BYTES).map_err(|error| Refusal(error.to_string()));
        let parsed = bytes.and_then(|bytes| Self::parse(&bytes));
        parsed.map_err(|cause| Refusal(format!("calibration {}: {cause}", path.display())))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        if bytes.contains(&0) {
            refuse!("it has zero bytes, so it is not text in ASCII or UTF-8");
        }
        // Text pasted from a web page has other kinds of space, which YAML would take for a part of a key.
        let text = String::from_utf8_lossy(bytes).replace(|c: char| c.is_whitespace() && !c.is_ascii(), " ");
        // OpenCV's first line is not YAML's directive, and need not have `---` after it.
        let fields = Fields::parse(&text.trim_start_matches('\u{feff}').replacen("%YAML:", "#", 1))?;
        let size = [fields.side("image_width")?, fields.side("image_height")?];
        let model = match fields.0.get("distortion_model").and_then(|values| values.first()) {
            None => None,
            Some((name, _)) if ["plumb_bob", "rational_polynomial"].contains(&name.as_str()) => Some(Model::Pinhole),
            Some((name, _)) if ["equidistant", "fisheye"].contains(&name.as_str()) => Some(Model::Fisheye),
            Some((name, line)) => {
                refuse!(
                    "line {line}: distortion_model is `{name:.40}`, not plumb_bob, rational_polynomial or equidistant"
                )
            }
        };
        // The fourth column holds a stereo pair's baseline, which moves no pixel.
        let mut projection = fields.list("projection_matrix")?;
        if !projection.is_empty() {
            let whole: [f64; 12] = numbers::padded("projection_matrix", &projection, 12..=12)?;
            projection = whole.chunks(4).flat_map(|row| &row[..3]).copied().collect();
        }
        let calibration = Calibration {
            size,
            camera: camera("camera_matrix", &fields.list("camera_matrix")?)?,
            rectification: numbers::optional_matrix("rectification_matrix", &fields.list("rectification_matrix")?)?,
            new_camera: numbers::optional_matrix("projection_matrix", &projection)?,
            model,
            coefficients: fields.list("distortion_coefficients")?,
        };
        calibration.distortion(Model::Pinhole)?;
        Ok(calibration)
    }

    /// `unstated` is the model of a file that names none.
    pub fn distortion(&self, unstated: Model) -> Result<(Model, [f64; 14]), Refusal> {
        let model = self.model.unwrap_or(unstated);
        Ok((model, model.coefficients("distortion_coefficients", &self.coefficients)?))
    }

    /// Refuses frames that are not its own scaled, to within a pixel.
    pub fn check_shape(&self, size: [u32; 2]) -> Result<(), Refusal> {
        let ([width, height], [own_width, own_height]) = (size.map(u64::from), self.size.map(u64::from));
        if (width * own_height).abs_diff(height * own_width) >= width.max(height).max(own_width.max(own_height)) {
            refuse!("calibration is for {own_width}x{own_height}, which is another shape than {width}x{height}");
        }
        Ok(())
    }
}
