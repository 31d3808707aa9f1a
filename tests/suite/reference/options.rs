// SPDX-License-Identifier: MPL-2.0

/// A converter's properties.
#[derive(Clone, Debug)]
pub struct Options {
    pub method: String,
    pub antialias: bool,
    pub add_borders: bool,
    pub border_color: u32,
    pub direction: String,
    pub dither: bool,
    /// The parity of the one field that is taken of an interlaced frame, as `cudatensor` does.
    pub only_field: Option<usize>,
    pub gamma_mode: String,
    pub primaries_mode: String,
    pub tone_mapping: String,
    pub gain: f64,
    pub lut: Option<super::Lut>,
}

impl Options {
    /// The gain and then the LUT.
    pub fn operate(&self, rgb: [f64; 3]) -> [f64; 3] {
        let rgb = rgb.map(|signal| signal * self.gain);
        self.lut.as_ref().map_or(rgb, |lut| lut.apply(rgb))
    }

    /// Reads properties as a launch line has them. Those left out take their documented defaults.
    pub fn parse(properties: &str) -> Self {
        let get = |name: &str, default: &str| {
            let mut words = properties.split_whitespace().rev();
            let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or(default).to_owned()
        };
        let border = get("border-color", "0xff000000");
        let lut = Some(get("lut", "")).filter(|path| !path.is_empty()).map(|path| super::Lut::read(&path));
        let mode =
            |name| Some(get(name, "auto")).filter(|mode| lut.is_none() || mode != "auto").unwrap_or("none".into());
        Self {
            method: get("method", "bilinear"),
            antialias: get("antialias", "true") == "true",
            add_borders: get("add-borders", "true") == "true",
            border_color: u32::from_str_radix(border.strip_prefix("0x").unwrap(), 16).unwrap(),
            direction: get("video-direction", "identity"),
            dither: get("dither", "none") == "bayer",
            gamma_mode: mode("gamma-mode"),
            primaries_mode: mode("primaries-mode"),
            only_field: None,
            tone_mapping: get("tone-mapping", "bt2390"),
            gain: get("gain", "1").parse().unwrap(),
            lut,
        }
    }
}
