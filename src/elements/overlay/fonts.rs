// SPDX-License-Identifier: MPL-2.0
//! A font for each character: the one that is built in, or else one of the system's.

use std::sync::LazyLock;

use foldhash::HashMap;
use fontdb::{Database, FaceInfo, ID, Style};
use skrifa::{Font, FontRef, MetadataProvider};

/// The weight of the built-in font.
const MEDIUM: u16 = 500;

/// The system's fonts, and for each character the one that looks most like ours. Read when ours first lacks one.
static SYSTEM: LazyLock<(Database, HashMap<u32, ID>)> = LazyLock::new(|| {
    let (mut fonts, mut index) = (Database::new(), HashMap::default());
    fonts.load_system_fonts();
    let mut faces: Vec<&FaceInfo> = fonts.faces().collect();
    faces.sort_by_key(|&FaceInfo { style, monospaced, weight, stretch, post_script_name: name, .. }| {
        let width = stretch.to_number().abs_diff(5);
        (*style != Style::Normal, *monospaced, !name.contains("Sans"), weight.0.abs_diff(MEDIUM), width, name)
    });
    for face in faces {
        fonts.with_face_data(face.id, |bytes, number| {
            // Colour emoji are pictures, and make no mask.
            let has_outlines = |font: &FontRef| font.outline_glyphs().format().is_some();
            let is_plain = |font: &FontRef| font.table_data(skrifa::Tag::new(b"COLR")).is_none();
            let font = FontRef::from_index(bytes, number).ok().filter(has_outlines).filter(is_plain)?;
            font.charmap().mappings().for_each(|(character, _)| _ = index.entry(character).or_insert(face.id));
            Some(())
        });
    }
    (fonts, index)
});

/// The fonts that one element has used, the built-in one first.
pub struct Fonts(Vec<(Option<ID>, Font)>);

impl Default for Fonts {
    fn default() -> Self {
        let built_in = Font::new(&include_bytes!("font/Roboto-Medium.ttf")[..], 0);
        Fonts(built_in.into_iter().map(|font| (None, font)).collect())
    }
}

impl Fonts {
    pub fn get(&self, number: usize) -> Option<&Font> {
        self.0.get(number).map(|(_, font)| font)
    }

    /// The number of a font that has `character`. That of the one before it comes first, so that words stay whole.
    pub fn find(&mut self, character: char, before: usize) -> Option<usize> {
        let has =
            |&number: &usize| self.get(number).is_some_and(|font| font.charmap().map_unicode(character).is_some());
        if let Some(number) = [if character.is_ascii_alphanumeric() { 0 } else { before }, 0].into_iter().find(has) {
            return Some(number);
        }
        let (system, index) = &*SYSTEM;
        let id = *index.get(&character.into())?;
        self.0.iter().position(|(known, _)| *known == Some(id)).or_else(|| {
            let font = system.with_face_data(id, |bytes, number| Font::new(bytes.to_vec(), number))??;
            self.0.push((Some(id), font.instance_builder().variations([("wght", f32::from(MEDIUM))]).build()));
            Some(self.0.len() - 1)
        })
    }
}
